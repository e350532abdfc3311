"""Attributes as JSON rows, as typed tables, and as the kinds that the model learns from."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, Literal

import polars as pl

from shortlist.data.names import has_word, plain
from shortlist.data.schema import Attributes

Kind = Literal["category", "list", "number", "text", "date", "vector", "ignored"]

IDS, SWITCHES = ("item_id", "user_id"), ("available", "personalize")
WORDS, VECTOR = pl.List(pl.String), pl.List(pl.Float32)
CODES = (
    r"ids?|\w*code|zip|sku|ean|upc|gtin|isbn|no|nr|key|phone|occupation|gender"
    "|(category|brand|type|group|class|department|manufacturer|vendor|seller|store|shop|region|country|author)(id)?"
)
AMOUNTS = "price|cost|count|num|total|weight|rank|score|rating|size|stock|sales|age|year"
TEXTS = "title|description|desc|summary|abstract|body|text|overview|headline|subtitle|comment"
NOT_WORDS = r"^(https?://|www\.|/|\{)|\.(jpe?g|png|gif|webp)$|^\S+@\S+\.\w+$"  # links, pictures, JSON and e-mail
VECTORS = "embeddings?|vectors?|emb|vec|features"


def is_code(name: str) -> bool:
    """Whether a number of this name stands for something, and measures nothing."""
    return has_word(name, CODES) and not has_word(name, AMOUNTS) and not plain(name).startswith("noof")


def is_text(name: str) -> bool:
    return has_word(name, TEXTS) or plain(name) in ("name", "itemname", "productname")


def text_of(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def time_of(value: Any) -> datetime | None:
    with suppress(ValueError, OverflowError):
        if isinstance(value, str) and value[4:5] == value[7:8] == "-":
            time = datetime.fromisoformat(value)
            return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    return None


def column_of(name: str, values: list[Any]) -> pl.Series:
    """The type is that of most values, so that one odd item cannot turn every price into a word."""
    given = [value for value in values if value is not None]
    types = Counter(map(type, given))
    if name in SWITCHES or set(types) == {bool}:
        return pl.Series(name, [value if isinstance(value, bool) else None for value in values], pl.Boolean)
    if types[int] + types[float] > len(given) / 2 and name not in IDS and not is_code(name):
        # Going through text keeps a number that was sent as a string, and survives integers of any size.
        column = pl.Series(name, [None if value is None else str(value) for value in values])
        column = column.cast(pl.Float64, strict=False)
        return column.set(~column.is_finite(), None)
    if types[list] > len(given) / 10:  # A list of one is often sent bare.
        return list_column(name, values)
    if name not in IDS and any(map(time_of, given[:20])):
        times = pl.Series(name, list(map(time_of, values)), pl.Datetime("us", "UTC"))
        if times.count() > len(given) / 2:
            return times
    return pl.Series(name, [None if value is None else text_of(value) for value in values], pl.String)


def list_column(name: str, values: list[Any]) -> pl.Series:
    """Lists of numbers are vectors if they have fractions, or a name that says so. Other lists are sets of labels."""
    lists = [value if value is None or isinstance(value, list) else [value] for value in values]
    numeric = [value if value and set(map(type, value)) <= {int, float} else None for value in lists]
    lengths = Counter(len(value) for value in numeric if value)
    fractions = any(float in map(type, value) for value in numeric if value)
    if lengths.total() > sum(map(bool, lists)) / 2 and (has_word(name, VECTORS) or (fractions and len(lengths) == 1)):
        length = lengths.most_common(1)[0][0]
        usable = (
            value if value and len(value) == length and all(abs(part) < 1e38 for part in value) else None
            for value in numeric
        )
        return pl.Series(name, [value and list(map(float, value)) for value in usable], VECTOR)
    return pl.Series(name, [value and [text_of(part) for part in value if part is not None] for value in lists], WORDS)


def table_of(rows: Iterable[Attributes]) -> pl.DataFrame:
    """JSON rows as a table. A value that does not fit its column's type is null."""
    rows = list(rows)
    names = dict.fromkeys(name for row in rows for name in row)
    return pl.DataFrame([column_of(name, [row.get(name) for row in rows]) for name in names])


def rows_of(table: pl.DataFrame) -> Iterator[dict[str, Any]]:
    """A table as JSON rows, without its nulls."""
    table = table.with_columns(pl.selectors.datetime().dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ"))
    for row in table.iter_rows(named=True):
        yield {
            name: int(value) if type(value) is float and value.is_integer() and abs(value) < 2**53 else value
            for name, value in row.items()
            if value is not None
        }


def kind_of_column(column: pl.Series) -> Kind:
    name, values = column.name, column.drop_nulls()
    if values.is_empty() or has_word(name, "unnamed"):
        return "ignored"
    if column.dtype == pl.List:
        if column.dtype == VECTOR:
            return "vector"
        values = values.head(10_000).explode().drop_nulls()
        return "ignored" if values.is_empty() or values.str.contains(NOT_WORDS).sum() > len(values) / 2 else "list"
    if column.dtype == pl.Datetime:
        return "date"
    if column.dtype.is_numeric() and not is_code(name):
        return "number"
    values = values.cast(pl.String)
    head, distinct = values.head(10_000), values.n_unique()
    if head.str.contains(NOT_WORDS).sum() > len(head) / 2:
        return "ignored"
    words = head.str.count_matches(r"\S+").sum() / len(head)
    if is_text(name) or words > 8 or (words >= 2 and distinct > max(len(values) / 2, 10)):
        return "text"
    # A label that nearly every item has to itself, such as a barcode, says nothing about any other.
    return "ignored" if distinct > max(0.9 * len(values), 50) else "category"


def attribute_kinds(table: pl.DataFrame) -> dict[str, Kind]:
    return {column.name: kind_of_column(column) for column in table if column.name not in IDS + SWITCHES}
