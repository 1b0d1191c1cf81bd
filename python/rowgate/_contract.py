"""Contracts: read from a file, passed as a dict, or built in code."""

from __future__ import annotations

import json
import os
import re
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from typing import Any, Literal, NamedTuple, TypeAlias, TypedDict

from . import _native
from ._config import JobConfig, Path
from .errors import UsageError, ValidationError

Function: TypeAlias = Callable[..., object]

_TYPES: dict[type, str] = {
    str: "string",
    int: "int",
    float: "float",
    bool: "bool",
    date: "date",
    time: "time",
    datetime: "timestamp",
    dict: "object",
    list: "list",
    Decimal: "decimal",
}


class _Constraints(TypedDict, total=False):
    required: bool
    unique: bool | Sequence[str]
    min: object
    max: object
    exclusive_min: object
    exclusive_max: object
    multiple_of: object
    min_length: int
    max_length: int
    pattern: str | re.Pattern[str]
    one_of: Iterable[object]
    format: str | Sequence[str]
    schema: Path | Mapping[str, Any]
    description: str


class Field(_Constraints, total=False):
    """One of a contract's `fields`."""

    type: str | type
    aliases: Sequence[str]
    null_values: Sequence[str]
    normalize: Sequence[Literal["trim", "lower", "upper", "nfc"]]
    map: Mapping[str, object]
    default: object
    round: int
    compute: str
    optional: bool
    sensitive: bool
    fields: Mapping[str, Any]
    items: Any


class Rule(_Constraints, total=False):
    """One of a contract's `rules`."""

    field: str
    check: str
    references: Mapping[str, Any]
    dataset: str
    group_by: Sequence[str]
    python: str | Function
    batch: bool | Literal["polars", "pandas", "pyarrow"]
    config: Mapping[str, Any]
    timeout: int
    name: str
    when: str
    severity: Literal["error", "warning", "info"]
    threshold: float | str
    message: str
    tags: Sequence[str]
    examples: Sequence[Mapping[str, Any]]


class RecordResult(NamedTuple):
    """The result of `Contract.check_record`. It is truthy if the record is valid."""

    passed: bool
    clean: Any
    """The normalized record, or None if it is invalid."""
    violations: list[dict[str, Any]]

    def __bool__(self) -> bool:
        return self.passed

    @property
    def error_reason(self) -> str | None:
        errors = (
            violation["message"]
            for violation in self.violations
            if violation["severity"] == "error"
        )
        return "; ".join(errors) or None

    def raise_on_failure(self) -> RecordResult:
        if not self.passed:
            raise ValidationError(self.error_reason or "", self)
        return self


def to_json(definition: object, functions: dict[str, Function] | None = None) -> str:
    """Serializes `definition`. Each callable is replaced by a unique name, and added to `functions`."""

    def convert_value(value: object) -> object:
        if isinstance(value, type) and value in _TYPES:
            return _TYPES[value]
        if isinstance(value, (date, time)):
            return value.isoformat()
        if isinstance(value, (Decimal, os.PathLike)):
            return str(value)
        if isinstance(value, Enum):
            return value.value
        if isinstance(value, re.Pattern):
            flag_letters = (
                (re.IGNORECASE, "i"),
                (re.MULTILINE, "m"),
                (re.DOTALL, "s"),
                (re.VERBOSE, "x"),
            )
            flags = "".join(letter for flag, letter in flag_letters if value.flags & flag)
            return f"(?{flags}){value.pattern}" if flags else value.pattern
        if isinstance(value, Mapping):
            return dict(value)
        if isinstance(value, (set, frozenset)):
            return sorted(value, key=str)
        if isinstance(value, Iterable) and not isinstance(value, bytes):
            return list(value)
        if callable(value) and not isinstance(value, type) and functions is not None:
            name = getattr(value, "__name__", type(value).__name__)
            while functions.setdefault(name, value) is not value:
                name += "'"
            return name
        raise UsageError(f"a definition cannot contain {value!r}; use a JSON-compatible value")

    return json.dumps(definition, indent=2, ensure_ascii=False, default=convert_value)


