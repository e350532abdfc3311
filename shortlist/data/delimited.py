"""CSV and its relatives to tables."""

import csv
import io
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

import polars as pl

from shortlist.data import grid
from shortlist.data.options import ReadOptions
from shortlist.data.table import MAX_CELL, Table
from shortlist.data.text import blocks
from shortlist.errors import BadInputError

SEPARATORS = {"::": "::", "\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "spaces"}


def read_delimited(path: Path, name: str, encoding: str, head: str, options: ReadOptions, scratch: Path) -> Table:
    separator = max(SEPARATORS, key=lambda separator: fit(head, separator, options))
    form = f"{encoding.replace('_', '-').upper()} text separated by {SEPARATORS[separator]}"
    table = Table(name, pl.LazyFrame(), form, decimal_comma=separator == ";")
    try:
        return grid.fill(table, split(table, blocks(path, name, encoding), separator, quoted=True), options, scratch)
    except BadInputError:
        if separator in ",;" or head.startswith('"'):
            raise
    # Files with tabs, bars or colons often know no quoting, and then a title may start with a quote mark.
    return grid.fill(table, split(table, blocks(path, name, encoding), separator, quoted=False), options, scratch)


def fit(head: str, separator: str, options: ReadOptions) -> tuple[int, bool, int, int]:
    """The right separator uncovers a header and gives even rows. `csv.Sniffer` is misled by titles and by `a|b`."""
    rows: list[list[str]] = []
    with suppress(BadInputError):
        found = split(Table("", pl.LazyFrame(), ""), [head], separator, quoted=True)
        rows.extend(islice((cells for _, cells in found if cells), grid.HEAD))
    widths = [len(cells) for cells in rows if len(cells) > 1]
    width = max(widths, key=widths.count, default=0)
    likeness = max((grid.likeness(cells, options) for cells in rows if len(cells) == max(width, 1)), default=0)
    if separator == " ":  # Words have spaces between them too, so any other even split is better.
        return 0, False, widths.count(width), width
    return likeness, widths.count(width) > len(rows) / 2, widths.count(width), width or separator == ","


def split(table: Table, text: Iterable[str], separator: str, quoted: bool) -> Iterator[grid.Row]:
    pieces = (block.replace(grid.CELL_END, " ").replace(grid.ROW_END, " ") for block in text)
    if separator == "::":  # The csv module takes one character.
        pieces, separator = (block.replace("::", grid.CELL_END) for block in pieces), grid.CELL_END
    csv.field_size_limit(MAX_CELL)
    lines = chain.from_iterable(map(io.StringIO, pieces))
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    reader = csv.reader(lines, delimiter=separator, quoting=quoting, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        if "limit" in str(error):
            raise table.fault(line, f"a cell is past the limit of {MAX_CELL:,} characters. Is a quote open?") from None
        raise table.fault(line, 'a quote is not closed, or text follows it. Write " inside quotes as "".') from None
