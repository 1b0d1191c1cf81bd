"""Spark with two executor processes gives the same result as a single process."""

import os
import sys
from decimal import Decimal

import pyarrow as pa
import pytest
import rowgate
import rowgate.spark
from orders import CONTRACT, generate_orders
from pyspark.sql import SparkSession


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    os.environ |= {
        "PYSPARK_PYTHON": sys.executable,
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_WORKER_DIR": str(tmp_path_factory.mktemp("spark")),
    }
    settings = {
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
        "spark.sql.shuffle.partitions": 3,
        "spark.sql.adaptive.coalescePartitions.enabled": False,
        "spark.sql.execution.arrow.maxRecordsPerBatch": 700,
    }
    session = (
        SparkSession.builder.master("local-cluster[2,1,1024]").config(map=settings).getOrCreate()
    )
    yield session
    session.stop()


def sort_rows(rows):
    return sorted(rows, key=repr)


def test_counts_and_records_match_single_process(spark, work_directory):
    (work_directory / "shops.csv").write_text("shop\n0\n1\n2\n3\n")
    rules = [
        {"references": {"fields": ["shop"], "in": str(work_directory / "shops.csv")}},
        {"unique": ["status", "price"], "severity": "warning"},
        {"dataset": "count(distinct quantity) = 5 and sum(price) > 0"},
        {"dataset": "avg(price) > 500", "group_by": ["ordered"], "threshold": 0.3},
        lambda record: record["id"] % 97 != 0,
    ]
    contract = rowgate.Contract(
        CONTRACT, fields={**CONTRACT["fields"], "shop": int}, rules=CONTRACT["rules"] + rules
    )
    table = pa.Table.from_pylist(
        [{**row, "at": index} for index, row in enumerate(generate_orders(6_000))]
    )
    expected = rowgate.check(table, contract)
    with rowgate.spark.check(
        spark.createDataFrame(table).repartition(4), contract, order_by="at"
    ) as result:
        assert result.passed and (result.records, result.rules) == (
            expected.records,
            expected.rules,
        )
        assert [rule.get("measured") for rule in result.to_dict()["rules"]] == [
            rule.get("measured") for rule in expected.to_dict()["rules"]
        ]
        assert sort_rows(result.clean.toArrow().to_pylist()) == sort_rows(
            expected.clean.to_pylist()
        )
        assert sort_rows(result.rejects.toArrow().to_pylist()) == sort_rows(
            expected.rejects.to_pylist()
        )
        assert "example.com" not in str(result.to_dict())


def test_first_duplicate_passes_and_dataframe_supplies_reference_keys(spark):
    frame = spark.createDataFrame(
        [(1, "first"), (None, "none"), (1, "second"), (2, "stray")], "`an.id` int, note string"
    )
    rule = {"references": {"fields": ["id"], "in": "known.csv"}}
    contract = {
        "fields": {"id": {"type": int, "unique": True, "aliases": ["an.id"]}},
        "rules": [rule, {"dataset": "count(*) > 2"}],
    }
    result = rowgate.spark.check(
        frame, contract, references={"known.csv": spark.range(2)}, threshold=0
    )
    assert sorted(row.note for row in result.clean.collect()) == ["first", "none"]
    assert result.problems == ["count(*) > 2 failed"]
    with pytest.raises(rowgate.UsageError, match="known.csv"):
        rowgate.spark.check(frame, contract, references={"other.csv": frame})


def test_empty_dataframe_fails(spark):
    result = rowgate.spark.check(spark.range(0), {"fields": {"other": int}})
    assert len(result.problems) == 2 and "is missing the column other" in result.problems[0]


def test_diff_pairs_equal_keys_of_other_types(spark):
    left = pa.table(
        {"id": [*range(2_000), 5, None], "name": [f"n{index}" for index in range(2_002)]}
    )
    right = pa.table(
        {
            "ID": pa.array([Decimal(index) for index in range(3, 2_004)], pa.decimal128(9, 2)),
            "name": [f"N{index + index // 1_990}" for index in range(3, 2_004)],
        }
    )
    expected = rowgate.diff(left, right, "id", ignore_case=True)
    result = rowgate.spark.diff(
        spark.createDataFrame(left), spark.createDataFrame(right), "id", ignore_case=True
    )
    assert not result and expected.rows.matched > 1_900
    assert (result.rows, result.columns, result.duplicate_keys) == (
        expected.rows,
        expected.columns,
        expected.duplicate_keys,
    )
    assert sort_rows(result.differences.toArrow().to_pylist()) == sort_rows(
        expected.differences.to_pylist()
    )
    assert "empty" in rowgate.spark.diff(spark.range(0), spark.range(0)).problems[0]
