"""One attribute of every item, as flat arrays that a filter can compare at once."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from shortlist.features.arrays import Bools, Ints
from shortlist.lists import as_text, microseconds

TEXT, NUMBER, DATE, BOOLEAN = "text", "numbers", "dates", "true or false"
Codes = NDArray[Any]
FEW_CODES = 20  # For more, NumPy may sort the whole column. Polars hashes them, but takes 0.3 ms to start.


class Column:
    """Pairs of a row and a value's code, sorted by row. A list has a pair for each element, a missing value none."""

    def __init__(self, series: pl.Series) -> None:
        pairs = series.to_frame("value").with_row_index("row")
        pairs = (pairs.explode("value") if series.dtype == pl.List else pairs).drop_nulls()
        values = pairs["value"]
        self.rows: Ints = pairs["row"].cast(pl.Int32).to_numpy()
        if values.dtype == pl.Datetime:
            self.kind, values = DATE, values.dt.epoch("us")
        else:
            self.kind = BOOLEAN if values.dtype == pl.Boolean else NUMBER if values.dtype.is_numeric() else TEXT
        self.codes = self.encode(values) if self.kind == TEXT else values.cast(pl.Float64).to_numpy(writable=True)
        # Codes and ids are kept as text, yet callers write them as integers.
        self.has_numerals = self.kind == TEXT and values.cast(pl.Int64, strict=False).is_not_null().any()

    def plain(self, value: Any) -> str | float:
        """A JSON value as this column's kind. Raises ValueError or TypeError if it cannot be one."""
        if self.kind == TEXT:
            return as_text(value)
        return float(microseconds(datetime.fromisoformat(value)) if self.kind == DATE else value)

    def encode(self, plain: Sequence[str | float] | pl.Series) -> Codes:
        """Hashes stand in for text, so that a million titles cost no Python objects. They never leave the process."""
        return np.fromiter(map(hash, plain), np.int64) if self.kind == TEXT else np.array(plain, np.float64)

    def update(self, values: Mapping[int, object]) -> None:
        """Replace the values of some rows. One that is not of the column's kind counts as missing."""
        changed, owners, plain = sorted(values), [], []
        for row in changed:
            value = values[row]
            for part in value if isinstance(value, list) else [value]:
                if part is not None:
                    with suppress(ValueError, TypeError):
                        plain.append(self.plain(part))
                        owners.append(row)
        self.has_numerals |= any(isinstance(text, str) and text.isdecimal() for text in plain)
        old = self.places(np.array(changed, np.int32))
        if np.array_equal(self.rows[old], owners):
            self.codes[old] = self.encode(plain)
        else:
            rows = np.delete(self.rows, old)
            new = rows.searchsorted(np.array(owners, np.int32))
            self.rows = np.insert(rows, new, owners)
            self.codes = np.insert(np.delete(self.codes, old), new, self.encode(plain))

    def spans(self, rows: Ints) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Where each row's pairs start and end."""
        return self.rows.searchsorted(rows), self.rows.searchsorted(rows, "right")

    def places(self, rows: Ints) -> NDArray[np.intp]:
        starts, ends = self.spans(rows)
        lengths = ends - starts
        places: NDArray[np.intp] = np.repeat(ends - lengths.cumsum(), lengths) + np.arange(lengths.sum())
        return places

    def among(self, codes: Codes, size: int) -> Bools:
        """The rows that hold one of these codes."""
        if len(codes) <= FEW_CODES:
            return self.mask(np.isin(self.codes, codes), size)
        return self.mask(pl.Series(self.codes).is_in(pl.Series(codes).implode()).to_numpy(), size)

    def mask(self, hits: Bools, size: int) -> Bools:
        """The rows that own at least one of these pairs."""
        mask = np.zeros(size, np.bool_)
        mask[self.rows.compress(hits)] = True
        return mask
