"""Sparse products with gradients. Torch's own copy a row for every edge, which takes most of a step on a CPU."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from scipy.sparse import block_array, csr_array, diags_array
from torch import Tensor
from torch.nn import functional

from shortlist.features.arrays import Floats, Longs, compiled, dot
from shortlist.models.reference.links import rows_of


class Graph:
    """A fixed sparse matrix. `graph @ values` sums each node's neighbours by their edges' weights."""

    def __init__(self, matrix: csr_array) -> None:
        self.rows, self.columns = ([torch.from_numpy(part) for part in rows_of(side)] for side in (matrix, matrix.T))

    def __matmul__(self, values: Tensor) -> Tensor:
        return spread(values, self)


def weighted_sums(rows: list[Tensor], values: Tensor) -> Tensor:
    starts, neighbours, weights = rows
    return functional.embedding_bag(
        neighbours, values.detach().contiguous(), starts[:-1].int(), mode="sum", per_sample_weights=weights
    )


class Spread(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor, graph: Graph) -> Tensor:
        context.graph = graph
        return weighted_sums(graph.rows, values)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return weighted_sums(context.graph.columns, gradient), None


spread: Callable[[Tensor, Graph], Tensor] = Spread.apply


def bipartite(matrix: csr_array) -> csr_array:
    """The adjacency matrix of all nodes, users first and then items."""
    return block_array([[None, matrix], [matrix.T, None]], format="csr")


def symmetric(adjacency: csr_array) -> csr_array:
    """D^-½ A D^-½."""
    scale = diags_array(np.maximum(adjacency.sum(1), 1) ** -0.5)
    return scale @ adjacency @ scale


@compiled
def pair_dots(left: Floats, right: Floats, rows: Longs, others: Longs) -> Floats:
    products = np.empty(others.shape, np.float32)
    for at, place in np.ndindex(others.shape):
        products[at, place] = dot(left, int(rows[at]), right, int(others[at, place]))
    return products


@compiled
def pair_gradients(left: Floats, right: Floats, rows: Longs, others: Longs, gradient: Floats) -> tuple[Floats, Floats]:
    to_left, to_right = np.zeros_like(left), np.zeros_like(right)
    for at, place in np.ndindex(others.shape):
        row, other, weight = rows[at], others[at, place], gradient[at, place]
        for column in range(left.shape[1]):
            to_left[row, column] += weight * right[other, column]
        for column in range(left.shape[1]):
            to_right[other, column] += weight * left[row, column]
    return to_left, to_right


class Dots(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, left: Tensor, right: Tensor, rows: Longs, others: Longs) -> Tensor:
        context.inputs = left.detach().contiguous().numpy(), right.detach().contiguous().numpy(), rows, others
        return torch.from_numpy(pair_dots(*context.inputs))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None, None]:
        left, right, rows, others = context.inputs
        to_left, to_right = pair_gradients(left, right, rows, others, gradient.contiguous().numpy())
        return torch.from_numpy(to_left), torch.from_numpy(to_right), None, None


dot_pairs: Callable[[Tensor, Tensor, Longs, Longs], Tensor] = Dots.apply


def dots(left: Tensor, right: Tensor, rows: Longs, others: Longs) -> Tensor:
    """left[rows[n]] · right[others[n, m]], as (n, m)."""
    return dot_pairs(left, right, np.ascontiguousarray(rows, np.int64), np.ascontiguousarray(others, np.int64))


def lookup(table: Tensor, codes: Longs) -> Tensor:
    """table[codes], with a much quicker gradient."""
    return table.index_select(0, torch.from_numpy(codes.ravel())).view(*codes.shape, table.shape[1])
