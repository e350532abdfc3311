"""Exports whose rows are not yet one event or one item each."""

import re

import polars as pl

from shortlist.data import names
from shortlist.data.options import ReadOptions

FIRST, NUMBER = "\0first", "\0number"


def flatten(rows: pl.LazyFrame) -> pl.LazyFrame:
    """Nested fields become columns such as `device.category`."""
    while nested := [name for name, dtype in rows.collect_schema().items() if dtype == pl.Struct]:
        rows = rows.unnest(pl.selectors.by_name(nested), separator=".")
    return rows


def continue_rows(rows: pl.LazyFrame) -> pl.LazyFrame:
    """Shopify writes an order's or a product's own fields on its first row only, and repeats its name or handle."""
    schema = rows.collect_schema()
    texts = [name for name, dtype in schema.items() if dtype == pl.String]
    for heading, form, part in ("name", r"^\S*\d\S*$", "lineitem"), ("handle", r"^\S+$", "variant|option"):
        parts = [name for name in schema if re.match(part, names.plain(name))]
        if parts and (key := names.find([heading], texts)):
            continued = pl.col(key).str.contains(form) & (pl.col(key) == pl.col(key).shift())
            own = [pl.col(name) for name in texts if name not in parts]
            # An empty cell on a first row must not take the value of the order before it.
            firsts = [pl.when(FIRST).then(cell.fill_null("")).forward_fill().replace("", None) for cell in own]
            marked = rows.with_columns(~continued.fill_null(False).alias(FIRST))
            return marked.with_columns(map(pl.coalesce, own, firsts)).drop(FIRST)
    return rows


def open_context(rows: pl.LazyFrame) -> pl.LazyFrame:
    """A `context` column of JSON text holds the event's context fields."""
    if rows.collect_schema().get("context") != pl.String:
        return rows
    cells = rows.select(pl.col("context").replace("", None).drop_nulls().unique().head(10_000)).collect().to_series()
    if cells.is_empty() or not cells.str.starts_with("{").all():
        return rows
    fields = pl.Struct(dict.fromkeys(cells.str.json_decode(infer_schema_length=None).struct.fields, pl.String))
    return flatten(rows.with_columns(pl.col("context").replace("", None).str.json_decode(fields)))


def one_item_a_row(rows: pl.LazyFrame, options: ReadOptions) -> pl.LazyFrame:
    """An event or an order that lists several items, as in GA4, becomes one event for each."""
    schema = rows.collect_schema()
    single = [name for name, dtype in schema.items() if not dtype.is_nested()]
    for name in (name for name, dtype in schema.items() if dtype == pl.List):
        numbered = rows.with_columns(pl.int_ranges(pl.col(name).list.len().clip(1).fill_null(1)).alias(NUMBER))
        filled = pl.when(pl.col(name).list.len() > 0).then(name).otherwise(pl.lit([None], schema[name]))
        each = flatten(numbered.with_columns(filled).explode(name, NUMBER))
        inner = [field for field in each.collect_schema() if field == name or field not in schema]
        if names.sureness("item", inner, options) > names.sureness("item", single, options):
            if event_id := names.find(["event_id"], single):  # Events that share an id would count as one.
                each = each.with_columns(pl.concat_str(event_id, NUMBER, separator="/"))
            return each.drop(NUMBER)
    return rows
