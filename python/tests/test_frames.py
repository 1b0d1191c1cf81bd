"""Every frame type gives the same result as the command line."""

import json
import random
import uuid
from datetime import UTC, date, datetime, time
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import rowgate
from orders import CONTRACT, generate_orders

KINDS = {
    "polars": (pl.DataFrame, pl.DataFrame),
    "lazy": (lambda rows: pl.DataFrame(rows).lazy(), pl.DataFrame),
    "pandas": (pd.DataFrame, pd.DataFrame),
    "pyarrow": (pa.Table.from_pylist, pa.Table),
    "reader": (lambda rows: pa.Table.from_pylist(rows).to_reader(700), pa.Table),
    "duckdb": (lambda rows: duckdb.from_arrow(pa.Table.from_pylist(rows)), duckdb.DuckDBPyRelation),
}


def to_dicts(frame):
    if isinstance(frame, pd.DataFrame):
        return pa.Table.from_pandas(frame, preserve_index=False).to_pylist()
    return pa.table(frame).to_pylist()


@pytest.mark.parametrize("kind", KINDS)
def test_frame_result_matches_dicts_and_keeps_frame_type(kind):
    rows = generate_orders(40_000)
    create_frame, result_type = KINDS[kind]
    expected = rowgate.check(rows, CONTRACT)
    result = rowgate.check(create_frame(rows), CONTRACT)
    assert result.passed and result.rules == expected.rules
    assert all(
        isinstance(part, result_type) for part in (result.clean, result.rejects, result.violations)
    )
    assert to_dicts(result.clean) == expected.clean
    assert to_dicts(result.rejects) == expected.rejects
    assert [row["record"] for row in to_dicts(result.violations)] == [
        row["record"] for row in expected.violations
    ]


def test_dicts_and_a_file_agree_with_the_command(work_directory, run_command):
    rows = generate_orders(9_000)
    (work_directory / "in.jsonl").write_text(
        "".join(json.dumps(row, default=str) + "\n" for row in rows)
    )
    (work_directory / "c.json").write_text(json.dumps(CONTRACT))
    process = run_command(
        "check", "in.jsonl", "-c", "c.json", "--json", "-o", "a.csv", "-r", "ar.csv"
    )
    file_result = rowgate.check(
        "in.jsonl", "c.json", out="b.csv", rejects=work_directory / "br.csv"
    )
    assert file_result.to_dict() == json.loads(process.stdout)
    assert (work_directory / "a.csv").read_bytes() == (work_directory / "b.csv").read_bytes()
    dicts_result = rowgate.check(rows, CONTRACT)
    assert (dicts_result.rules, dicts_result.clean) == (file_result.rules, file_result.clean)
    assert rowgate.check("in.jsonl", "c.json", into="polars").clean.to_dicts() == [
        {**row, "shop": str(row["shop"])} for row in dicts_result.clean
    ]


def test_failed_run_returns_records_but_writes_no_output(work_directory):
    result = rowgate.check(pl.DataFrame({"n": ["1", "x"]}), {"fields": {"n": int}}, out="out.csv")
    assert not result and not result.published and not (work_directory / "out.csv").exists()
    assert result.clean.to_dicts() == [{"n": 1}]
    assert result.rejects.to_dicts() == [{"n": "x", "error_reason": "n not convertible to int"}]


@pytest.mark.parametrize("seed", range(6))
def test_float_to_decimal_matches_text_conversion(seed):
    rng = random.Random(seed)
    scale = rng.randrange(5)
    digits = rng.choice([3, 9, 15, 17])
    contract = {"fields": {"x": f"decimal({max(rng.choice([6, 16, 30]), scale)},{scale})"}}
    floats = [rng.randrange(-(10**digits), 10**digits) / 10**scale for _ in range(60)]
    floats += [0.1 + 0.2, -0.0, 1e-9, 1e300, 5e-324]
    for value in floats:
        direct, from_text = (
            rowgate.check(data, contract) for data in (pa.table({"x": [value]}), [{"x": value}])
        )
        assert direct.clean.to_pylist() == from_text.clean


