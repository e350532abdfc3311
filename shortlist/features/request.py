"""The ranker's features of the request as a whole, and the choice of the columns that it reads."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shortlist.features.arrays import Floats, Ints, Longs, compiled
from shortlist.features.clock import DAY, SECOND, SESSION
from shortlist.features.items import Items
from shortlist.features.live import EVER, Live
from shortlist.features.visitor import Visitor

REQUEST_NAMES = (
    "given", "events", "visits", "last_size", "variety", "mainstream", "last_popularity", "tower_best", "tower_spread",
    "away", "session", "pace", "showings", "hour_sine", "hour_cosine", "weekday_sine", "weekday_cosine",
)  # fmt: skip
REQUEST_NEEDS_TIMES = set(REQUEST_NAMES[9:])


@compiled
def request_features(
    visitor: Visitor, distinct: int, best: Floats, at: int, given: bool, items: Items, live: Live
) -> Floats:
    """`given` says that the caller brought the candidates. `distinct` counts the person's items."""
    out = np.zeros((1, len(REQUEST_NAMES)), np.float32)
    events, row = len(visitor.items), out[0]
    row[0], row[7], row[8], row[12] = (
        given,
        best[0],
        best[0] - best[min(20, len(best) - 1)],
        np.log1p(len(visitor.shown)),
    )
    if events:
        visits, session = visitor.visits[-1] + 1, 0
        while session < events and visitor.ages[session] - (visitor.ages[session - 1] if session else 0) < SESSION:
            session += 1
        popularity = np.log1p(items.counts[visitor.items[:16], EVER] * 400_000 / (live.totals[0, EVER] + 200))
        row[1], row[2], row[3] = np.log1p(events), np.log1p(visits), np.log1p(np.searchsorted(visitor.visits, 1))
        row[4], row[5], row[6] = distinct / events, popularity.mean(), popularity[0]
        row[9], row[10] = np.log(max(visitor.ages[0] / SESSION, 1)), np.log1p(session)
        row[11] = np.log1p((visitor.ages[-1] - visitor.ages[0]) / visits / SESSION)
    day = 2 * np.pi * at / SECOND / DAY
    row[13], row[14], row[15], row[16] = np.sin(day), np.cos(day), np.sin(day / 7), np.cos(day / 7)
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
