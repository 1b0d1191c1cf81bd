"""split INPUT CONTRACT FORMAT, diff LEFT RIGHT, or summarize INPUT.

A split gives one reason per reject, does not preserve order, and drops malformed lines.
"""

import json
import sys
from pathlib import Path
from typing import Any

import duckdb

db = duckdb.connect(
    config={"autoinstall_known_extensions": False, "preserve_insertion_order": True}
)
TYPES = {"int": "bigint", "float": "double", "string": "text"}
PREDICATES = {
    "min": "{} >= {!r}",
    "max": "{} <= {!r}",
    "min_length": "length({}) >= {!r}",
    "max_length": "length({}) <= {!r}",
    "pattern": "regexp_matches({}, '{}')",
    "one_of": "{} in {!r}",
}


def copy_query(query: str, name: str) -> int:
    output_format = name.split(".")[-1].removesuffix("l")
    return int(db.execute(f"copy ({query}) to '{name}' (format {output_format})").fetchall()[0][0])


def build_cast(name: str, field: dict[str, Any]) -> str:
    raw_value = f"lower({name})" if "normalize" in field else name
    value = f"try_cast({raw_value} as {TYPES.get(field['type'], field['type'])})"
    return f"coalesce({value}, {field['default']})" if "default" in field else value


def split(source: str, contract: str, output_format: str) -> dict[str, int]:
    rules = json.loads(Path(contract).read_text())
    fields = rules["fields"]
    if source.endswith(".jsonl"):
        columns = {
            name: "double" if field["type"] == "float" else "text" for name, field in fields.items()
        }
        scan = f"read_ndjson('{source}', ignore_errors = true, columns = {columns})"
    else:
        scan = f"read_csv('{source}', all_varchar = true)" if ".csv" in source else f"'{source}'"
    cases = []
    duplicates_join = ""
    for name, field in fields.items():
        value = build_cast(name, field)
        predicates = [
            PREDICATES[key].format(value, bound)
            for key, bound in field.items()
            if key in PREDICATES
        ]
        predicates.append(
            f"{value} is not null" + ("" if field.get("required") else f" or {name} is null")
        )
        if field.get("unique"):
            first_rows = (
                f"select {name}, min(rowid) as first from input group by 1 having count(*) > 1"
            )
            duplicates_join = f"left join ({first_rows}) using ({name})"
            predicates.append("input.rowid = first")
        cases.append(f"when not (({') and ('.join(predicates)})) then '{name}'")
    for rule in rules["rules"]:
        tokens = (
            build_cast(token, fields[token]) if token in fields else token
            for token in rule["check"].split()
        )
        cases.append(f"when not ({' '.join(tokens)}) then 'rule'")
    reason = f"case {' '.join(cases)} end as reason"
    if duplicates_join:
        db.execute(f"create temp table input as from {scan}")
        reasons = f"select input.rowid as row_id, {reason} from input {duplicates_join}"
        db.execute(f"create temp table bad as from ({reasons}) where reason is not null")
        clean, rejects = (
            f"input {join_type} join bad on input.rowid = bad.row_id" for join_type in ("anti", "")
        )
    else:
        db.execute(f"create temp table input as select *, {reason} from {scan}")
        clean, rejects = "input where reason is null", "input where reason is not null"
    # CSV to CSV copies the original text instead of formatting the values.
    copies_text = output_format == "csv" and ".csv" in source
    values = (
        n if copies_text or field["type"] == "timestamp" else f"{build_cast(n, field)} as {n}"
        for n, field in fields.items()
    )
    return {
        "valid": copy_query(f"select {', '.join(values)} from {clean}", f"clean.{output_format}"),
        "invalid": copy_query(
            f"select {', '.join(fields)}, reason from {rejects}", f"rejects.{output_format}"
        ),
    }


def diff(left: str, right: str) -> dict[str, int]:
    """Does not detect duplicate keys."""
    a, b = (
        f"read_csv('{side}', types = {{amount: 'decimal(12,2)', booked: 'timestamp'}})"
        for side in (left, right)
    )
    change = "if(b.id is null, 'missing', if(a.id is null, 'extra', 'changed'))"
    pairs = f"{a} a full join {b} b on a.id = b.id where a is distinct from b"
    db.execute(f"create temp table differences as select {change} as change, a, b from {pairs}")
    copy_query("from differences", "differences.jsonl")
    return dict(db.execute("select change, count(*) from differences group by 1").fetchall())


def summarize(source: str) -> dict[str, int]:
    return {"records": db.sql(f"select count from (summarize from '{source}')").fetchall()[0][0]}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