def test_pandas_keeps_its_index_its_other_columns_and_its_mixed_values():
    frame = pd.DataFrame(
        {"n": [2**60 + 1, "8", "x", None], "kind": pd.Categorical(list("abab")), 5: [{1}, 2, 3, 4]},
        index=list("wxyz"),
    ).astype({"n": object})
    result = rowgate.check(frame, {"fields": {"n": int}})
    assert result.clean["n"].tolist() == [2**60 + 1, 8, pd.NA]
    assert list(result.clean.index) == ["w", "x", "z"]
    assert result.clean["kind"].dtype == "category" and result.clean[5].tolist() == [{1}, 2, 4]
    assert result.rejects.loc["y"].tolist() == ["x", "a", 3, "n not convertible to int"]


def test_polars_types_pass_through():
    frame = pl.DataFrame(
        {
            "id": [1, 2],
            "size": pl.Series(["s", "m"], dtype=pl.Enum(["s", "m"])),
            "tags": [["a"], []],
            "blob": [b"\x00", None],
            "at": [datetime(2026, 1, 1, tzinfo=UTC)] * 2,
        }
    )
    result = rowgate.check(frame, {"fields": {"id": {"type": int, "max": 1}}})
    assert result.clean.equals(frame.head(1)) and result.clean.schema == frame.schema
    assert result.rejects.drop("error_reason").equals(frame.tail(1))
    assert (
        rowgate.check(frame, {"fields": {"size": {"type": str, "one_of": ["s"]}}}).records.invalid
        == 1
    )


def test_large_list_column_does_not_trigger_record_size_limit():
    lists = pa.ListArray.from_arrays(
        pa.array(range(0, 18_000_001, 1_000), pa.int32()), pa.repeat(7, 18_000_000)
    )
    result = rowgate.check(pa.table({"id": range(18_000), "many": lists}), {"fields": {"id": int}})
    assert result.passed and result.clean["many"].combine_chunks().equals(lists)


def test_an_empty_frame_fails_and_still_has_its_columns():
    result = rowgate.check(pl.DataFrame(schema={"n": pl.String}), {"fields": {"n": int}})
    assert "no records" in result.problems[0] and result.clean.schema == {"n": pl.Int64}
    assert (
        "is missing the column m"
        in rowgate.check(pl.DataFrame({"n": [1]}), {"fields": {"m": int}}).problems[0]
    )


def test_arrow_stream_error_raises_location_error():
    def generate_batches():
        yield pa.record_batch({"n": [1]})
        raise OSError("simulated disk failure")

    reader = pa.RecordBatchReader.from_batches(pa.schema({"n": pa.int64()}), generate_batches())
    with pytest.raises(rowgate.LocationError, match="simulated disk failure"):
        rowgate.check(reader, {"fields": {"n": int}})


def test_diff_pairs_a_frame_with_dicts_or_a_file(work_directory):
    left = pl.DataFrame({"id": [1, 2, 3], "sum": [1.5, 2.0, 3.0], "day": [date(2026, 1, 2)] * 3})
    right = [
        {"id": 1, "sum": Decimal("1.50"), "day": date(2026, 1, 2)},
        {"id": 2, "sum": 2.01, "day": "2026-01-02"},
    ]
    result = rowgate.diff(left, right, "id")
    assert result.rows == (3, 2, 1, 1, 1, 0, 0) and result.columns == {"sum": 1}
    assert result.differences.select("id", "difference").rows() == [
        ("2", "changed"),
        ("3", "missing"),
    ]
    assert rowgate.diff(left, right, "id", tolerance={"sum": 0.1}, where="id < 3").passed
    left.write_csv("left.csv")
    assert rowgate.diff(right, "left.csv", "id").differences[1]["difference"] == "extra"
    assert rowgate.diff("left.csv", left, ["id"]).passed


