"""`rowgate.diff` and its result."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from types import SimpleNamespace
from typing import Any, Literal, NamedTuple, TypedDict, Unpack

from . import _frames, _native
from ._check import check
from ._config import JobConfig, Options, Path, to_location
from ._contract import ContractLike, compile_contract
from ._result import Result
from .errors import UsageError


class RowCounts(NamedTuple):
    left: int
    right: int
    matched: int
    changed: int
    missing: int
    extra: int
    unreadable: int


class DiffResult(Result):
    def __init__(self, outcome: _native.Outcome, differences: Callable[[], Any]) -> None:
        super().__init__(outcome)
        self._differences = differences

    @property
    def rows(self) -> RowCounts:
        return RowCounts(**self._json["rows"])

    @property
    def columns(self) -> dict[str, int]:
        """The number of differing rows, by column."""
        return dict(self._json["columns"])

    @property
    def duplicate_keys(self) -> dict[str, int]:
        return dict(self._json["duplicate_keys"])

    @property
    def problems(self) -> list[str]:
        """The causes of failure other than differing rows."""
        return list(self._json["problems"])

    @cached_property
    def differences(self) -> Any:
        """Every difference with both values, in the input's type."""
        return self._differences()


class ComparisonOptions(TypedDict, total=False):
    """The options of `rowgate diff` that define equality."""

    map: Mapping[str, str] | None
    ignore: str | Sequence[str]
    tolerance: float | str | Mapping[str, float | str] | None
    trim: bool
    ignore_case: bool
    allow_empty: bool
    left_timezone: str | None
    right_timezone: str | None
    read_side: Literal["left", "right", "both"] | None


class DiffOptions(ComparisonOptions, Options, total=False):
    pass


def _to_list(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def build_diff_arguments(key: str | Sequence[str], options: dict[str, Any]) -> SimpleNamespace:
    """Builds the native `DiffArguments`, and removes their keys from `options`."""
    tolerance = options.pop("tolerance", None)
    if isinstance(tolerance, Mapping):
        tolerances = [f"{column}={limit}" for column, limit in tolerance.items()]
    else:
        tolerances = [] if tolerance is None else [str(tolerance)]
    return SimpleNamespace(
        key=_to_list(key),
        map=list((options.pop("map", None) or {}).items()),
        ignore=_to_list(options.pop("ignore", ())),
        tolerance=tolerances,
        timezones=[options.pop(f"{side}_timezone", None) for side in ("left", "right")],
        read_side=options.pop("read_side", None),
        filter=None,
        filters=[None, None],
        out=None,
        collect_differences=True,
        **{flag: options.pop(flag, False) for flag in ("trim", "ignore_case", "allow_empty")},
    )


def diff(
    left: Any,
    right: Any,
    key: str | Sequence[str] = (),
    *,
    contract: ContractLike | None = None,
    out: Path | None = None,
    where: str | None = None,
    left_where: str | None = None,
    right_where: str | None = None,
    into: _frames.Kind | None = None,
    **options: Unpack[DiffOptions],
) -> DiffResult:
    """Compares two data sets row by row. Each is a location, a list of dicts or a data frame.

    The differences of two locations are collected only if `into` is set.
    """
    remaining: dict[str, Any] = dict(options)
    arguments = build_diff_arguments(key, remaining)
    config = JobConfig(**remaining)
    sides = [_frames.to_native_input(side) for side in (left, right)]
    kind = into or sides[0][1] or sides[1][1]
    arguments.filter = where
    arguments.filters = [left_where, right_where]
    arguments.out = to_location(out)
    arguments.collect_differences = kind is not None
    native = None if contract is None else compile_contract(contract, config)._compiled
    outcome, collected = _native.diff([data for data, _ in sides], native, arguments, config)

    def load_differences() -> Any:
        if collected is None or kind is None:
            raise UsageError(
                'the differences were not collected; pass into="dicts" or another type, and no `out`'
            )
        if kind == "dicts":
            return check(collected, {"allow_empty": True}, into="dicts", store=False).clean
        return _frames.to_frame(collected, kind)

    return DiffResult(outcome, load_differences)
