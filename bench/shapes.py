"""Data sets with injected errors, as SQL over the row number `i`, and their contracts.

`pick(i, salt, n)` is a deterministic hash below `n`. A row is invalid if its `fault` is below the
shape's `fault_count`, so the expected counts are independent of any validator.
"""

from dataclasses import dataclass, field
from typing import Any

Fields = dict[str, dict[str, Any]]


@dataclass(frozen=True)
class Shape:
    name: str
    columns: str
    fields: Fields
    fault_count: int
    fault_denominator: int = 100
    checks: list[str] = field(default_factory=list)
    keeps_unknown_fields: bool = True

    def build_contract(self) -> dict[str, Any]:
        return {
            "fields": self.fields,
            "rules": [{"check": check} for check in self.checks],
            "unknown_fields": "keep" if self.keeps_unknown_fields else "drop",
            "threshold": 0.1,
        }


def pick_choice(salt: int, choices: list[str]) -> str:
    return f"{choices}[1 + pick(i, {salt}, {len(choices)})]"


def require_field(field_type: str, **constraints: Any) -> dict[str, Any]:
    return {"type": field_type, "required": True, **constraints}


def pick_word(salt: int) -> str:
    return pick_choice(
        salt, ["oak", "crème", "hinge", "Fußball", "tray", "東京", "valve", "kettle"]
    )


STATES = ["open", "packed", "sent", "refunded"]
KINDS = ["view", "click", "checkout"]
EMAIL = r"^[\w.+-]+@[\w.-]+\.\w+$"
DAY = "date '2026-01-01' + pick(i, 1, 365)::int"
TIMESTAMP = (
    "strftime(timestamp '2026-01-01' + to_seconds(pick(i, 2, 31000000)), '%Y-%m-%dT%H:%M:%SZ')"
)


def pick_amount(salt: int) -> str:
    return f"(pick(i, {salt}, 99900) + 100)::decimal(10, 0) * 0.01"


def build_orders_shape(name: str, fault_denominator: int) -> Shape:
    # The first row is always valid, and has the key 1.
    key = "row_number() over (order by i > 0, hash(i))"
    columns = f"""
        if(fault = 0, 1, {key}) as order_id,
        if(fault = 1, null, format('K{{:07}}', pick(i, 3, 9999999))) as customer_id,
        {pick_choice(4, ["kim", "lars", "mei", "noor"])} || '.' || pick(i, 5, 99999)
            || if(fault = 2, '.', '@') || 'example.org' as email,
        {pick_choice(6, ["NL", "SE", "KR", "MX", "NG", "PL"])} as country,
        if(fault = 3, 'gone', {pick_choice(7, STATES)}) as status,
        if(fault = 4, 'some', (1 + pick(i, 8, 99))::text) as quantity,
        if(fault = 5, -2.5, {pick_amount(9)}) as price,
        {DAY} as ordered,
        {DAY} + if(fault = 6, -1, if(pick(i, 10, 10) < 7, pick(i, 11, 9)::int, null)) as shipped,
        if(pick(i, 12, 4) = 0, null, {pick_word(13)} || {pick_choice(14, [" ", " ", " ", ", "])} || {pick_word(15)})
            as note"""
    fields = {
        "order_id": require_field("int", unique=True),
        "customer_id": require_field("string"),
        "email": require_field("string", pattern=EMAIL),
        "country": require_field("string", min_length=2, max_length=2),
        "status": require_field("string", one_of=STATES),
        "quantity": require_field("int", min=1, max=1000),
        "price": require_field("decimal(12,2)", min=0),
        "ordered": require_field("date"),
        "shipped": {"type": "date"},
        "note": {"type": "string"},
    }
    return Shape(name, columns, fields, 7, fault_denominator, ["shipped >= ordered"])


ORDERS = build_orders_shape("orders", 200)
HALF_BAD = build_orders_shape("half-bad", 14)

# A shape whose only column is `line` is written verbatim.
EVENTS = Shape(
    "events",
    f"""concat('{{',
        case when fault = 0 then '' when fault = 1 then '"user_id":"n/a",'
            when pick(i, 3, 5) = 0 then format('"user_id": "{{}}", ', pick(i, 4, 4000000))
            else format('"user_id":{{}},', pick(i, 4, 4000000)) end,
        '"event_type":"', if(fault = 2, 'hover', if(pick(i, 5, 20) = 0, 'VIEW', {pick_choice(6, KINDS)})),
        '","timestamp":"', if(fault = 3, '2026-04-31T08:00:00Z', {TIMESTAMP}), '"',
        if(pick(i, 6, 3) = 2, ',"amount":' || {pick_amount(7)}, ''),
        if(pick(i, 8, 5) < 2, ', "device": "' || {pick_choice(9, ["tv", "tablet", "phone"])} || '"', ''),
        if(pick(i, 10, 5) = 0, ',"place":{{"region":"north","town":"' || {pick_word(11)} || '"}}', ''),
        if(fault = 4, '', '}}')) as line""",
    {
        "user_id": require_field("int"),
        "event_type": require_field("string", normalize=["lower"], one_of=KINDS),
        "timestamp": require_field("timestamp"),
        "amount": {"type": "float", "default": 0.0},
        "device": {"type": "string"},
    },
    5,
    keeps_unknown_fields=False,
)

