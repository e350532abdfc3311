"""Random filters on a changing catalogue, against a plain reading of the rules."""

import operator
import random
from datetime import UTC, datetime

import polars as pl
import pytest

from shortlist.engine.catalogue import Catalogue
from shortlist.engine.filters import Filters

VALUES = {
    "brand": ["acme", "Acme", "kiln", "", "ü"],
    "price": [-1, 0, 2.5, 3, 1e12],
    "tags": ["a", "b", "c"],
    "sale": [True, False],
    "added": [datetime(2024, 1, day, tzinfo=UTC).isoformat() for day in (1, 2, 3)],
    "colour": ["red", "blue"],  # only ever posted, so the version's table lacks it
}
ORDERINGS = {"lt": operator.lt, "lte": operator.le, "gt": operator.gt, "gte": operator.ge}


def random_item(rng, row):
    item = {name: rng.choice(values) for name, values in VALUES.items() if rng.random() < 0.8}
    if "tags" in item:
        item["tags"] = rng.sample(VALUES["tags"], rng.randrange(4))
    return item | {"item_id": str(row), "available": rng.random() < 0.9}


def random_filter(rng, depth=0):
    if depth < 3 and rng.random() < 0.4:
        join = rng.choice(["and", "or", "not"])
        parts = [random_filter(rng, depth + 1) for _ in range(rng.randint(1, 3))]
        return {join: parts[0] if join == "not" else parts}
    name = rng.choice(list(VALUES))
    if name in ("price", "added") and rng.random() < 0.6:
        return {name: {rng.choice(list(ORDERINGS)): rng.choice(VALUES[name])}}
    values, test = [*VALUES[name], None], rng.choice(["eq", "ne", "in", "not_in"])
    return {
        name: {
            test: rng.choice(values)
            if test in ("eq", "ne")
            else rng.sample(values, rng.randrange(3)) * rng.choice([1, 30])
        }
    }


def holds(written, item):
    [(name, condition)] = written.items()
    if name == "not":
        return not holds(condition, item)
    if name in ("and", "or"):
        return (all if name == "and" else any)(holds(part, item) for part in condition)
    [(test, operand)] = condition.items()
    if test in ORDERINGS:
        return name in item and ORDERINGS[test](item[name], operand)
    values = (item.get(name) or [None]) if name == "tags" else [item.get(name)]
    found = any(value in (operand if test.endswith("in") else [operand]) for value in values)
    return found == (test in ("eq", "in"))


@pytest.mark.parametrize("seed", range(3))
def test_masks_match_the_rules_while_items_change_and_arrive(seed, tmp_path):
    rng = random.Random(seed)
    items = {row: random_item(rng, row) for row in range(60)}
    for item in items.values():
        item.pop("colour", None)
    table = pl.DataFrame(list(items.values()), schema_overrides={"price": pl.Float64})
    table.with_columns(pl.col("added").str.to_datetime(time_zone="UTC")).write_ipc(tmp_path / "items.arrow")
    catalogue = Catalogue(tmp_path / "items.arrow")
    filters, kept = Filters(catalogue), [random_filter(rng) for _ in range(5)]

    for _ in range(30):
        changes = {row: random_item(rng, row) for row in [*rng.sample(list(items), rng.randrange(5)), len(items)]}
        changes[len(items)]["colour"] = "red"
        items |= changes
        catalogue.update(changes)
        for written in [*kept, *(random_filter(rng) for _ in range(10))]:
            expected = [row for row, item in items.items() if item["available"] and holds(written, item)]
            assert filters.allowed(written).nonzero()[0].tolist() == expected, written
