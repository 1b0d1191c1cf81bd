"""The base class of job results."""

from __future__ import annotations

import json
import os
from functools import cached_property
from html import escape
from typing import Any, Self

from . import _native
from ._config import Path
from .errors import ActionError, JobError, ValidationError


class Result:
    """A job result. It is truthy if the job passed, and its `repr` is the command's summary."""

    def __init__(self, outcome: _native.Outcome) -> None:
        self._outcome = outcome

    @property
    def status(self) -> str:
        """`passed`, `failed`, `pending` or `error`."""
        return self._outcome.status

    @property
    def passed(self) -> bool:
        return self.status == "passed"

    def __bool__(self) -> bool:
        return self.passed

    def to_dict(self) -> dict[str, Any]:
        """Returns the object that `--json` prints."""
        return {"status": self.status, **json.loads(self._outcome.to_json())}

    @cached_property
    def _json(self) -> dict[str, Any]:
        return self.to_dict()

    def raise_on_failure(self) -> Self:
        """Raises if the command would exit with a nonzero status."""
        if self.status == "error":
            raise JobError(str(self))
        if self._outcome.data_status == "failed":
            raise ValidationError(str(self), self)
        if not self._outcome.post_run_succeeded:
            raise ActionError(str(self), self)
        return self

    def write_report(self, location: Path) -> None:
        """Writes an HTML (.html), JUnit (.xml), Markdown (.md) or JSON report to `location`."""
        self._outcome.write_report(os.fspath(location))

    def __repr__(self) -> str:
        return self._outcome.format_summary().rstrip()

    def _repr_html_(self) -> str:
        return f"<pre>{escape(str(self))}</pre>"
