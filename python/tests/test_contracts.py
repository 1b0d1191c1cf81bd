"""Contracts, functions as rules, errors and interrupts."""

import os
import pickle
import re
import signal
import threading
import time

import polars as pl
import pytest
import rowgate
from rowgate import Contract, Field, Rule

ROWS = [{"n": 1}, {"n": -1}, {"n": None}, {"n": "x"}]


def collect_reasons(*rules):
    return [
        row["error_reason"]
        for row in rowgate.check(ROWS, Contract(fields={"n": int}, rules=rules)).rejects
    ][:-1]


def test_function_rule_validates_each_record():
    def is_positive(record):
        return {"valid": record["n"] > 0, "error": "too low"}

    first, second = collect_reasons(is_positive)
    assert first == "failed is_positive: too low" and second.startswith(
        "failed is_positive: TypeError"
    )
    assert collect_reasons(lambda record: record["n"] != 1, lambda record: True) == [
        "failed <lambda>"
    ]
    assert collect_reasons(
        Rule(
            python=lambda record, config: record["n"] != config["no"], config={"no": 1}, name="own"
        )
    ) == ["failed own"]


@pytest.mark.parametrize(
    ("batch", "function"),
    [
        (True, lambda records: [record["n"] != -1 for record in records]),
        ("polars", lambda frame: frame["n"] > 0),
        ("pandas", lambda frame: frame.sort_values("n")["n"] != -1),
        ("pyarrow", lambda table: pl.from_arrow(table)["n"].gt(0).to_arrow()),
    ],
)
def test_function_rule_validates_a_batch(batch, function):
    contract = Contract(fields={"n": int}, rules=[Rule(python=function, batch=batch)])
    assert rowgate.check(ROWS, contract).clean == [{"n": 1}, {"n": None}]


@pytest.mark.parametrize(
    ("function", "text"),
    [
        (lambda records: [True], "expected 3 results, one per record, not 1"),
        (lambda records: True, "not one bool"),
        (lambda records: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_invalid_batch_function_result_fails_the_job(function, text):
    with pytest.raises(rowgate.JobError, match=text):
        collect_reasons(Rule(python=function, batch=True))


def test_named_batch_function_runs_from_python_and_cli(work_directory, run_command):
    (work_directory / "checks.py").write_text("def positive(frame):\n    return frame['n'] > 0\n")
    (work_directory / "c.yaml").write_text(
        "fields: {n: int}\nrules: [{python: checks.positive, batch: polars}]"
    )
    (work_directory / "in.csv").write_text("n\n1\n-1\n")
    assert rowgate.check("in.csv", "c.yaml").records.invalid == 1
    assert "2 records, 1 valid" in run_command("check", "in.csv", "-c", "c.yaml").stdout


def test_pickled_contract_embeds_its_source_files(work_directory, monkeypatch):
    (work_directory / "base.yaml").write_text(
        "fields: {n: {type: int, max: '${MOST}'}}\nschema: s.json"
    )
    (work_directory / "s.json").write_text('{"$ref": "t.json"}')
    (work_directory / "t.json").write_text('{"required": ["code"]}')
    monkeypatch.setenv("MOST", "5")
    pickled = pickle.dumps(
        Contract(
            "base.yaml", fields={"code": Field(type=str, pattern=re.compile("^a$", re.IGNORECASE))}
        )
    )
    for file in work_directory.iterdir():
        file.unlink()
    monkeypatch.delenv("MOST")
    monkeypatch.chdir("/")
    records = [{"n": 5, "code": "A"}, {"n": 6, "code": "A"}, {"n": 5}]
    assert [bool(pickle.loads(pickled).check_record(record)) for record in records] == [
        True,
        False,
        False,
    ]
    assert rowgate.check(records[1], pickle.loads(pickled), vars={"MOST": 6}).passed


def test_each_error_class_raises_its_exception():
    with pytest.raises(rowgate.ContractError, match="did you mean `required`"):
        Contract(fields={"n": {"requird": True}})
    with pytest.raises(rowgate.LocationError, match="absent.csv"):
        rowgate.check("absent.csv", {"fields": {"n": int}})
    with pytest.raises(rowgate.UsageError, match="rejects"):
        rowgate.check(ROWS, {"fields": {"n": int}}, out="out.csv", threshold=0.5)
    with pytest.raises(rowgate.LocationError) as raised:
        rowgate.check("postgres://u:hunter2@127.0.0.1:1/db#t", {"fields": {"n": int}})
    assert "hunter2" not in str(raised.value)
    with pytest.raises(rowgate.ValidationError, match="FAILED") as raised:
        rowgate.check(ROWS, {"fields": {"n": int}}).raise_on_failure()
    assert raised.value.result.records.invalid == 1 and "FAILED" in str(
        pickle.loads(pickle.dumps(raised.value))
    )


def test_html_repr_escapes_values():
    page = rowgate.check([{"n": "<script>"}], {"fields": {"n": int}})._repr_html_()
    assert "&lt;script&gt;" in page and "<script>" not in page and "FAILED" in page


def test_other_threads_run_and_an_interrupt_publishes_nothing(work_directory):
    os.mkfifo("in.jsonl")

    def feed_and_interrupt():
        with open("in.jsonl", "w") as pipe:
            print('{"n": 1}', file=pipe, flush=True)
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(0.3)

    feeder = threading.Thread(target=feed_and_interrupt)
    feeder.start()
    with pytest.raises(KeyboardInterrupt):
        rowgate.check("in.jsonl", {"fields": {"n": int}}, out="out.csv")
    feeder.join()
    assert os.listdir(work_directory) == ["in.jsonl"]


def test_batch_function_exception_redacts_sensitive_values():
    rule = Rule(python=lambda records: int(records[0]["pin"]), batch=True)
    with pytest.raises(rowgate.JobError, match=r"ValueError: \*\*\*$"):
        rowgate.check(
            [{"pin": "secret"}], Contract(fields={"pin": Field(sensitive=True)}, rules=[rule])
        )


def test_misspelled_variable_is_refused():
    definition = {"vars": {"least": 0}, "fields": {"n": {"type": "int", "min": "${least}"}}}
    for contract in (definition, Contract(definition)):
        with pytest.raises(rowgate.Error, match="`leats` is not used"):
            rowgate.check([{"n": 5}], contract, vars={"leats": 100})
        assert rowgate.check([{"n": 5}], contract, vars={"region": "eu"}).passed


def test_engine_events_reach_the_rowgate_logger(work_directory, caplog):
    (work_directory / "in.csv").write_text("n\n1\n")
    with caplog.at_level("DEBUG", logger="rowgate"):
        rowgate.check("in.csv", {"fields": {"n": int}})
    [record] = [record for record in caplog.records if "opening input" in record.getMessage()]
    assert (record.name, record.levelname) == ("rowgate", "DEBUG")
    assert "in.csv" in record.getMessage()
