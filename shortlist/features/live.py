"""Counters that follow the log: what is trending, overall and in each context, and what follows what."""

from typing import NamedTuple

import numpy as np

from shortlist.features.arrays import Bools, Doubles, Floats, Ints, Longs, compiled, inlined
from shortlist.features.clock import DAY, HOUR, MINUTE, SESSION
from shortlist.features.items import Items

HALF_LIVES = np.array([4 * MINUTE, 20 * MINUTE, 2 * HOUR, 12 * HOUR, 3 * DAY, 14 * DAY, 90 * DAY, np.inf])
HALF_LIFE_NAMES = ("4m", "20m", "2h", "12h", "3d", "14d", "90d", "ever")
FAST, SLOW, EVER = 1, 3, 7
BRIEF = SLOW + 1  # Pairs and contexts are counted at this many of the first half-lives.
LEADERS = 192
CALM = 500  # A half-life that holds fewer events than about this has little say in the trend.
PAIR_BUCKETS, PAIR_SLOTS, CONTEXT_SLOTS = 4096, 128, 1 << 19
MID_SESSION = 0  # A context that no request names: the event came soon after another of its user.
TRAIL, TRAILS, PAIR_DEPTH = 8, 1 << 16, 3


class Live(NamedTuple):
    """An event adds 2^((t − landmark) / half-life) to a counter, so that no counter needs a time of its own."""

    landmarks: Doubles  # one for each half-life
    latest: Doubles  # (1,), the clock's reading at the latest event
    totals: Doubles  # (2, half-lives), of events and of impressions
    leaders: Ints  # (half-lives, LEADERS), the highest counts first; −1 is a gap
    pairs: Ints  # (buckets, 2, slots), 1 + an item and an item that came near it
    pair_counts: Floats  # (buckets, slots, BRIEF + 1): after it at each half-life; before it, slow
    by_context: Floats  # (slots, BRIEF), hashed on token and item
    context_totals: Doubles  # (tokens, BRIEF)


class Trails(NamedTuple):
    """The last events of recent users, in time order. They name users, so no version stores them."""

    users: Longs
    lengths: Ints
    items: Ints
    seconds: Doubles
    weights: Floats


class Stream(NamedTuple):
    """Events to count."""

    user: Longs
    item: Ints
    seconds: Doubles
    weight: Floats
    shown: Bools
    context: Ints  # a row of `context_tokens`
    context_tokens: Ints


def new_live(context_tokens: int) -> Live:
    lives = len(HALF_LIVES)
    return Live(
        np.zeros(lives),
        np.zeros(1),
        np.zeros((2, lives)),
        np.full((lives, LEADERS), -1, np.int32),
        np.zeros((PAIR_BUCKETS, 2, PAIR_SLOTS), np.int32),
        np.zeros((PAIR_BUCKETS, PAIR_SLOTS, BRIEF + 1), np.float32),
        np.zeros((CONTEXT_SLOTS, BRIEF), np.float32),
        np.zeros((context_tokens + 1, BRIEF)),
    )


def new_trails() -> Trails:
    shape = (TRAILS, TRAIL + 1)
    columns = np.zeros(shape, np.int32), np.zeros(shape), np.zeros(shape, np.float32)
    return Trails(np.zeros(TRAILS, np.int64), np.zeros(TRAILS, np.int32), *columns)


@compiled
def decays(live: Live, now: float) -> Floats:
    """What turns each half-life's counters into their values at `now`."""
    decay: Doubles = np.exp2((live.landmarks - max(now, live.latest[0])) / HALF_LIVES)
    return decay.astype(np.float32)


@compiled
def trend_weights(live: Live, now: float) -> Floats:
    """An item's trend is its counters times these: the sum of its shares of the traffic at each half-life."""
    decay = decays(live, now)
    weights: Doubles = decay / (live.totals[0] * decay + CALM)
    return weights.astype(np.float32)


@inlined
def context_slot(token: int, item: int) -> int:
    return (token * 2654435761 + item) & (CONTEXT_SLOTS - 1)


@compiled
def move_landmark(live: Live, items: Items, life: int, now: float) -> None:
    """Rescale one half-life's counters before they can overflow."""
    decay = np.exp2((live.landmarks[life] - now) / HALF_LIVES[life])
    live.landmarks[life] = now
    live.totals[:, life] *= decay
    for counters in (items.counts, items.showings):
        for row in range(len(counters)):
            if counters[row, life]:  # Untouched pages stay shared between workers.
                counters[row, life] = counters[row, life] * decay if counters[row, life] * decay > 1e-20 else 0
    if life < BRIEF:
        live.pair_counts[:, :, life : life + 1 + (life == SLOW)] *= decay
        live.by_context[:, life] *= decay
        live.context_totals[:, life] *= decay


@inlined
def raise_leader(leaders: Ints, counts: Floats, life: int, item: int) -> None:
    count, place = counts[item, life], LEADERS - 1
    if leaders[life, place] >= 0 and counts[leaders[life, place], life] > count:
        return
    for other in range(LEADERS):
        if leaders[life, other] == item or leaders[life, other] < 0:
            place = other
            break
    while place > 0 and counts[leaders[life, place - 1], life] < count:
        leaders[life, place] = leaders[life, place - 1]
        place -= 1
    leaders[life, place] = item


