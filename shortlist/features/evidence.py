"""What one person's history says about other items. The sources pick from it, and the features read it."""

from typing import NamedTuple

import numpy as np

from shortlist.features.arrays import Floats, Ints, Longs, compiled, inlined
from shortlist.features.clock import DAY, HOUR, SECOND, SESSION
from shortlist.features.items import Items, Links
from shortlist.features.live import BRIEF, HALF_LIFE_NAMES, PAIR_BUCKETS, PAIR_DEPTH, PAIR_SLOTS, SLOW, Live, decays
from shortlist.features.statistics import CHANNELS, MAX_LINKS
from shortlist.features.visitor import Visitor

SPANS = ("last", "second", "recent", "all")
SEEDS, LINKS_READ = 64, 2500
LINK_COLUMNS = (*(f"links_{span}_{channel}" for span in SPANS for channel in CHANNELS), "links_count", "links_best")
PAIR_CHANNELS = (*HALF_LIFE_NAMES[:BRIEF], "back")
PAIR_COLUMNS = tuple(f"pairs_{span}_{channel}" for span in ("last", "earlier") for channel in PAIR_CHANNELS)
OWN_COLUMNS = (
    "visits", "weight", "3_visits", "15_visits", "7d", "60d", "small_baskets", "same_hour", "same_weekday",
    "last_age", "last_visit", "last_weight", "last_size", "second_age", "first_age", "first_visit",
)  # fmt: skip
SHOWN_COLUMNS = ("times", "just_now", "today", "last_age")
LINK_COUNT, LINK_BEST = len(LINK_COLUMNS) - 2, len(LINK_COLUMNS) - 1
VISITS, WEIGHT, FEW_VISITS, MANY_VISITS, WEEK, SEASON, SMALL_BASKETS, SAME_HOUR, SAME_WEEKDAY = range(9)
LAST_AGE, LAST_VISIT, LAST_WEIGHT, LAST_SIZE, SECOND_AGE, FIRST_AGE, FIRST_VISIT = range(9, len(OWN_COLUMNS))
STRENGTHS = (4 * (np.arange(256) / 255) ** 4).astype(np.float32)


class Tally(NamedTuple):
    """Sums for the few items that a request touches. Row 0 is zeros, and stands for every other item."""

    items: Ints
    sums: Floats


class Evidence(NamedTuple):
    """`places` is scratch with a row for each tally and a column for each item. It is never cleared; see `place_of`."""

    places: Ints
    links: Tally
    pairs: Tally
    own: Tally
    shown: Tally


@inlined
def place_of(items: Ints, places: Ints, size: int, item: int) -> int:
    """The item's place among the first `size`, or 0. A stale entry of `places` fails the check against `items`."""
    place = places[item]
    return int(place) if place < size and items[place] == item else 0


@compiled
def new_tally(room: int, columns: int) -> Tally:
    tally = Tally(np.empty(room + 1, np.int32), np.empty((room + 1, columns), np.float32))
    tally.items[0], tally.sums[0] = -1, 0
    return tally


@inlined
def open_place(items: Ints, sums: Floats, places: Ints, size: int, item: int) -> int:
    """The item's place, which is `size` if it is new."""
    place = place_of(items, places, size, item)
    if place == 0:
        place = places[item] = size
        items[size] = item
        for column in range(sums.shape[1]):
            sums[size, column] = 0
    return place


@compiled
def span_weights(visitor: Visitor, count: int) -> Floats:
    """How much each of the latest events counts in each span. The items of a basket share one visit's say."""
    weights = np.zeros((count, len(SPANS)), np.float32)
    start = 0
    while start < count:
        end, visit = start + 1, visitor.visits[start]
        while end < count and visitor.visits[end] == visit:
            end += 1
        share, recent = (end - start) ** -0.5, 0.8**visit
        for at in range(start, end):
            weights[at, 0], weights[at, 1] = share * (visit == 0), share * ((visit == 1) + 0.5 * (visit == 2))
            weights[at, 2], weights[at, 3] = share * recent, count**-0.5
        start = end
    return weights


