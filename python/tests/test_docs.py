"""Runs the Python examples in the docs."""

import doctest
import re
import shutil
import subprocess
import sys
import types
from pathlib import Path

import pytest
import rowgate

ROOT = Path(__file__).parents[2]


def read_code_blocks(heading):
    section = (ROOT / "docs/python.md").read_text().split(f"## {heading}\n")[1].split("\n## ")[0]
    return "\n".join(re.findall(r"```python\n(.*?)```", section, re.DOTALL))


@pytest.fixture(autouse=True)
def copy_example(work_directory):
    shutil.copytree(ROOT / "examples/orders", work_directory, dirs_exist_ok=True)


def test_package_doctest_passes():
    assert doctest.testmod(rowgate) == (0, 4)


@pytest.mark.parametrize(
    "heading", ["Checking data", "Contracts", "Functions as rules", "The other jobs", "The client"]
)
def test_section_examples_run(heading):
    code = read_code_blocks(heading)
    assert "assert" in code
    exec(code, {"rowgate": rowgate})


def test_pytest_example_reports_invalid_data(work_directory):
    (work_directory / "test_data.py").write_text(read_code_blocks("In pytest"))
    process = subprocess.run([sys.executable, "-m", "pytest"], capture_output=True, text=True)
    assert "1 failed, 1 passed" in process.stdout and "duplicate order_id" in process.stdout


def test_airflow_task_retries_only_transient_errors(work_directory, monkeypatch):
    """Airflow is too large to install here, so its decorator and its exception are stubbed."""
    fail_exception = type("AirflowFailException", (Exception,), {})
    monkeypatch.setitem(
        sys.modules,
        "airflow.sdk",
        types.SimpleNamespace(task=lambda **_: lambda function: function),
    )
    monkeypatch.setitem(
        sys.modules,
        "airflow.sdk.exceptions",
        types.SimpleNamespace(AirflowFailException=fail_exception),
    )
    namespace = {}
    exec(read_code_blocks("In Airflow"), namespace)
    with pytest.raises(rowgate.LocationError):
        namespace["gate_orders"](ds="2027-01-03")
    lines = (work_directory / "orders.csv").read_text().splitlines(keepends=True)
    (work_directory / "orders-2027-01-03.csv").write_text("".join(lines))
    with pytest.raises(fail_exception, match="3 invalid"):
        namespace["gate_orders"](ds="2027-01-03")
    (work_directory / "orders-2027-01-03.csv").write_text("".join(lines[:3]))
    assert namespace["gate_orders"](ds="2027-01-03")["valid"] == 2
