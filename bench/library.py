"""Jobs through the Python package, on data that is in memory."""

import json
from contextlib import suppress
from typing import Any

import dataframely as dy
import polars as pl
import pydantic
import rowgate

from . import inputs, shapes
from .peers.with_pydantic import Event
from .timing import ROWGATE, BenchConfig, Job, Sample, run_alternately, time_call


class Order(dy.Schema):
    order_id = dy.Int64(primary_key=True)
    customer_id = dy.String()
    email = dy.String(regex=shapes.EMAIL)
    country = dy.String(min_length=2, max_length=2)
    status = dy.Enum(shapes.STATES)
    quantity = dy.Int64(min=1, max=1000)
    price = dy.Float64(min=0)
    ordered = dy.Date()
    shipped = dy.Date(nullable=True)
    note = dy.String(nullable=True)

    @dy.rule()
    def in_order(cls) -> pl.Expr:
        return pl.col("shipped") >= pl.col("ordered")


def run_frame(config: BenchConfig) -> dict[str, Sample]:
    dataset = inputs.generate_file(config.data, shapes.ORDERS, config.rows, "csv")
    data = pl.read_csv(dataset.path, schema_overrides={"quantity": pl.String}, try_parse_dates=True)
    contract = rowgate.Contract(dataset.contract)
    valid_count = dataset.expected["valid"]

    def run_rowgate() -> int:
        result = rowgate.check(data, contract, store=False)
        return len(result.clean) if len(result.rejects) else 0

    # dataframely rejects the first copy of a repeated key too.
    run_peer = time_call(lambda: len(Order.filter(data, cast=True)[0]), valid_count - 1)
    return run_alternately(
        {ROWGATE: time_call(run_rowgate, valid_count), "dataframely": run_peer}, config.repeats
    )


def load_events(config: BenchConfig) -> tuple[list[dict[str, Any]], rowgate.Contract, int]:
    dataset = inputs.generate_file(config.data, shapes.EVENTS, 1_000, "jsonl")
    records = []
    for line in dataset.path.read_text().splitlines():
        with suppress(ValueError):
            records.append(json.loads(line))
    return records, rowgate.Contract(dataset.contract), dataset.expected["valid"]


def validate_with_pydantic(records: list[dict[str, Any]]) -> int:
    clean = []
    rejects = []
    validate = Event.__pydantic_validator__.validate_python
    for record in records:
        try:
            clean.append(validate(record))
        except pydantic.ValidationError as error:
            rejects.append((record, error.errors(include_url=False)))
    return len(clean)


def run_dicts(config: BenchConfig) -> dict[str, Sample]:
    records, contract, valid_count = load_events(config)

    def run_rowgate() -> int:
        result = rowgate.check(records, contract, store=False)
        return len(result.clean) if result.rejects else 0

    return run_alternately(
        {
            ROWGATE: time_call(run_rowgate, valid_count),
            "pydantic": time_call(lambda: validate_with_pydantic(records), valid_count),
        },
        100 * config.repeats,
    )


def run_single_dict(config: BenchConfig) -> dict[str, Sample]:
    records, contract, valid_count = load_events(config)
    run_rowgate = time_call(
        lambda: sum(map(bool, map(contract.check_record, records))), valid_count, len(records)
    )
    run_peer = time_call(lambda: validate_with_pydantic(records), valid_count, len(records))
    return run_alternately({ROWGATE: run_rowgate, "pydantic": run_peer}, 20 * config.repeats)


JOBS = [
    Job("frame", "`orders` in a Polars frame, split into two", run_frame),
    Job("dicts", "A list of 1,000 `events`", run_dicts),
    Job("dict", "One event, with `check_record`", run_single_dict),
]
