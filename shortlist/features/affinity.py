"""Features that say how much a candidate is like the person's history."""

import numpy as np

from shortlist.features.arrays import Floats, Ints, compiled, dot
from shortlist.features.columns import CONTENT, LIKENESS, TASTE, TOKENS, TOWER
from shortlist.features.encoder import NUMBERS
from shortlist.features.visitor import Visitor

LIKENESS_EVENTS = 6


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
