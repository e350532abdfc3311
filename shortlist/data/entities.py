"""Files of items and of users to tables of typed attributes."""

import logging
import re
import tempfile
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import polars as pl

from shortlist.data import names
from shortlist.data.attributes import IDS, SWITCHES, VECTORS, WORDS, attribute_kinds
from shortlist.data.context import ITEM, follows_item, reason_in_name
from shortlist.data.files import open_tables
from shortlist.data.inference import count_stated, infer
from shortlist.data.names import Role
from shortlist.data.options import ReadOptions
from shortlist.data.shapes import holds_text, share
from shortlist.data.switches import find_switch
from shortlist.data.table import MAX_CELL, PLACE, Table, blaming, in_groups
from shortlist.data.values import read_ids
from shortlist.errors import BadInputError

log = logging.getLogger(__name__)


def id_columns(table: Table, cells: pl.DataFrame, role: Role, options: ReadOptions) -> list[str]:
    """The column of ids, then others that could be it."""
    if table.headerless:
        return cells.columns[:1]
    if name := names.find(options.choices(f"{role}_column"), cells.columns):
        return [name]
    found = [name for name in names.candidates(role, cells) if holds_text(cells[name]) and cells[name].count()]
    if own := names.find(["id"], cells.columns):
        # A bare `id` is the row's own, unless a column that is named for the role tells the rows apart as well.
        named = [name for name in found if names.is_named(name, "|".join(names.NAMES[role][:2]))]
        if not any(names.is_named(name, f"{role}id") or cells[name].is_unique().all() for name in named):
            return [own, *found]
    if not names.choose(role, found, cells, table.name):
        raise names.no_column(role, table.name, cells.columns)
    return found


def fold_columns(cells: pl.DataFrame, headerless: bool) -> pl.DataFrame:
    """`emb_0`, `emb_1`, … become one vector, and unnamed columns of 0 and 1 become one list of tags."""
    for stem, group in groupby(cells.columns, lambda name: re.sub(r"[\W_]*\d+$", "", name)):
        if len(run := list(group)) > 2 and stem not in cells.columns and names.has_word(stem, VECTORS):
            cells = cells.with_columns(pl.concat_list(run).alias(stem)).drop(run)
    flags = [column.name for column in cells if headerless and share(column, "^[01]$") == 1]
    if len(flags) > 2:
        tags = pl.concat_list(pl.when(pl.col(name) == "1").then(pl.lit(name)) for name in flags)
        cells = cells.with_columns(tags=tags.list.drop_nulls()).drop(flags)
    return cells


def name_for(column: pl.Series, headerless: bool, taken: list[str]) -> str:
    name = re.sub(r":(token|float)(_seq)?$", "", column.name)
    if headerless and column.dtype == WORDS and "tags" not in taken:
        return "tags"
    if headerless and column.dtype == pl.String and "title" not in taken and share(column, r"\w \S") > 0.5:
        return "title"
    return f"{name}_given" if name in (*taken, *IDS, *SWITCHES) else name


def about_events(cells: pl.DataFrame, items: pl.Series, options: ReadOptions) -> list[str]:
    """Where a file of events is given as the items, its columns that say nothing of the item.

    As attributes they would show a customer on an item, and keep that id after the customer is deleted.
    """
    people = [name for name in cells.columns if names.could_be("user", [name], options)]
    if not people or items.n_unique() > 0.8 * len(items):
        return []
    named = [name for name in cells.columns if reason_in_name(name) == ITEM or names.has_word(name, "price")]
    kept = [
        column.name for column in cells if column.name in named or (holds_text(column) and follows_item(column, items))
    ]
    return [name for name in cells.columns if name in people or name not in kept]


def read_table(table: Table, role: Role, options: ReadOptions) -> pl.DataFrame:
    key, cells = f"{role}_id", table.rows.collect()
    table = replace(table, rows=cells.lazy())
    for name in cells.select(pl.selectors.string()).columns:
        problem = f"the cell that starts {{}} is longer than the limit of {MAX_CELL:,} characters. Shorten it."
        table.refuse(table.rows, pl.col(name).str.len_chars() > MAX_CELL, pl.col(name), problem)
    source, *others = id_columns(table, cells.drop(PLACE), role, options)
    ids = cells.select(PLACE, read_ids(table, source).alias(key))
    table.check_ids(ids.lazy(), [key])
    if not ids[key].count():
        raise BadInputError(f"No {role}s in {table.name}: {source} is empty. Name another --{role}-column.")
    notes = [f"{name} could also be the id. To use it, add --{role}-column {name!r}." for name in others[:1]]
    if len(places := ids.filter(pl.col(key).is_null())[PLACE]):
        notes.append(f"Set aside with no id: {len(places):,}, the first at {table.unit} {places[0]}.")
    cells, entities = cells.filter(ids[key].is_not_null()).drop(source), ids.select(key).drop_nulls()

    if role == "item" and (unused := about_events(cells.drop(PLACE), entities[key], options)):
        cells = cells.drop(unused)
        notes.append(f"These rows are events. Left out, as they do not describe the item: {', '.join(unused)}.")
    if switch := find_switch(table, cells, role):
        name, truth = switch
        cells, entities = cells.drop(name), entities.with_columns(truth)
        notes.append(f"{truth.name} is read from {name}, and false in {(~truth).sum():,}.")
    for column in fold_columns(cells.drop(PLACE), table.headerless):
        if column.count() and (holds_text(column) or column.dtype.is_nested()):
            typed = infer(column, table, options).alias(column.name)
            entities = entities.with_columns(typed.alias(name_for(typed, table.headerless, entities.columns)))
            if (unread := count_stated(column) - typed.count()) > 0:
                notes.append(f"Cells of {column.name} that are left empty, as they do not fit its type: {unread:,}.")

    if entities[key].is_duplicated().any():
        entities = entities.group_by(key, maintain_order=True).last(ignore_nulls=True)
    uses = in_groups({source: role, **attribute_kinds(entities)})
    log.info("%s: %s.\n  %s", table.name, table.form, "\n  ".join([uses, *notes]))
    log.info("%ss read: %s.", role.title(), f"{len(entities):,}")
    return entities


def read_entities(path: str, role: Role, options: ReadOptions) -> pl.DataFrame:
    with tempfile.TemporaryDirectory() as scratch, blaming(str(path)):
        first, *more = tables = open_tables([path], {role}, options, Path(scratch))
        rows = pl.concat([table.rows for table in tables], how="diagonal_relaxed")
        return read_table(replace(first, name=str(path) if more else first.name, rows=rows), role, options)


def read_items(path: str, options: ReadOptions) -> pl.DataFrame:
    """`item_id` and attributes. Where an id comes again, the later row wins, field by field."""
    return read_entities(path, "item", options)


def read_users(path: str, options: ReadOptions) -> pl.DataFrame:
    """`user_id` and attributes, likewise."""
    return read_entities(path, "user", options)
