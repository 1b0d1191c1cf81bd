"""`diff` on Spark: shuffle both sides by key hash, then compare each partition."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Unpack

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame

from .. import _native
from .._config import JobConfig
from .._contract import ContractLike, compile_contract
from .._diff import ComparisonOptions, DiffResult, build_diff_arguments
from ._multiplex import (
    JSON_SCHEMA,
    Multiplexer,
    PersistedResult,
    build_empty_table,
    build_json_table,
    get_shuffle_partition_count,
    map_in_arrow,
    rename_positionally,
)


class SparkDiffResult(DiffResult, PersistedResult):
    """`differences` is a DataFrame."""

    def __init__(
        self, outcome: _native.Outcome, multiplexer: Multiplexer, frame: DataFrame
    ) -> None:
        super().__init__(outcome, partial(multiplexer.select_table, frame, "differences"))
        self._frame = frame


def diff(
    left: DataFrame,
    right: DataFrame,
    key: str | Sequence[str] = (),
    *,
    contract: ContractLike | None = None,
    vars: Mapping[str, object] | None = None,
    **options: Unpack[ComparisonOptions],
) -> SparkDiffResult:
    """Compares two DataFrames row by row. Only counts reach the driver.

    A task holds its partition of both sides in memory, so `spark.sql.shuffle.partitions` must suit their size.
    """
    remaining: dict[str, Any] = dict(options)
    arguments = build_diff_arguments(key, remaining)
    config = JobConfig(vars, store=False, threads=1, **remaining)
    # A partition may be empty, so `allow_empty` applies only to the merged result.
    allow_empty = arguments.allow_empty
    arguments.allow_empty = True
    compiled = None if contract is None else compile_contract(contract, config)
    empty = [build_empty_table(side) for side in (left, right)]

    def get_native_contract() -> _native.Contract | None:
        return None if compiled is None else compiled._compiled

    def compare_tables(sides: list[Any]) -> tuple[str, Any]:
        outcome, differences = _native.diff(sides, get_native_contract(), arguments, config)
        return json.dumps({**json.loads(outcome.to_json()), "samples": [], "notes": []}), pa.table(
            differences
        )

    empty_result, no_differences = compare_tables(empty)
    sides = Multiplexer(left=empty[0].schema, right=empty[1].schema)
    multiplexer = Multiplexer(differences=no_differences.schema, counts=JSON_SCHEMA)

    def add_key_hashes(side: int, batches: Iterator[Any]) -> Iterator[Any]:
        for batch in batches:
            hash_inputs = [*empty]
            hash_inputs[side] = batch = batch.rename_columns(empty[side].schema.names)
            hashes = _native.compute_key_hashes(
                hash_inputs, side, get_native_contract(), arguments, config
            )
            yield sides.wrap_table(("left", "right")[side], batch).append_column(
                "hash", pa.table(hashes)["hash"]
            )

    def compare_partition(batches: Iterator[Any]) -> Iterator[Any]:
        if tables := [pa.table(batch) for batch in batches]:
            rows = pa.concat_tables(tables)
            result, differences = compare_tables(
                [
                    rows.filter(pc.equal(rows["part"], index))
                    .select([f"{name}_{column}" for column in range(empty[index].num_columns)])
                    .rename_columns(empty[index].schema.names)
                    for index, name in enumerate(("left", "right"))
                ]
            )
            yield multiplexer.wrap_table("differences", differences)
            yield multiplexer.wrap_table("counts", build_json_table(result))

    schema = sides.schema.append(pa.field("hash", pa.int64()))
    left_rows, right_rows = (
        map_in_arrow(rename_positionally(side, "c"), partial(add_key_hashes, index), schema)
        for index, side in enumerate((left, right))
    )
    frame = multiplexer.compute_and_persist(
        left_rows.union(right_rows).repartition(get_shuffle_partition_count(left), "hash"),
        compare_partition,
    )
    try:
        results = [row.json for row in multiplexer.select_table(frame, "counts").collect()]
        return SparkDiffResult(
            _native.merge_diff_results([empty_result, *results], arguments, allow_empty),
            multiplexer,
            frame,
        )
    except BaseException:
        frame.unpersist()
        raise
