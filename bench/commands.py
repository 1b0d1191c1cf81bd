"""Command-line jobs on files. Each time includes process startup."""

import sys
from collections.abc import Callable
from pathlib import Path

import fastavro
import polars as pl

from . import inputs, shapes
from .shapes import Shape
from .timing import (
    ROWGATE,
    BenchConfig,
    Counts,
    Job,
    Sample,
    assert_counts,
    run_alternately,
    time_command,
)

BENCH_DIRECTORY = Path(__file__).parent
FORMAT_NAMES = {
    "csv": "CSV",
    "jsonl": "JSON Lines",
    "parquet": "Parquet",
    "avro": "Avro",
    "xlsx": "Excel",
}


def build_peer_command(library: str, *arguments: str | Path) -> list[str | Path]:
    return [sys.executable, BENCH_DIRECTORY / f"peers/with_{library}.py", *arguments]


def count_records(path: Path) -> int:
    if path.suffix == ".avro":
        with path.open("rb") as file:
            return sum(block.num_records for block in fastavro.block_reader(file))
    if path.suffix == ".xlsx":
        return len(pl.read_excel(path, infer_schema_length=0))
    if path.suffix == ".jsonl":
        return path.read_bytes().count(b"\n")
    frame = (
        pl.scan_csv(path, infer_schema=False) if path.suffix == ".csv" else pl.scan_parquet(path)
    )
    return int(frame.select(pl.len()).collect().item())


def build_output_verifier(output_format: str, expected: Counts) -> Callable[[Path], None]:
    def verify_outputs(directory: Path) -> None:
        names = {"valid": "clean", "invalid": "rejects"}
        assert_counts(
            "the output files",
            {key: count_records(directory / f"{names[key]}.{output_format}") for key in names},
            expected,
        )

    return verify_outputs


def define_split_job(
    name: str,
    description: str,
    shape: Shape,
    formats: str,
    row_fraction: float = 1,
    file_count: int = 1,
) -> Job:
    """`formats` is the input format and the output format. `row_fraction` scales `--rows`."""
    source, output_format = formats.split()

    def run(config: BenchConfig) -> dict[str, Sample]:
        rows = max(100, file_count, int(config.rows * row_fraction))
        dataset = (
            inputs.generate_file(config.data, shape, rows, source)
            if file_count == 1
            else inputs.generate_many_files(config.data, shape, rows, file_count)
        )
        outputs = [
            "--out",
            f"clean.{output_format}",
            "--rejects",
            f"rejects.{output_format}",
            "--json",
        ]
        rowgate: list[str | Path] = [
            config.binary,
            "check",
            dataset.path,
            "-c",
            dataset.contract,
            *outputs,
        ]
        peers = {}
        # Polars cannot read past a malformed line, and DuckDB needs extensions for Avro and Excel.
        if shape is shapes.EVENTS:
            peers["msgspec"] = build_peer_command("msgspec", "split_file", dataset.path)
        else:
            peers["Polars"] = build_peer_command(
                "polars", dataset.path, dataset.contract, output_format
            )
        if not {source, output_format} & {"avro", "xlsx"}:
            peers["DuckDB"] = build_peer_command(
                "duckdb", "split", dataset.path, dataset.contract, output_format
            )
        contenders = {
            name: time_command(command, {"invalid": dataset.expected["invalid"]})
            for name, command in peers.items()
        }
        return run_alternately(
            {
                ROWGATE: time_command(
                    rowgate,
                    dataset.expected,
                    build_output_verifier(output_format, dataset.expected),
                ),
                **contenders,
            },
            config.repeats,
        )

    return Job(name, description, run)


def define_schema_job(description: str, shape: Shape, schema: str, row_fraction: float = 1) -> Job:
    def run(config: BenchConfig) -> dict[str, Sample]:
        is_xml = schema.endswith(".xsd")
        dataset = inputs.generate_file(
            config.data, shape, int(config.rows * row_fraction), "xml" if is_xml else "jsonl"
        )
        location = f"{dataset.path}#item" if is_xml else dataset.path
        peer = time_command(
            build_peer_command("schemas", dataset.path, BENCH_DIRECTORY / schema),
            {"invalid": dataset.expected["invalid"]},
        )
        rowgate = time_command(
            [config.binary, "check", location, "--schema", BENCH_DIRECTORY / schema, "--json"],
            dataset.expected,
        )
        return run_alternately(
            {ROWGATE: rowgate, "xmllint" if is_xml else "jsonschema-rs": peer}, config.repeats
        )

    return Job(shape.name, description, run)


