"""The second stage: an MLP over each candidate's features, trained with a softmax over the real candidates."""

import copy
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from shortlist.features.arrays import Longs
from shortlist.features.request import Lists
from shortlist.models.loop import Average, best_device, descend, fit
from shortlist.models.losses import product_type
from shortlist.models.towers import small_embedding

WIDE, NARROW = 64, 32
BATCH_ROWS, MAX_ROUNDS, PATIENCE, AVERAGING = 4096, 20, 4, 0.04
FOCUS = 0.25


class Ranker(nn.Module):
    def __init__(self, features: int, requests: int, situations: int) -> None:
        super().__init__()
        self.candidate, self.direct = nn.Linear(features, WIDE), nn.Linear(features, 1)
        self.request, self.situations = nn.Linear(requests, WIDE), small_embedding(situations + 1, WIDE, 0)
        self.hidden, self.out = nn.Linear(WIDE, NARROW), nn.Linear(NARROW, 1)
        self.request.weight.data *= 0.3

    def forward(self, candidates: Tensor, request: Tensor, situation: Tensor) -> Tensor:
        """(lists, candidates, features), (lists, features) and (lists, tokens) to scores (lists, candidates)."""
        shared = self.request(request) + functional.embedding(situation, self.situations).sum(1)  # (lists, wide)
        first = self.candidate(candidates)
        hidden = self.hidden((first + shared[:, None].to(first.dtype)).relu()).relu()
        scores: Tensor = self.out(hidden) + self.direct(candidates)
        return scores[..., 0]


def standardise(values: Tensor, sample: Tensor) -> tuple[Tensor, Tensor]:
    """Bring each column to mean 0 and deviation 1 in place, and return the mean and the deviation that it had.

    A column that is nearly always 0 is scaled by its range instead, so that its rare values are not enormous.
    """
    mean, deviation = sample.mean(0), torch.maximum(sample.std(0), (sample.amax(0) - sample.amin(0)) / 12)
    deviation[deviation < 1e-4] = 1
    for part in values.split(1024):
        part.copy_((part - mean) / deviation)
    return mean, deviation


class RankerTrainer:
    def __init__(self, lists: Lists, situations: int, seed: int) -> None:
        self.random, self.device = np.random.default_rng(seed), best_device()
        self.columns = [torch.from_numpy(array) for array in lists[:5]]
        features, requests, _, _, offsets = self.columns
        some = slice(None, None, 1 + len(features) // 3000)
        self.scales = (
            standardise(features, features[some][offsets[some].isfinite()].float()),
            standardise(requests, requests),
        )
        self.ranker = Ranker(features.shape[2], requests.shape[1], situations).to(self.device)
        self.optimiser = torch.optim.AdamW(self.ranker.parameters(), 0.003, weight_decay=0.05, fused=True)
        self.size = max(BATCH_ROWS // features.shape[1], 16)
        self.worth = float(lists.labels.sum(1).mean())

    def loss(self, chosen: Longs) -> Tensor:
        features, requests, situations, labels, offsets = (
            column.index_select(0, torch.from_numpy(chosen)).to(self.device) for column in self.columns
        )
        kind = product_type(self.device.type)
        with torch.autocast(self.device.type, enabled=kind != torch.float32, dtype=torch.bfloat16):
            scores: Tensor = self.ranker(features.to(kind), requests, situations)
        # A small power of the probability, in place of its log, has the same best order. It cares less about the
        # picks that nobody could foresee, and so leaves more of the network for the top of the list.
        chances = (FOCUS * (scores.float() + offsets).log_softmax(1).clamp(min=-100)).exp()
        return -(labels * chances).sum() / (len(chosen) * self.worth)

    def learn(self, lists: Longs, average: Average) -> None:
        """One round: a pass over the lists, or several if they are few."""
        order = np.concatenate([self.random.permutation(lists) for _ in range(1 + 60 * self.size // len(lists))])
        steps = order[: len(order) // self.size * self.size].reshape(-1, self.size)
        descend(self.ranker, [self.optimiser], self.loss, average.along(steps, max(len(steps) // 20, 1)))

    def learn_from(self, lists: Longs) -> None:
        """Train until the loss on a tenth of the lists stops falling."""
        check, rest = np.split(self.random.permutation(lists), [1 + len(lists) // 10])
        average = Average(self.ranker, AVERAGING)

        def rounds() -> Iterator[float]:
            for _ in range(MAX_ROUNDS):
                self.learn(rest, average)
                with average.applied(), torch.no_grad():
                    parts = np.array_split(check, 1 + len(check) // 128)
                    yield -sum(float(self.loss(part)) * len(part) for part in parts) / len(check)

        fit(self.ranker, rounds(), PATIENCE, "ranker", "likelihood")

    def learn_all(self) -> None:
        """Go on from the best weights with every list."""
        average = Average(self.ranker, AVERAGING)
        for _ in range(2):
            self.learn(np.arange(len(self.columns[0])), average)
        average.swap()

    def for_raw_features(self) -> Ranker:
        """A copy whose first layers take in the standardisation, so that serving need not do it."""
        ranker = copy.deepcopy(self.ranker).cpu()
        for layer, (mean, deviation) in zip(
            (ranker.candidate, ranker.direct, ranker.request), (self.scales[0], *self.scales), strict=True
        ):
            layer.weight.data /= deviation
            layer.bias.data -= layer.weight.data @ mean
        return ranker
