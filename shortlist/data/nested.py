"""Exports whose rows are not yet one event or one item each."""

import re
from dataclasses import replace

import polars as pl

from shortlist.data import names
from shortlist.data.options import ReadOptions
from shortlist.data.table import PLACE, Table

FIRST, NUMBER = "\0first", "\0number"


def flatten(rows: pl.LazyFrame) -> pl.LazyFrame:
    """Nested fields become columns such as `device.category`."""
    while nested := [name for name, dtype in rows.collect_schema().items() if dtype == pl.Struct]:
        rows = rows.unnest(pl.selectors.by_name(nested), separator=".")
    return rows


def continue_rows(rows: pl.LazyFrame) -> pl.LazyFrame:
    """Shopify writes an order's or a product's own fields on its first row only."""
    columns = rows.collect_schema().names()
    for heading, part in ("name", "lineitem"), ("handle", "variant|option"):
        own = [name for name in columns if name != PLACE and not re.match(part, names.plain(name))]
        if (key := names.find([heading], columns)) and len(own) < len(columns) - 1:
            group = pl.col(key).forward_fill()
            rows = rows.with_columns(group.ne_missing(group.shift()).alias(FIRST))
            texts = [pl.col(name).cast(pl.String) for name in own]
            # An empty cell on a first row must not take the value of the order before it.
            firsts = [pl.when(FIRST).then(text.fill_null("")).forward_fill().replace("", None) for text in texts]
            return rows.with_columns(map(pl.coalesce, texts, firsts)).drop(FIRST)
    return rows


def one_item_a_row(table: Table, options: ReadOptions) -> Table:
    """An event or an order that lists several items, as in GA4, becomes one event for each."""
    schema = table.rows.collect_schema()
    chosen = names.find(options.choices("item_column"), schema.names())
    single = [name for name, dtype in schema.items() if not dtype.is_nested()]
    if chosen in single or (not options.item_column and any(names.is_named(name, "itemid") for name in single)):
        return table
    for name in schema:
        if schema[name] != pl.List:
            continue
        rows = flatten(table.rows.explode(name, empty_as_null=True))
        inner = [field for field in rows.collect_schema() if field == name or field not in schema]
        if names.could_be("item", inner, options):
            if event_id := names.find(["event_id"], single):
                # Events that share an id are one event, and each item must survive that.
                number = pl.int_ranges(pl.col(name).list.len().clip(1).fill_null(1)).cast(pl.List(pl.String))
                numbered = table.rows.with_columns(number.alias(NUMBER)).select(pl.col(NUMBER).explode())
                rows = pl.concat([rows, numbered], how="horizontal")
                rows = rows.with_columns(pl.concat_str(event_id, NUMBER, separator="/")).drop(NUMBER)
            return replace(table, rows=rows)
    return table
