"""The person of one request: a stored record and the request's own history, in a version's rows."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shortlist.features.arrays import Doubles, Floats, Ints, Longs, compiled
from shortlist.features.clock import Clock, gap_bucket, readings
from shortlist.features.items import row_of
from shortlist.features.signals import START, Signals, weigh


class Visitor(NamedTuple):
    """Liked events, the latest first."""

    at: int
    now: float  # on the clock
    items: Ints
    times: Longs
    ages: Doubles  # seconds before now
    visits: Ints  # how many visits before the latest
    weights: Floats
    actions: Ints
    seen: Ints  # the items of all events, disliked ones too
    disliked: Ints  # the items whose latest event is a dislike
    shown: Ints
    shown_ages: Doubles


@compiled
def read_visitor(
    table: Ints,
    keys: Longs,
    clock: Clock,
    signals: Signals,
    events: NDArray[np.void],
    impressions: NDArray[np.void],
    history: Longs,
    at: int,
) -> Visitor:
    """`history` follows the events, as visits of the commonest type that end just now. Unknown items drop out."""
    stored, total = len(events), len(events) + len(history)
    times, wanted = np.empty(total + 1, np.int64), np.empty(total, np.int64)
    kinds, values = np.full(total, signals.kinds[0], np.uint32), np.full(total, np.nan, np.float32)
    for place in range(stored):
        event = events[place]
        times[place], wanted[place] = event["time"], event["item"]
        kinds[place], values[place] = event["kind"], event["value"]
    times[stored:], wanted[stored:] = at, history
    seconds = readings(clock, times)
    weights, actions = weigh(signals, kinds, values)
    now = seconds[-1]

    places, visits = np.empty(total, np.int64), np.empty(total, np.int32)
    liked, visit = 0, -1
    for place in range(total - 1, -1, -1):
        wanted[place] = row_of(table, keys, wanted[place])
        if wanted[place] >= 0 and weights[place] > 0:
            visit += liked == 0 or places[liked - 1] >= stored or times[place] != times[places[liked - 1]]
            places[liked], visits[liked] = place, visit
            liked += 1
    places = places[:liked]

    shown, shown_times = np.empty(len(impressions), np.int32), np.empty(len(impressions), np.int64)
    for place, impression in enumerate(impressions):
        shown[place], shown_times[place] = row_of(table, keys, impression["item"]), impression["time"]
    shown_ages = np.maximum(now - readings(clock, shown_times), 0)[shown >= 0]
    items, ages = wanted[places].astype(np.int32), np.maximum(now - seconds[places], 0)
    seen, disliked = wanted[wanted >= 0].astype(np.int32), last_disliked(wanted, weights)
    history_columns = items, times[places], ages, visits[:liked], weights[places], actions[places]
    return Visitor(at, now, *history_columns, seen, disliked, shown[shown >= 0], shown_ages)


@compiled
def last_disliked(rows: Longs, weights: Floats) -> Ints:
    if weights.all():
        return np.empty(0, np.int32)
    disliked = set(rows[weights == 0])
    for place in range(len(rows)):
        if weights[place] > 0:
            disliked.discard(rows[place])
        else:
            disliked.add(rows[place])
    return np.array(list(disliked), np.int32)


@compiled
def tower_inputs(visitor: Visitor, vectors: Floats, length: int, longest_gap: int) -> tuple[Floats, Longs, Longs]:
    """The history as the user tower reads it, oldest first, as a batch of one."""
    length = min(length, len(visitor.items) + 1)
    items = np.zeros((1, length, vectors.shape[1]), np.float32)
    gaps, actions = np.zeros((1, length), np.int64), np.full((1, length), START, np.int64)
    for back in range(min(length, len(visitor.items))):
        place, row = length - 1 - back, visitor.items[back]
        for column in range(vectors.shape[1]):
            items[0, place, column] = vectors[row, column]
        gap = visitor.ages[back] - (visitor.ages[back - 1] if back else 0)
        gaps[0, place], actions[0, place] = min(gap_bucket(gap), longest_gap), visitor.actions[back]
    return items, gaps, actions
