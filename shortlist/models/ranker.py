"""The second stage: an MLP over each candidate's features, trained with a softmax over the real candidates."""

import copy
from collections.abc import Callable, Iterator
from functools import partial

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
FOCUS, BUDGET = 0.25, 640_000  # The budget is of lists for one ranker, counted over all rounds.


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
        features, requests, tokens, self.labels, offsets = map(torch.from_numpy, lists[:5])
        some = slice(None, None, 1 + len(features) // 3000)
        self.scales = (
            standardise(features, features[some][offsets[some].isfinite()].float()),
            standardise(requests, requests),
        )
        self.bfloat16 = product_type(self.device.type) == torch.bfloat16
        if self.bfloat16:  # Converted once and in place, since at each step it would take a sixth of the time.
            for part in features.split(1024):
                part.view(torch.bfloat16).copy_(part.bfloat16())
            features = features.view(torch.bfloat16)
        self.inputs = features, requests, tokens, offsets
        self.shape = features.shape[2], requests.shape[1], situations
        self.size, self.worth = max(BATCH_ROWS // features.shape[1], 16), float(lists.labels.sum(1).mean())

    def pick(self, column: Tensor, lists: Longs) -> Tensor:
        return column.index_select(0, torch.from_numpy(lists)).to(self.device)

    def log_chances(self, ranker: Ranker, lists: Longs) -> Tensor:
        features, requests, situations, offsets = (self.pick(column, lists) for column in self.inputs)
        with torch.autocast(self.device.type, enabled=self.bfloat16, dtype=torch.bfloat16):
            scores: Tensor = ranker(features if self.bfloat16 else features.float(), requests, situations)
        return (scores.float() + offsets).log_softmax(1).clamp(min=-100)

    def loss(self, ranker: Ranker, lists: Longs) -> Tensor:
        """A small power of the probability, in place of its log, has the same best order. It cares less about the
        picks that nobody could foresee, and so leaves more of the network for the top of the list."""
        chances = (FOCUS * self.log_chances(ranker, lists)).exp()
        return -(self.pick(self.labels, lists) * chances).sum() / (len(lists) * self.worth)

    def rounds(self, ranker: Ranker, loss: Callable[[Longs], Tensor], lists: Longs, count: int) -> Iterator[None]:
        """After each pass over the lists, or several if they are few, the ranker holds its averaged weights."""
        optimiser = torch.optim.AdamW(ranker.parameters(), 0.003, weight_decay=0.05, fused=True)
        average = Average(ranker, AVERAGING)
        for number in range(count):
            if number:
                average.swap()
            order = np.concatenate([self.random.permutation(lists) for _ in range(1 + 60 * self.size // len(lists))])
            steps = order[: len(order) // self.size * self.size].reshape(-1, self.size)
            descend(ranker, [optimiser], loss, average.along(steps, max(len(steps) // 20, 1)))
            average.swap()
            yield

    def trained(self, lists: Longs) -> tuple[Ranker, int]:
        """A ranker that has trained until the loss on a tenth of the lists stopped falling, and its rounds."""
        check, rest = np.split(self.random.permutation(lists), [1 + len(lists) // 10])
        ranker, parts = Ranker(*self.shape).to(self.device), np.array_split(check, 1 + len(check) // 128)

        @torch.no_grad()
        def score() -> float:
            return -sum(float(self.loss(ranker, part)) * len(part) for part in parts) / len(check)

        most = min(MAX_ROUNDS, -(-BUDGET // len(lists)))
        scores = (score() for _ in self.rounds(ranker, partial(self.loss, ranker), rest, most))
        return ranker, fit(ranker, scores, PATIENCE, "ranker", "likelihood")

    def distilled(self, first: Ranker, rounds: int, most: int) -> Ranker:
        """One ranker that imitates the mean of several, each trained on every list.

        A single network's order depends on its random start. The mean is better, and this serves at the cost of one.
        """
        lists = np.arange(len(self.labels))
        teachers = [first, *(Ranker(*self.shape).to(self.device) for _ in range(min(len(lists) // 2000, most - 1)))]
        for teacher in teachers:
            list(self.rounds(teacher, partial(self.loss, teacher), lists, 2 if teacher is first else rounds))
        if len(teachers) == 1:
            return first
        with torch.no_grad():
            parts = np.array_split(lists, 1 + len(lists) // 128)
            mean = torch.cat([torch.stack([self.log_chances(one, part) for one in teachers]).mean(0) for part in parts])
        student, wanted = first, mean.softmax(1).cpu()

        def loss(lists: Longs) -> Tensor:
            return -(self.pick(wanted, lists) * self.log_chances(student, lists)).sum() / len(lists)

        list(self.rounds(student, loss, lists, 6))
        return student

    def for_raw_features(self, ranker: Ranker) -> Ranker:
        """A copy whose first layers take in the standardisation, so that serving need not do it."""
        ranker = copy.deepcopy(ranker).cpu()
        for layer, (mean, deviation) in zip(
            (ranker.candidate, ranker.direct, ranker.request), (self.scales[0], *self.scales), strict=True
        ):
            layer.weight.data /= deviation
            layer.bias.data -= layer.weight.data @ mean
        return ranker
