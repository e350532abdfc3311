"""The ranker's features of each candidate. Training, evaluation and serving all call `candidate_features`.

Each group of features is a tuple of names and a function that fills those columns. A column that the data cannot
supply is constant, and the ranker leaves it out.
"""

import numpy as np

from shortlist.features.arrays import Floats, Ints, compiled, dot
from shortlist.features.clock import DAY, SESSION
from shortlist.features.encoder import NUMBERS
from shortlist.features.evidence import (
    FIRST_AGE,
    FIRST_VISIT,
    LAST_AGE,
    LINK_COLUMNS,
    OWN_COLUMNS,
    PAIR_COLUMNS,
    SHOWN_COLUMNS,
    VISITS,
    Evidence,
    Tally,
    place_of,
    span_weights,
)
from shortlist.features.items import Items
from shortlist.features.live import EVER, FAST, HALF_LIFE_NAMES, SLOW, Live, context_slot, decays, trend_weights
from shortlist.features.visitor import Visitor

RARITIES, PROFILES = ("common", "usual", "rare"), ("last", "recent", "all")
PROFILE_EVENTS, LIKENESS_EVENTS = 256, 6

# A feature with a scale is heavy-tailed and never negative, and becomes about log₂(1 + scale × value).
GROUPS: dict[str, dict[str, float]] = {
    "tower": {"tower": 0, "tower_gap": 0, "tower_rank": 1, "tower_norm": 0},
    "likeness": dict.fromkeys(("like_last", "like_second", "like_best", "like_recent"), 0),
    "taste": dict.fromkeys(("taste_all", "taste_recent", "taste_angle"), 0),
    "links": dict.fromkeys(LINK_COLUMNS, 300) | {"links_count": 1},
    "pairs": dict.fromkeys(PAIR_COLUMNS, 2000),
    "own": dict.fromkeys((f"own_{name}" for name in OWN_COLUMNS), 10),
    "shown": dict.fromkeys((f"shown_{name}" for name in SHOWN_COLUMNS), 1),
    "rhythm": {
        "own_interval": 1,
        "own_due": 10,
        "own_rate": 100,
        "return_share": 0,
        "return_count": 10,
        "return_days": 0,
        "basket_share": 100,
    },
    "stage": {"latest": 3, "depth": 0, "lateness": 0, "lateness_recent": 0, "lateness_last": 0},
    "counts": {f"count_{name}": 1 for name in HALF_LIFE_NAMES}
    | {"trend": 1e6, "age": 1, "idle": 1, "age_at_visit": 30},
    "showings": {
        f"{kind}_{name}": scale for kind, scale in (("showings", 1), ("rate", 100)) for name in HALF_LIFE_NAMES[:5]
    },
    "context": {f"context_{token}_{speed}": 30 for token in (1, 2) for speed in ("fast", "slow")},
    "tokens": {f"tokens_{rarity}_{profile}": 100 for rarity in RARITIES for profile in PROFILES} | {"tokens_missed": 0},
    "content": dict.fromkeys(
        ("number_1", "number_1_gap", "number_2", "number_2_gap", "vector_last", "vector_recent"), 0
    ),
}
NAMES = tuple(name for group in GROUPS.values() for name in group)
SCALES = np.array([scale for group in GROUPS.values() for scale in group.values()], np.float32)
TOWER, LIKENESS, TASTE, LINKS, PAIRS, OWN, SHOWN, RHYTHM, STAGE, COUNTS, SHOWINGS, CONTEXT, TOKENS, CONTENT = (
    NAMES.index(next(iter(group))) for group in GROUPS.values()
)
WIDTH = len(NAMES)
NEEDS_TIMES = {
    *(f"count_{name}" for name in HALF_LIFE_NAMES[:-1]), *GROUPS["pairs"], *GROUPS["showings"], "trend", "age", "idle",
    "age_at_visit", "own_7d", "own_60d", "own_last_age", "own_second_age", "own_first_age", "own_interval", "own_due",
    "return_days", *GROUPS["context"], "own_same_hour", "own_same_weekday", "shown_just_now", "shown_today", "shown_last_age",
}  # fmt: skip


