import subprocess
import sys

import pytest


@pytest.fixture(autouse=True)
def work_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("ROWGATE_STORE", raising=False)
    return tmp_path


@pytest.fixture
def run_command():
    def run(*arguments):
        return subprocess.run(
            [sys.executable, "-m", "rowgate", *arguments], capture_output=True, text=True
        )

    return run
