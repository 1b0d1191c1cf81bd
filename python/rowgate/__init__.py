"""Rowgate stops bad data before it is loaded.

>>> import rowgate
>>> contract = rowgate.Contract(fields={"id": {"type": int, "required": True}})
>>> result = rowgate.check([{"id": "7"}, {"id": "x"}], contract)
>>> result.clean, result.rejects
([{'id': 7}], [{'id': 'x', 'error_reason': 'id not convertible to int'}])
"""

import sys as _sys

from . import _native
from ._check import CheckResult, RecordCounts, RuleCounts, check
from ._client import Client, Document
from ._contract import Contract, Field, RecordResult, Rule
from ._diff import DiffResult, RowCounts, diff
from ._jobs import RunResult, action, apply, history, reconcile, run, test
from ._lifecycle import Exported, compat, export, infer, profile
from ._native import Table
from ._result import Result
from .errors import (
    ActionError,
    ContractError,
    Error,
    JobError,
    LocationError,
    NotFoundError,
    UsageError,
    ValidationError,
)

__version__: str = _native.VERSION

__all__ = [
    "ActionError",
    "CheckResult",
    "Client",
    "Contract",
    "ContractError",
    "DiffResult",
    "Document",
    "Error",
    "Exported",
    "Field",
    "JobError",
    "LocationError",
    "NotFoundError",
    "RecordCounts",
    "RecordResult",
    "Result",
    "RowCounts",
    "Rule",
    "RuleCounts",
    "RunResult",
    "Table",
    "UsageError",
    "ValidationError",
    "action",
    "apply",
    "check",
    "compat",
    "diff",
    "export",
    "history",
    "infer",
    "profile",
    "reconcile",
    "run",
    "test",
]

_native.set_default_interpreter(_sys.executable or None)