@compiled
def profile(table: Floats, items: Ints, weights: Floats, start: int = 0) -> Floats:
    """The weighted sum of the items' rows, from column `start` on, at unit length."""
    total = np.zeros(table.shape[1], np.float32)
    for at, weight in enumerate(weights):
        row = items[at]
        for column in range(table.shape[1]):
            total[column] += weight * table[row, column]
    total[:start] = 0
    return total / np.float32(np.sqrt((total * total).sum()) + 1e-12)


@compiled
def tower_features(
    out: Floats, rows: Ints, visitor: Visitor, spans: Floats, vectors: Floats, user: Floats, best: Floats
) -> None:
    """The tower's score, against the `best` that the index found, and cosines with the latest items."""
    latest = min(len(visitor.items), LIKENESS_EVENTS)
    probes = np.zeros((2 + LIKENESS_EVENTS, vectors.shape[1]), np.float32)
    probes[0], probes[1] = user, profile(vectors, visitor.items, spans[:, 2])
    for back in range(latest):
        probes[2 + back] = profile(vectors, visitor.items[back:], np.ones(1, np.float32))
    chosen = np.empty((len(rows), vectors.shape[1]), np.float32)
    for at, row in enumerate(rows):
        for column in range(vectors.shape[1]):
            chosen[at, column] = vectors[row, column]
    products = chosen @ probes.T
    for at in range(len(rows)):
        score, norm = products[at, 0], np.sqrt(dot(chosen, at, chosen, at)) + np.float32(1e-12)
        rank, step = 0, 512
        while step:  # `best` falls.
            rank += step * (rank + step <= len(best) and best[min(rank + step, len(best)) - 1] > score + 1e-3)
            step //= 2
        out[at, TOWER], out[at, TOWER + 1] = score, score - best[0]
        out[at, TOWER + 2], out[at, TOWER + 3] = rank, norm
        closest = products[at, 2]
        for back in range(1, latest):
            closest = max(closest, products[at, 2 + back])
        out[at, LIKENESS], out[at, LIKENESS + 1] = products[at, 2] / norm, products[at, 3] / norm
        out[at, LIKENESS + 2], out[at, LIKENESS + 3] = closest / norm, products[at, 1] / norm


@compiled
def taste_features(out: Floats, rows: Ints, visitor: Visitor, spans: Floats, taste: Floats) -> None:
    probes = np.empty((2, taste.shape[1]), np.float32)
    probes[0], probes[1] = profile(taste, visitor.items, spans[:, 3]), profile(taste, visitor.items, spans[:, 2])
    for at, row in enumerate(rows):
        norm = np.sqrt(dot(taste, row, taste, row)) + np.float32(1e-9)
        whole = dot(taste, row, probes, 0)
        out[at, TASTE], out[at, TASTE + 1], out[at, TASTE + 2] = whole, dot(taste, row, probes, 1) / norm, whole / norm


@compiled
def tally_features(out: Floats, rows: Ints, tally: Tally, places: Ints, start: int) -> None:
    items, sums = tally
    for at in range(len(rows) if len(items) > 1 else 0):
        place = place_of(items, places, len(items), rows[at])
        for column in range(sums.shape[1]):
            out[at, start + column] = sums[place, column]


