"""What every format is read into, and the limits that all formats share."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

import polars as pl

from shortlist.errors import BadInputError

MIB = 2**20
MAX_COLUMNS = 2_000
MAX_CELL = 1_000_000  # characters
MAX_LINE = 16 * MIB  # characters
MAX_WHOLE = 1024 * MIB  # for a JSON document or an unpacked workbook, which cannot be read in pieces
MAX_SHEET = 100_000_000  # cells
MAX_ID = 256

PLACE = "\0place"  # The column that numbers a row for messages. No file has a column of this name.


@dataclass
class Table:
    """The rows of one file or sheet, under the file's own column names, with PLACE."""

    name: str
    rows: pl.LazyFrame
    form: str  # the format, in words
    unit: str = "line"  # what PLACE counts
    headerless: bool = False
    decimal_comma: bool = False  # whether `1,234` is a fraction when its column does not show

    def fault(self, place: int, problem: str) -> BadInputError:
        return BadInputError(f"{self.name}, {self.unit} {place}: {problem}")

    def refuse(self, rows: pl.LazyFrame, wrong: pl.Expr, cell: pl.Expr, problem: str) -> None:
        """Raise for the first wrong row, with its cell in place of `{}`."""
        for place, text in rows.filter(wrong).select(PLACE, cell.cast(pl.String).str.head(60)).head(1).collect().rows():
            raise self.fault(place, problem.format(repr(text)))

    def check_ids(self, rows: pl.LazyFrame, names: Iterable[str]) -> None:
        for name in names:
            problem = f"the {name} that starts {{}} is longer than the limit of {MAX_ID} characters. Shorten it."
            self.refuse(rows, pl.col(name).str.len_chars() > MAX_ID, pl.col(name), problem)


def new_file(scratch: Path) -> Path:
    return scratch / uuid4().hex


def check_width(name: str, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise BadInputError(f"{name} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}. Export fewer.")


def check_whole(name: str, size: int, better: str) -> None:
    if size > MAX_WHOLE:
        raise BadInputError(f"{name} holds more than the limit of {MAX_WHOLE // MIB:,} MiB. Export it as {better}.")


def in_words(names: Iterable[str], most: int = 30) -> str:
    shown = [name[:200] if name.isprintable() else repr(name[:60]) for name in names]
    if len(shown) > most:
        shown[most:] = [f"{len(shown) - most:,} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def in_groups(uses: Mapping[str, str]) -> str:
    """Such as `item: sku; category: brand and size.`"""
    groups = {use: in_words((name for name in uses if uses[name] == use), 8) for use in uses.values()}
    return "; ".join(f"{use}: {names}" for use, names in groups.items()) + "."


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Polars reads lazily, so damage inside a file shows at any later step."""
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        reason = str(error).strip().partition("\n")[0][:200]
        raise BadInputError(f"Cannot read {name}: {reason}. It may be damaged: export it again.") from None
