"""`rowgate.check` and its result."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Mapping
from functools import cached_property
from glob import glob
from html import escape
from types import SimpleNamespace
from typing import Any, Literal, NamedTuple, Unpack

from . import _frames, _native
from ._config import JobConfig, Options, Path, Time, to_duration, to_location, to_text
from ._contract import ContractLike, compile_contract
from ._frames import Kind
from ._result import Result
from .errors import UsageError

OutputName = Literal["clean", "rejects", "violations"]
OutputLoader = Callable[[OutputName], Any]


class RecordCounts(NamedTuple):
    total: int
    valid: int
    invalid: int
    blank: int


class RuleCounts(NamedTuple):
    name: str
    severity: str
    passed: int
    failed: int
    skipped: int


class CheckResult(Result):
    """`clean`, `rejects` and `violations` have the input's type, and exist even if the run failed."""

    def __init__(self, outcome: _native.Outcome, load_output: OutputLoader) -> None:
        super().__init__(outcome)
        self._load_output = load_output

    @cached_property
    def clean(self) -> Any:
        """The valid records, normalized."""
        return self._load_output("clean")

    @cached_property
    def rejects(self) -> Any:
        """The invalid records, unmodified, with `error_reason`."""
        return self._load_output("rejects")

    @cached_property
    def violations(self) -> Any:
        """A row for each failure of any severity."""
        return self._load_output("violations")

    @property
    def records(self) -> RecordCounts:
        return RecordCounts(**self._json["records"])

    @property
    def rules(self) -> dict[str, RuleCounts]:
        counts = (
            RuleCounts._make(rule[key] for key in RuleCounts._fields)
            for rule in self._json["rules"]
        )
        return {rule.name: rule for rule in counts}

    @property
    def problems(self) -> list[str]:
        """The reasons that the run failed."""
        return [problem["message"] for problem in self._json["problems"]]

    @property
    def published(self) -> bool:
        """Whether the clean records reached `out`."""
        return bool(self._json["published"])

    @property
    def deleted(self) -> int | None:
        """The rows of `out` that the run replaced, or `None` if it was not a replacing load."""
        count = self._json.get("deleted")
        return None if count is None else int(count)

    @property
    def unknown_fields(self) -> dict[str, int]:
        return dict(self._json["unknown_fields"])

    def _repr_html_(self) -> str:
        def format_row(tag: str, cells: list[object]) -> str:
            style = 'style="text-align:left"'
            return (
                "<tr>"
                + "".join(f"<{tag} {style}>{escape(str(cell))}</{tag}>" for cell in cells)
                + "</tr>"
            )

        def format_rule(rule: Mapping[str, Any]) -> str:
            first = rule.get("samples", [{}])[0]
            example = " ← ".join(first[key] for key in ("message", "value") if first.get(key))
            counts = [f"{rule[key]:,}" for key in ("passed", "failed", "skipped")]
            return format_row("td", [rule["name"], rule["severity"], *counts, example])

        color = "#1a7f37" if self.passed else "#cf222e"
        records = self.records
        failing = [rule for rule in self._json["rules"] if rule["failed"]]
        heading = format_row("th", ["rule", "severity", "passed", "failed", "skipped", "example"])
        return (
            f'<p><b style="color:{color}">{self.status.upper()}</b> {escape(self._json["contract"] or "")}: '
            f"{records.total:,} records, {records.valid:,} valid, {records.invalid:,} invalid</p>"
            + "".join(
                f"<p>{escape(message)}</p>" for message in self.problems + self._json["notes"]
            )
            + (f"<table>{heading}{''.join(map(format_rule, failing))}</table>" if failing else "")
        )


