"""The options that every job takes."""

from __future__ import annotations

import os
from collections.abc import Mapping
from datetime import timedelta
from typing import TypeAlias, TypedDict

Path: TypeAlias = "str | os.PathLike[str]"
Time: TypeAlias = "str | float | timedelta"


class Options(TypedDict, total=False):
    vars: Mapping[str, object] | None
    """The values of `${NAME}`."""
    store: Path | bool | None
    """A file or a PostgreSQL URL, or False to disable the store. The default is that of the command."""
    threads: int | None
    memory: str | None
    temp_dir: Path | None


class JobConfig:
    """`Options`, normalized for the native module."""

    def __init__(
        self,
        vars: Mapping[str, object] | None = None,
        store: Path | bool | None = None,
        threads: int | None = None,
        memory: str | None = None,
        temp_dir: Path | None = None,
    ) -> None:
        self.vars = {name: _format_variable(value) for name, value in vars.items()} if vars else {}
        self.store = None if isinstance(store, bool) else to_location(store)
        self.uses_store = store is not False
        self.threads = threads
        self.memory = memory
        self.temp_dir = temp_dir


def _format_variable(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def to_location(path: Path | None) -> str | None:
    return None if path is None else os.fspath(path)


def to_duration(time: Time | None) -> str | None:
    return to_text(time.total_seconds() if isinstance(time, timedelta) else time)


def to_text(value: object) -> str | None:
    return None if value is None else str(value)
