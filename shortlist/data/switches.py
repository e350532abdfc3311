"""The two attributes that the service acts on: an item's `available` and a user's `personalize`."""

import re

import polars as pl

from shortlist.data.names import Role, plain
from shortlist.data.shapes import holds_text
from shortlist.data.table import Table
from shortlist.data.values import read_truth, stated

# The switch, other names for it, and names for its opposite.
SWITCH_NAMES = {
    "item": ("available", "isavailable|availability|instock|published", "(is)?hidden"),
    "user": ("personalize", "personalise", "opt(ed)?out"),
}


def find_switch(table: Table, cells: pl.DataFrame, role: Role) -> tuple[str, pl.Series] | None:
    """The name of the column that holds the role's switch, and its values."""
    switch, same, opposite = SWITCH_NAMES[role]
    for name in sorted(cells.columns, key=lambda name: plain(name) != switch):
        if not re.fullmatch(f"{switch}|{same}|{opposite}", plain(name)) or not holds_text(cells[name]):
            continue
        cell = pl.col(name)
        truth = read_truth(cell)
        if plain(name) == switch:
            truth = pl.coalesce(truth, cell.cast(pl.Float64, strict=False).fill_nan(None) > 0)  # a count in stock
        unread = truth.is_null() & stated(cell).is_not_null()
        if plain(name) == switch:
            table.refuse(cells.lazy(), unread, cell, f"{switch} must be true or false, not {{}}.")
        if cells.filter(unread).is_empty():
            return name, cells.select(~truth if re.fullmatch(opposite, plain(name)) else truth).to_series().alias(
                switch
            )
    return None
