"""Linear models with a closed form."""

from typing import ClassVar

import numpy as np
from scipy.linalg import lapack
from scipy.sparse.linalg import svds

from shortlist.features.arrays import Floats
from shortlist.models.reference.protocol import Choices, Interactions, Questions
from shortlist.models.reference.search import Searched

EASE_ITEMS = 12_500  # The inverse takes cubic time, so rarer items than these are left to popularity.


class EASE(Searched):
    """B = I − P / diag(P), where P = (XᵀX + λI)⁻¹ (Steck, 2019)."""

    grid: ClassVar = {"penalty": (300, 60, 1500)}

    def bytes_needed(self, log: Interactions) -> int:
        return super().bytes_needed(log) + 20 * min(int(np.count_nonzero(log.counts)), EASE_ITEMS) ** 2

    def learn(self, log: Interactions, choices: Choices) -> None:
        self.covered = np.argsort(-log.counts, kind="stable")[: min(np.count_nonzero(log.counts), EASE_ITEMS)]
        matrix = log.matrix[:, self.covered]
        gram = (matrix.T @ matrix).toarray(order="F")
        gram[np.diag_indices_from(gram)] += choices["penalty"]
        inverse = lapack.spotri(lapack.spotrf(gram, overwrite_a=True)[0], overwrite_c=True)[0].T
        inverse += np.tril(inverse, -1).T  # LAPACK fills one triangle.
        inverse /= -inverse.diagonal()
        np.fill_diagonal(inverse, 0)
        self.weights = inverse

    def affinity(self, questions: Questions) -> Floats:
        scores = np.zeros((len(questions.user), questions.world.items), np.float32)
        scores[:, self.covered] = questions.profiles(self.half_life)[:, self.covered] @ self.weights
        return scores


class SVD(Searched):
    """A history projected onto the matrix's leading right singular vectors (Cremonesi et al., 2010)."""

    grid: ClassVar = {"factors": (32, 8, 16, 64, 128)}
    factors: Floats  # (items, factors), the strongest first

    def bytes_needed(self, log: Interactions) -> int:
        return super().bytes_needed(log) + 4096 * (log.world.users + log.world.items)

    def learn(self, log: Interactions, choices: Choices) -> None:
        count = min(int(choices["factors"]), min(log.matrix.shape) - 1)
        _, strengths, factors = svds(log.matrix, count, rng=np.random.default_rng(self.seed))
        factors = factors[np.argsort(-strengths)].T
        self.factors = np.ascontiguousarray(np.where(factors.sum(0) < 0, -factors, factors))

    def affinity(self, questions: Questions) -> Floats:
        return np.asarray(questions.profiles(self.half_life) @ self.factors @ self.factors.T)
