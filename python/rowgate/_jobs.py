"""Pipelines and the jobs on the store."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from decimal import Decimal
from typing import Any, Unpack

from . import _frames, _native
from ._config import JobConfig, Options, Path
from ._contract import ContractLike, compile_contract, to_json
from ._result import Result


def _parse_float(number: str) -> float | Decimal:
    return float(number) if Decimal(repr(float(number))) == Decimal(number) else Decimal(number)


class RunResult(Result):
    @property
    def output(self) -> Any:
        """The output, or None if the data failed. A number that a float cannot hold exactly is a Decimal."""
        return json.loads(self._outcome.to_json(), parse_float=_parse_float)["output"]

    @property
    def stages(self) -> dict[str, dict[str, Any]]:
        return dict(self._json["stages"])


def run(flow: Path | Mapping[str, Any], input: Any = None, **options: Unpack[Options]) -> RunResult:
    """Runs a pipeline or a workflow: a location, the name of a stored one, or a dict.

    `input` is any JSON value or a data frame. A string is a location or JSON text.
    """
    if isinstance(flow, Mapping):
        return run_definition("workflow", to_json(flow), False, input, JobConfig(**options))
    return run_definition(os.fspath(flow), None, False, input, JobConfig(**options))


def run_definition(
    name: str, text: str | None, is_code_block: bool, input: Any, config: JobConfig
) -> RunResult:
    input_text = None
    records = None
    if isinstance(input, (str, os.PathLike)):
        input_text = os.fspath(input)
    elif hasattr(input, "__arrow_c_stream__"):
        records, _ = _frames.to_native_input(input)
    else:
        [input_text] = _native.serialize_values([input])
    return RunResult(_native.run_pipeline(name, text, is_code_block, input_text, records, config))


def reconcile(
    code: str | None = None, sides: str = "both", act: bool = False, **options: Unpack[Options]
) -> Result:
    """Runs a stored validation, or all of them if `code` is None. `act` also runs its action."""
    return Result(_native.reconcile(code, sides, act, JobConfig(**options)))


def action(code: str, **options: Unpack[Options]) -> Result:
    """Runs a stored action."""
    return Result(_native.run_action(code, JobConfig(**options)))


def apply(*files: Path, **options: Unpack[Options]) -> dict[str, list[str]]:
    """Loads files of definitions into the store, atomically. Returns the stored names by kind."""
    applied = _native.apply([os.fspath(file) for file in files], JobConfig(**options))
    return dict(json.loads(applied)["stored"])


def history(
    name: str | None = None,
    *,
    command: str | None = None,
    status: str | None = None,
    limit: int = 20,
    **options: Unpack[Options],
) -> list[dict[str, Any]]:
    """Lists past runs, newest first."""
    return list(json.loads(_native.list_runs(name, command, status, limit, JobConfig(**options))))


def test(contract: ContractLike, **options: Unpack[Options]) -> Result:
    """Runs the `examples` of every rule."""
    return Result(_native.test_examples(compile_contract(contract, JobConfig(**options))._compiled))


# pytest would otherwise collect it from a module that imports it.
test.__dict__["__test__"] = False
