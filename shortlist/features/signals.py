"""How much an event says: its weight under the objective, and the action that the user tower sees."""

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shortlist.data.schema import RATING, kind_of
from shortlist.features.arrays import Floats, Ints, compiled
from shortlist.settings import Objective

PURCHASE = re.compile(r"purchas|buy|bought|order|transaction|sale|paid|conver|book(?!mark)|subscri", re.IGNORECASE)
INTENT = re.compile(r"cart|basket|checkout|like|fav|wish|save|bookmark|star\b|share", re.IGNORECASE)
DISLIKE = re.compile(r"dislike|unlike|unsub|remove|refund|return|cancel|skip|hide|thumbs?.?down", re.IGNORECASE)
RATED = re.compile(r"^rat(e|ing)|review", re.IGNORECASE)
TYPE_WEIGHTS = {"engagement": (1, 2, 4), "clicks": (1, 1, 1), "purchases": (0.01, 0.05, 1), "value": (1, 1, 1)}
MAX_TYPES = 30
START, ACTIONS = 0, 1 + 3 * (MAX_TYPES + 2)  # START opens a history; then a low, usual and high value of each type


class Signals(NamedTuple):
    """One entry for each event type, the commonest first. An unknown type counts as that one."""

    kinds: NDArray[np.uint32]
    weights: Floats
    dislike: Floats  # a value up to this is no wish for more of the same
    low: Floats
    high: Floats
    per_value: Floats  # where positive, the weight is the value times this


def learn_signals(names: list[str | None], kinds: NDArray[np.uint32], values: Floats, objective: Objective) -> Signals:
    """`names` are the types, the commonest first; `kinds` and `values` are those of the events."""
    names = list(dict.fromkeys([*(names[:MAX_TYPES] or [None]), RATING, "dislike"]))
    usual_value = float(np.mean(values[values > 0])) if (values > 0).any() else 0
    entries = []
    for name in names:
        text, given = name or "", values[(kinds == kind_of(name)) & np.isfinite(values)]
        low, high = np.quantile(given, [0.25, 0.75]) if len(given) else (-np.inf, np.inf)
        level = 2 if PURCHASE.search(text) else 1 if INTENT.search(text) else 0
        weight = 0 if DISLIKE.search(text) else TYPE_WEIGHTS[objective][level]
        dislike = -np.inf
        if RATED.search(text) or (name is None and looks_like_ratings(given)):
            dislike = 0.4 * (given.max() if len(np.unique(given)) > 1 else 5)
        per_value = 1 / usual_value if objective == "value" and usual_value else 0
        entries.append((weight, dislike, low, high, per_value))
    weights, *columns = np.array(entries, np.float32).T.copy()
    weights /= weights[weights > 0][0]
    return Signals(np.array([kind_of(name) for name in names], np.uint32), weights, *columns)


def looks_like_ratings(values: Floats) -> bool:
    """Stars take a few steps up to 5 or 10 and lean to the top. Quantities lean to the bottom."""
    steps = np.unique(values)
    return 2 <= len(steps) <= 21 and steps[0] >= 0 and steps[-1] in (5, 10) and values.mean() > 0.55 * steps[-1]


@compiled
def weigh(signals: Signals, kinds: NDArray[np.uint32], values: Floats) -> tuple[Floats, Ints]:
    """Each event's weight and action. Weight 0 is a dislike: the item is seen, and nothing is learned from it."""
    weights, actions = np.empty(len(kinds), np.float32), np.empty(len(kinds), np.int32)
    entry = 0
    for at in range(len(kinds)):
        if kinds[at] != signals.kinds[entry]:
            entry = 0
            for other in range(len(signals.kinds)):
                if signals.kinds[other] == kinds[at]:
                    entry = other
        value, weight = values[at], signals.weights[entry]
        if signals.per_value[entry] > 0:
            weight *= min(max(value * signals.per_value[entry], 0.01), 20) if value > 0 else 0.01
        weights[at] = 0 if value <= signals.dislike[entry] else weight
        actions[at] = 1 + 3 * entry + (1 if value < signals.low[entry] else 2 if value > signals.high[entry] else 0)
    return weights, actions
