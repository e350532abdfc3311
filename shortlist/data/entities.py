"""Files of items and of users to tables of typed attributes."""

import logging
import re
import tempfile
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import polars as pl

from shortlist.data import names
from shortlist.data.attributes import IDS, SWITCHES, VECTORS, attribute_kinds
from shortlist.data.files import open_tables
from shortlist.data.inference import infer
from shortlist.data.layout import share
from shortlist.data.names import Role
from shortlist.data.options import ReadOptions
from shortlist.data.table import PLACE, Table, blaming, in_words
from shortlist.data.values import read_ids, read_truth, stated
from shortlist.errors import BadInputError

log = logging.getLogger(__name__)

# For each switch: the names that mean it, and those that mean its opposite.
SWITCH_NAMES = {
    "item": ("available", "(is)?available|availability|instock|published", "(is)?hidden"),
    "user": ("personalize", "personali[sz]e", "optedout|optout"),
}


def id_column(table: Table, cells: pl.DataFrame, role: Role, options: ReadOptions) -> str:
    if name := names.find(options.choices(f"{role}_column"), [] if table.headerless else cells.columns):
        return name
    if table.headerless:
        return cells.columns[0]
    found = [name for name in names.candidates(role, cells) if not cells[name].dtype.is_nested()]
    # A bare `id` is the row's own, so only a name such as `item_id` or `product_id` that is as distinct is surer.
    if own := names.find(["id"], cells.columns):
        found = [
            name
            for name in found
            if names.rank(name, role) == (0, 0)
            or (names.rank(name, role) == (1, 0) and cells[name].n_unique() >= cells[own].n_unique())
        ] or [own]
    if name := names.choose(role, found, cells, table.name):
        return name
    raise names.no_column(role, table.name, cells.columns)


def fold_columns(cells: pl.DataFrame, headerless: bool) -> pl.DataFrame:
    """`emb_0`, `emb_1`, … become one vector, and a run of unnamed 0/1 columns becomes one list of tags."""
    for stem, group in groupby(cells.columns, lambda name: re.sub(r"[\W_]*\d+$", "", name)):
        if len(run := list(group)) > 2 and stem not in cells.columns and names.has_word(stem, VECTORS + "|dim"):
            cells = cells.with_columns(pl.concat_list(pl.selectors.by_name(run).cast(pl.String)).alias(stem)).drop(run)
    flags = [column.name for column in cells if headerless and column.is_in(["0", "1"]).all() and column.count()]
    if len(flags) > 2:
        tags = pl.concat_list(pl.when(pl.col(name) == "1").then(pl.lit(name)) for name in flags).list.drop_nulls()
        cells = cells.with_columns(flags=tags).drop(flags)
    return cells


def read_switch(table: Table, cells: pl.DataFrame, role: Role) -> pl.Series | None:
    """`available` or `personalize`, from a column that means it or its opposite."""
    switch, same, opposite = SWITCH_NAMES[role]
    for name in sorted(cells.columns, key=lambda name: names.plain(name) != switch):
        if re.fullmatch(f"{same}|{opposite}", names.plain(name)) and not cells[name].dtype.is_nested():
            truth = read_truth(pl.col(name))
            if names.plain(name) == switch:
                truth = pl.coalesce(truth, pl.col(name).cast(pl.Float64, strict=False).fill_nan(None) > 0)
            unread = truth.is_null() & stated(pl.col(name)).is_not_null()
            if names.plain(name) == switch:
                table.refuse(cells.lazy(), unread, pl.col(name), f"{switch} must be true or false, not {{}}.")
            if cells.filter(unread).is_empty():
                hides = re.fullmatch(opposite, names.plain(name))
                return cells.select(~truth if hides else truth).to_series().alias(name)
    return None


def read_table(table: Table, role: Role, options: ReadOptions) -> pl.DataFrame:
    key, switch = f"{role}_id", SWITCH_NAMES[role][0]
    cells = table.rows.collect()
    source = id_column(table, cells.drop(PLACE), role, options)
    ids = cells.select(read_ids(table, source).alias(key))
    table.check_ids(ids.with_columns(cells[PLACE]).lazy(), [key])
    notes = []
    if len(unnamed := cells[PLACE].filter(ids[key].is_null())):
        notes.append(f"Set aside {len(unnamed):,} with no id, first in {table.unit} {unnamed[0]}.")
    cells, ids = cells.filter(ids[key].is_not_null()).drop(source), ids.drop_nulls()
    if ids.is_empty():
        raise BadInputError(
            f"No {role}s in {table.name}: its column {source} is empty. Name another with --{role}-column."
        )

    columns = {key: ids[key]}
    if (truth := read_switch(table, cells, role)) is not None:
        columns[switch], cells = truth, cells.drop(truth.name)
        notes += [f"{switch} is read from {truth.name}."] * (truth.name != switch)
    for column in fold_columns(cells.drop(PLACE), table.headerless):
        if column.count() and column.dtype != pl.Binary:
            typed, unread = infer(column, table, options)
            name = re.sub(r":(token|float)(_seq)?$", "", column.name)
            if (
                table.headerless
                and typed.dtype == pl.String
                and "title" not in columns
                and share(typed, r"\w \S") > 0.5
                and role == "item"
            ):
                name = "title"
            name = f"{name}_given" if name in (*columns, *IDS, *SWITCHES) else name
            columns[name] = typed
            notes += [f"Left empty {unread:,} of {name}, as they do not fit its type."] * bool(unread)
    entities = pl.DataFrame(columns)
    kinds = attribute_kinds(entities)
    by_kind = [
        f"{kind}: {in_words((name for name in kinds if kinds[name] == kind), 12)}"
        for kind in dict.fromkeys(kinds.values())
    ]
    log.info(
        "\n  ".join(
            [
                f"{table.name}: {len(entities):,} {role}s, {table.form}.",
                "; ".join([f"{role}: {source}", *by_kind]) + ".",
                *notes,
            ]
        )
    )
    return entities


def read_entities(path: str, role: Role, options: ReadOptions) -> pl.DataFrame:
    with tempfile.TemporaryDirectory() as scratch, blaming(str(path)):
        tables = open_tables([path], {role}, options, Path(scratch))
        table = replace(tables[0], rows=pl.concat([table.rows for table in tables], how="diagonal_relaxed"))
        if tables[1:]:
            table.name = f"a file of {path}"
        entities = read_table(table, role, options)
    if entities[f"{role}_id"].is_unique().all():
        return entities
    return entities.group_by(f"{role}_id", maintain_order=True).last(ignore_nulls=True)


def read_items(path: str, options: ReadOptions) -> pl.DataFrame:
    """`item_id` and attributes. Where an id comes again, the later row wins, field by field."""
    return read_entities(path, "item", options)


def read_users(path: str, options: ReadOptions) -> pl.DataFrame:
    return read_entities(path, "user", options)
