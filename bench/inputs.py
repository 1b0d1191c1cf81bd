"""Generates the input files of each shape, and caches them."""

import json
import shutil
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import duckdb
import fastavro
import polars as pl

from .shapes import LEDGER, Shape
from .timing import Counts

RAW_LINE_OPTIONS = "format csv, header false, quote '', escape '', delimiter e'\\x01'"
COPY_OPTIONS = {
    "csv": "format csv",
    "csv.gz": "format csv",
    "jsonl": "format json",
    "parquet": "format parquet",
}


@dataclass(frozen=True)
class Input:
    path: Path
    contract: Path
    expected: Counts


@cache
def get_connection() -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.execute("set enable_progress_bar = false")
    connection.execute("create macro pick(i, salt, n) as (hash(i * 1009 + salt) % n)::bigint")
    return connection


def build_row_query(shape: Shape, rows: int) -> str:
    fault = f"if(range = 0, {shape.fault_count}, pick(range, 999, {shape.fault_denominator}))"
    return f"(select range as i, {fault} as fault from range({rows}))"


def count_rows(shape: Shape, rows: int, condition: str) -> int:
    query = f"select count(*) from {build_row_query(shape, rows)} where {condition}"
    return int(get_connection().sql(query).fetchall()[0][0])


def describe_input(directory: Path, shape: Shape, rows: int, path: Path) -> Input:
    contract = directory / f"{shape.name}.contract.json"
    contract.write_text(json.dumps(shape.build_contract()))
    invalid = count_rows(shape, rows, f"fault < {shape.fault_count}")
    return Input(path, contract, {"valid": rows - invalid, "invalid": invalid})


def write_avro(frame: pl.DataFrame, path: Path) -> None:
    """Polars' Avro writer corrupts some decimals, so it supplies only the schema."""
    frame.head(0).write_avro(path, name="row")
    with path.open("rb") as schema_file:
        schema = fastavro.reader(schema_file).writer_schema
    with path.open("wb") as file:
        fastavro.writer(file, schema, frame.iter_rows(named=True), codec="deflate")


def generate_file(directory: Path, shape: Shape, rows: int, extension: str) -> Input:
    path = directory / f"{shape.name}-{rows}.{extension}"
    temp_path = directory / f"partial.{extension}"
    query = f"select {shape.columns} from {build_row_query(shape, rows)} order by i"
    if not path.exists():
        if extension == "avro":
            write_avro(get_connection().sql(query).pl(), temp_path)
        elif extension == "xlsx":
            get_connection().sql(query).pl().cast(pl.String).write_excel(temp_path)
        elif extension == "xml":
            document = f"select '<items>' union all ({query}) union all select '</items>'"
            get_connection().execute(f"copy ({document}) to '{temp_path}' ({RAW_LINE_OPTIONS})")
        else:
            options = (
                RAW_LINE_OPTIONS if shape.columns.endswith(" as line") else COPY_OPTIONS[extension]
            )
            get_connection().execute(f"copy ({query}) to '{temp_path}' ({options})")
        temp_path.rename(path)
    return describe_input(directory, shape, rows, path)


def generate_many_files(directory: Path, shape: Shape, rows: int, file_count: int) -> Input:
    files_directory = directory / f"{shape.name}-{rows}-in-{file_count}"
    temp_path = directory / "partial"
    if not files_directory.exists():
        header, *lines = (
            generate_file(directory, shape, rows, "csv").path.read_bytes().splitlines(True)
        )
        shutil.rmtree(temp_path, ignore_errors=True)
        temp_path.mkdir()
        for index in range(file_count):
            file_lines = lines[index * rows // file_count : (index + 1) * rows // file_count]
            (temp_path / f"{index:06}.csv").write_bytes(b"".join([header, *file_lines]))
        temp_path.rename(files_directory)
    return describe_input(directory, shape, rows, files_directory / "*.csv")


def generate_ledgers(directory: Path, rows: int) -> tuple[Input, Path]:
    """Generates a table, and a shuffled copy in which some rows are changed, missing or extra."""
    source = generate_file(directory, LEDGER, rows, "csv")
    copy = directory / f"ledger-{rows}-copy.csv"
    if not copy.exists():
        changes = f"if(fault = 0, id + {rows}, id) as id, amount + (fault in (1, 2))::int as amount"
        rows_query = f"select {LEDGER.columns}, fault from {build_row_query(LEDGER, rows)}"
        query = f"select {changes}, account, booked, memo from ({rows_query}) order by hash(id)"
        get_connection().execute(f"copy ({query}) to '{copy}'")
    moved, changed = (
        count_rows(LEDGER, rows, condition) for condition in ("fault = 0", "fault in (1, 2)")
    )
    expected = {"missing": moved, "extra": moved, "changed": changed}
    return Input(source.path, source.contract, expected), copy
