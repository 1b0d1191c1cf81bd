"""Generates seeded orders with every class of error, and defines their contract."""

import random
from datetime import date, timedelta

CONTRACT = {
    "name": "orders",
    "fields": {
        "id": {"type": "int", "required": True, "unique": True},
        "status": {"type": "string", "normalize": ["lower"], "one_of": ["new", "paid"]},
        "email": {"type": "string", "pattern": "@"},
        "quantity": {"type": "int", "min": 1, "default": 1},
        "price": {"type": "decimal(8,2)", "min": 0},
        "ordered": {"type": "date", "required": True},
        "shipped": {"type": "date"},
    },
    "rules": [{"name": "in_order", "check": "shipped >= ordered"}],
    "threshold": 0.2,
}


def generate_orders(count, seed=1):
    rng = random.Random(seed)
    start = date(2026, 1, 1)

    def inject_error(invalid_value, valid_value):
        return invalid_value if rng.random() < 0.05 else valid_value

    return [
        {
            "id": inject_error(rng.randrange(count), index),
            "status": inject_error("lost", rng.choice(["new", "PAID", None])),
            "email": inject_error("nobody", f"a-long-enough-name-{index}@example.com"),
            "quantity": inject_error("many", rng.choice(["0", "3", " 7 ", "4", "5", None])),
            "price": inject_error(-1.5, rng.randrange(100_000) / 100)
            + (0.001 if index == 20 else 0),
            "ordered": start + timedelta(index % 300),
            "shipped": inject_error(start, start + timedelta(index % 300 + 2)),
            "shop": rng.randrange(5),
        }
        for index in range(count)
    ]