class Contract:
    """A compiled contract. It is reusable and thread-safe.

    `source` is a location, the name of a stored contract, or a dict. Keywords are the keys of a
    contract, and extend the contract at a location. A function among `rules` is a Python rule.
    """

    def __init__(
        self,
        source: Path | Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
        /,
        *,
        fields: Mapping[str, Field | Mapping[str, Any] | str | type] | None = None,
        rules: Iterable[Rule | Mapping[str, Any] | Function] | None = None,
        vars: Mapping[str, object] | None = None,
        tags: Iterable[str] = (),
        store: Path | bool | None = None,
        **keys: Any,
    ) -> None:
        keys |= {
            key: value for key, value in (("fields", fields), ("rules", rules)) if value is not None
        }
        name = "contract"
        text = None
        functions: dict[str, Function] = {}
        if isinstance(source, (str, os.PathLike)) and not keys:
            name = os.fspath(source)
        elif isinstance(source, (str, os.PathLike)):
            text = to_json(_expand_function_rules({"extends": source, **keys}), functions)
        elif source is None or isinstance(source, Mapping):
            text = to_json(_expand_function_rules({**(source or {}), **keys}), functions)
        else:
            text = to_json({"validations": source, **keys}, functions)
        if text is not None:
            # The checksum distinguishes unnamed contracts in the run history.
            name = f"contract-{zlib.crc32(text.encode()):08x}"
        self._compile(_build_bundle(name, text, list(tags)), functions, JobConfig(vars, store))

    def _compile(
        self,
        bundle: dict[str, Any],
        functions: dict[str, Function],
        config: JobConfig,
        start_micros: int | None = None,
    ) -> None:
        self._functions = functions
        self._compiled = _native.Contract(
            {**bundle, "vars": bundle["vars"] | config.vars}, functions, config, start_micros
        )

    @classmethod
    def _of(
        cls,
        bundle: dict[str, Any],
        functions: dict[str, Function],
        config: JobConfig | None = None,
        start_micros: int | None = None,
    ) -> Contract:
        """Compiles a contract from its `bundle`. Pickles refer to this method by name."""
        contract = cls.__new__(cls)
        contract._compile(bundle, functions, config or JobConfig(), start_micros)
        return contract

    def __reduce__(self) -> tuple[Any, ...]:
        """The pickle embeds the source files of the contract."""
        return Contract._of, (self._compiled.get_bundle(), self._functions)

    @property
    def name(self) -> str:
        return self._compiled.name

    @property
    def text(self) -> str:
        """The YAML or JSON source of the contract."""
        return str(self._compiled.get_bundle()["text"])

    def check_record(self, record: object) -> RecordResult:
        """Checks one record against every rule except `dataset` rules.

        `unique` is evaluated on this record alone, and the keys of `references` are read once.
        """
        return RecordResult._make(self._compiled.check_record(record))

    def __repr__(self) -> str:
        return f"<rowgate.Contract {self.name}>"


ContractLike: TypeAlias = "Contract | Path | Mapping[str, Any] | Sequence[Mapping[str, Any]]"


def _build_bundle(name: str, text: str | None, tags: list[str]) -> dict[str, Any]:
    return {"name": name, "text": text, "tags": tags, "vars": {}, "files": {}, "uris": {}}


def compile_text(name: str, text: str, config: JobConfig) -> Contract:
    return Contract._of(_build_bundle(name, text, []), {}, config)


def _expand_function_rules(definition: dict[str, Any]) -> dict[str, Any]:
    rules = definition.get("rules")
    if isinstance(rules, Iterable) and not isinstance(rules, (str, Mapping)):
        definition["rules"] = [{"python": rule} if callable(rule) else rule for rule in rules]
    return definition


def compile_contract(contract: ContractLike, config: JobConfig) -> Contract:
    """Compiles `contract`. A `Contract` is recompiled only if `config` has variables."""
    if not isinstance(contract, Contract):
        return Contract(contract, vars=config.vars, store=config.uses_store and config.store)
    if config.vars:
        return Contract._of(contract._compiled.get_bundle(), contract._functions, config)
    return contract
