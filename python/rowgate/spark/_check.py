"""`check` on Spark: extract the keys, shuffle to find those that fail, then check each batch."""

from __future__ import annotations

import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from .. import _native
from .._check import CheckResult
from .._config import JobConfig, to_text
from .._contract import Contract, ContractLike, compile_contract
from ..errors import UsageError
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

ShardFactory = Callable[[], _native.Shard]

REFERENCE_KEY_SCHEMA = pa.schema([("known", pa.binary())])
PARTIAL_AGGREGATE_SCHEMA = pa.schema(
    [("rule", pa.int32()), ("bucket", pa.int32()), ("is_ok", pa.bool_()), ("state", pa.binary())]
)
# A record has no line or number in a DataFrame.
VIOLATION_COLUMNS = ["field", "rule", "code", "severity", "value", "message"]


class SparkCheckResult(CheckResult, PersistedResult):
    """`clean`, `rejects` and `violations` are DataFrames."""

    def __init__(
        self, outcome: _native.Outcome, multiplexer: Multiplexer, frame: DataFrame
    ) -> None:
        super().__init__(outcome, partial(multiplexer.select_table, frame))
        self._frame = frame


def check(
    df: DataFrame,
    contract: ContractLike,
    *,
    threshold: float | str | None = None,
    order_by: str | Column | Sequence[str | Column] = (),
    references: Mapping[str, DataFrame] | None = None,
    vars: Mapping[str, object] | None = None,
) -> SparkCheckResult:
    """Splits a DataFrame into clean records and rejects. Only counts reach the driver.

    Of the records with one `unique` key, the first by `order_by` passes, and among equals the one
    in the lowest partition and earliest in it. `references` supplies a DataFrame instead of the
    location that a rule names under `in`; any other location is read by one task.
    """
    contract = compile_contract(contract, JobConfig(vars))
    create_shard: ShardFactory = partial(
        _create_shard, contract._compiled.get_bundle(), contract._functions, time.time_ns() // 1000
    )
    driver_shard = create_shard()
    names = df.columns
    bucket_count = get_shuffle_partition_count(df)
    tables, empty_result, _ = driver_shard.check_batch(
        build_empty_table(df), pa.table({}), bucket_count
    )
    clean, rejects, violations, _ = (pa.table(table) for table in tables)
    multiplexer = Multiplexer(
        clean=clean.schema,
        rejects=rejects.schema,
        violations=violations.select(VIOLATION_COLUMNS).schema,
        counts=JSON_SCHEMA,
        partials=PARTIAL_AGGREGATE_SCHEMA,
    )

    def check_partition(batches: Iterator[Any]) -> Iterator[Any]:
        shard = create_shard()
        results: list[str] = []
        for batch in batches:
            data = batch.select(range(len(names))).rename_columns(names)
            tables, result, partials = shard.check_batch(
                data, batch.select(range(len(names), batch.num_columns)), bucket_count
            )
            results = [shard.merge_results([*results, result])]
            for table_name, table in zip(("clean", "rejects", "violations"), tables, strict=False):
                yield multiplexer.wrap_table(table_name, table)
            yield multiplexer.wrap_table(
                "partials",
                pa.Table.from_pylist(
                    [
                        dict(zip(PARTIAL_AGGREGATE_SCHEMA.names, partial_row, strict=True))
                        for partial_row in partials
                    ],
                    PARTIAL_AGGREGATE_SCHEMA,
                ),
            )
        yield from (
            multiplexer.wrap_table("counts", build_json_table(result)) for result in results
        )

    order = [order_by] if isinstance(order_by, (str, Column)) else list(order_by)
    frame = multiplexer.compute_and_persist(
        _add_key_failure_columns(df, create_shard, order, dict(references or {})), check_partition
    )
    try:
        results = [row.json for row in multiplexer.select_table(frame, "counts").collect()]
        measurements = (
            _evaluate_aggregates(multiplexer.select_table(frame, "partials"), create_shard)
            if driver_shard.has_aggregates()
            else []
        )
        return SparkCheckResult(
            driver_shard.finish([empty_result, *results], measurements, to_text(threshold)),
            multiplexer,
            frame,
        )
    except BaseException:
        frame.unpersist()
        raise


