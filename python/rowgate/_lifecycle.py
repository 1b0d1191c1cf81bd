"""Infers, compares and exports contracts."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, Unpack

from . import _frames, _native
from ._config import JobConfig, Options
from ._contract import Contract, ContractLike, compile_contract, compile_text
from ._result import Result


class Exported(NamedTuple):
    text: str
    left_out: list[str]


def _run_infer(
    data: Any,
    format: str | None,
    read: Mapping[str, object] | None,
    with_profile: bool,
    config: JobConfig,
) -> Any:
    options = [(key, str(value)) for key, value in (read or {}).items()]
    return json.loads(
        _native.infer(_frames.to_native_input(data)[0], format, options, with_profile, config)
    )


def infer(
    data: Any,
    *,
    format: str | None = None,
    read: Mapping[str, object] | None = None,
    **options: Unpack[Options],
) -> Contract:
    """Infers a contract that `data` passes. Its `text` is YAML, with the observed values in comments."""
    config = JobConfig(**options)
    return compile_text(
        "inferred", _run_infer(data, format, read, False, config)["contract"], config
    )


def profile(
    data: Any,
    *,
    format: str | None = None,
    read: Mapping[str, object] | None = None,
    **options: Unpack[Options],
) -> list[dict[str, Any]]:
    """Returns each field's null count, distinct count, range and most frequent values."""
    return list(_run_infer(data, format, read, True, JobConfig(**options))["profile"])


def compat(old: ContractLike, new: ContractLike, **options: Unpack[Options]) -> Result:
    """Passes if the change from `old` to `new` breaks neither producers nor consumers."""
    config = JobConfig(**options)
    return Result(
        _native.check_compatibility(
            compile_contract(old, config)._compiled, compile_contract(new, config)._compiled
        )
    )


def export(
    contract: ContractLike, to: Literal["odcs", "json-schema"], **options: Unpack[Options]
) -> Exported:
    """Exports `contract` to the standard `to`, and lists the parts that it cannot express."""
    return Exported(*_native.export(compile_contract(contract, JobConfig(**options))._compiled, to))
