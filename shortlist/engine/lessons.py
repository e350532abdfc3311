"""The ranker's training lists: real candidates with the features that serving computes."""

from collections.abc import Iterable

import numpy as np

from shortlist.engine.recommender import Recommender
from shortlist.engine.replay import Case
from shortlist.engine.spec import Columns
from shortlist.features.arrays import Bools, Floats, Ints
from shortlist.features.columns import NAMES
from shortlist.features.request import REQUEST_NAMES, Lists

DISCOUNTS = 1 / np.log2(np.arange(2, 12))


def thinned(taken: Bools, size: int, random: np.random.Generator) -> tuple[Ints, Floats]:
    """All that was taken and a sample of the rest, with the log of how many candidates each stands for.

    Early candidates are the hard ones, so they are likelier to stay. This is priority sampling (Duffield et al., 2007).
    """
    if len(taken) <= size:
        return np.arange(len(taken), dtype=np.int32), np.zeros(len(taken), np.float32)
    worth = np.where(taken, 1e9, 1 / (np.arange(len(taken)) + 16))
    priority = worth / (1 - random.random(len(taken)))
    order = np.argpartition(-priority, size)
    kept = order[:size].astype(np.int32)
    return kept, np.log(np.maximum(priority[order[size]] / worth[kept], 1)).astype(np.float32)


def training_lists(
    model: Recommender, cases: Iterable[Case], most: int, size: int, random: np.random.Generator
) -> Lists:
    """A list for each case in which the user took a candidate, since the others have nothing to teach."""
    lists = Lists(
        np.zeros((most, size, len(NAMES)), np.float16),
        np.zeros((most, len(REQUEST_NAMES)), np.float32),
        np.zeros((most, model.no_situation[1].shape[2]), np.int64),
        np.zeros((most, size), np.float32),
        np.full((most, size), -np.inf, np.float32),
        np.zeros(most, np.int64),
    )
    everything, gains, count = np.ones(model.size, bool), np.zeros(model.size, np.float32), 0
    for visit, query, wanted, weights, shown in cases:
        request = model.open(query, everything)
        rows = model.gather(request, 10)[0] if shown is None else model.given(request, shown)
        gains[wanted] = weights
        labels = gains[rows]
        gains[wanted] = 0
        if count == most or labels.all() or not labels.any() or not (request.personal or shown is not None):
            continue
        kept, offsets = thinned(labels > 0, size, random)
        features, lists.requests[count], lists.situations[count] = model.features(
            request, rows[kept], shown is not None
        )
        lists.features[count, : len(kept)], lists.offsets[count, : len(kept)] = features, offsets
        lists.labels[count, : len(kept)], lists.visits[count] = labels[kept] / DISCOUNTS[: len(wanted)].sum(), visit
        count += 1
    return Lists._make(array[:count] for array in lists)


def varying(values: Floats, names: tuple[str, ...], without: set[str]) -> Columns:
    """The columns that are not constant, with their ranges. The first always stays, so that there is one."""
    low, high = values.min(0), values.max(0)
    kept = [
        place for place, name in enumerate(names) if not place or (low[place] < high[place] and name not in without)
    ]
    return Columns(names=[names[place] for place in kept], low=low[kept].tolist(), high=high[kept].tolist())
