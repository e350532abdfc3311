"""Small data for comparisons."""

import numpy as np
import polars as pl

from shortlist.data.schema import EVENT_TABLE
from shortlist.evaluation.splits import Exam, hide, validation_of
from shortlist.evaluation.study import make_study
from tests.helpers import AISLES, shop

NEW_ITEMS = [f"new{aisle}" for aisle in range(AISLES)]


def number(column):
    return pl.col(column).str.slice(1).cast(pl.Int64)


def rated_shop():
    """A shop with one more item in each aisle that nobody took. Even users like even brands, and odd users odd ones."""
    events, items = shop(users=160, items=96, visits=7)
    agrees = number("user_id") % 2 == number("item_id") % 5 % 2
    events = events.with_columns(event=pl.lit("rating"), value=2.0 + 2 * agrees + (number("item_id") < 48))
    items = items.select("item_id", "title", "aisle")
    new = pl.DataFrame({"item_id": NEW_ITEMS, "aisle": [f"aisle{aisle}" for aisle in range(AISLES)]})
    return events, pl.concat(
        [items, new.with_columns(title=pl.format("Thing number from {}", "aisle"))], how="diagonal"
    )


def study_of(events, items=None):
    return make_study(pl.concat([EVENT_TABLE.to_frame(), events], how="diagonal_relaxed").lazy(), items)


def table(*rows):
    """Events from (user, item) or (user, item, second)."""
    events = pl.DataFrame(rows, ["user_id", "item_id", "timestamp"][: len(rows[0])], orient="row")
    if "timestamp" in events:
        return events.with_columns((pl.col("timestamp") * 10**6).cast(EVENT_TABLE["timestamp"]))
    return events


def exam_of(study, split):
    random = np.random.default_rng(0)
    return Exam(hide(study.events, split, random), study.world, 10_000, random)


def exams(study, split):
    test = exam_of(study, split)
    return test, validation_of(test, split, np.random.default_rng(1))
