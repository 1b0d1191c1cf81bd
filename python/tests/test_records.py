"""Dict records, including Python values that JSON cannot represent."""

import enum
import time
import uuid
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pytest
import rowgate
from orders import CONTRACT, generate_orders
from rowgate import Contract, Field


class Size(enum.Enum):
    SMALL = "s"


CONVERTIBLE_VALUES = [
    ("int", "7", 7),
    ("int", np.int32(7), 7),
    ("int", Decimal("4.0"), 4),
    ("float", "1.5", 1.5),
    ("float", np.float64(0.1), 0.1),
    ("decimal(30,2)", 10**25, Decimal(10**25)),
    ("decimal(5,2)", 0.1, Decimal("0.1")),
    ("bool", "yes", True),
    ("bool", np.True_, True),
    ("string", 12, "12"),
    ("string", Size.SMALL, "s"),
    ("string", uuid.UUID(int=1), str(uuid.UUID(int=1))),
    ("string", 'a"\n\u2028😀', 'a"\n\u2028😀'),
    ("date", "2026-03-01", date(2026, 3, 1)),
    ("date", datetime(2026, 3, 1), date(2026, 3, 1)),
    (
        "timestamp",
        "2026-03-01 09:30:00+02:00",
        datetime(2026, 3, 1, 9, 30, tzinfo=timezone(timedelta(hours=2))),
    ),
    ("timestamp", np.datetime64("2026-03-01T09:30:00", "ns"), datetime(2026, 3, 1, 9, 30)),
    ("timestamp", "2026-03-01T09:30:00.123456789Z", "2026-03-01T09:30:00.123456789Z"),
]
INCONVERTIBLE_VALUES = [
    ("int", True),
    ("int", 2**63),
    ("int", 4.5),
    ("float", float("nan")),
    ("float", float("inf")),
    ("string", float("nan")),
    ("string", b"bytes"),
    ("string", object()),
    ("string", "\ud800"),
    ("decimal(5,2)", Decimal("NaN")),
    ("date", datetime(2026, 3, 1, 9)),
    ("list", {1}),
    ("object", b"{}"),
]


@pytest.mark.parametrize(("field_type", "raw_value", "clean"), CONVERTIBLE_VALUES)
def test_a_value_converts_to_its_python_type(field_type, raw_value, clean):
    [[value]] = [
        record.values()
        for record in rowgate.check([{"x": raw_value}], {"fields": {"x": field_type}}).clean
    ]
    assert value == clean and type(value) is type(clean)


@pytest.mark.parametrize(
    ("field_type", "raw_value"), INCONVERTIBLE_VALUES, ids=lambda value: ascii(value)[:12]
)
def test_lossy_conversion_rejects_the_original_value(field_type, raw_value):
    [reject] = rowgate.check([{"x": raw_value}], {"fields": {"x": field_type}}).rejects
    assert reject["x"] is raw_value and reject["error_reason"].startswith("x ")


def test_untyped_values_preserve_object_identity():
    sentinel = object()
    fields = {"any": {}, "old": Field(aliases=["older"]), "box": {"items": {"fields": {"n": int}}}}
    record = {
        "any": sentinel,
        "older": sentinel,
        "box": [{"n": "1", "more": sentinel}],
        "extra": sentinel,
    }
    assert rowgate.check(record, {"fields": fields}).clean == [
        {"any": sentinel, "old": sentinel, "box": [{"n": 1, "more": sentinel}], "extra": sentinel}
    ]


def test_date_objects_pass_any_format_that_does_not_truncate_them():
    contract = Contract(
        fields={
            "day": Field(type=date, format="%d/%m/%Y"),
            "at": Field(type=datetime, format="%Y%m%d %H"),
        }
    )
    assert contract.check_record({"day": date(2026, 3, 1)}).clean == {"day": date(2026, 3, 1)}
    assert contract.check_record({"at": datetime(2026, 3, 1, 9)}).clean["at"].hour == 9
    assert not contract.check_record({"at": datetime(2026, 3, 1, 9, 30)})


def test_non_dict_and_cyclic_records_become_rejects():
    cyclic = {"n": 1}
    cyclic["a"] = cyclic["b"] = cyclic
    records = [{"n": 1}, 5, None, cyclic, {"n": "x", "error_reason": "mine"}]
    result = rowgate.check(iter(records), {"fields": {"n": int}, "read": {"skip_rows": 2}})
    assert result.clean == [{"n": 1}] and len(result.rejects) == 4
    assert (
        result.rejects[0]["_raw"] == 5
        and result.rejects[3]["_error_reason"] == "n not convertible to int"
    )


def test_check_record_matches_batch_check():
    contract = Contract(CONTRACT)
    rows = [{**row, "id": index} for index, row in enumerate(generate_orders(500))]
    batch_result = rowgate.check(rows, contract)
    record_results = [contract.check_record(row) for row in rows]
    assert [item.clean for item in record_results if item] == batch_result.clean
    assert [item.error_reason for item in record_results if not item] == [
        row["error_reason"] for row in batch_result.rejects
    ]
    with pytest.raises(rowgate.ValidationError, match="missing id"):
        contract.check_record({}).raise_on_failure()


def test_check_record_enforces_references(work_directory):
    (work_directory / "shops.csv").write_text("shop\n1\n")
    contract = Contract(
        fields={"shop": int}, rules=[{"references": {"fields": ["shop"], "in": "shops.csv"}}]
    )
    assert [bool(contract.check_record({"shop": shop})) for shop in (1, 2)] == [True, False]


def test_now_advances_for_a_reused_contract():
    contract = Contract(fields={"at": datetime}, rules=[{"check": "at <= now()"}])
    time.sleep(0.01)
    record = {"at": datetime.now(UTC)}
    assert contract.check_record(record) and rowgate.check([record], contract)
    assert not contract.check_record({"at": datetime.now(UTC) + timedelta(hours=1)})


def test_a_generator_may_reuse_its_dict():
    record = {}
    records = (record.update(n=n) or record for n in range(3))
    assert rowgate.check(records, {"fields": {"n": {"type": int, "min": 1}}}).clean == [
        {"n": 1},
        {"n": 2},
    ]
