"""The exceptions. Invalid data is reported in a result, and raises only from `raise_on_failure`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._contract import RecordResult
    from ._result import Result


class Error(Exception):
    """The base class of all Rowgate exceptions."""


class ContractError(Error):
    """A contract, a workflow or another definition is invalid. The message shows the line."""


class LocationError(Error):
    """An input could not be read, or an output could not be written."""


class UsageError(Error):
    """The arguments are invalid, or running with them could lose data."""


class NotFoundError(Error):
    """The store has no entry with the requested name."""


class JobError(Error):
    """A rule, a query or the store failed."""


class _ResultError(Error):
    def __init__(self, message: str, result: Result | RecordResult | None = None) -> None:
        super().__init__(message)
        self.result = result

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles only the message, because `result` references the data."""
        return type(self), self.args


class ValidationError(_ResultError):
    """The data failed validation. Raised by `raise_on_failure`."""


class ActionError(_ResultError):
    """The data passed, but an action after it failed, or the run could not be recorded."""
