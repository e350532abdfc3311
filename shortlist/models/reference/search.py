"""Models that learn in one go, and the small search for their settings."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

from shortlist.features.arrays import Floats
from shortlist.models.reference.protocol import Choices, Interactions, Questions, Training

Grid = Mapping[str, Sequence[float]]
HALF_LIVES = (np.inf, 16, 4, 1)


class Searched(ABC):
    """Tries one setting at a time, from the first value of each, and keeps a value that validates better."""

    grid: ClassVar[Grid] = {}
    # Plain neighbour and linear models weigh a whole history alike. Letting it fade can double their score.
    half_lives: ClassVar[Sequence[float]] = HALF_LIVES
    half_life: float

    @abstractmethod
    def learn(self, log: Interactions, choices: Choices) -> None: ...

    @abstractmethod
    def affinity(self, questions: Questions) -> Floats: ...

    def bytes_needed(self, log: Interactions) -> int:
        return 64 * len(log.item)

    def fit(self, training: Training) -> Choices:
        self.seed = training.seed
        choices = {name: values[0] for name, values in self.grid.items()}
        best = self.trial(training, choices)
        for name, values in self.grid.items():
            for value in values[1:]:
                if (outcome := self.trial(training, choices | {name: value}))[0] > best[0]:
                    best, choices[name] = outcome, value
        self.study(training.everything, choices)
        self.half_life = best[1]
        return choices | ({"half_life": self.half_life} if np.isfinite(self.half_life) else {})

    def trial(self, training: Training, choices: Choices) -> tuple[float, float]:
        """The best validation score of these settings, and the half-life that gave it."""
        self.study(training.past, choices)
        outcomes = []
        for half_life in self.half_lives:
            self.half_life = half_life
            outcomes.append((training.judge(self), half_life))
        return max(outcomes)

    def study(self, log: Interactions, choices: Choices) -> None:
        self.filler = log.in_demand * np.float32(1e-20)
        self.learn(log, choices)

    def score(self, questions: Questions) -> Floats:
        """Items of which the model has no opinion come in order of popularity, as they would in any real list."""
        return self.affinity(questions) + self.filler
