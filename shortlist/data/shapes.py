"""What the cells of a column look like."""

import polars as pl

from shortlist.data.times import DATE_LIKE
from shortlist.data.values import stated


def holds_text(column: pl.Series) -> bool:
    """Whether each cell is one value that can be written out."""
    return not column.dtype.is_nested() and column.dtype not in (pl.Binary, pl.Duration)


def share(column: pl.Series, pattern: str) -> float:
    """The part of the stated cells that match, judged from about a thousand."""
    if not holds_text(column):
        return 0.0
    cells = column.drop_nulls().gather_every(column.count() // 1000 + 1).to_frame("cell")
    return float(cells.select(stated(pl.col("cell")).str.contains(pattern).mean()).item() or 0)


def holds_dates(column: pl.Series) -> bool:
    return share(column, DATE_LIKE) > 0.7


def holds_epochs(column: pl.Series) -> bool:
    return share(column, r"^[1-9]\d{8,18}(\.\d+)?$|^(19|20)\d\d[01]\d[0-3]\d(\.0)?$") > 0.9


def holds_clock(column: pl.Series) -> bool:
    return share(column, r"^\d\d?:\d\d") > 0.9


def holds_numbers(column: pl.Series) -> bool:
    return share(column, r"^\D{0,4}\d[-+\d\s.,'eE]*\D{0,4}$") > 0.5
