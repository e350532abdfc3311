"""A column of a file to a typed attribute."""

from dataclasses import replace

import polars as pl

from shortlist.data.attributes import AMOUNTS, is_code, is_text
from shortlist.data.lists import as_list, is_list, split_cells
from shortlist.data.names import has_word
from shortlist.data.options import ReadOptions
from shortlist.data.shapes import holds_dates, holds_epochs, share
from shortlist.data.table import Table
from shortlist.data.times import DATE_LIKE, read_times
from shortlist.data.values import read_labels, read_numbers, read_truth, stated

TIMES = r"\w*(date|timestamp)|time|at|ts|created|updated|published|released"
MEASURES = r"\w*price|cost|weight|rating|year|age"
SERIAL = r"^[3-5]\d{4}(\.\d+)?$"  # A spreadsheet's day number.
CELL = pl.col("cell")


def read(column: pl.Series, cells: pl.Expr) -> pl.Series:
    return column.to_frame("cell").select(cells).to_series()


def count_stated(column: pl.Series) -> int:
    return column.count() if column.dtype.is_nested() else read(column, stated(CELL)).count()


def as_dates(column: pl.Series, table: Table, options: ReadOptions) -> pl.Series | None:
    if is_code(column.name) or has_word(column.name, "version"):
        return None
    counted = has_word(column.name, TIMES) and (holds_epochs(column) or share(column, SERIAL) == 1)
    if not (counted or holds_dates(column)):
        return None
    # The events' format may not be this column's, so it counts only where it fits.
    hints = replace(
        options, time_format=None, earlier=options.earlier | {"time_format": options.choices("time_format")}
    )
    rows = column.to_frame("cell").lazy().filter(CELL.cast(pl.String).str.contains(DATE_LIKE + r"|^\d{5}"))
    times = read(column, read_times(rows, CELL, hints, f"column {column.name} of {table.name}").time)
    return times if times.count() > count_stated(column) / 2 else None


def as_numbers(column: pl.Series, table: Table) -> pl.Series | None:
    name = column.name
    if is_code(name) or is_text(name) or name.endswith(":token") or share(column, r"\d") <= 0.5:
        return None
    if is_list(name) and column.dtype == pl.String and not has_word(name, AMOUNTS):  # Its `1,2` is two numbers.
        return None
    if column.cast(pl.String).str.contains(r"^(0\d+|\d{16,})$").any():  # Only a code has such digits.
        return None
    numbers = read(column, read_numbers(column.to_frame("cell").lazy(), "cell", table.decimal_comma)[0])
    # A price list may say `on request`, but sizes of 38, 40 and XL are labels.
    return numbers if numbers.count() >= count_stated(column) * (0.5 if has_word(name, MEASURES) else 1) else None


def infer(column: pl.Series, table: Table, options: ReadOptions) -> pl.Series:
    """The column in one of the types of an attribute. A cell that does not fit the type becomes null."""
    if column.dtype.is_nested():
        return as_list(column.arr.to_list() if column.dtype == pl.Array else column, column.name)
    if share(column, "(?i)^(true|false)$") and (truth := read(column, read_truth(CELL))).count() == count_stated(
        column
    ):
        return truth
    if (dates := as_dates(column, table, options)) is not None:
        return dates
    if (numbers := as_numbers(column, table)) is not None:
        return numbers
    text = read(column, read_labels(column.to_frame("cell").lazy(), "cell").str.normalize("NFC"))
    parts = split_cells(text, column.name)
    return text if parts is None else as_list(parts, column.name)
