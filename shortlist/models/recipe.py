"""The size of the towers and the length of their training, chosen from general properties of the data."""

from dataclasses import dataclass, replace

import numpy as np

from shortlist.features.sequences import Sequences


@dataclass(frozen=True)
class Recipe:
    repeats: bool
    seed: int
    length: int  # events of history that the user tower reads
    dropout: float
    budget: int  # events to train on before the windows, counted over all passes
    blocks: int = 1
    width: int = 64
    heads: int = 2
    scale: float = 12  # the norm of a user's vector
    batch: int = 1024  # events
    rate: float = 0.003
    id_rate: float = 0.005
    id_decay: float = 2
    id_dropout: float = 0.1
    rankers: int = 4  # that are distilled into the one that serves
    logq: bool = True


def choose_recipe(sequences: Sequences, repeats: bool, seed: int) -> Recipe:
    """Few events for each item call for strong regularisation. Long, ordered histories of well-known items repay a
    deeper tower and longer training."""
    events, lengths = len(sequences.item), np.diff(sequences.starts)
    per_item, longest = events / np.count_nonzero(np.bincount(sequences.item)), int(np.quantile(lengths, 0.98)) + 1
    dropout = float(np.interp(np.log(per_item), np.log([15, 250]), [0.4, 0.1]))
    recipe = Recipe(repeats, seed, min(max(longest, 8), 64), dropout, max(6_000_000, 2 * events))
    if per_item > 100 and sequences.opens.mean() > 0.5 and np.median(lengths) > 20:
        recipe = replace(recipe, blocks=2, length=min(longest, 96), budget=max(11_000_000, 2 * events), batch=2048)
        return replace(recipe, scale=16, dropout=0.15, rate=0.004, id_rate=0.006, id_decay=0.3, id_dropout=0.03)
    return recipe
