"""Which events are hidden from training, and the questions that they make.

Every split ends in the same form: a hidden visit is a question, and its history is the user's earlier events.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from shortlist.data.schema import UNTIMED
from shortlist.errors import BadInputError
from shortlist.features.arrays import Ints, Longs, offsets
from shortlist.features.sequences import visit_openings
from shortlist.models.reference.protocol import Interactions, Questions, World

Split = Literal["time", "last", "random"]
HIDDEN_SHARE = 0.1
MAX_QUESTIONS, MAX_VALIDATION = 30_000, 3000
SCORES_AT_ONCE, QUESTIONS_AT_ONCE = 8_000_000, 512


def hide(events: pl.DataFrame, split: Split, random: np.random.Generator) -> pl.DataFrame:
    """Add the column `hidden` to events in time order."""
    if split == "time":
        visits = events.unique(["user", "time"], maintain_order=True)["time"]
        shown = len(visits) - min(round(len(visits) * HIDDEN_SHARE), MAX_QUESTIONS)
        return events.with_columns(hidden=pl.col("time") > visits[shown - 1])
    if split == "last":
        return hide_these(events, pl.col("user").is_last_distinct() & pl.col("user").is_duplicated())
    return hide_these(events, pl.lit(random.random(len(events)) < HIDDEN_SHARE))


def hide_these(events: pl.DataFrame, hidden: pl.Expr) -> pl.DataFrame:
    """A split that ignores the calendar keeps only the order of events. A user's hidden ones become one last visit."""
    place = pl.when(hidden).then(pl.len()).otherwise(pl.int_range(pl.len())).cast(pl.Int64)
    events = events.with_columns(hidden=hidden, time=place + UNTIMED).sort("time", maintain_order=True)
    return events.unique(["user", "item", "time"], keep="first", maintain_order=True)


def interactions(events: pl.DataFrame, world: World) -> Interactions:
    events = events.sort("user", maintain_order=True)
    user, item, time, context, rating = (
        events[name].to_numpy(writable=True) for name in ("user", "item", "time", "context", "rating")
    )
    return Interactions(world, user, item, time, context, rating)


def ranges(first: Longs, end: Longs) -> tuple[Longs, Longs]:
    """The places from each `first` to its `end`, joined, and where each range starts among them."""
    starts = offsets(end - first)
    return np.repeat(first - starts[:-1], end - first) + np.arange(starts[-1]), starts


@dataclass(frozen=True)
class Answers:
    """Question q wants the items from starts[q] to starts[q + 1]."""

    starts: Longs
    user: Ints
    item: Ints


class Exam:
    """What a model may train on, and up to `most` questions in time order. Models are never given this object."""

    def __init__(self, events: pl.DataFrame, world: World, most: int, random: np.random.Generator) -> None:
        hidden = events.filter("hidden")
        if len(hidden) in (0, len(events)):
            raise BadInputError(
                "There are too few events to hide some for testing and some for validation. "
                "Give more events, or try another --split."
            )
        self.events, self.train = events, interactions(events.filter(~pl.col("hidden")), world)
        log = self.log = interactions(events, world)
        self.later = hidden["time"].to_numpy(), hidden["item"].to_numpy()
        opens = visit_openings(log.user, log.time)
        self.visit, bounds = opens.cumsum() - 1, np.append(np.flatnonzero(opens), len(opens))
        asked = random.permutation(np.flatnonzero(log.time[opens] >= self.later[0][0]))[:most]
        asked = asked[np.lexsort((asked, log.time[bounds[asked]]))]
        self.first = bounds[asked]
        wanted, starts = ranges(self.first, bounds[asked + 1])
        self.answers = Answers(starts, log.user[self.first], log.item[wanted])
        self.ratings = interactions(hidden, world).rated

    def questions(self) -> Iterator[Questions]:
        """Each batch holds copies of the histories, so that a model cannot read past their ends."""
        log, size = self.log, int(np.clip(SCORES_AT_ONCE // self.log.world.items, 1, QUESTIONS_AT_ONCE))
        for first in np.split(self.first, range(size, len(self.first), size)):
            user, at = log.user[first], log.time[first]
            history, starts = ranges(log.starts[user], first)
            age = np.repeat(self.visit[first], np.diff(starts)) - 1 - self.visit[history]
            (time, item), known = self.later, self.later[0].searchsorted(at[-1])
            yield Questions(
                log.world, user, at, log.context[first], starts, log.item[history], age, (time[:known], item[:known])
            )


def validation_of(test: Exam, split: Split, random: np.random.Generator) -> Exam:
    """The same split once more, of the test's training events alone."""
    return Exam(hide(test.events.filter(~pl.col("hidden")), split, random), test.log.world, MAX_VALIDATION, random)