def _create_shard(
    bundle: dict[str, Any], functions: dict[str, Any], start_micros: int
) -> _native.Shard:
    """`start_micros` sets the same `now()` on every executor."""
    return _native.Shard(Contract._of(bundle, functions, start_micros=start_micros)._compiled)


def _add_key_failure_columns(
    df: DataFrame,
    create_shard: ShardFactory,
    order: list[str | Column],
    references: dict[str, DataFrame],
) -> DataFrame:
    """Returns the data columns, then one boolean column per key constraint that marks failing rows."""
    constraints = create_shard().list_key_constraints()
    names = df.columns
    reference_names = {
        index: name
        for index, location in enumerate(constraints)
        for name in references
        if location and name in (location, os.path.basename(location))
    }
    if unused := set(references) - set(reference_names.values()):
        locations = ", ".join(location for location in constraints if location) or "none"
        raise UsageError(
            f"no `references` rule reads {', '.join(sorted(unused))}; they read: {locations}"
        )
    if not constraints:
        return rename_positionally(df, "c")
    ranked = rename_positionally(df.select("*", *order, F.monotonically_increasing_id()), "c")
    data = ranked.columns[: len(names)]
    ranks = ranked.columns[len(names) :]

    def add_keys(batches: Iterator[Any]) -> Iterator[Any]:
        shard = create_shard()
        for batch in batches:
            keys = pa.table(shard.extract_keys(batch.select(data).rename_columns(names)))
            yield pa.table(
                [*batch.columns, *keys.columns], names=[*batch.schema.names, *keys.schema.names]
            )

    schema = pa.schema(
        [
            *build_empty_table(ranked).schema,
            *((f"key{index}", pa.binary()) for index in range(len(constraints))),
        ]
    )
    frame = map_in_arrow(ranked, add_keys, schema)
    for index, location in enumerate(constraints):
        # Null keys are salted, which avoids skew from sending all of them to one task.
        key = F.col(f"key{index}")
        salt = F.when(key.isNull(), F.pmod(F.col(ranks[-1]), F.lit(1024))).otherwise(-1)
        if location is None:
            fails = F.row_number().over(Window.partitionBy(key, salt).orderBy(*ranks)) > 1
        else:
            reference_keys = _read_reference_keys(
                df, create_shard, index, references.get(reference_names.get(index, ""))
            )
            # A broadcast would go through the driver.
            frame = frame.join(
                reference_keys.hint("shuffle_hash"),
                (key == reference_keys.known) & (salt == reference_keys.salt),
                "left",
            )
            fails = F.col("known").isNull()
        frame = frame.withColumn(f"fails{index}", key.isNotNull() & fails).drop(
            f"key{index}", "known", "salt"
        )
    return frame.select(*data, *(f"fails{index}" for index in range(len(constraints))))


def _read_reference_keys(
    df: DataFrame,
    create_shard: ShardFactory,
    constraint_index: int,
    reference_frame: DataFrame | None,
) -> DataFrame:
    has_frame = reference_frame is not None
    if reference_frame is not None:
        create_shard().read_reference_keys(constraint_index, build_empty_table(reference_frame))

    def read_keys(batches: Iterator[Any]) -> Iterator[Any]:
        shard = create_shard()
        for batch in batches:
            yield from shard.read_reference_keys(constraint_index, batch if has_frame else None)

    source = (
        df.sparkSession.range(1, numPartitions=1) if reference_frame is None else reference_frame
    )
    # Spark would fold a constant salt out of the join key, which would restore the skew.
    return (
        map_in_arrow(source, read_keys, REFERENCE_KEY_SCHEMA)
        .distinct()
        .withColumn("salt", F.least(F.length("known"), F.lit(-1)).cast("long"))
    )


def _evaluate_aggregates(partials: DataFrame, create_shard: ShardFactory) -> list[str]:
    def evaluate_partition(batches: Iterator[Any]) -> Iterator[Any]:
        shard = create_shard()
        states = defaultdict(list)
        for row in (row for batch in batches for row in batch.to_pylist()):
            states[row["rule"]].append((row["is_ok"], row["state"]))
        yield from (
            build_json_table(shard.evaluate_aggregates(rule, rule_states))
            for rule, rule_states in states.items()
        )

    return [
        row.json
        for row in map_in_arrow(
            partials.repartition("rule", "bucket"), evaluate_partition, JSON_SCHEMA
        ).collect()
    ]