def run_ledger(config: BenchConfig) -> dict[str, Sample]:
    left, right = inputs.generate_ledgers(config.data, config.rows)
    options: list[str | Path] = [
        "--key",
        "id",
        "-c",
        left.contract,
        "--out",
        "differences.jsonl",
        "--json",
    ]
    commands: dict[str, list[str | Path]] = {
        ROWGATE: [config.binary, "diff", left.path, right, *options],
        "DuckDB": build_peer_command("duckdb", "diff", left.path, right),
    }
    return run_alternately(
        {name: time_command(command, left.expected) for name, command in commands.items()},
        config.repeats,
    )


def run_infer(config: BenchConfig) -> dict[str, Sample]:
    path = inputs.generate_file(config.data, shapes.ORDERS, config.rows, "csv").path
    commands: dict[str, list[str | Path]] = {
        ROWGATE: [config.binary, "infer", path, "--json"],
        "DuckDB": build_peer_command("duckdb", "summarize", path),
    }
    return run_alternately(
        {
            name: time_command(command, {"records": config.rows})
            for name, command in commands.items()
        },
        config.repeats,
    )


MAIN = [
    define_split_job(
        "events", "JSON Lines: five fields converted, 5% bad", shapes.EVENTS, "jsonl jsonl"
    ),
    define_split_job(
        "orders", "CSV: ten fields, a pattern, a unique key and SQL", shapes.ORDERS, "csv csv"
    ),
    define_schema_job(
        "Nested JSON Lines against a JSON Schema; counts only",
        shapes.PRODUCTS,
        "products.schema.json",
    ),
    define_schema_job("XML against an XSD; counts only", shapes.CATALOG, "catalog.xsd"),
    Job("ledger", "`diff` of two CSV files by key", run_ledger),
    Job("infer", "`infer` on `orders`, against `SUMMARIZE`", run_infer),
]

SHAPES = [
    define_split_job("small", "100 `orders`", shapes.ORDERS, "csv csv", 0),
    define_split_job("wide", "300 columns; 1/30 of the rows", shapes.WIDE, "csv csv", 1 / 30),
    define_split_job("wide-json", "The same as JSON Lines", shapes.WIDE, "jsonl jsonl", 1 / 30),
    define_split_job(
        "long", "4 KB of text in a cell; 1/30 of the rows", shapes.LONG, "csv csv", 1 / 30
    ),
    define_split_job("long-json", "The same as JSON Lines", shapes.LONG, "jsonl jsonl", 1 / 30),
    define_schema_job(
        "Objects 20 deep, against a JSON Schema; 1/5 of the rows",
        shapes.DEEP,
        "deep.schema.json",
        1 / 5,
    ),
    define_split_job(
        "quoted",
        "Quotes and line breaks in all text; 1/2 of the rows",
        shapes.ESCAPED,
        "csv csv",
        1 / 2,
    ),
    define_split_job("escaped", "The same as JSON Lines", shapes.ESCAPED, "jsonl jsonl", 1 / 2),
    define_split_job("half-bad", "`orders`, half of them rejected", shapes.HALF_BAD, "csv csv"),
    define_split_job(
        "rules", "200 rules, 140 of them SQL; 1/3 of the rows", shapes.MANY_RULES, "csv csv", 1 / 3
    ),
    define_split_job("gzip", "`orders` from gzip", shapes.ORDERS, "csv.gz csv"),
    define_split_job(
        "files",
        "`orders` in 10,000 files; 1/6 of the rows",
        shapes.ORDERS,
        "csv csv",
        1 / 6,
        10_000,
    ),
]

FORMATS = [
    define_split_job(
        f"{source}-{output_format}",
        f"{FORMAT_NAMES[source]} to {FORMAT_NAMES[output_format]}",
        shapes.ORDERS,
        f"{source} {output_format}",
        1 / 60 if "xlsx" in (source, output_format) else 1 / 2,
    )
    for source in FORMAT_NAMES
    for output_format in FORMAT_NAMES
]