@compiled
def rhythm_features(out: Floats, rows: Ints, habits: Floats) -> None:
    """Whether the item is due for this person, and how others come back for it."""
    for at, row in enumerate(rows):
        visits = out[at, OWN + VISITS]
        if visits > 1:
            interval = (out[at, OWN + FIRST_AGE] - out[at, OWN + LAST_AGE]) / (visits - 1)
            out[at, RHYTHM], out[at, RHYTHM + 1] = interval, out[at, OWN + LAST_AGE] / (interval + 0.5)
        out[at, RHYTHM + 2] = visits / (out[at, OWN + FIRST_VISIT] + 1)
        users, returners, returns, days = habits[row, 0], habits[row, 1], habits[row, 2], habits[row, 3]
        out[at, RHYTHM + 3], out[at, RHYTHM + 4] = (returners + 0.5) / (users + 4), (returns + 1) / (users + 4)
        out[at, RHYTHM + 5] = (days + 3) / (returns + 1)
        out[at, RHYTHM + 6] = (habits[row, 4] + 0.1) / (users + returns + 0.1)


@compiled
def stage_features(out: Floats, rows: Ints, visitor: Visitor, spans: Floats, stages: Floats) -> None:
    """Where the item tends to come in a history, beside where the person's latest items do."""
    depth, total = np.log(len(visitor.items) + 1), spans[:, 2].sum() + 1e-9
    recent, last = 0.0, stages[visitor.items[0], 1] if len(spans) else 0
    for back in range(len(spans)):
        recent += spans[back, 2] * stages[visitor.items[back], 1] / total
    for at, row in enumerate(rows):
        lateness = stages[row, 1]
        out[at, STAGE], out[at, STAGE + 1] = stages[row, 0], stages[row, 2] - depth
        out[at, STAGE + 2], out[at, STAGE + 3], out[at, STAGE + 4] = lateness, lateness - recent, lateness - last


@compiled
def count_features(out: Floats, rows: Ints, visitor: Visitor, items: Items, live: Live) -> None:
    """Counts are scaled to their half-life's traffic, so that they mean the same on a busy day and a quiet one."""
    decay, trend = decays(live, visitor.now), trend_weights(live, visitor.now)
    scale = (decay * 20_000 / (live.totals[0] * decay + 200)).astype(np.float32)
    shown_scale = (decay * 20_000 / (live.totals[1] * decay + 200)).astype(np.float32)
    away = max(visitor.ages[0], SESSION) if len(visitor.items) else 365 * DAY
    counts, showings, lifetime, now = items.counts, items.showings, items.lifetime, max(visitor.now, live.latest[0]) + 1
    for at, row in enumerate(rows):
        total = np.float32(0)
        for life in range(EVER + 1):
            out[at, COUNTS + life] = counts[row, life] * scale[life]
            total += counts[row, life] * trend[life]
        out[at, COUNTS + EVER] *= 20
        age = now - lifetime[row, 0] if lifetime[row, 0] else 0
        idle = now - lifetime[row, 1] if lifetime[row, 1] else 365 * DAY
        out[at, COUNTS + 8], out[at, COUNTS + 9], out[at, COUNTS + 10] = total, age / 600, idle / 60
        out[at, COUNTS + 11] = age / away
        for life in range(5 if showings[row, EVER] else 0):
            out[at, SHOWINGS + life] = showings[row, life] * shown_scale[life]
            out[at, SHOWINGS + 5 + life] = (counts[row, life] * decay[life] + 0.2) / (
                showings[row, life] * decay[life] + 2
            )


@compiled
def context_features(out: Floats, rows: Ints, now: float, counts: Floats, live: Live, context: Ints) -> None:
    """An item's count in the request's context over the count that its overall share would give."""
    decay, by_context = decays(live, now), live.by_context
    for which, token in enumerate(context[:2]):
        for column, life in enumerate((FAST, SLOW)):
            share = live.context_totals[token, column] / (live.totals[0, life] + 1e-30) * decay[life]
            for at in range(len(rows) if token else 0):
                actual = by_context[context_slot(token, rows[at]), column] * decay[life]
                out[at, CONTEXT + 2 * which + column] = (actual + 1) / (counts[rows[at], life] * share + 1)


