"""A column of a file to a typed attribute."""

import ast
import json
import warnings
from contextlib import suppress
from dataclasses import replace
from typing import Any

import polars as pl

from shortlist.data.attributes import VECTOR, VECTORS, WORDS, is_code, is_text, list_column
from shortlist.data.layout import holds_dates, holds_epochs, share
from shortlist.data.names import has_word
from shortlist.data.options import ReadOptions
from shortlist.data.table import Table
from shortlist.data.times import is_stated, read_times
from shortlist.data.values import read_labels, read_numbers, read_truth, stated

LISTS = "tags|genres|categories|labels|keywords|topics|interests"
TIMES = r"\w*(date|timestamp)|time|at|ts|created|updated|published|released"
CELL = pl.col("cell")


def parse_list(text: str) -> list[Any]:
    """A list as JSON, Python, NumPy or Postgres writes it."""
    for parse in json.loads, ast.literal_eval:
        with (
            suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError),
            warnings.catch_warnings(action="ignore"),
        ):
            if isinstance(parts := parse(text), list):
                return json.loads(json.dumps(parts, default=str))  # type: ignore[no-any-return]
    return [part.strip("'\" ") for part in text.strip("[]{}").split(",")]


def as_list(parts: pl.Series, name: str) -> pl.Series:
    """Lists of text or numbers, as a vector or as labels."""
    filled = parts.filter(parts.list.len() > 0)
    flat = filled.explode()
    numbers = flat.cast(pl.Float32, strict=False)
    lengths = filled.list.len()
    if len(flat) and numbers.count() == flat.count() and flat.dtype != pl.Boolean:
        if (
            has_word(name, VECTORS)
            or name.endswith(":float_seq")
            or (lengths.n_unique() == 1 and (numbers % 1 != 0).any())
        ):
            vectors = pl.col("cell").cast(VECTOR, strict=False)
            whole = vectors.list.eval(pl.element().is_finite()).list.sum() == lengths.mode().max()
            return (
                parts.to_frame("cell")
                .select(pl.when(whole & (CELL.list.len() == lengths.mode().max())).then(vectors))
                .to_series()
            )
    label = pl.element().cast(pl.String).str.strip_chars()
    return parts.list.eval(label.filter(label != "")).cast(WORDS)


def split_cells(text: pl.Series, name: str) -> pl.Series | None:
    """The parts of each cell, if the column holds lists."""
    several = r"^\[?\s*(N[\s,|;]+){LEAST,}N,?\s*\]?$".replace("N", r"-?\d+(\.\d*)?([eE][-+]?\d+)?")
    if (
        share(text, several.replace("LEAST", "1" if has_word(name, VECTORS) or "float_seq" in name else "3")) > 0.9
        and share(text, r"\.") > 0
    ):
        return text.str.extract_all(r"[^\s,|;\[\]]+")
    if share(text, r"(?s)^\[.*\]$|^\{[^:]*\}$") > 0.5 and not (is_text(name) and share(text, r"^\[['\"]") == 0):
        return list_column("", [None if cell is None else parse_list(cell) for cell in text])
    if is_text(name) or share(text, "^https?:") > 0.5:
        return None
    if name.endswith(":token_seq"):
        return text.str.split(", " if text.str.contains(", ").any() else " ")
    named = has_word(name, LISTS)
    barred = text.str.contains("|", literal=True).sum()
    if barred and (named or (barred > text.count() / 100 and share(text, r"[^|]{60}") < 0.2)):
        return text.str.split("|")
    return text.str.split(";" if text.str.contains(";").any() else ",") if named else None


def infer(column: pl.Series, table: Table, options: ReadOptions) -> tuple[pl.Series, int]:
    """The column in one of the attribute types, and the number of cells that did not fit and became null."""
    name, rows = column.name, column.to_frame("cell").lazy()

    def read(cells: pl.Expr) -> pl.Series:
        return rows.select(cells).collect().to_series()

    if isinstance(column.dtype, pl.List | pl.Array):
        if column.dtype.inner.is_nested():
            return list_column("", [row["cell"] for row in json.loads(column.to_frame("cell").write_json())]), 0
        return as_list(column.arr.to_list() if column.dtype == pl.Array else column, name), 0
    if column.dtype == pl.Boolean:
        return column, 0
    given = read(stated(CELL)).count()
    if not given:
        return column.cast(pl.String), 0
    if holds_dates(column) or (has_word(name, TIMES) and holds_epochs(column)):
        # The events' format may not be this column's, so it counts as a hint.
        hints = replace(
            options, time_format=None, earlier=options.earlier | {"time_format": options.choices("time_format")}
        )
        dated = rows.filter(CELL.str.contains(r"\d.*\d{2}")) if column.dtype == pl.String else rows
        times = read(read_times(dated, CELL, hints, f"column {name} of {table.name}").time)
        if times.count() >= 0.9 * (given := read(is_stated(CELL)).sum()):
            return times, given - times.count()
    if share(column, "(?i)^(true|false)$") == 1 and (truth := read(read_truth(CELL))).count() == given:
        return truth, 0
    padded = column.dtype == pl.String and column.str.contains(r"^(0\d+|\d{16,})$").any()
    if not (is_code(name) or is_text(name) or padded or name.endswith(":token")) and share(column, r"\d") > 0.5:
        numbers = read(read_numbers(rows, "cell", table.decimal_comma)[0])
        if numbers.count() >= given * (0.5 if has_word(name, "price|cost|weight|rating|year") else 0.98):
            return numbers, given - numbers.count()
    text = read(read_labels(rows, "cell").str.normalize("NFC"))
    parts = split_cells(text, name)
    return text if parts is None else as_list(parts, name), 0
