"""Rows of cells, from delimited text or a sheet, to a table: the header, and what stands around the data."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import polars as pl

from shortlist.data.names import could_be, plain
from shortlist.data.options import ReadOptions
from shortlist.data.table import PLACE, Table, check_width, new_file

HEAD = 60  # The header is among this many rows.
CELL_END, ROW_END = "\x1f", "\x1e"
TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)
REMARK = re.compile(r"# .*|```\w*|\(\d+ rows?( affected)?\)")

Row = tuple[int, list[str]]  # its place in the file, and its cells


def filled(cells: Sequence[str]) -> list[str]:
    return [cell.strip() for cell in cells if cell.strip()]


def likeness(cells: Sequence[str], options: ReadOptions) -> int:
    """How much a row looks like a header: one point for naming the user, and one for the item."""
    names = [cell for cell in filled(cells) if len(cell) < 100]
    if not names or names[0].isdigit():
        return 0
    points = could_be("user", names, options) + could_be("item", names, options)
    return points or any(plain(name) == "id" for name in names)


def find_header(head: Sequence[Row], options: ReadOptions) -> tuple[int, bool]:
    """Where the table starts among the first rows, and whether it starts with a header."""
    rows = [filled(cells) for _, cells in head]
    sizes = [len(cells) for cells in rows]
    usual = Counter(reversed(sizes)).most_common(1)[0][0]
    full = [index for index, size in enumerate(sizes) if size > usual / 2]
    points = {index: likeness(rows[index], options) for index in full}
    # One known name could be a word in the data, so it counts only in a row that is wider than all above it.
    named = [index for index in full if points[index] > (sizes[index] <= max(sizes[:index], default=0))]
    if named:
        return max(named, key=lambda index: (points[index], sizes[index])), True
    # A column's name seldom starts with a digit, but nearly every row of data has a cell that does.
    data = [index for index in full if any(cell[0].isdigit() for cell in rows[index][:10])]
    first = next(index for index in full if sizes[index] >= usual)
    if first in data:
        return data[0], False
    return first, not any(choice.isdigit() for choice in options.choices("user_column"))


def column_names(header: Sequence[str]) -> list[str]:
    names: dict[str, None] = {}
    for number, cell in enumerate(header, 1):
        name = " ".join(cell.replace("\0", "").split()) or f"{'unnamed' if any(header) else 'column'}_{number}"
        names[f"{name} ({number})" if name in names else name] = None
    return list(names)


def is_total(cells: Sequence[str]) -> bool:
    words = filled(cells)
    return bool(TOTAL.fullmatch(words[0])) and len(words) < len(cells)


def fill(table: Table, rows: Iterator[Row], options: ReadOptions, scratch: Path) -> Table:
    """Give the table these rows. They go through a scratch file, so that memory does not limit their number."""
    head = list(islice((row for row in rows if filled(row[1])), HEAD))
    if not head:
        return table
    check_width(table.name, max(len(cells) for _, cells in head))
    start, has_header = find_header(head, options)
    header = head[start][1] if has_header else [""] * len(head[start][1])
    width = len(header)
    needed = max((number for number, cell in enumerate(header, 1) if cell.strip()), default=width)

    last: Row | None = None
    with (staged := new_file(scratch)).open("w", encoding="utf-8", newline="") as out:
        for place, cells in chain(head[start + has_header :], rows):
            if not cells or (not cells[0].strip() and not filled(cells)) or cells == header:
                continue
            if len(cells) != width:
                if REMARK.fullmatch(" ".join(cells)):
                    continue
                if (len(cells) < needed and not is_total([*cells, ""])) or filled(cells[width:]):
                    remedy = "Quote cells that hold the separator, and check that the file is complete."
                    raise table.fault(place, f"{len(cells)} cells where {needed} are expected. {remedy}")
                cells = (cells + [""] * width)[:width]
            try:
                out.write(f"{place}{CELL_END}{CELL_END.join(cells)}{ROW_END}")
            except UnicodeEncodeError:
                raise table.fault(place, "bytes that are not text. Save the file as UTF-8.") from None
            last = place, cells

    names = column_names(header)
    schema = {PLACE: pl.Int64(), **dict.fromkeys(names, pl.String())}
    table.rows = pl.scan_csv(
        staged, has_header=False, schema=schema, separator=CELL_END, eol_char=ROW_END, quote_char=None, glob=False
    ).with_columns(pl.selectors.string().str.strip_chars().replace("", None))
    if last and is_total(last[1]):
        table.rows = table.rows.filter(pl.col(PLACE) != last[0])
        table.form += f", without the totals on {table.unit} {last[0]}"
    table.headerless = not has_header
    if start or not has_header:
        table.form += f", with the header on {table.unit} {head[start][0]}" if has_header else ", with no header"
    return table
