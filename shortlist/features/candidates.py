"""The ranker's features of each candidate. Training, evaluation and serving all call `candidate_features`.

Each group in `columns.GROUPS` has a function that fills its columns. A column that the data cannot supply is
constant, and the ranker leaves it out.
"""

import numpy as np

from shortlist.features.affinity import content_features, taste_features, token_features, tower_features
from shortlist.features.arrays import Floats, Ints, compiled
from shortlist.features.columns import LINKS, OWN, PAIRS, SCALES, SHOWN, WIDTH
from shortlist.features.evidence import Evidence, Tally, place_of, span_weights
from shortlist.features.items import Items
from shortlist.features.live import Live
from shortlist.features.timing import context_features, count_features, rhythm_features, stage_features
from shortlist.features.visitor import Visitor

PROFILE_EVENTS = 256


@compiled
def tally_features(out: Floats, rows: Ints, tally: Tally, places: Ints, start: int) -> None:
    items, sums = tally
    for at in range(len(rows) if len(items) > 1 else 0):
        place = place_of(items, places, len(items), rows[at])
        for column in range(sums.shape[1]):
            out[at, start + column] = sums[place, column]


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