@inlined
def pair_slot(pairs: Ints, counts: Floats, item: int, other: int, fast: float, slow: float) -> int:
    """The pair's slot in the item's bucket. A new pair takes the place of the one that has faded most."""
    bucket, found = item % PAIR_BUCKETS, -1
    for slot in range(PAIR_SLOTS):
        found = max(found, slot if (pairs[bucket, 1, slot] == other) & (pairs[bucket, 0, slot] == item + 1) else -1)
    if found < 0:
        least = np.inf
        for slot in range(PAIR_SLOTS):
            lasting = counts[bucket, slot, SLOW] + counts[bucket, slot, BRIEF]
            worth = counts[bucket, slot, FAST] / fast + 0.1 * lasting / slow
            if worth < least:
                least, found = worth, slot
        pairs[bucket, 0, found], pairs[bucket, 1, found] = item + 1, other
        for channel in range(BRIEF + 1):
            counts[bucket, found, channel] = 0
    return found


@compiled
def count_pairs(live: Live, trails: Trails, trail: int, start: int, sign: float) -> None:
    """Add or take back the pairs that end at the trail's places from `start` on."""
    pairs, counts, growth = live.pairs, live.pair_counts, np.empty(BRIEF)
    for end in range(start, trails.lengths[trail]):
        item, now = trails.items[trail, end], trails.seconds[trail, end]
        for life in range(BRIEF):
            growth[life] = np.exp2((now - live.landmarks[life]) / HALF_LIVES[life]) + 1e-30
        fast, slow = growth[FAST], growth[SLOW]
        if end and 0 < now - trails.seconds[trail, end - 1] < SESSION:
            for life in range(BRIEF):
                weight = sign * trails.weights[trail, end] * growth[life]
                live.by_context[context_slot(MID_SESSION, item), life] += weight
                live.context_totals[MID_SESSION, life] += weight
        for back in range(1, min(PAIR_DEPTH, end) + 1):
            earlier, gap = trails.items[trail, end - back], now - trails.seconds[trail, end - back]
            if earlier != item and 0 < gap < DAY:
                weight = sign * trails.weights[trail, end] / (back * back)
                slot = pair_slot(pairs, counts, earlier, item, fast, slow)
                for life in range(BRIEF):
                    counts[earlier % PAIR_BUCKETS, slot, life] += weight * growth[life]
                counts[item % PAIR_BUCKETS, pair_slot(pairs, counts, item, earlier, fast, slow), BRIEF] += weight * slow


@compiled
def extend_trail(live: Live, trails: Trails, user: int, item: int, now: float, weight: float) -> None:
    """A late event takes its place in time, and the pairs behind it are counted again."""
    trail = user & (TRAILS - 1)
    if trails.users[trail] != user:
        trails.users[trail], trails.lengths[trail] = user, 0
    items, seconds, weights = trails.items[trail], trails.seconds[trail], trails.weights[trail]
    length = place = trails.lengths[trail]
    while place > 0 and (seconds[place - 1], items[place - 1]) > (now, item):
        place -= 1
    count_pairs(live, trails, trail, place, -1.0)
    for at in range(length, place, -1):
        items[at], seconds[at], weights[at] = items[at - 1], seconds[at - 1], weights[at - 1]
    items[place], seconds[place], weights[place], trails.lengths[trail] = item, now, weight, length + 1
    count_pairs(live, trails, trail, place, 1.0)
    if length == TRAIL:
        trails.lengths[trail] = TRAIL
        for at in range(TRAIL):
            items[at], seconds[at], weights[at] = items[at + 1], seconds[at + 1], weights[at + 1]


@compiled
def observe(live: Live, items: Items, trails: Trails, events: Stream, start: int, end: int, pair_from: float) -> None:
    """Count events. Pairs before the reading `pair_from` are skipped, since they would have faded."""
    growth, last = np.ones(len(HALF_LIVES)), -1.0
    counts, showings, lifetime, leaders, totals = (
        items.counts,
        items.showings,
        items.lifetime,
        live.leaders,
        live.totals,
    )
    for at in range(start, end):
        item, now, weight = events.item[at], events.seconds[at], events.weight[at]
        if now != last:
            last, live.latest[0] = now, max(live.latest[0], now)
            for life in range(len(HALF_LIVES)):
                if now - live.landmarks[life] > 80 * HALF_LIVES[life]:
                    move_landmark(live, items, life, now)
                growth[life] = np.exp2((now - live.landmarks[life]) / HALF_LIVES[life])
        if lifetime[item, 0] == 0 or 1 + now < lifetime[item, 0]:
            lifetime[item, 0] = 1 + now
        if events.shown[at]:
            for life in range(len(HALF_LIVES)):
                showings[item, life] += growth[life]
                totals[1, life] += growth[life]
        elif weight > 0:
            lifetime[item, 1] = max(lifetime[item, 1], 1 + now)
            for life in range(len(HALF_LIVES)):
                counts[item, life] += weight * growth[life]
                totals[0, life] += weight * growth[life]
                raise_leader(leaders, counts, life, item)
            for token in events.context_tokens[events.context[at]]:
                for life in range(BRIEF if token else 0):
                    live.by_context[context_slot(token, item), life] += weight * growth[life]
                    live.context_totals[token, life] += weight * growth[life]
            if now > pair_from:
                extend_trail(live, trails, events.user[at], item, now, weight)
