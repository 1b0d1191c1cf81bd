"""Multiplexes several tables into the one DataFrame that `mapInArrow` returns."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, Self

import pyarrow as pa
from pyspark import StorageLevel
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

Step = Callable[[Iterator[Any]], Iterator[Any]]

JSON_SCHEMA = pa.schema([("json", pa.string())])


def map_in_arrow(frame: DataFrame, step: Step, schema: Any) -> DataFrame:
    """Calls `mapInArrow`, and casts each output batch to the Arrow types that Spark expects for `schema`."""
    target = from_arrow_schema(schema, prefer_timestamp_ntz=True)
    arrow_schema = to_arrow_schema(target)

    def run(batches: Any) -> Iterator[Any]:
        for table in step(batches):
            yield from (
                pa.table(table).rename_columns(arrow_schema.names).cast(arrow_schema).to_batches()
            )

    return frame.mapInArrow(run, target)


def rename_positionally(frame: DataFrame, prefix: str) -> DataFrame:
    """Renames the columns to `prefix` and an index, which need no quoting and cannot collide."""
    return frame.toDF(*(f"{prefix}{index}" for index in range(len(frame.columns))))


def build_empty_table(frame: DataFrame) -> Any:
    return to_arrow_schema(frame.schema).empty_table()


def get_shuffle_partition_count(frame: DataFrame) -> int:
    value = frame.sparkSession.conf.get("spark.sql.shuffle.partitions") or ""
    return int(value) if value.isdigit() else 200


def build_json_table(json: str) -> Any:
    return pa.table([[json]], schema=JSON_SCHEMA)


class Multiplexer:
    """A union schema with a `part` column, which holds the index of each row's table."""

    def __init__(self, **schemas: Any) -> None:
        self.schemas = schemas
        fields = [
            pa.field(f"{table_name}_{index}", field.type)
            for table_name, schema in schemas.items()
            for index, field in enumerate(schema)
        ]
        self.schema = pa.schema([("part", pa.int32()), *fields])

    def wrap_table(self, table_name: str, table: Any) -> Any:
        table = pa.table(table)
        columns = [
            pa.repeat(pa.scalar(list(self.schemas).index(table_name), pa.int32()), len(table))
        ]
        for name, schema in self.schemas.items():
            for field in schema:
                column = (
                    table[field.name] if name == table_name else pa.nulls(len(table), field.type)
                )
                columns.append(column.cast(field.type))
        return pa.table(columns, schema=self.schema)

    def compute_and_persist(self, frame: DataFrame, step: Step) -> DataFrame:
        """Persists the result, so that the returned records are the ones that were counted."""
        return map_in_arrow(frame, step, self.schema).persist(StorageLevel.MEMORY_AND_DISK)

    def select_table(self, frame: DataFrame, table_name: str) -> DataFrame:
        names = self.schemas[table_name].names
        rows = frame.where(F.col("part") == list(self.schemas).index(table_name))
        return rows.select(*(f"{table_name}_{index}" for index in range(len(names)))).toDF(*names)


class PersistedResult:
    """A result that holds a persisted frame. As a context manager, it unpersists on exit."""

    _frame: DataFrame

    def unpersist(self) -> None:
        self._frame.unpersist()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.unpersist()
