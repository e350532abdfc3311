"""The size of the towers and the length of their training, chosen from general properties of the data."""

import json
import os
from dataclasses import dataclass, replace

import numpy as np

from shortlist.features.sequences import Sequences


@dataclass(frozen=True)
class Recipe:
    length: int  # events of history that the user tower reads
    blocks: int
    dropout: float
    budget: int  # events to train on at most, counted over all passes
    repeats: bool
    seed: int
    logq: bool = True
    width: int = 64
    heads: int = 2
    expand: int = 2
    scale: float = 12
    slope: float = 0.5
    batch: int = 1024
    uniform: int = 256
    rate: float = 0.003
    id_rate: float = 0.005
    id_dropout: float = 0.1
    decay: float = 2
    average: float = 0.5
    mask: bool = True
    tune: float = 0.3
    rounds: int = 20


def choose_recipe(sequences: Sequences, repeats: bool, seed: int) -> Recipe:
    events, lengths = len(sequences.item), np.diff(sequences.starts)
    per_item = events / len(np.unique(sequences.item))
    baskets = sequences.opens.mean() < 0.5
    deep = per_item > 100 and not baskets and np.median(lengths) > 20
    recipe = Recipe(
        length=int(np.clip(np.quantile(lengths, 0.98) + 1, 8, 128 if deep else 64)),
        blocks=2 if deep else 1,
        dropout=float(np.interp(np.log(per_item), np.log([15, 250]), [0.4, 0.1])),
        budget=max(20_000_000, 3 * events) if deep else max(6_000_000, 2 * events),
        repeats=repeats,
        seed=seed,
    )
    return replace(recipe, **json.loads(os.environ.get("RECIPE", "{}")))
