"""Maximum inner product search as nearest neighbour search (Bachrach et al., 2014).

With e' = [e, √(M² − ‖e‖²)] and q' = [q, 0], ‖q' − e'‖² = ‖q‖² + M² − 2 q·e. Only the last term depends on the item, so
the nearest item is the one with the largest inner product.
"""

import numpy as np

from shortlist.features.arrays import Floats


def augment_items(vectors: Floats) -> Floats:
    squares = np.einsum("ij,ij->i", vectors, vectors)
    return np.column_stack((vectors, np.sqrt(squares.max(initial=0) - squares)))


def augment_queries(vectors: Floats) -> Floats:
    queries = np.zeros((len(vectors), vectors.shape[1] + 1), np.float32)
    queries[:, :-1] = vectors
    return queries