WIDE_KINDS = [
    ("pick(i, {}, 100000)", {"type": "int", "min": 0}),
    ("pick(i, {}, 100000) / 8", {"type": "float", "min": 0}),
    ("'w' || pick(i, {}, 1000)", {"type": "string", "max_length": 8}),
]
WIDE = Shape(
    "wide",
    "if(fault = 0, -1, i) as c0, "
    + ", ".join(f"{WIDE_KINDS[n % 3][0].format(n)} as c{n}" for n in range(1, 300)),
    {f"c{n}": dict(WIDE_KINDS[n % 3][1]) for n in range(300)},
    1,
)

LONG = Shape(
    "long",
    f"""if(fault = 0, null, i) as id,
        repeat({pick_word(3)} || ' and ' || {pick_word(4)} || ', ' || md5(i::text) || '. ', 40 + pick(i, 5, 80))
            as body""",
    {"id": require_field("int"), "body": require_field("string", max_length=10_000)},
    1,
)

ESCAPED = Shape(
    "escaped",
    "if(fault = 0, 'x', i::text) as id, "
    + ", ".join(
        f"""'say "' || {pick_word(n)} || '",' || chr(10) || '\\' || pick(i, {n + 9}, 999) as t{n}"""
        for n in range(5)
    ),
    {"id": require_field("int")}
    | {f"t{n}": require_field("string", max_length=40) for n in range(5)},
    1,
)

MANY_RULES = Shape(
    "rules",
    "if(fault = 0, -1, pick(i, 30, 100)) as n0, "
    + ", ".join(f"pick(i, {30 + n}, 100) as n{n}" for n in range(1, 20)),
    {f"n{n}": require_field("int", min=0, max=99) for n in range(20)},
    1,
    checks=[f"n{n % 20} + n{(n + 1 + n // 20) % 20} < {200 + n}" for n in range(140)],
)

DEPTH = 20
DEEP = Shape(
    "deep",
    f"""repeat('{{"level":' || pick(i, 3, 99) || ',"inner":', {DEPTH})
        || '{{"level":' || if(fault = 0, -1, 0) || repeat('}}', {DEPTH + 1}) as line""",
    {},
    1,
)

PRODUCT_ID = "if(fault = 0, 'SKU-1', format('SKU-{:06}', pick(i, 3, 999999)))"
PRICE = f"if(fault = 1, -3, {pick_amount(4)})"
TITLE = f"concat_ws(' ', {pick_word(5)}, {pick_word(6)}, {pick_word(7)})"
LABELS = f"[{pick_word(8)}, {pick_word(9)}, {pick_word(10)}, {pick_word(11)}][:pick(i, 12, 5)]"
SIZES = """[{'code': format('Z{:08}', pick(i, 13 + n, 99999999)),
    'left': if(fault = 2, -1, pick(i, 17 + n, 400))} for n in range(1 + pick(i, 21, 3))]"""
PRODUCTS = Shape(
    "products",
    f"{PRODUCT_ID} as id, {TITLE} as title, {PRICE} as price, {LABELS} as labels, {SIZES} as sizes",
    {},
    3,
    300,
)
CATALOG = Shape(
    "catalog",
    f"""concat('<item id="', {PRODUCT_ID}, '"><title>', {TITLE}, '</title><price>', {PRICE}, '</price>',
        array_to_string(['<label>' || one || '</label>' for one in {LABELS}], ''),
        array_to_string(
            [format('<size code="{{}}" left="{{}}"/>', one.code, one.left) for one in {SIZES}], ''),
        '</item>') as line""",
    {},
    3,
    300,
)

LEDGER = Shape(
    "ledger",
    f"""i as id, {pick_amount(3)} as amount, format('K{{:07}}', pick(i, 4, 9999999)) as account,
        {TIMESTAMP} as booked, {pick_word(5)} as memo""",
    {
        "id": {"type": "int"},
        "amount": {"type": "decimal(12,2)"},
        "account": {"type": "string"},
        "booked": {"type": "timestamp"},
        "memo": {"type": "string"},
    },
    3,
    1500,
)


def build_key_expression(row: str) -> str:
    return f"printf('k%016x', hash({row}))"


# An invalid row duplicates the first key, and is the only row of a parent that does not exist.
KEYS = Shape(
    "keys",
    f"""{build_key_expression("if(fault = 0, 0::bigint, i)")} as key, {build_key_expression("if(fault = 0, -i, i)")} as parent,
        if(fault = 0, -1, 1 + pick(i, 3, 99)) as amount""",
    {
        "key": require_field("string"),
        "parent": require_field("string"),
        "amount": require_field("int"),
    },
    1,
    1000,
)
