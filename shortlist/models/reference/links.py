"""The strongest entries of a product of sparse matrices, found without holding the product."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array

from shortlist.features.arrays import Floats, Ints, Longs, compiled, offsets

Rows = tuple[Longs, Ints, Floats]


class Links(NamedTuple):
    """Each row's strongest columns, the strongest first. Where it has too few, the rest have strength 0."""

    others: Ints  # (rows, count)
    strengths: Floats  # (rows, count)

    def matrix(self, columns: int) -> csr_array:
        real = self.strengths > 0
        return csr_array((self.strengths[real], self.others[real], offsets(real.sum(1))), (len(real), columns))


def rows_of(matrix: csr_array) -> Rows:
    matrix = matrix.tocsr()
    return matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data.astype(np.float32)


@compiled
def prune_product(left: Rows, right: Rows, row_norms: Floats, norms: Floats, shrink: float, links: Links) -> None:
    (left_starts, middles, left_weights), (right_starts, columns, right_weights) = left, right
    sums, touched = np.zeros(len(norms), np.float32), np.empty(len(norms) + 1, np.int32)
    for row in range(len(row_norms)):
        size = 0
        for step in range(left_starts[row], left_starts[row + 1]):
            for at in range(right_starts[middles[step]], right_starts[middles[step] + 1]):
                touched[size] = columns[at]
                size += sums[columns[at]] == 0
                sums[columns[at]] += max(left_weights[step] * right_weights[at], np.float32(1e-30))
        strengths = np.empty(size, np.float32)
        for place in range(size):
            strengths[place] = sums[touched[place]] / (row_norms[row] * norms[touched[place]] + shrink)
            sums[touched[place]] = 0
        for column, place in enumerate(np.argsort(-strengths)[: links.others.shape[1]]):
            links.others[row, column], links.strengths[row, column] = touched[place], strengths[place]


def strongest(left: csr_array, right: csr_array, norms: tuple[Floats, Floats], shrink: float, count: int) -> Links:
    """The `count` largest of each row of (left @ right) / (row norm × column norm + shrink)."""
    shape = left.shape[0], min(count, right.shape[1])
    links = Links(np.zeros(shape, np.int32), np.zeros(shape, np.float32))
    prune_product(rows_of(left), rows_of(right), norms[0], norms[1], float(shrink), links)
    return links


def cosines(left: csr_array, right: csr_array, shrink: float, count: int) -> Links:
    """For each row of `left`, the most alike columns of `right`."""
    norms = np.sqrt(left.power(2).sum(1), dtype=np.float32), np.sqrt(right.power(2).sum(0), dtype=np.float32)
    return strongest(left, right, norms, shrink, count)


def transitions(matrix: csr_array) -> csr_array:
    """Rows that sum to 1, or are empty."""
    return (diags_array(1 / np.maximum(matrix.sum(1), np.float32(1e-30))) @ matrix).tocsr()


def walks(matrix: csr_array, alpha: float, beta: float, count: int) -> Links:
    """Where a walk from an item to one of its users and on to an item ends. Each step's chance is raised to `alpha`."""
    to_users, to_items = transitions(matrix.T).power(alpha), transitions(matrix).power(alpha)
    popularity = matrix.sum(0).astype(np.float32)
    return strongest(to_users, to_items, (np.ones_like(popularity), popularity ** np.float32(beta)), 0, count)
