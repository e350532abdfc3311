"""The sources of candidates. Each gives the rows that qualify, best first, and `merge` takes from them in turn."""

from typing import NamedTuple

import numpy as np

from shortlist.engine.query import CATALOGUE, SOURCES
from shortlist.features.arrays import Bits, Bools, Floats, Ints, Longs, compiled, dot
from shortlist.features.evidence import FEW_VISITS, LINK_COLUMNS, MANY_VISITS, SEASON, Evidence, Tally, place_of
from shortlist.features.items import Items
from shortlist.features.live import EVER, LEADERS, Live, trend_weights

LINK_MIX = np.zeros(len(LINK_COLUMNS), np.float32)
LINK_MIX[[0, 2, 8, 10, 15]] = 1, 0.5, 1, 1, 1
PAIR_MIX = np.outer([1, 0.3], [0, 1, 0.5, 0.5, 0.3]).astype(np.float32).ravel()


class Sieve(NamedTuple):
    """A row qualifies if it is allowed and does not carry this request's stamp."""

    allowed: Bools
    stamps: Longs
    stamp: int


@compiled
def ban(sieve: Sieve, rows: Ints) -> None:
    stamps = sieve.stamps
    for row in rows:
        if row >= 0:
            stamps[row] = sieve.stamp


@compiled
def qualifying(sieve: Sieve, rows: Ints) -> Ints:
    """The places of the rows that qualify."""
    allowed, stamps, stamp = sieve
    places, size = np.empty(len(rows), np.int32), 0
    for place, row in enumerate(rows):
        places[size] = place
        size += row >= 0 and allowed[row] and stamps[row] != stamp
    return places[:size]


@compiled
def all_qualifying(sieve: Sieve, size: int) -> Ints:
    return np.flatnonzero(sieve.allowed[:size] & (sieve.stamps[:size] != sieve.stamp)).astype(np.int32)


@compiled
def top(scores: Floats, count: int) -> Ints:
    """The places of the highest scores, highest first, to about two digits.

    This is a counting sort on the leading bits. A comparison sort would be the dearest step of a request.
    """
    bits = np.maximum(scores, np.float32(0)).view(np.int32)
    highest, starts = bits.max() >> 18 if len(bits) else 0, np.zeros(1025, np.int32)
    levels = np.minimum(highest - (bits >> 18), 1023)
    for level in levels:
        starts[level + 1] += 1
    for level in range(1024):
        starts[level + 1] += starts[level]
    order = np.empty(len(scores), np.int32)
    for place, level in enumerate(levels):
        order[starts[level]] = place
        starts[level] += 1
    return order[:count]


@compiled
def nearest(rows: Ints, vectors: Floats, user: Floats, sieve: Sieve, count: int) -> tuple[Ints, Floats]:
    """The rows with the highest tower scores, and those scores. There is always a first score."""
    rows = rows[qualifying(sieve, rows)]
    scores, users = np.empty(len(rows), np.float32), user.reshape(1, -1)
    for at, row in enumerate(rows):
        scores[at] = dot(vectors, row, users, 0)
    order = top(np.exp((scores - scores.max()) * np.float32(0.5)), count) if len(rows) else rows
    return rows[order], scores[order] if len(rows) else np.zeros(1, np.float32)


@compiled
def trending(rows: Ints, counts: Floats, live: Live, now: float, sieve: Sieve, count: int) -> Ints:
    rows = rows[qualifying(sieve, rows)]
    scores, weights = np.empty(len(rows), np.float32), trend_weights(live, now).reshape(1, -1)
    for at, row in enumerate(rows):
        scores[at] = dot(counts, row, weights, 0)
    return rows[top(scores, count)]


@compiled
def leaders(live: Live, places: Ints, depth: int) -> Ints:
    """The distinct items that lead at any half-life."""
    rows, size = np.full(1 + live.leaders.size, -1, np.int32), 1
    for life in range(EVER + 1):
        for row in live.leaders[life, : min(depth, LEADERS)]:
            if row >= 0 and not place_of(rows, places, size, row):
                rows[size], places[row] = row, size
                size += 1
    return rows[1:size]


@compiled
def strongest(tally: Tally, mix: Floats, sieve: Sieve, count: int) -> Ints:
    places, mixes = qualifying(sieve, tally.items), mix.reshape(1, -1)
    scores = np.empty(len(places), np.float32)
    for at, place in enumerate(places):
        scores[at] = dot(tally.sums, place, mixes, 0)
    return tally.items[places[top(scores, count)]]


@compiled
def own(tally: Tally, habits: Floats, sieve: Sieve, count: int) -> Ints:
    """The person's own items by decayed count, and by how readily people come back for each."""
    places, (items, sums) = qualifying(sieve, tally.items), tally
    scores = np.empty(len(places), np.float32)
    for at, place in enumerate(places):
        readiness = (habits[items[place], 2] + 1) / (habits[items[place], 0] + 4)
        scores[at] = (0.3 * sums[place, FEW_VISITS] + sums[place, MANY_VISITS] + sums[place, SEASON]) * readiness**0.5
    return items[places[top(scores, count)]]


@compiled
def propose(
    retrieved: Ints, evidence: Evidence, items: Items, live: Live, now: float, sieve: Sieve, quotas: Ints, scratch: Ints
) -> tuple[Ints, ...]:
    """Each source's rows, in the order of SOURCES."""
    return (
        retrieved[: quotas[0]],
        strongest(evidence.links, LINK_MIX, sieve, quotas[1]),
        strongest(evidence.pairs, PAIR_MIX, sieve, quotas[2]),
        trending(leaders(live, scratch, quotas[3] + 16), items.counts, live, now, sieve, quotas[3]),
        own(evidence.own, items.habits, sieve, quotas[4]),
    )


@compiled
def merge(proposals: tuple[Ints, ...], extra: Ints, places: Ints) -> tuple[Ints, Bits]:
    """The distinct rows, those that any source puts early first, and the sources of each."""
    room = 1 + len(extra) + sum([len(rows) for rows in proposals])
    merged, sources, size = np.full(room, -1, np.int32), np.zeros(room, np.uint8), 1
    lists = [*proposals, extra]
    for start in range(0, room, 8):
        for source in range(len(SOURCES)):
            for row in lists[min(source, CATALOGUE)][start : start + 8]:
                place = place_of(merged, places, size, row)
                if not place:
                    place = places[row] = size
                    merged[size] = row
                    size += 1
                sources[place] |= 1 << source
    return merged[1:size], sources[1:size]