@pytest.mark.parametrize(
    ("field", "values"),
    [
        ("date", [date(2020, 1, 1), datetime(2020, 1, 1, 12, 30), 5]),
        ("float", [1.5, True]),
        ("string", ["x", object(), {1}, b"abc", "\ud800"]),
        ("string", ["x", "\ud800"]),
        ("int", [1, b"\xd7m\xf8"]),
        ({"type": "float", "max": 0.1}, [np.float32(0.1), np.float32("inf")]),
        ("decimal(3,1)", [Decimal("1.5"), Decimal("Infinity")]),
        ({"schema": {"required": ["x"]}}, [{"x": 1}, {"y": 2}]),
        ({"required": True}, [{"x": 1}, {}, float("nan")]),
        ({"type": "string", "format": "uuid", "required": True}, [uuid.UUID(int=5), pd.NaT, pd.NA]),
    ],
)
def test_object_column_is_validated_like_dicts(field, values):
    contract = {"fields": {"a": field}}
    frame, expected = (
        rowgate.check(data, contract)
        for data in (
            pd.DataFrame({"a": pd.Series(values, dtype=object)}),
            [{"a": value} for value in values],
        )
    )
    assert (
        frame.clean.to_dict("records") == expected.clean
        and frame.records == expected.records
        and expected.records.valid == 1
    )


def test_null_int128_object_and_uuid_columns_convert_to_arrow():
    frame = pl.DataFrame(
        {
            "n": [1],
            "none": [None],
            "nones": [[None]],
            "big": pl.Series([2**70], dtype=pl.Int128),
            "box": [{"x": 1}],
        }
    )
    assert (
        rowgate.check(frame, {"fields": {"n": int, "box": dict}}).clean.to_dicts()
        == frame.to_dicts()
    )
    with pytest.raises(rowgate.UsageError, match="`v` contains Python objects"):
        rowgate.check(
            pl.DataFrame({"v": pl.Series([object()], dtype=pl.Object)}), {"fields": {"v": str}}
        )
    ids = pa.table({"id": pa.array([uuid.UUID(int=5).bytes], pa.uuid())})
    assert rowgate.check(ids, {"fields": {"id": str}}, into="dicts").clean == [
        {"id": str(uuid.UUID(int=5))}
    ]
    assert rowgate.diff(duckdb.sql("select 1 a"), duckdb.sql("select 1 a"))


def test_a_file_that_has_changed_is_not_read_again(work_directory):
    (work_directory / "in.csv").write_text("n\n1\n")
    result = rowgate.check("in.csv", {"fields": {"n": int}})
    (work_directory / "in.csv").write_text("n\n77\n")
    with pytest.raises(rowgate.UsageError, match="has changed"):
        _ = result.clean


def test_a_contract_is_inferred_compared_exported_and_reported_on(work_directory):
    frame = pl.DataFrame({"id": [1, 2, 3], "day": ["31/01/2026"] * 3})
    contract = rowgate.infer(frame)
    assert 'format: "%d/%m/%Y"' in contract.text and rowgate.profile(frame)[0]["distinct"] == 3
    assert not rowgate.compat(contract, {"fields": {"id": int}})
    assert "dd/MM/yyyy" in rowgate.export(contract, "odcs").text
    rowgate.check(frame.with_columns(id=1), contract).write_report("r.md")
    assert "duplicate id" in (work_directory / "r.md").read_text()


def get_clean_records(data, **fields):
    return rowgate.check(data, {"fields": fields}).clean


@pytest.mark.parametrize("zone", ["America/New_York", "Asia/Tokyo", "+05:30"])
def test_timestamp_at_local_midnight_converts_to_date(zone):
    local, utc = (
        pd.Timestamp("2020-07-01", tz=source_zone).tz_convert(zone) for source_zone in (zone, "UTC")
    )
    frame = pd.DataFrame({"a": [local, utc]})
    assert get_clean_records(frame, a="date").a.tolist() == [date(2020, 7, 1)]
    assert get_clean_records(frame, a="date").index.tolist() == [0]
    nested = pa.table({"a": pa.ListArray.from_arrays([0, 1, 2], pa.array(frame.a))})
    result = rowgate.check(nested, {"fields": {"a": {"items": "date"}}})
    assert result.rejects["a"].to_pylist() == [[utc]]


def test_a_frame_keeps_its_nanoseconds():
    timestamps = pd.to_datetime(
        ["2020-01-01 00:00:00.123456789", "1960-01-01 00:00:00.000000999", None]
    )
    actual = get_clean_records(pd.DataFrame({"a": timestamps}), a="timestamp").a
    assert [item.value for item in actual] == [item.value for item in timestamps]
    times = pl.DataFrame({"a": pl.Series([123_456_789]).cast(pl.Time)})
    assert get_clean_records(times, a="time").equals(times)


