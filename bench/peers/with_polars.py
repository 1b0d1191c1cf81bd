"""INPUT CONTRACT FORMAT: splits records by a contract, with one reason for each reject."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

TYPES = {"int": pl.Int64(), "float": pl.Float64(), "decimal(12,2)": pl.Decimal(12, 2)}


def scan_input(source: str) -> pl.LazyFrame:
    if source.endswith(".parquet"):
        return pl.scan_parquet(source)
    if source.endswith(".jsonl"):
        return pl.scan_ndjson(source)
    if source.endswith(".avro"):
        return pl.read_avro(source).lazy()
    if source.endswith(".xlsx"):
        return pl.read_excel(source).lazy()
    return pl.scan_csv(source, infer_schema=False)


def build_cast(name: str, kind: str, source_type: pl.DataType) -> pl.Expr:
    if kind == "date" and source_type == pl.String:
        return pl.col(name).str.to_date("%Y-%m-%d", strict=False)
    return pl.col(name).cast(TYPES[kind], strict=False) if kind in TYPES else pl.col(name)


def build_predicates(name: str, field: dict[str, Any]) -> Iterator[pl.Expr]:
    value = pl.col(f"{name}'")
    yield (
        value.is_not_null()
        if field.get("required")
        else value.is_not_null() | pl.col(name).is_null()
    )
    for key, bound in field.items():
        match key:
            case "min":
                yield value >= bound
            case "max":
                yield value <= bound
            case "min_length":
                yield value.str.len_chars() >= bound
            case "max_length":
                yield value.str.len_chars() <= bound
            case "pattern":
                yield value.str.contains(bound)
            case "one_of":
                yield value.is_in(bound)
            case "unique":
                yield value.is_first_distinct()


def main(source: str, contract: str, kind: str) -> None:
    rules = json.loads(Path(contract).read_text())
    frame = scan_input(source)
    fields = rules["fields"]
    schema = frame.collect_schema()
    values = {
        f"{name}'": build_cast(name, field["type"], schema[name]) for name, field in fields.items()
    }
    predicates = {
        name: pl.all_horizontal(build_predicates(name, field)) for name, field in fields.items()
    }
    for index, rule in enumerate(rules["rules"]):
        tokens = (f'"{token}\'"' if token in fields else token for token in rule["check"].split())
        predicates[f"rule {index}"] = pl.sql_expr(" ".join(tokens))
    reason = pl.coalesce(
        pl.when(~predicate).then(pl.lit(name)) for name, predicate in predicates.items()
    )
    checked = frame.with_columns(**values).with_columns(reason=reason)
    is_valid = pl.col("reason").is_null()
    # CSV to CSV copies the original text instead of formatting the values.
    copies_text = kind == "csv" and ".csv" in source
    outputs = {
        "clean": checked.filter(is_valid).select(
            pl.col(n if copies_text else f"{n}'").alias(n) for n in fields
        ),
        "rejects": checked.filter(~is_valid).select(*fields, "reason"),
    }
    count_query = checked.select(valid=is_valid.sum(), invalid=(~is_valid).sum())
    if kind in ("avro", "xlsx"):
        *frames, counts = pl.collect_all([*outputs.values(), count_query])
        for name, table in zip(outputs, frames, strict=True):
            if kind == "avro":
                table.write_avro(f"{name}.avro", compression="deflate", name="row")
            else:
                table.write_excel(f"{name}.xlsx")
    else:
        sinks = [build_sink(output, f"{name}.{kind}") for name, output in outputs.items()]
        counts = pl.collect_all([*sinks, count_query], engine="streaming")[-1]
    print(json.dumps(counts.row(0, named=True)))


def build_sink(frame: pl.LazyFrame, name: str) -> pl.LazyFrame:
    if name.endswith(".parquet"):
        return frame.sink_parquet(name, compression="snappy", lazy=True)
    return (
        frame.sink_csv(name, lazy=True)
        if name.endswith(".csv")
        else frame.sink_ndjson(name, lazy=True)
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
