"""Finds items by the words in their ids and attributes. It reads the whole table, so it is for people, not pages."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from shortlist.data.attributes import table_of
from shortlist.data.schema import Attributes
from shortlist.features.arrays import Ints


def search(built: pl.LazyFrame, changed: Mapping[int, Attributes], text: str) -> Ints:
    """The rows that hold every word, in any letter case."""
    words, changed_rows = text.lower().split(), np.fromiter(changed, np.int32)
    rows = np.setdiff1d(places_of(words, built), changed_rows, assume_unique=True)
    if not changed:
        return rows
    return np.concatenate([rows, changed_rows[places_of(words, table_of(changed.values()).lazy())]])


def places_of(words: list[str], table: pl.LazyFrame) -> Ints:
    texts = [
        pl.nth(n) if dtype == pl.String else pl.nth(n).list.join(" ")
        for n, dtype in enumerate(table.collect_schema().dtypes())
        if dtype in (pl.String, pl.List(pl.String))
    ]
    text = table.select(text=pl.concat_str(texts, separator=" ", ignore_nulls=True).str.to_lowercase())
    found = text.with_row_index().filter(True, *(pl.col("text").str.contains(word, literal=True) for word in words))
    return found.select(pl.col("index").cast(pl.Int32)).collect().to_series().to_numpy()
