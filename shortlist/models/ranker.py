"""The second stage: an MLP over each candidate's features, trained with a softmax over the real candidates."""

import copy
import json
import os
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from shortlist.features.arrays import Longs
from shortlist.features.request import Lists
from shortlist.models.loop import Average, best_device, descend, fit
from shortlist.models.losses import product_type
from shortlist.models.towers import Dropout, small_embedding

OPT = dict(
    wide=64, narrow=32, rate=0.003, decay=0.05, rows=4096, dropout=0.0, gate=False, avg=0.05, noise=0.0, epochs=20
) | json.loads(os.environ.get("RANKER", "{}"))


class Ranker(nn.Module):
    def __init__(self, features: int, requests: int, situations: int) -> None:
        super().__init__()
        wide, narrow = OPT["wide"], OPT["narrow"]
        self.candidate, self.direct = nn.Linear(features, wide), nn.Linear(features, 1)
        self.request, self.situations = nn.Linear(requests, wide), small_embedding(situations + 1, wide, 0)
        self.gate = nn.Linear(wide, narrow)
        self.hidden, self.out = nn.Linear(wide, narrow), nn.Linear(narrow, 1)
        self.dropout = Dropout(OPT["dropout"])
        self.request.weight.data *= 0.3

    def forward(self, candidates: Tensor, request: Tensor, situation: Tensor) -> Tensor:
        """(lists, candidates, features), (lists, features) and (lists, tokens) to scores (lists, candidates)."""
        shared = self.request(request) + functional.embedding(situation, self.situations).sum(1)  # (lists, wide)
        first = self.candidate(candidates)
        hidden = self.hidden(self.dropout((first + shared[:, None].to(first.dtype)).relu())).relu()
        if OPT["gate"]:
            hidden = hidden * (2 * self.gate(shared.relu()).sigmoid())[:, None].to(first.dtype)
        return (self.out(hidden) + self.direct(candidates))[..., 0]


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
        self.optimiser = torch.optim.AdamW(self.ranker.parameters(), OPT["rate"], weight_decay=OPT["decay"], fused=True)
        self.size = max(OPT["rows"] // features.shape[1], 16)
        self.worth = float(lists.labels.sum(1).mean())

    def loss(self, chosen: Longs) -> Tensor:
        features, requests, situations, labels, offsets = (
            column.index_select(0, torch.from_numpy(chosen)).to(self.device) for column in self.columns
        )
        kind = product_type(self.device.type)
        with torch.autocast(self.device.type, enabled=kind != torch.float32, dtype=torch.bfloat16):
            scores = self.ranker(features.to(kind), requests, situations)
        chances = (scores.float() + offsets).log_softmax(1).clamp(min=-100)
        return -(labels * chances).sum() / (len(chosen) * self.worth)

    def learn(self, lists: Longs, average: Average) -> None:
        """One round: a pass over the lists, or several if they are few."""
        order = np.concatenate([self.random.permutation(lists) for _ in range(1 + 60 * self.size // len(lists))])
        steps = order[: len(order) // self.size * self.size].reshape(-1, self.size)
        descend(self.ranker, [self.optimiser], self.loss, average.along(steps, max(len(steps) // 20, 1)))

    def learn_from(self, lists: Longs) -> None:
        """Train until the loss on a tenth of the lists stops falling."""
        check, rest = np.split(self.random.permutation(lists), [1 + len(lists) // 10])
        average = Average(self.ranker, OPT["avg"])

        def rounds() -> Iterator[float]:
            for _ in range(OPT["epochs"]):
                self.learn(rest, average)
                with average.applied(), torch.no_grad():
                    parts = np.array_split(check, 1 + len(check) // 128)
                    yield -sum(float(self.loss(part)) * len(part) for part in parts) / len(check)

        return fit(self.ranker, rounds(), 2, "ranker", "log-likelihood")

    def learn_all(self) -> None:
        """Go on from the best weights with every list."""
        average = Average(self.ranker, OPT["avg"])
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