@compiled
def link_tally(visitor: Visitor, spans: Longs, links: Links, places: Ints) -> Tally:
    """The latest items are followed to all of their links, and earlier ones to their strongest."""
    seeds = min(len(visitor.items), SEEDS)
    weights, others, strengths = span_weights(visitor, seeds), links.others, links.strengths
    items, sums = new_tally(LINKS_READ + 2 * MAX_LINKS, len(LINK_COLUMNS))
    size = 1
    for seed in range(seeds):
        start, end = spans[visitor.items[seed], 0], spans[visitor.items[seed], 1]
        last, second, recent, whole = weights[seed, 0], weights[seed, 1], weights[seed, 2], weights[seed, 3]
        in_full = seed < 2 and weights[seed, 2] > 0.5
        for link in range(start, min(end, start + (MAX_LINKS if in_full else LINKS_READ // seeds))):
            place = open_place(items, sums, places, size, others[link])
            size = max(size, place + 1)
            after, before = STRENGTHS[strengths[link, 0]], STRENGTHS[strengths[link, 1]]
            near, shared = STRENGTHS[strengths[link, 2]], STRENGTHS[strengths[link, 3]]
            for span, weight in enumerate((last, second, recent, whole)):
                sums[place, 4 * span] += weight * after
                sums[place, 4 * span + 1] += weight * before
                sums[place, 4 * span + 2] += weight * near
                sums[place, 4 * span + 3] += weight * shared
            sums[place, LINK_COUNT] += 1
            sums[place, LINK_BEST] = max(sums[place, LINK_BEST], near)
    return Tally(items[:size], sums[:size])


@compiled
def pair_tally(visitor: Visitor, counts: Floats, live: Live, places: Ints) -> Tally:
    """How often each item has lately come after or before the latest items, as a share of their events."""
    items, sums = new_tally(PAIR_DEPTH * PAIR_SLOTS, len(PAIR_COLUMNS))
    size, decay, shares = 1, decays(live, visitor.now), np.empty(BRIEF + 1, np.float32)
    for back, item in enumerate(visitor.items[:PAIR_DEPTH]):
        pairs, pair_counts = live.pairs[item % PAIR_BUCKETS], live.pair_counts[item % PAIR_BUCKETS]
        first = (BRIEF + 1) * min(back, 1)
        for channel in range(BRIEF + 1):
            life = min(channel, SLOW)
            shares[channel] = decay[life] / (counts[item, life] * decay[life] + 5) / max(back, 1)
        for slot in range(PAIR_SLOTS):
            if pairs[0, slot] == item + 1:
                place = open_place(items, sums, places, size, pairs[1, slot])
                size = max(size, place + 1)
                for channel in range(BRIEF + 1):
                    sums[place, first + channel] += max(pair_counts[slot, channel], 0) * shares[channel]
    return Tally(items[:size], sums[:size])


@inlined
def in_phase(seconds: float, period: float, reach: float) -> float:
    """1 for a whole number of periods, falling to 0 at `reach` from there."""
    return max(1 - abs(seconds - period * np.rint(seconds / period)) / reach, 0.0)


@compiled
def own_tally(visitor: Visitor, places: Ints) -> Tally:
    """The person's count, recency and rhythm with each of their items. Ages are in days."""
    items, sums = new_tally(len(visitor.items), len(OWN_COLUMNS))
    history, visits, weights = visitor.items, visitor.visits, visitor.weights
    size = start = 0
    few = many = np.float32(1)
    while start < len(history):
        end, visit = start + 1, visits[start] + 1
        while end < len(history) and visits[end] == visits[start]:
            end += 1
        age, since = np.float32(max(visitor.ages[start], SESSION) / DAY), (visitor.at - visitor.times[start]) / SECOND
        week, season, small = np.exp2(-age / np.float32(7)), np.exp2(-age / np.float32(60)), 4 * many / (end - start)
        hour, weekday = season * in_phase(since, DAY, 3 * HOUR), season * in_phase(since, 7 * DAY, DAY)
        for at in range(start, end):
            place = open_place(items, sums, places, size + 1, history[at])
            if place > size:
                size = place
                sums[place, LAST_AGE], sums[place, LAST_VISIT] = age, visit
                sums[place, LAST_WEIGHT], sums[place, LAST_SIZE] = weights[at], end - start
            sums[place, WEIGHT] += weights[at]
            if sums[place, FIRST_VISIT] != visit:
                sums[place, VISITS] += 1
                sums[place, FEW_VISITS] += few
                sums[place, MANY_VISITS] += many
                sums[place, WEEK] += week
                sums[place, SEASON] += season
                sums[place, SMALL_BASKETS] += small
                sums[place, SAME_HOUR] += hour
                sums[place, SAME_WEEKDAY] += weekday
                sums[place, FIRST_AGE], sums[place, FIRST_VISIT] = age, visit
                if sums[place, VISITS] == 2:
                    sums[place, SECOND_AGE] = age
        start, few, many = end, few * np.float32(2 ** (-1 / 3)), many * np.float32(2 ** (-1 / 15))
        few, many = max(few, np.float32(1e-9)), max(many, np.float32(1e-9))  # Denormal numbers are slow.
    return Tally(items[: size + 1], sums[: size + 1])


@compiled
def shown_tally(visitor: Visitor, places: Ints) -> Tally:
    items, sums = new_tally(len(visitor.shown), len(SHOWN_COLUMNS))
    size = 1
    for at, item in enumerate(visitor.shown):
        place, age = open_place(items, sums, places, size, item), visitor.shown_ages[at]
        size = max(size, place + 1)
        sums[place, 0] += 1
        sums[place, 1] += age < SESSION
        sums[place, 2] += np.exp2(-age / DAY)
        sums[place, 3] = 1 + age / 60
    return Tally(items[:size], sums[:size])


@compiled
def weigh_evidence(visitor: Visitor, items: Items, links: Links, live: Live, places: Ints) -> Evidence:
    return Evidence(
        places,
        link_tally(visitor, items.links, links, places[0]),
        pair_tally(visitor, items.counts, live, places[1]),
        own_tally(visitor, places[2]),
        shown_tally(visitor, places[3]),
    )
