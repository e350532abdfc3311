"""Accuracy from the ranks of the relevant items, and what else can be said of a set of lists."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import comb

from shortlist.features.arrays import Doubles, Floats, Ints, Longs

SAMPLED_NEGATIVES = 100


class Ranks:
    """Question q has relevant items at ranks[starts[q] : starts[q + 1]], counted from 1, and at least one.

    Each metric is an array with a value for each question.
    """

    def __init__(self, ranks: Longs, starts: Longs) -> None:
        self.relevant = np.diff(starts)
        self.question = np.repeat(np.arange(len(self.relevant)), self.relevant)
        self.order = np.lexsort((ranks, self.question))
        self.ranks = ranks[self.order]
        self.found = np.arange(len(ranks)) - starts[self.question] + 1  # relevant items up to and with this one

    def total(self, values: np.ndarray) -> Doubles:
        return np.asarray(np.bincount(self.question, values), np.float64)

    def precision(self, k: int) -> Doubles:
        return self.total(self.ranks <= k) / k

    def recall(self, k: int) -> Doubles:
        return self.total(self.ranks <= k) / self.relevant

    def hit_rate(self, k: int) -> Doubles:
        return np.minimum(self.total(self.ranks <= k), 1)

    def ndcg(self, k: int, grades: Doubles | None = None) -> Doubles:
        """An item of grade g gains 2^g − 1. Without grades, each has grade 1."""
        gains = np.ones(len(self.ranks)) if grades is None else 2.0 ** grades[self.order] - 1
        ideal = gains[np.lexsort((-gains, self.question))]
        return self.total(gains * discount(self.ranks, k)) / self.total(ideal * discount(self.found, k))

    def average_precision(self, k: int) -> Doubles:
        return self.total((self.ranks <= k) * self.found / self.ranks) / np.minimum(self.relevant, k)

    def reciprocal_rank(self, k: int) -> Doubles:
        return self.total((self.ranks <= k) * (self.found == 1) / self.ranks)

    def beaten(self, ranked: Longs) -> Doubles:
        """For each relevant item, the share of the irrelevant ones that are ahead of it."""
        return np.asarray((self.ranks - self.found) / np.maximum(ranked - self.relevant, 1)[self.question])

    def auc(self, ranked: Longs) -> Doubles:
        return 1 - self.total(self.beaten(ranked)) / self.relevant

    def sampled(self, k: int, ranked: Longs) -> tuple[Doubles, Doubles]:
        """The hit rate and NDCG of each relevant item among 100 uniform negatives, as exact expectations.

        The number of negatives that beat it is binomial (Krichene and Rendle, 2020), so nothing need be drawn.
        """
        share, ahead = self.beaten(ranked)[:, None], np.arange(k)
        chances = comb(SAMPLED_NEGATIVES, ahead) * share**ahead * (1 - share) ** (SAMPLED_NEGATIVES - ahead)
        hits, gains = chances.sum(1), chances @ discount(ahead + 1, k)
        return self.total(hits) / self.relevant, self.total(gains) / self.relevant


def discount(ranks: Longs, k: int) -> Doubles:
    return np.asarray((ranks <= k) / np.log2(ranks + 1))


def rmse(predicted: Floats, actual: Floats) -> float:
    return float(np.sqrt(np.mean(np.square(predicted - actual), dtype=np.float64)))


def novelty(lists: Ints, matrix: csr_array) -> float:
    """The mean of −log₂ of the share of users who have the item. One more is counted, for items that nobody has."""
    return float(-np.log2((matrix.sum(0)[lists[lists >= 0]] + 1) / (matrix.shape[0] + 1)).mean())


def diversity(lists: Ints, matrix: csr_array) -> float:
    """1 minus the mean cosine between the audiences of two items in a list. Up to 1,000 lists are read."""
    lists = lists[:: 1 + len(lists) // 1000]
    row, column = np.nonzero(lists >= 0)
    items, audiences = lists[row, column], matrix.sum(0)
    weights = np.maximum(audiences[items], 1) ** -0.5
    sums = csr_array((weights, (row, items)), (len(lists), matrix.shape[1])) @ matrix.T
    # The square of a sum of unit vectors is their number plus the cosines of all ordered pairs.
    sizes = np.bincount(row)
    return float(1 - (sums.power(2).sum() - np.count_nonzero(audiences[items])) / max(sizes @ (sizes - 1), 1))


class Estimate(NamedTuple):
    mean: float
    margin: float  # half of the 95% interval

    @classmethod
    def over_users(cls, values: Doubles, users: Ints) -> "Estimate":
        """One user's questions are not independent, so their deviations are summed before they are squared."""
        deviations = np.bincount(np.unique(users, return_inverse=True)[1], values - values.mean())
        if len(deviations) < 2 or not np.ptp(values):  # No spread is no certainty: the rule of three bounds it.
            return cls(float(values.mean()), min(3 / len(deviations), 1))
        variance = deviations @ deviations / len(values) ** 2 * len(deviations) / (len(deviations) - 1)
        return cls(float(values.mean()), 1.96 * float(np.sqrt(variance)))