def test_nested_values_preserve_undeclared_members():
    line = {"n": "1", "free": 1.5, "day": date(2020, 1, 1), "at": time(9)}
    orders = [
        {"lines": lines, "id": 7} for lines in ([line], None, [line | {"n": "x"}], [], [None, line])
    ]
    frame = pl.DataFrame({"a": [*orders, None]})
    field = {"fields": {"lines": {"items": {"fields": {"n": "int", "free": {}}}}}}
    converted = line | {"n": 1}
    expected = [{"lines": lines, "id": 7} for lines in ([converted], None, [], [None, converted])]
    assert get_clean_records(frame, a=field)["a"].to_list() == [*expected, None]
    assert get_clean_records(pa.table(frame).slice(3), a=field)["a"].to_pylist() == [
        *expected[2:],
        None,
    ]
    dropped = rowgate.check(frame, {"fields": {"a": field}, "unknown_fields": "drop"})
    assert dropped.clean["a"][0] == {"lines": [{"n": 1, "free": 1.5}]}


def test_nested_integers_stay_exact_in_pandas():
    big = 2**53 + 1
    frame = pd.DataFrame({"a": [[big, None], []], "b": [{"x": big}, {"x": None}]})
    actual = get_clean_records(frame, a={"items": "int"}, b={"fields": {"x": "int"}})
    assert (list(actual.a[0]), list(actual.b)) == ([big, None], [{"x": big}, {"x": None}])


@pytest.mark.parametrize(
    ("field", "values", "expected"),
    [
        ({"default": 0}, [1, None], [1, 0]),
        ({"default": 0, "null_values": ["-1.0"]}, [0.1, -1.0, None], [0.1, 0.0, 0.0]),
        (
            {"null_values": ["1900-01-01"]},
            [date(1900, 1, 1), date(2020, 1, 1)],
            [None, date(2020, 1, 1)],
        ),
        ({"default": 0.5}, [1, None], ["1", "0.5"]),
        ({"default": "none"}, [1, None], ["1", "none"]),
        ({"map": {"1": "01"}}, [1, 2], ["01", "2"]),
    ],
)
def test_untyped_field_keeps_source_type_if_preprocessing_allows(field, values, expected):
    result = rowgate.check(pl.DataFrame({"a": values}), {"fields": {"a": field}}, out="a.parquet")
    assert result.clean["a"].to_list() == pl.read_parquet("a.parquet")["a"].to_list() == expected


def test_pandas_types_that_arrow_lacks():
    frame = pd.DataFrame(
        {
            "day": pd.period_range("2020-01-01", periods=2, freq="D"),
            "month": pd.PeriodIndex(["2020-01", None], freq="M"),
            "mixed": pd.Categorical([1, "2"]),
            "sparse": pd.arrays.SparseArray([0, 5]),
            "complex": [1j, 2j],
        }
    )
    actual = get_clean_records(frame, day="date", month="string", mixed="int", sparse="int")
    first = {"day": date(2020, 1, 1), "month": "2020-01", "mixed": 1, "sparse": 0, "complex": 1j}
    assert (actual.to_dict("records")[0], len(actual)) == (first, 2)
    for refused in (frame[[]], pl.DataFrame({"day": pl.Series([2**127 - 1], dtype=pl.Int128)})):
        with pytest.raises(rowgate.UsageError):
            get_clean_records(refused, day="string")
    nulls = pl.DataFrame({"n": [1], "a": pl.Series([[None]], dtype=pl.Array(pl.Null, 1))})
    assert get_clean_records(nulls, n="int").to_dicts() == nulls.to_dicts()


def test_diff_compares_every_element_of_a_series():
    sides = ([{"id": 1, "v": pd.Series([0] * 1000 + [n] + [0] * 1000)}] for n in (0, 1))
    assert not rowgate.diff(*sides, "id").passed


STRUCTS = {"fields": {"n": "int", "u": {"default": 0, "aliases": ["v"]}}}
NOON = datetime(2020, 1, 1, 12, tzinfo=UTC)


