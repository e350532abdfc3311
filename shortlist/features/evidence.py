"""What one person's history says about other items. The sources pick from it, and the features read it."""

from typing import NamedTuple

import numpy as np

from shortlist.features.arrays import Floats, Ints, compiled
from shortlist.features.clock import DAY, SESSION
from shortlist.features.items import Items, Links
from shortlist.features.live import FAST, PAIR_BUCKETS, PAIR_DEPTH, PAIR_SLOTS, SLOW, Live, decays
from shortlist.features.statistics import CHANNELS, MAX_LINKS
from shortlist.features.visitor import Visitor

SPANS = ("last", "second", "recent", "all")
SEEDS, LINKS_READ = 64, 4000
LINK_COLUMNS = (*(f"links_{span}_{channel}" for span in SPANS for channel in CHANNELS), "links_count", "links_best")
PAIR_COLUMNS = tuple(f"pairs_{span}_{channel}" for span in ("last", "earlier") for channel in ("fast", "slow", "back"))
OWN_COLUMNS = ("visits", "weight", "3_visits", "15_visits", "7d", "60d", "last_age", "last_visit", "second_age", "first_age", "first_visit", "last_weight")  # fmt: skip
SHOWN_COLUMNS = ("times", "just_now", "today", "last_age")
LINK_COUNT, LINK_BEST = len(LINK_COLUMNS) - 2, len(LINK_COLUMNS) - 1
VISITS, WEIGHT, FEW_VISITS, MANY_VISITS, WEEK, SEASON, LAST_AGE, LAST_VISIT, SECOND_AGE, FIRST_AGE, FIRST_VISIT, LAST_WEIGHT = range(12)  # fmt: skip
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


@compiled
def place_of(items: Ints, places: Ints, size: int, item: int) -> int:
    """The item's place among the first `size`, or 0. A stale entry of `places` fails the check against `items`."""
    place = places[item]
    return int(place) if place < size and items[place] == item else 0


@compiled
def new_tally(room: int, columns: int) -> Tally:
    tally = Tally(np.empty(room + 1, np.int32), np.empty((room + 1, columns), np.float32))
    tally.items[0], tally.sums[0] = -1, 0
    return tally


@compiled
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
def link_tally(visitor: Visitor, spans: np.ndarray, links: Links, places: Ints) -> Tally:
    """The latest items are followed to all of their links, and earlier ones to their strongest."""
    seeds = min(len(visitor.items), SEEDS)
    weights, (others, strengths) = span_weights(visitor, seeds), links
    items, sums = new_tally(LINKS_READ + 2 * MAX_LINKS, len(LINK_COLUMNS))
    size = 1
    for seed in range(seeds):
        start, end = spans[visitor.items[seed], 0], spans[visitor.items[seed], 1]
        last, second, recent, whole = weights[seed, 0], weights[seed, 1], weights[seed, 2], weights[seed, 3]
        for link in range(start, min(end, start + (MAX_LINKS if seed < 2 else LINKS_READ // seeds))):
            place = open_place(items, sums, places, size, others[link])
            size = max(size, place + 1)
            for channel in range(len(CHANNELS)):
                strength = STRENGTHS[strengths[link, channel]]
                sums[place, channel] += last * strength
                sums[place, 4 + channel] += second * strength
                sums[place, 8 + channel] += recent * strength
                sums[place, 12 + channel] += whole * strength
            sums[place, LINK_COUNT] += 1
            sums[place, LINK_BEST] = max(sums[place, LINK_BEST], STRENGTHS[strengths[link, 2]])
    return Tally(items[:size], sums[:size])


@compiled
def pair_tally(visitor: Visitor, counts: Floats, live: Live, places: Ints) -> Tally:
    """How often each item has lately come after or before the latest items, as a share of their events."""
    items, sums = new_tally(PAIR_DEPTH * PAIR_SLOTS, len(PAIR_COLUMNS))
    size, decay = 1, decays(live, visitor.now)
    for back, item in enumerate(visitor.items[:PAIR_DEPTH]):
        pairs, pair_counts = live.pairs[item % PAIR_BUCKETS], live.pair_counts[item % PAIR_BUCKETS]
        fast = decay[FAST] / (counts[item, FAST] * decay[FAST] + 5) / max(back, 1)
        slow = decay[SLOW] / (counts[item, SLOW] * decay[SLOW] + 5) / max(back, 1)
        for slot in range(PAIR_SLOTS):
            if pairs[0, slot] == item + 1:
                place = open_place(items, sums, places, size, pairs[1, slot])
                size = max(size, place + 1)
                for channel in range(3):
                    sums[place, 3 * min(back, 1) + channel] += max(pair_counts[slot, channel], 0) * (
                        slow if channel else fast
                    )
    return Tally(items[:size], sums[:size])


@compiled
def own_tally(visitor: Visitor, places: Ints) -> Tally:
    """The person's count, recency and rhythm with each of their items. Ages are in days."""
    items, sums = new_tally(len(visitor.items), len(OWN_COLUMNS))
    size, visit = 1, -1
    for at, item in enumerate(visitor.items):
        if visitor.visits[at] != visit:
            visit, age = visitor.visits[at], max(visitor.ages[at], SESSION) / DAY
            few, many, week, season = np.exp2(-visit / 3), np.exp2(-visit / 15), np.exp2(-age / 7), np.exp2(-age / 60)
        place = open_place(items, sums, places, size, item)
        if place == size:
            size += 1
            sums[place, LAST_AGE], sums[place, LAST_VISIT], sums[place, LAST_WEIGHT] = (
                age,
                visit + 1,
                visitor.weights[at],
            )
        sums[place, WEIGHT] += visitor.weights[at]
        if sums[place, FIRST_VISIT] != visit + 1:
            sums[place, VISITS] += 1
            sums[place, FEW_VISITS] += few
            sums[place, MANY_VISITS] += many
            sums[place, WEEK] += week
            sums[place, SEASON] += season
            sums[place, FIRST_AGE], sums[place, FIRST_VISIT] = age, visit + 1
            if sums[place, VISITS] == 2:
                sums[place, SECOND_AGE] = age
    return Tally(items[:size], sums[:size])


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
