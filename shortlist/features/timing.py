"""Features that say whether now is the time for a candidate: its trend, its age, and the rhythm of repeats."""

import numpy as np

from shortlist.features.arrays import Floats, Ints, compiled
from shortlist.features.clock import DAY, SESSION
from shortlist.features.columns import CONTEXT, COUNTS, OWN, RHYTHM, SHOWINGS, STAGE
from shortlist.features.evidence import FIRST_AGE, FIRST_VISIT, LAST_AGE, VISITS
from shortlist.features.items import Items
from shortlist.features.live import BRIEF, EVER, MID_SESSION, Live, context_slot, decays, trend_weights
from shortlist.features.visitor import Visitor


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
    """An item's count in mid-session and in the request's contexts, over what its overall share would give."""
    decay, by_context = decays(live, now), live.by_context
    for which in range(1 + min(len(context), 2)):
        token = context[which - 1] if which else MID_SESSION
        for life in range(BRIEF):
            share = max(live.context_totals[token, life], 0) / (live.totals[0, life] + 1e-30) * decay[life]
            for at in range(len(rows) if token or not which else 0):
                actual = max(by_context[context_slot(token, rows[at]), life], 0) * decay[life]
                out[at, CONTEXT + BRIEF * which + life] = (actual + 1) / (counts[rows[at], life] * share + 1)
