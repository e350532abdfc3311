"""From scored candidates to a page: caps, diversity and the slots kept for exploring."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from shortlist.engine.columns import Column
from shortlist.engine.query import Scored
from shortlist.features.arrays import Bools, Floats, Ints

Admit = Callable[[int], bool]  # whether the candidate at this place may join the page; saying yes counts it


class Caps:
    """Counts the page's items by attribute value. An item that lacks the attribute is never capped."""

    def __init__(self, limits: Sequence[tuple[Column, int]]) -> None:
        self.limits = [(column, limit, Counter[float]()) for column, limit in limits]

    def among(self, rows: Ints) -> Admit:
        spans = [column.spans(rows) for column, _, _ in self.limits]

        def admit(place: int) -> bool:
            held = [
                (set(column.codes[starts[place] : ends[place]].tolist()), limit, counts)
                for (column, limit, counts), (starts, ends) in zip(self.limits, spans, strict=True)
            ]
            if any(counts[code] >= limit for codes, limit, counts in held for code in codes):
                return False
            for codes, _, counts in held:
                counts.update(codes)
            return True

        return admit

    def still_open(self, allowed: Bools) -> Bools:
        """The allowed items that no full cap rules out."""
        for column, limit, counts in self.limits:
            full = np.array([code for code, count in counts.items() if count >= limit], column.codes.dtype)
            allowed = allowed & ~column.among(full, len(allowed))
        return allowed


def select(
    candidates: Scored,
    k: int,
    caps: Caps | None,
    diversity: float,
    directions: Callable[[Ints], Floats],
    unexplored: Sequence[int] = (),
    slots: int = 0,
) -> Scored:
    """Up to `k` candidates in the order to show. `slots` of them are the first `unexplored` rows that qualify."""
    order = (-candidates.scores).argsort()
    admit = caps.among(candidates.rows) if caps else None
    explored: list[int] = []
    if slots:
        place_of = {row: place for place, row in enumerate(candidates.rows.tolist())}
        places = (place_of[row] for row in unexplored if row in place_of)
        explored = list(islice(filter(admit, places) if admit else places, slots))
        order = order[~np.isin(order, explored)]
    room = k - len(explored)
    if diversity and len(order):
        order = varied(order, candidates.scores[order], directions(candidates.rows[order]), room, diversity, admit)
    elif admit:
        order = np.fromiter(islice(filter(admit, order), room), np.intp)
    order = order[:room]
    if explored:
        order = np.insert(order, np.arange(1, len(explored) + 1) * len(order) // len(explored), explored)
    return Scored(candidates.rows.take(order), candidates.scores.take(order), candidates.sources.take(order))


def varied(
    order: NDArray[np.intp], scores: Floats, directions: Floats, k: int, diversity: float, admit: Admit | None
) -> NDArray[np.intp]:
    """Maximal marginal relevance: each pick trades its score against its likeness to the nearest earlier pick."""
    worth = (1 - diversity) * (scores - scores[-1]) / (scores[0] - scores[-1] + 1e-6)
    likeness = np.full(len(order), -1, np.float32)
    picks: list[int] = []
    for _ in order:
        if len(picks) == k:
            break
        best = int((worth - diversity * likeness).argmax())
        worth[best] = -np.inf
        if admit is None or admit(order[best]):
            picks.append(best)
            np.maximum(likeness, directions @ directions[best], out=likeness)
    return order[picks]


def joined(first: Scored, second: Scored) -> Scored:
    return Scored(
        np.concatenate([first.rows, second.rows]),
        np.concatenate([first.scores, second.scores]),
        np.concatenate([first.sources, second.sources]),
    )
