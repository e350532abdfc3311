"""Attributes as JSON rows, as typed tables, and as the kinds that the model learns from."""

import json
from collections.abc import Iterable, Iterator
from typing import Any, Literal

import polars as pl

from shortlist.data.schema import Attributes

Kind = Literal["category", "list", "number", "text", "date", "vector", "ignored"]
NOT_ATTRIBUTES = ("item_id", "user_id", "available", "personalize")


def column_of(name: str, values: list[Any]) -> pl.Series:
    types = {type(value) for value in values if value is not None}
    if types == {bool}:
        return pl.Series(name, values, pl.Boolean)
    if types and types <= {int, float}:
        return pl.Series(name, values, pl.Float64)
    if types == {list}:
        return pl.Series(name, [None if v is None else [str(part) for part in v] for v in values], pl.List(pl.String))
    return pl.Series(name, [v if v is None or isinstance(v, str) else json.dumps(v) for v in values], pl.String)


def table_of(rows: Iterable[Attributes]) -> pl.DataFrame:
    rows = list(rows)
    names = dict.fromkeys(name for row in rows for name in row)
    return pl.DataFrame([column_of(name, [row.get(name) for row in rows]) for name in names])


def rows_of(table: pl.DataFrame) -> Iterator[dict[str, Any]]:
    for row in table.iter_rows(named=True):
        yield {name: value for name, value in row.items() if value is not None}


def kind_of_column(column: pl.Series) -> Kind:
    if column.dtype == pl.List:
        return "list"
    if column.dtype == pl.Float64:
        return "number"
    return "text" if column.dtype == pl.String and column.n_unique() > len(column) / 2 else "category"


def attribute_kinds(table: pl.DataFrame) -> dict[str, Kind]:
    return {column.name: kind_of_column(column) for column in table if column.name not in NOT_ATTRIBUTES}
