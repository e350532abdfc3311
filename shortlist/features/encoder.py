"""Attributes of any kind to tokens and numbers. Items, users and contexts each have an encoder."""

import math
import re
from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np
import polars as pl
from pydantic import BaseModel

from shortlist.data.attributes import attribute_kinds
from shortlist.data.schema import Attributes
from shortlist.features.arrays import Floats, Ints, unit

WORD = re.compile(r"\w\w+")
MAX_VOCABULARY, MAX_TOKENS, MAX_WORDS = 20_000, 24, 200
BUCKETS = 16
NUMBERS, VECTOR_WIDTH = 2, 32  # `content` is that many numbers, then the vector


def number_of(value: Any) -> float | None:
    """A number, or a date in seconds. Over HTTP a field may arrive with any type, and then it says nothing."""
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        try:
            moment = datetime.fromisoformat(value)
        except (TypeError, ValueError):
            return None
        number = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return number if math.isfinite(number) else None


class Encoder(BaseModel):
    kinds: dict[str, str] = {}
    edges: dict[str, list[float]] = {}  # the quantiles of each number and date
    centres: dict[str, list[float]] = {}
    axes: dict[str, list[list[float]]] = {}  # the main directions of each vector
    vocabulary: list[str] = []  # the commonest first; token 0 is padding, so entry i is token i + 1
    width: int = 1

    @cached_property
    def codes(self) -> dict[str, int]:
        return {word: code for code, word in enumerate(self.vocabulary, 1)}

    def words(self, attributes: Attributes) -> Iterator[str]:
        for name, kind in self.kinds.items():
            if (value := attributes.get(name)) is None:
                continue
            if name in self.edges:
                if (number := number_of(value)) is not None:
                    bucket = bisect_right(self.edges[name], number)
                    yield from (f"{name}<{bucket}", f"{name}~{bucket // 4}")
            elif kind == "text":
                yield from (f"{name}={word}" for word in WORD.findall(str(value).lower())[:MAX_WORDS])
            elif kind != "vector":
                for part in value if isinstance(value, list) else [value]:
                    yield f"{name}={int(part) if isinstance(part, float) and part.is_integer() else part}"

    def tokens(self, attributes: Attributes) -> list[int]:
        """`width` tokens. Where there are more, the rarest stay."""
        known = sorted({self.codes.get(word, 0) for word in self.words(attributes)}, reverse=True)[: self.width]
        return known + [0] * (self.width - len(known))

    def token_table(self, rows: Iterable[Attributes]) -> Ints:
        flat = array("i")
        for row in rows:
            flat.extend(self.tokens(row))
        return np.array(flat, np.int32).reshape(-1, self.width)

    def content(self, rows: Sequence[Attributes]) -> Floats:
        """The first numbers as quantiles from -1 to 1, then the vectors as one of unit length. Missing is 0."""
        content = np.zeros((len(rows), NUMBERS + VECTOR_WIDTH * bool(self.axes)), np.float32)
        for column, (name, edges) in enumerate(list(self.edges.items())[:NUMBERS]):
            numbers = np.array([number_of(row.get(name)) for row in rows], float)
            content[:, column] = np.nan_to_num(np.interp(numbers, edges, np.linspace(-1, 1, len(edges))))
        for name, axes in self.axes.items():
            places, vectors = vectors_in(rows, name, len(axes))
            content[places, NUMBERS:] += unit((vectors - np.array(self.centres[name])) @ np.array(axes))
        content[:, NUMBERS:] = unit(content[:, NUMBERS:])
        return content


def vectors_in(rows: Sequence[Attributes], name: str, length: int) -> tuple[list[int], Floats]:
    """The rows that hold a vector of this length under this name, and those vectors at unit length."""
    places = [
        place
        for place, row in enumerate(rows)
        if isinstance(value := row.get(name), list)
        and len(value) == length
        and all(isinstance(part, int | float) and abs(part) < 1e15 for part in value)
    ]
    return places, unit(np.array([rows[place][name] for place in places], np.float32).reshape(-1, length))


def describe_columns(table: pl.DataFrame) -> Encoder:
    """An encoder for this table's attributes that has no vocabulary yet."""
    encoder = Encoder(kinds={name: kind for name, kind in attribute_kinds(table).items() if kind != "ignored"})
    for name, kind in encoder.kinds.items():
        column = table[name].drop_nulls()
        sample = column.gather_every(1 + len(column) // 20_000).to_list()
        if kind in ("number", "date"):
            known = [number_of(value.isoformat() if isinstance(value, datetime) else value) for value in sample]
            if numbers := [number for number in known if number is not None]:
                encoder.edges[name] = np.quantile(numbers, np.linspace(0, 1, BUCKETS + 1)[1:-1]).tolist()
        elif kind == "vector" and sample:
            length = int(np.bincount([len(vector) for vector in sample]).argmax())
            vectors = vectors_in([{name: vector} for vector in sample], name, length)[1]
            if len(vectors) > 1 and length:
                centred = vectors - vectors.mean(0)
                axes = np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, :VECTOR_WIDTH]
                encoder.centres[name] = vectors.mean(0).tolist()
                encoder.axes[name] = np.pad(axes, ((0, 0), (0, VECTOR_WIDTH - axes.shape[1]))).tolist()
    return encoder


def with_vocabulary(encoder: Encoder, rows: Iterable[Attributes], least: int) -> Encoder:
    """Keep the words that at least `least` rows share. A rarer one teaches nothing, and could identify a person."""
    places: dict[str, int] = defaultdict(count().__next__)
    flat, lengths = array("i"), array("i")
    for row in rows:
        words = dict.fromkeys(encoder.words(row))
        flat.extend(places[word] for word in words)
        lengths.append(len(words))
    counts = np.bincount(np.array(flat, np.int32), minlength=len(places))
    names = list(places)
    kept = sorted(np.flatnonzero(counts >= least), key=lambda place: (-counts[place], names[place]))[:MAX_VOCABULARY]
    per_row = np.bincount(np.repeat(np.arange(len(lengths)), lengths), np.isin(flat, kept), len(lengths))
    width = int(np.clip(np.quantile(per_row, 0.99), 1, MAX_TOKENS)) if kept else 1
    return Encoder(**encoder.model_dump() | {"vocabulary": [names[place] for place in kept], "width": width})
