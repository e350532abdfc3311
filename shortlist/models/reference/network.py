"""Models that learn by gradient steps, on the product's own loop with its weight averaging and early stopping."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import chain, count, islice
from typing import Generic

import numpy as np
import torch
from torch import Tensor, nn

from shortlist.features.arrays import Bools, Floats
from shortlist.models.loop import Average, Batch, descend, fit
from shortlist.models.reference.protocol import Choices, Interactions, Questions, Training

LEAST_STEPS = 16  # in a round, which is otherwise one pass over the events


class Network(nn.Module, ABC, Generic[Batch]):
    width, batch, rate, decay = 64, 2048, 0.01, 0.0
    most_rounds, patience, averaged_rounds = 60, 4, 1
    floats_per_node = 8 * 64  # weights, their gradient, Adam's two moments, their average and the best copy
    places_new_items = False

    @abstractmethod
    def build(self, log: Interactions) -> None:
        """Make the weights."""

    @abstractmethod
    def batches(self) -> Iterator[Batch]:
        """One pass over `self.log`."""

    @abstractmethod
    def loss(self, batch: Batch) -> Tensor: ...

    @abstractmethod
    def affinity(self, questions: Questions) -> Tensor: ...

    def read(self, log: Interactions) -> None:
        """Learn from these events from now on."""
        self.log, self.known = log, np.flatnonzero(log.counts)

    def settle(self) -> None:
        """Work out what `affinity` needs of the present weights."""

    def strangers(self, questions: Questions) -> Bools:
        """The questions of which the model knows nothing. They get the popular items."""
        return np.asarray(np.diff(self.log.starts)[questions.user] == 0)

    def bytes_needed(self, log: Interactions) -> int:
        return 128 * len(log.item) + 4 * self.floats_per_node * (log.world.users + log.world.items)

    def start(self, log: Interactions, seed: int) -> None:
        torch.manual_seed(seed)
        self.random = np.random.default_rng(seed)
        self.build(log)
        self.optimiser = torch.optim.AdamW(self.parameters(), self.rate, weight_decay=self.decay, fused=True)

    def rounds(self, log: Interactions) -> Iterator[int]:
        """Train without end. After each round the model holds its averaged weights, until the next is asked for."""
        self.read(log)
        steps = max(len(log.item) // self.batch, LEAST_STEPS)
        stream, average = (
            chain.from_iterable(self.batches() for _ in count()),
            Average(self, 1 / 8 / self.averaged_rounds),
        )
        for number in count(1):
            descend(self, [self.optimiser], self.loss, average.along(islice(stream, steps), steps // 8))
            average.swap()
            with torch.no_grad():
                self.settle()
            yield number
            average.swap()

    def fit(self, training: Training) -> Choices:
        """Stop early on the past, then go on from the best weights with everything, as the product does."""
        self.start(training.past, training.seed)
        scores = (training.judge(self) for _ in islice(self.rounds(training.past), self.most_rounds))
        best = fit(self, scores, self.patience, type(self).__name__)
        for _ in islice(self.rounds(training.everything), 1 + best // 5):
            pass
        return {"rounds": best}

    @torch.no_grad()
    def score(self, questions: Questions) -> Floats:
        scores: Floats = self.affinity(questions).numpy()
        if not self.places_new_items:
            scores[:, self.log.counts == 0] = -np.inf
        scores[self.strangers(questions)] = self.log.in_demand
        return scores
