"""Jobs whose keys exceed `--memory 256MB`, at the configured row count and at ten times that."""

import json
from collections.abc import Callable
from pathlib import Path

from . import inputs, shapes
from .timing import ROWGATE, BenchConfig, Job, Sample, run_alternately, time_command

Run = Callable[[], Sample]
OPTIONS = ["--memory=256MB", "--json"]


def time_check(
    config: BenchConfig, rows: int, name: str, rule: object, expected: dict[str, int]
) -> Run:
    path = inputs.generate_file(config.data, shapes.KEYS, rows, "csv").path
    contract = config.data / f"{name}-{rows}.json"
    contract.write_text(json.dumps({"fields": shapes.KEYS.fields, "rules": [rule]}))

    def verify_outputs(directory: Path) -> None:
        actual_count = (directory / "violations.jsonl").read_bytes().count(b"\n")
        expected_count = inputs.count_rows(shapes.KEYS, rows, "fault = 0")
        if actual_count != expected_count:
            raise SystemExit(f"{name} found {actual_count} violations, expected {expected_count}")

    return time_command(
        [config.binary, "check", path, "-c", contract, "--violations=violations.jsonl", *OPTIONS],
        expected,
        verify_outputs,
    )


def time_unique(config: BenchConfig, rows: int) -> Run:
    return time_check(config, rows, "unique", {"unique": ["key"]}, {"total": rows})


def time_references(config: BenchConfig, rows: int) -> Run:
    rule = {"references": {"fields": ["parent"], "in": f"keys-{rows}.csv", "to": ["key"]}}
    return time_check(config, rows, "references", rule, {"total": rows})


def time_groups(config: BenchConfig, rows: int) -> Run:
    rule = {"dataset": "sum(amount) > 0", "group_by": ["parent"]}
    return time_check(config, rows, "groups", rule, {"valid": rows})


def time_diff(config: BenchConfig, rows: int) -> Run:
    left, right = inputs.generate_ledgers(config.data, rows)
    return time_command(
        [
            config.binary,
            "diff",
            left.path,
            right,
            "--key=id",
            "-c",
            left.contract,
            "--out=differences.jsonl",
            *OPTIONS,
        ],
        left.expected,
    )


def define_job(name: str, description: str, build_timer: Callable[[BenchConfig, int], Run]) -> Job:
    def run(config: BenchConfig) -> dict[str, Sample]:
        sizes = {ROWGATE: config.rows, "": 10 * config.rows}
        return run_alternately(
            {label: build_timer(config, rows) for label, rows in sizes.items()},
            min(3, config.repeats),
        )

    return Job(name, description, run)


JOBS = [
    define_job("unique", "Keys of 17 characters", time_unique),
    define_job("references", "Those keys, looked up in as many", time_references),
    define_job("groups", "A sum for each, with nearly as many groups as rows", time_groups),
    define_job("diff", "`ledger`", time_diff),
]
