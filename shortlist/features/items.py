"""What a version knows of each item, row by row."""

from typing import NamedTuple

import numpy as np

from shortlist.features.arrays import Bits, Doubles, Floats, Ints, Longs, compiled, inlined


class Items(NamedTuple):
    """Every array has a row for each item, and spare rows of zeros for items that come later."""

    keys: Longs
    vectors: Floats  # from the item tower
    tokens: Ints
    content: Floats
    taste: Floats  # factors of who has what
    habits: Floats  # see `repeat_counts`
    stages: Floats  # see `item_stages`
    links: Longs  # where the item's links start and end
    counts: Floats  # live: weighted events at each half-life
    showings: Floats  # live: impressions at each half-life
    lifetime: Doubles  # live: 1 + the clock's reading at the first and at the latest event


class Links(NamedTuple):
    """Items that share users, strongest first. A strength s stands for (s / 255)⁴."""

    others: Ints
    strengths: Bits  # (links, channels)


@compiled
def enter_keys(table: Ints, keys: Longs, start: int, end: int) -> None:
    """Add rows to an open-addressed table from key to row, whose size is a power of two and whose gaps are −1."""
    for row in range(start, end):
        place = keys[row] & (len(table) - 1)
        while table[place] >= 0:
            place = (place + 1) & (len(table) - 1)
        table[place] = row


@inlined
def row_of(table: Ints, keys: Longs, key: int) -> int:
    place = key & (len(table) - 1)
    while table[place] >= 0 and keys[table[place]] != key:
        place = (place + 1) & (len(table) - 1)
    return int(table[place])


@compiled
def rows_of_keys(table: Ints, keys: Longs, wanted: Longs) -> Ints:
    rows = np.empty(len(wanted), np.int32)
    for at, key in enumerate(wanted):
        rows[at] = row_of(table, keys, key)
    return rows


def key_table(keys: Longs, size: int) -> Ints:
    table = np.full(1 << (2 * len(keys)).bit_length(), -1, np.int32)
    enter_keys(table, keys, 0, size)
    return table
