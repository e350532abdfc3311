"""Batches of histories for the towers. Each position is asked for what comes after it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from shortlist.features.arrays import Bits, Floats, Ints, Longs, compiled, inlined, offsets
from shortlist.features.clock import gap_bucket
from shortlist.features.sequences import Sequences, shuffled_visits
from shortlist.features.signals import START

MAX_BASKET, ERAS = 48, 16


class Batch(NamedTuple):
    """Items are places in `pool`, whose place 0 stands for no item. The pool's first `rivals` compete."""

    pool: Longs
    rivals: int
    items: Longs  # (batch, length)
    gaps: Longs  # (batch, length)
    actions: Longs  # (batch, length)
    situation: Longs  # (batch, length, tokens)
    era: Longs  # (batch, length)
    asker: Longs  # (pairs,), a position counted through the batch
    target: Longs  # (pairs,)
    weight: Floats  # (pairs,)


def spans(starts: Longs, ends: Longs, length: int, random: np.random.Generator) -> Longs:
    """Cut each user's events up to `ends` into rows of (user, first, end). Long histories break at random places."""
    starts = starts[: len(ends)]
    slack = np.where(ends - starts > length, random.integers(length, size=len(ends)), 0)
    counts = -(-(ends - starts + slack) // length)
    user = np.repeat(np.arange(len(ends)), counts)
    end = (ends + slack)[user] - (np.arange(len(user)) - offsets(counts)[user]) * length
    return np.stack((user, np.maximum(end - length, starts[user]), np.minimum(end, ends[user])), axis=1)


def eras_before(sequences: Sequences, ends: Longs) -> Bits:
    """How old each event is when the log stops at `ends`, in steps that grow with age. The newest are era 0.

    The towers are told the era of what they predict, and always serve era 0. So they learn what is popular now,
    and not what was on average. Without times, age is the number of the user's own later events.
    """
    user = np.repeat(np.arange(len(ends), dtype=np.int32), np.diff(sequences.starts))
    later = ends[user] - 1 - np.arange(len(user))
    if not sequences.seconds.any():
        step = max(1, len(later) / len(ends) / 8)  # Era 0 needs enough events to learn from.
        return np.asarray(np.minimum(np.log2(1 + later.clip(0) // step) * 1.5, ERAS - 1), np.uint8)
    newer = np.geomspace(0.03, 1, ERAS)[:-1]
    edges = np.quantile(sequences.seconds[later >= 0], 1 - newer)
    return np.searchsorted(-edges, -sequences.seconds).astype(np.uint8)


def groups(rows: Longs, size: int, random: np.random.Generator) -> list[Longs]:
    """Spans of like length in groups of about `size` events, so that little is padding."""
    lengths = rows[:, 2] - rows[:, 1]
    order = np.argsort(lengths + random.random(len(rows)))
    parts = np.split(rows[order], np.flatnonzero(np.diff(offsets(lengths[order])[:-1] // size)) + 1)
    return [parts[place] for place in random.permutation(len(parts))]


@inlined
def place_in(pool: Longs, places: Ints, size: int, item: int) -> int:
    """The item's place in the pool, which is `size` if it is new. `places` may hold anything from earlier batches."""
    if not (0 < places[item] < size and pool[places[item]] == item):
        pool[size], places[item] = item, size
    return int(places[item])


@compiled
def fill_batch(events: Sequences, order: Ints, eras: Bits, rows: Longs, uniform: Longs, places: Ints) -> Batch:
    """The end of a visit is asked for all of the next visit, and a position inside a visit for one more item."""
    length = (rows[:, 2] - rows[:, 1]).max()
    items, gaps = np.zeros((len(rows), length), np.int64), np.zeros((len(rows), length), np.int64)
    actions = np.full((len(rows), length), START, np.int64)
    fields = events.context_tokens.shape[1]
    situation = np.zeros((len(rows), length, fields + events.user_tokens.shape[1]), np.int64)
    era = np.zeros((len(rows), length), np.int64)
    most = len(rows) * (2 * length + MAX_BASKET)
    asker, target, weight = np.empty(most, np.int64), np.empty(most, np.int64), np.empty(most, np.float32)
    pool = np.zeros(1 + most + len(rows) + len(uniform), np.int64)
    size, pairs = 1, 0
    for row in range(len(rows)):
        user, first, end = rows[row, 0], rows[row, 1], rows[row, 2]
        for at in range(first, end):
            last = at + 1
            while events.opens[at] and last < min(at + MAX_BASKET, len(order)) and not events.opens[last]:
                last += 1
            share = (last - at) ** -0.5 if events.opens[at] else 0.5
            for wanted in range(at, last):
                asker[pairs], weight[pairs] = row * length + at - first, share * events.weight[order[wanted]]
                target[pairs] = place_in(pool, places, size, events.item[order[wanted]])
                size, pairs = max(size, target[pairs] + 1), pairs + 1
    for item in uniform:
        size = max(size, place_in(pool, places, size, item) + 1)
    rivals = size
    for row in range(len(rows)):
        user, first, end = rows[row, 0], rows[row, 1], rows[row, 2]
        for at in range(first, end):
            for token in range(situation.shape[2]):
                context = events.context[order[at]]
                own = token < fields
                situation[row, at - first, token] = (
                    events.context_tokens[context, token] if own else events.user_tokens[user, token - fields]
                )
            era[row, at - first] = eras[at]
            if at > events.starts[user]:
                items[row, at - first] = place_in(pool, places, size, events.item[order[at - 1]])
                size = max(size, items[row, at - first] + 1)
                gaps[row, at - first] = gap_bucket(events.seconds[at] - events.seconds[at - 1])
                actions[row, at - first] = events.action[order[at - 1]]
    return Batch(
        pool[:size], rivals, items, gaps, actions, situation, era, asker[:pairs], target[:pairs], weight[:pairs]
    )


def batches(
    events: Sequences, eras: Bits, parts: list[Longs], known: Longs, uniform: int, random: np.random.Generator
) -> Iterator[Batch]:
    """A batch for each group of spans, with `uniform` more rivals drawn from the `known` items."""
    order = shuffled_visits(events.opens, int(random.integers(2**31)))
    places = np.zeros(events.item.max() + 1, np.int32)
    for rows in parts:
        yield fill_batch(events, order, eras, rows, known[random.integers(len(known), size=uniform)], places)