@pytest.mark.parametrize("kind", ["polars", "pandas", "pyarrow", "parquet"])
@pytest.mark.parametrize(
    ("field", "values", "expected"),
    [
        ({"items": "string"}, [["a", None], []], [["a", None], []]),
        ({"items": {"default": 0}}, [[1, None]], [[1, 0]]),
        (
            STRUCTS,
            [{"n": "1", "u": None, "v": 2}, {"n": "2", "u": None, "v": None}],
            [{"n": 1, "u": 2}, {"n": 2, "u": 0}],
        ),
        (
            {"default": [], "items": STRUCTS},
            [[{"n": "1", "u": 5, "x": 1.5}], None],
            [[{"n": 1, "u": 5, "x": 1.5}], []],
        ),
        (
            STRUCTS | {"default": {}},
            [{"n": "1", "u": 5, "x": 3}, None],
            [{"n": 1, "u": 5, "x": 3}, {"n": None, "u": 0, "x": None}],
        ),
    ],
)
def test_nested_values_keep_their_types_in_every_output(kind, field, values, expected):
    into, out = (None, "a.parquet") if kind == "parquet" else (kind, None)
    actual = rowgate.check(pa.table({"a": values}), {"fields": {"a": field}}, into=into, out=out)
    rows = pl.read_parquet(out).to_dicts() if out else to_dicts(actual.clean)
    assert rows == [{"a": value} for value in expected]


def test_aliased_columns_preserve_common_type():
    frame = pl.DataFrame({"a": [1, None, None], "b": [None, 2, None]})
    assert get_clean_records(frame, a={"aliases": ["b"]})["a"].to_list() == [1, 2, None]


def test_nanoseconds_are_preserved_with_default_and_dictionary_encoding():
    timestamps = pa.array([1, None], pa.timestamp("ns"))
    for array in (timestamps, timestamps.dictionary_encode()):
        actual = get_clean_records(
            pa.table({"a": array}), a={"type": "timestamp", "default": "1970-01-02"}
        )
        assert actual["a"].cast(pa.int64()).to_pylist() == [1, 86_400 * 10**9]
    far_future = get_clean_records(
        pa.table({"a": timestamps[1:]}), a={"type": "timestamp", "default": "9999-12-31"}
    )
    assert far_future["a"][0].as_py().year == 9999
    times = pd.DataFrame({"a": pd.arrays.ArrowExtensionArray(pa.array([1], pa.time64("ns")))})
    assert get_clean_records(times, a="time").equals(times)


def test_half_hour_offset_is_converted_to_utc_for_polars():
    contract = {"timezone": "+05:30", "fields": {"a": "timestamp", "b": {"items": "timestamp"}}}
    frame = pl.DataFrame({"a": ["2020-01-01 17:30"], "b": [["2020-01-01 17:30"]]})
    assert rowgate.check(frame, contract).clean.rows() == [(NOON, [NOON])]


@pytest.mark.parametrize("lists", [pa.list_, pa.large_list, pa.list_view])
def test_nested_frame_result_matches_dicts(lists):
    rng = random.Random(5)

    def inject_null(value):
        return None if rng.random() < 0.2 else value

    def generate_item():
        n = rng.choice("1234x")
        values = [inject_null(rng.random()) for _ in range(rng.randrange(3))]
        return inject_null(
            {"n": inject_null(n), "u": inject_null(rng.randrange(9)), "more": inject_null(values)}
        )

    members = [("n", pa.string()), ("u", pa.int32()), ("more", lists(pa.float64()))]
    rows = [inject_null([generate_item() for _ in range(rng.randrange(4))]) for _ in range(3000)]
    full_table = pa.table({"a": pa.array(rows, lists(pa.struct(members)))})
    table = pa.Table.from_batches(full_table.slice(7).to_batches(501))
    for field in ({"items": STRUCTS}, {"items": STRUCTS, "default": []}):
        expected = get_clean_records(table.to_pylist(), a=field)
        assert (
            get_clean_records(table, a=field).to_pylist() == expected
            and 1000 < len(expected) < 2900
        )
