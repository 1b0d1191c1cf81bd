"""Converts data frames and dicts to native inputs, and native tables back to frames."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from copy import copy
from datetime import date
from importlib import import_module
from typing import Any, Literal, TypeAlias

from . import _native
from .errors import UsageError

Kind: TypeAlias = Literal["dicts", "polars", "pandas", "pyarrow", "duckdb", "arrow"]
KINDS = ("dicts", "polars", "pandas", "pyarrow", "duckdb", "arrow")

_PATH_TYPES = (str, os.PathLike)


def to_native_input(data: Any, contract: _native.Contract | None = None) -> tuple[Any, Kind | None]:
    """Returns the native form of `data` and its kind, which is None for a location."""
    if isinstance(data, _PATH_TYPES):
        return [os.fspath(data)], None
    if isinstance(data, Mapping):
        return (data,), "dicts"
    library = _detect_library(data)
    if library in ("pandas", "polars") and not hasattr(type(data), "columns"):
        raise UsageError(f"expected a data frame, not a {type(data).__name__}")
    if library == "pandas":
        return _from_pandas(data, contract), "pandas"
    if library == "pyspark":
        raise UsageError("pass a Spark DataFrame to rowgate.spark.check or rowgate.spark.diff")
    if library == "polars":
        return _from_polars(data.collect() if hasattr(data, "collect") else data), "polars"
    if hasattr(data, "__arrow_c_stream__"):
        kinds: dict[str, Kind] = {"polars": "polars", "pyarrow": "pyarrow", "duckdb": "duckdb"}
        return data, kinds.get(library, "arrow")
    if (
        isinstance(data, (bytes, bytearray))
        or hasattr(data, "read")
        or not isinstance(data, Iterable)
    ):
        kind = type(data).__name__
        raise UsageError(f"expected a location, a list of dicts or a data frame, not {kind}")
    # A generator may yield the same dict repeatedly and mutate it, so each one is copied.
    is_materialized = isinstance(data, (list, tuple))
    items: tuple[Any, ...] = tuple(
        data if is_materialized else (copy(item) if type(item) is dict else item for item in data)
    )
    if items and all(isinstance(item, _PATH_TYPES) for item in items):
        return [os.fspath(item) for item in items], None
    return items, "dicts"


def _detect_library(data: object) -> str:
    packages = {kind.__module__.partition(".")[0].lstrip("_") for kind in type(data).__mro__}
    libraries = ("pandas", "polars", "pyarrow", "duckdb", "pyspark")
    return next((name for name in libraries if name in packages), "")


def _from_polars(frame: Any) -> Any:
    """Casts the types that Polars does not export as standard Arrow types."""
    pl = import_module("polars")

    def map_dtype(name: str, kind: Any) -> Any:
        if kind == pl.Object:
            raise UsageError(f"the column `{name}` contains Python objects; cast it, or pass dicts")
        if kind == pl.Struct:
            return pl.Struct({field.name: map_dtype(name, field.dtype) for field in kind.fields})
        if kind == pl.List:
            return pl.List(map_dtype(name, kind.inner))
        if kind == pl.Array:
            return pl.Array(map_dtype(name, kind.inner), kind.size)
        return {"Null": pl.String, "Int128": pl.Decimal(38, 0), "UInt128": pl.Decimal(38, 0)}.get(
            str(kind), kind
        )

    target_schema = {name: map_dtype(name, kind) for name, kind in frame.schema.items()}
    try:
        return frame if target_schema == dict(frame.schema) else frame.cast(target_schema)
    except pl.exceptions.InvalidOperationError as error:
        raise UsageError(f"Arrow has no integer of more than 38 digits: {error}") from error


def _from_pandas(frame: Any, contract: _native.Contract | None) -> Any:
    """Drops the index. Mixed object columns become JSON, because pyarrow would coerce their values."""
    pa = import_module("pyarrow")
    if len(frame) and frame.columns.empty:
        raise UsageError("the DataFrame has no columns; call `reset_index()` to validate its index")
    fields = []
    arrays = []
    for name, column in frame.items():
        array = _to_arrow_array(column)
        metadata = None
        if array is None:
            values = column.astype(object).where(column.notna(), None).tolist()
            array = pa.array(_native.serialize_values(values, contract, str(name)), pa.string())
            metadata = {"ARROW:extension:name": "arrow.json"}
        fields.append(pa.field(str(name), array.type, metadata=metadata))
        arrays.append(array)
    return pa.Table.from_arrays(arrays, schema=pa.schema(fields))


def _to_arrow_array(column: Any) -> Any:
    """Converts a pandas column, or returns None if it has no equivalent Arrow type."""
    pa = import_module("pyarrow")
    pd = import_module("pandas")
    values = column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else column
    classes = set(map(type, values.dropna())) if values.dtype == object else set()
    is_homogeneous = any(classes <= {value_class} for value_class in (str, bytes, bool, date))
    if not is_homogeneous or isinstance(values.dtype, pd.PeriodDtype):
        return None
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, TypeError, UnicodeError):
        return None


def to_frame(table: _native.Table, kind: Kind) -> Any:
    """Converts `table` to a frame of the library that `kind` names."""
    if kind == "polars":
        return import_module("polars").DataFrame(table.cast_for_library(kind))
    if kind == "duckdb":
        return import_module("duckdb").from_arrow(table)
    if kind == "arrow":
        return table
    pa = import_module("pyarrow")
    return (
        _to_pandas(pa.table(table.cast_for_library(kind))) if kind == "pandas" else pa.table(table)
    )


def _to_pandas(table: Any) -> Any:
    pa = import_module("pyarrow")
    pd = import_module("pandas")
    nullable = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}

    def to_series(column: Any) -> Any:
        """Uses nullable dtypes, because pandas would convert integers with nulls to floats."""
        mapper = nullable.get if column.null_count else None
        try:
            return column.to_pandas(types_mapper=mapper, integer_object_nulls=True)
        except pa.ArrowException:
            # Python has no equivalent type, for example for a time with nanoseconds.
            return column.to_pandas(types_mapper=pd.ArrowDtype)

    return pd.DataFrame(
        dict(zip(table.column_names, map(to_series, table.columns), strict=True)), copy=False
    )


def select_pandas_rows(
    original: Any,
    table: _native.Table,
    valid: _native.Table,
    is_clean: bool,
    converted_columns: list[str],
) -> Any:
    """Selects the clean or rejected rows of `original`, with `converted_columns` taken from `table`."""
    pa = import_module("pyarrow")
    rows = original[pa.table(valid).column(0).to_numpy(zero_copy_only=False) == is_clean]
    column_indices = {str(name): index for index, name in enumerate(rows.columns)}
    converted_columns = converted_columns + [
        name
        for name in table.columns
        if is_clean and name not in converted_columns and name not in column_indices
    ]
    converted = (
        _to_pandas(pa.table(table.cast_for_library("pandas")).select(converted_columns))
        if converted_columns
        else {}
    )
    names = [name for name in table.columns if name in converted_columns or name in column_indices]
    columns = {
        name if name in converted_columns else rows.columns[column_indices[name]]: (
            converted[name] if name in converted_columns else rows.iloc[:, column_indices[name]]
        ).array
        for name in names
    }
    return import_module("pandas").DataFrame(columns, index=rows.index, copy=False)
