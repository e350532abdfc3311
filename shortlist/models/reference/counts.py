"""The counting baselines."""

from typing import ClassVar

import numpy as np

from shortlist.data.schema import FIRST_TIME
from shortlist.features.arrays import Doubles, Floats, Ints, Longs
from shortlist.models.reference.protocol import Choices, Interactions, Questions
from shortlist.models.reference.search import Searched

HOUR = 3600e6


class Popular(Searched):
    """Each item's events of all time."""

    half_lives = (np.inf,)

    def learn(self, log: Interactions, choices: Choices) -> None:
        self.counts = log.counts

    def affinity(self, questions: Questions) -> Floats:
        return np.tile(self.counts, (len(questions.user), 1))


class Trending(Searched):
    """Counts that halve every so many hours, kept up to the moment of each request. Without times they never fade."""

    grid: ClassVar = {"hours": (168, 1, 6, 24, 720)}
    half_lives = (np.inf,)

    def learn(self, log: Interactions, choices: Choices) -> None:
        self.until, self.items = log.time.max(), log.world.items
        self.halving = choices["hours"] * HOUR if self.until > FIRST_TIME else np.inf
        self.counts = self.faded(log.time, log.item, self.until)

    def faded(self, time: Longs, item: Ints, now: int) -> Doubles:
        return np.asarray(np.bincount(item, np.exp2((time - now) / self.halving), self.items), np.float64)

    def affinity(self, questions: Questions) -> Floats:
        (time, item), counts, counted, then = questions.meanwhile, self.counts, 0, self.until
        scores = np.empty((len(questions.user), self.items), np.float32)
        for row, reached in enumerate(time.searchsorted(questions.at)):
            if reached > counted:
                new, now = slice(counted, reached), time[reached - 1]
                counts = counts * np.exp2((then - now) / self.halving) + self.faded(time[new], item[new], now)
                counted, then = reached, now
            scores[row] = counts
        return scores


class Repeat(Searched):
    """The user's own items by decayed count."""

    half_lives = (np.inf, 64, 16, 4, 1)

    def learn(self, log: Interactions, choices: Choices) -> None:
        """All that this model knows comes with the question."""

    def affinity(self, questions: Questions) -> Floats:
        return np.asarray(questions.profiles(self.half_life).toarray())
