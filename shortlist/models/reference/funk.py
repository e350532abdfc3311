"""Funk's matrix factorisation of known ratings."""

from typing import ClassVar, NamedTuple

import numpy as np

from shortlist.features.arrays import Floats, Ints, compiled, dot
from shortlist.models.reference.protocol import Choices, Interactions, Questions
from shortlist.models.reference.search import Searched

FACTORS, EPOCHS, FIRST_STEP, STEP_DECAY = 64, 30, 0.025, 0.93


class Side(NamedTuple):
    biases: Floats
    factors: Floats


@compiled
def sweep(user: Ints, item: Ints, residual: Floats, users: Side, items: Side, step: float, penalty: float) -> None:
    """One step of SGD for each rating."""
    p, q = users.factors, items.factors
    for at in range(len(residual)):
        u, i = user[at], item[at]
        error = np.float32(residual[at] - users.biases[u] - items.biases[i] - dot(p, u, q, i))
        move, keep = np.float32(step * error), np.float32(1 - step * penalty)
        users.biases[u], items.biases[i] = keep * users.biases[u] + move, keep * items.biases[i] + move
        for f in range(p.shape[1]):
            p[u, f], q[i, f] = keep * p[u, f] + move * q[i, f], keep * q[i, f] + move * p[u, f]


class FunkSVD(Searched):
    """μ + b_u + b_i + q·p, by SGD with a decaying step. Lists are by predicted rating."""

    grid: ClassVar = {"penalty": (0.08, 0.05, 0.12)}
    half_lives = (np.inf,)

    def bytes_needed(self, log: Interactions) -> int:
        return super().bytes_needed(log) + 16 * FACTORS * (log.world.users + log.world.items)

    def learn(self, log: Interactions, choices: Choices) -> None:
        random, (user, item, rating) = np.random.default_rng(self.seed), log.rated
        self.mean, self.range = rating.mean(), (rating.min(), rating.max())
        self.spread = rating.std() or np.float32(1)  # Steps are sized for ratings that vary by about 1.

        def side(codes: Ints, size: int) -> Side:
            factors = random.standard_normal((size, FACTORS), np.float32) * np.float32(0.03)
            factors[np.bincount(codes, minlength=size) == 0] = 0
            return Side(np.zeros(size, np.float32), factors)

        self.users, self.items = side(user, log.world.users), side(item, log.world.items)
        order = random.permutation(len(rating))
        ratings = user[order], item[order], (rating[order] - self.mean) / self.spread
        for epoch in range(EPOCHS):
            sweep(*ratings, self.users, self.items, FIRST_STEP * STEP_DECAY**epoch, float(choices["penalty"]))

    def predict(self, user: Ints, item: Ints) -> Floats:
        taste = np.einsum("nf,nf->n", self.users.factors[user], self.items.factors[item])
        residual = self.users.biases[user] + self.items.biases[item] + taste
        return np.asarray(np.clip(self.mean + self.spread * residual, *self.range))

    def affinity(self, questions: Questions) -> Floats:
        return self.users.factors[questions.user] @ self.items.factors.T + self.items.biases