def check(
    data: Any,
    contract: ContractLike,
    *,
    out: Path | None = None,
    rejects: Path | None = None,
    violations: Path | None = None,
    threshold: float | str | None = None,
    into: Kind | None = None,
    format: str | None = None,
    mode: Literal["append", "replace"] = "append",
    replace_where: str | None = None,
    until_end: bool = False,
    window: Time | None = None,
    horizon: Time | None = None,
    commit_every: Time | None = None,
    metrics: int | str | None = None,
    **options: Unpack[Options],
) -> CheckResult:
    """Splits `data` into clean records and rejects.

    `data` is a location or several, a list of dicts, or anything with Arrow's stream interface.
    `into` selects the type of the returned records. The other options are those of the command.
    """
    if into not in (None, *_frames.KINDS):
        raise UsageError(f"`into` must be one of {', '.join(_frames.KINDS)}, not {into!r}")
    if mode not in ("append", "replace"):
        raise UsageError(f"`mode` must be append or replace, not {mode!r}")
    config = JobConfig(**options)
    native = compile_contract(contract, config)._compiled
    native_input, input_kind = _frames.to_native_input(data, native)
    kind = into or input_kind
    check_options = _build_options(
        collect_as=kind and ("dicts" if kind == "dicts" else "arrow"),
        out=to_location(out),
        rejects=to_location(rejects),
        violations=to_location(violations),
        threshold=to_text(threshold),
        format=format,
        replace=mode == "replace",
        replace_where=replace_where,
        until_end=until_end,
        window=to_duration(window),
        horizon=to_duration(horizon),
        commit_every=to_duration(commit_every),
        metrics=to_text(metrics),
        is_recorded=True,
    )
    file_versions = _get_file_versions(native_input) if kind is None else []
    outcome, collected = _native.check(native_input, native, check_options, config)
    if kind is None:
        return CheckResult(
            outcome,
            _build_rereading_loader(native_input, file_versions, native, format, config, outcome),
        )
    if kind == "dicts":
        return CheckResult(
            outcome, _build_dict_loader(collected, native_input if input_kind == "dicts" else None)
        )
    # The shallow copy isolates the result from later changes to the caller's frame.
    original = data.copy(deep=False) if kind == input_kind == "pandas" else None
    return CheckResult(outcome, _build_table_loader(collected, kind, original, native))


def _build_options(**overrides: object) -> SimpleNamespace:
    """Builds the native `CheckOptions`, with defaults for the keys that `overrides` lacks."""
    optional_keys = "collect_as out rejects violations threshold format replace_where window horizon commit_every metrics"
    flags = {"replace": False, "until_end": False, "is_recorded": False}
    return SimpleNamespace(**dict.fromkeys(optional_keys.split()) | flags | overrides)


def _build_table_loader(
    collected: list[_native.Table], kind: Kind, original: Any, contract: _native.Contract
) -> OutputLoader:
    def load_output(name: OutputName) -> Any:
        table = collected[("clean", "rejects", "violations").index(name)]
        if original is None or name == "violations":
            return _frames.to_frame(table, kind)
        reasons = [column for column in table.columns if column.lstrip("_") == "error_reason"][-1:]
        converted_columns = contract.list_converted_fields() if name == "clean" else reasons
        return _frames.select_pandas_rows(
            original, table, collected[3], name == "clean", converted_columns
        )

    return load_output


def _build_dict_loader(
    collected: tuple[list[Any], list[tuple[int, str]], bytes, bytes], originals: Any
) -> OutputLoader:
    clean, reasons, rejects, violations = collected
    rejected = [_add_reason(originals[index], reason) for index, reason in reasons]

    def load_output(name: OutputName) -> Any:
        if name == "clean":
            return clean
        lines = violations if name == "violations" else rejects
        if name == "rejects" and not lines:
            return rejected
        return [json.loads(line) for line in lines.splitlines()]

    return load_output


def _add_reason(record: Any, reason: str) -> dict[Any, Any]:
    reject = dict(record) if isinstance(record, Mapping) else {"_raw": record}
    key = "error_reason"
    while key in reject:
        key = "_" + key
    reject[key] = reason
    return reject


def _get_file_versions(locations: list[str]) -> list[object]:
    files = (os.stat(file) for location in locations for file in glob(location.partition("#")[0]))
    return [(file.st_ino, file.st_size, file.st_mtime_ns) for file in files]


def _build_rereading_loader(
    locations: list[str],
    file_versions: list[object],
    contract: _native.Contract,
    format: str | None,
    config: JobConfig,
    first: _native.Outcome,
) -> OutputLoader:
    """Reads `locations` again on first access, because their records may not fit in memory."""
    cache: list[OutputLoader] = []

    def load_output(name: OutputName) -> Any:
        remedy = 'pass into="dicts", or another type, to collect the records during the check'
        if any(location.startswith(("-", "kafka:", "pubsub:", "/dev/")) for location in locations):
            raise UsageError(f"a stream cannot be read again; {remedy}")
        if not cache:
            outcome, collected = _native.check(
                locations, contract, _build_options(collect_as="dicts", format=format), config
            )
            counts = [json.loads(run.to_json())["records"] for run in (first, outcome)]
            if counts[0] != counts[1] or file_versions != _get_file_versions(locations):
                raise UsageError(f"the input has changed since it was checked; {remedy}")
            cache.append(_build_dict_loader(collected, None))
        return cache[0](name)

    return load_output