@compiled
def token_features(
    out: Floats, rows: Ints, visitor: Visitor, spans: Floats, tokens: Ints, rarity: Ints, sums: Floats
) -> None:
    """The share of the history that has the item's attributes. `sums` is scratch, and is left as zeros."""
    totals = spans.sum(0) + np.float32(1e-9)
    for back in range(len(spans)):
        last, recent, whole = spans[back, 0] / totals[0], spans[back, 2] / totals[2], spans[back, 3] / totals[3]
        for column in range(tokens.shape[1]):
            token = tokens[visitor.items[back], column]
            if not token:
                break
            sums[token, 0] += last
            sums[token, 1] += recent
            sums[token, 2] += whole
    for at, row in enumerate(rows):
        for column in range(tokens.shape[1]):
            token = tokens[row, column]
            if not token:
                break
            for span in range(3):
                out[at, TOKENS + 3 * rarity[token] + span] += sums[token, span]
            out[at, TOKENS + 9] += sums[token, 2] == 0
    for back in range(len(spans)):
        for column in range(tokens.shape[1]):
            token = tokens[visitor.items[back], column]
            sums[token, 0], sums[token, 1], sums[token, 2] = 0, 0, 0


@compiled
def content_features(out: Floats, rows: Ints, visitor: Visitor, spans: Floats, content: Floats) -> None:
    for number in range(NUMBERS):
        usual = np.float32(0)
        for back in range(len(spans)):
            usual += content[visitor.items[back], number] / len(spans)
        for at, row in enumerate(rows):
            out[at, CONTENT + 2 * number] = content[row, number]
            out[at, CONTENT + 2 * number + 1] = abs(content[row, number] - usual)
    if content.shape[1] > NUMBERS:
        probes = np.empty((2, content.shape[1]), np.float32)
        probes[0] = profile(content, visitor.items, spans[:, 0], NUMBERS)
        probes[1] = profile(content, visitor.items, spans[:, 2], NUMBERS)
        for at, row in enumerate(rows):
            out[at, CONTENT + 4], out[at, CONTENT + 5] = dot(content, row, probes, 0), dot(content, row, probes, 1)


@compiled
def compress(out: Floats) -> None:
    """A float's bits, read as an integer, are a piecewise linear log₂ of it, and far cheaper than the real one."""
    grown = np.empty(WIDTH, np.float32)
    bits = grown.view(np.int32)
    for at in range(len(out)):
        for column in range(WIDTH):
            grown[column] = 1 + SCALES[column] * out[at, column]
        for column in range(WIDTH):
            logarithm = np.float32(bits[column] - (127 << 23)) * np.float32(2.0**-23)
            out[at, column] = logarithm if SCALES[column] else out[at, column]


@compiled
def candidate_features(
    rows: Ints,
    visitor: Visitor,
    evidence: Evidence,
    user: Floats,
    best: Floats,
    context: Ints,
    items: Items,
    live: Live,
    rarity: Ints,
    token_sums: Floats,
) -> Floats:
    out = np.zeros((len(rows), WIDTH), np.float32)
    spans = span_weights(visitor, min(len(visitor.items), PROFILE_EVENTS))
    tower_features(out, rows, visitor, spans, items.vectors, user, best)
    taste_features(out, rows, visitor, spans, items.taste)
    tally_features(out, rows, evidence.links, evidence.places[0], LINKS)
    tally_features(out, rows, evidence.pairs, evidence.places[1], PAIRS)
    tally_features(out, rows, evidence.own, evidence.places[2], OWN)
    tally_features(out, rows, evidence.shown, evidence.places[3], SHOWN)
    rhythm_features(out, rows, items.habits)
    stage_features(out, rows, visitor, spans, items.stages)
    count_features(out, rows, visitor, items, live)
    context_features(out, rows, visitor.now, items.counts, live, context)
    token_features(out, rows, visitor, spans, items.tokens, rarity, token_sums)
    content_features(out, rows, visitor, spans, items.content)
    compress(out)
    return out
