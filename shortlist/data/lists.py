"""Columns of files that hold lists of labels, or vectors."""

import ast
import json
import warnings
from contextlib import suppress
from typing import Any

import polars as pl

from shortlist.data.attributes import VECTOR, VECTORS, WORDS, is_text, list_column
from shortlist.data.names import has_word
from shortlist.data.shapes import share

LISTS = "tags|genres|categories|labels|keywords|topics|interests"
NUMBER = r"-?\d+(\.\d*)?([eE][-+]?\d+)?"


def is_vector(name: str) -> bool:
    return has_word(name, VECTORS) or name.endswith(":float_seq")


def is_list(name: str) -> bool:
    return has_word(name, LISTS) or name.endswith(":token_seq") or is_vector(name)


def parse_list(text: str) -> list[Any]:
    """A list as JSON, Python or Postgres writes it."""
    with warnings.catch_warnings(action="ignore"):  # Python warns of odd backslashes.
        for parse in json.loads, ast.literal_eval:
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                if isinstance(parts := parse(text), list):
                    return parts
    return [part.strip("'\" ") for part in text.strip("[]{}").split(",")]


def split_cells(text: pl.Series, name: str) -> pl.Series | None:
    """The parts of each cell, if the column holds lists."""
    if is_text(name):
        return None
    numbers = rf"^\[?\s*({NUMBER}[\s,|;]+){{{1 if is_vector(name) else 3},}}{NUMBER},?\s*\]?$"
    if share(text, numbers) > 0.9 and (is_vector(name) or share(text, r"\.")):
        return text.str.extract_all(NUMBER)
    if share(text, r"(?s)^\[.*\]$|^\{[^:]*\}$") > 0.5:
        return list_column("", [None if cell is None else parse_list(cell) for cell in text])
    if name.endswith(":token_seq"):
        return text.str.split(", " if share(text, ", ") else " ")
    if has_word(name, LISTS):
        return text.str.split(next((mark for mark in "|;" if text.str.contains(mark, literal=True).any()), ","))
    # Sentences and links may hold a bar too, but their parts are long.
    return text.str.split("|") if share(text, r"\|") > 0.01 and share(text, r"[^|]{60}|^https?:") < 0.2 else None


def as_list(parts: pl.Series, name: str) -> pl.Series:
    """A vector if the parts are numbers with fractions or the name says so, and labels otherwise."""
    if isinstance(parts.dtype, pl.List) and parts.dtype.inner.is_nested():
        return list_column("", [row["cell"] for row in json.loads(parts.to_frame("cell").write_json())])
    lengths = parts.list.len().replace(0, None).drop_nulls()
    flat = parts.explode().drop_nulls()
    numbers = flat.cast(pl.Float32, strict=False)
    fractions = lengths.n_unique() == 1 and lengths[0] > 1 and (numbers % 1 != 0).any()
    if len(flat) and not numbers.has_nulls() and (is_vector(name) or fractions):
        vector, length = pl.col("cell").cast(VECTOR, strict=False), lengths.mode().max()
        whole = (vector.list.len() == length) & (vector.list.eval(pl.element().is_finite()).list.sum() == length)
        return parts.to_frame("cell").select(pl.when(whole).then(vector)).to_series()
    label = pl.element().cast(pl.String).str.strip_chars()
    return parts.list.eval(label.filter(label != "")).cast(WORDS)
