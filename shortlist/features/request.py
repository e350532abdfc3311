"""The ranker's features of the request as a whole, and the choice of the columns that it reads."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shortlist.features.arrays import Floats, Ints, Longs, compiled
from shortlist.features.clock import DAY, SECOND, SESSION
from shortlist.features.items import Items
from shortlist.features.live import EVER, FAST, SLOW, Live, decays
from shortlist.features.visitor import Visitor

HISTORY_NAMES = ("events", "visits", "last_size", "variety", "mainstream", "last_popularity")
TIMING_NAMES = ("away", "session", "pace", "last_fast", "last_slow", "last_item_age", "usual_item_age")
MOMENT_NAMES = ("showings", "hour_sine", "hour_cosine", "weekday_sine", "weekday_cosine")
REQUEST_NAMES = ("given", "tower_best", "tower_spread", *HISTORY_NAMES, *TIMING_NAMES, *MOMENT_NAMES)
REQUEST_NEEDS_TIMES = {*TIMING_NAMES, *MOMENT_NAMES}
HISTORY, TIMING, MOMENT = (REQUEST_NAMES.index(names[0]) for names in (HISTORY_NAMES, TIMING_NAMES, MOMENT_NAMES))
LATEST = 16  # events that stand for the person's taste in popularity and freshness


@compiled
def history_features(out: Floats, visitor: Visitor, distinct: int, items: Items, live: Live) -> None:
    """`distinct` counts the person's items."""
    events, last_size = len(visitor.items), np.searchsorted(visitor.visits, 1)
    popularity = np.log1p(items.counts[visitor.items[:LATEST], EVER] * 400_000 / (live.totals[0, EVER] + 200))
    out[0], out[1], out[2] = np.log1p(events), np.log1p(visitor.visits[-1] + 1), np.log1p(last_size)
    out[3], out[4], out[5] = distinct / events, popularity.mean(), popularity[0]


@compiled
def timing_features(out: Floats, visitor: Visitor, items: Items, live: Live) -> None:
    """The last item's counts say how far its live pairs can be trusted. An item's age is from when it was taken."""
    ages, latest, session = visitor.ages, visitor.items[:LATEST], 0
    while session < len(ages) and ages[session] - (ages[session - 1] if session else 0) < SESSION:
        session += 1
    out[0], out[1] = np.log(max(ages[0] / SESSION, 1)), np.log1p(session)
    out[2] = np.log1p((ages[-1] - ages[0]) / (visitor.visits[-1] + 1) / SESSION)
    counts = np.log1p(items.counts[latest[0]] * decays(live, visitor.now))
    item_ages = np.log1p(np.maximum(visitor.now - ages[:LATEST] - items.lifetime[latest, 0], 0) / SESSION)
    out[3], out[4], out[5], out[6] = counts[FAST], counts[SLOW], item_ages[0], item_ages.mean()


@compiled
def request_features(visitor: Visitor, distinct: int, best: Floats, given: bool, items: Items, live: Live) -> Floats:
    """`given` says that the caller brought the candidates."""
    out = np.zeros((1, len(REQUEST_NAMES)), np.float32)
    row, day = out[0], 2 * np.pi * visitor.at / SECOND / DAY
    row[0], row[1], row[2] = given, best[0], best[0] - best[min(20, len(best) - 1)]
    if len(visitor.items):
        history_features(row[HISTORY:], visitor, distinct, items, live)
        timing_features(row[TIMING:], visitor, items, live)
    row[MOMENT], row[MOMENT + 1], row[MOMENT + 2] = np.log1p(len(visitor.shown)), np.sin(day), np.cos(day)
    row[MOMENT + 3], row[MOMENT + 4] = np.sin(day / 7), np.cos(day / 7)
    return out


@compiled
def ranker_input(features: Floats, columns: Ints, bounds: Floats) -> Floats:
    """The columns that the ranker reads, held to the range that it saw in training."""
    out = np.empty((len(features), len(columns)), np.float32)
    for at in range(len(features)):
        for place in range(len(columns)):
            out[at, place] = features[at, np.uint32(columns[place])]
        for place in range(len(columns)):
            out[at, place] = min(max(out[at, place], bounds[0, place]), bounds[1, place])
    return out


class Lists(NamedTuple):
    """What the ranker learns from."""

    features: NDArray[np.float16]  # (lists, candidates, features)
    requests: Floats  # (lists, features)
    situations: Longs  # (lists, tokens)
    labels: Floats  # (lists, candidates), the worth of each that was taken
    offsets: Floats  # (lists, candidates), the log of how many candidates each stands for; −∞ pads
    visits: Longs  # (lists,), the number of the visit that gave each
