"""Graph convolutional matrix completion (van den Berg et al., 2017)."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn
from torch.nn import functional

from shortlist.features.arrays import Floats, Ints, Longs
from shortlist.models.reference.network import Network
from shortlist.models.reference.protocol import Interactions, Questions
from shortlist.models.reference.sparse import Graph, dots, lookup
from shortlist.models.towers import Dropout

MAX_LEVELS, BASES, HIDDEN, DROPOUT = 11, 2, 64, 0.6


class GCMC(Network[Longs]):
    """Each rating level is a kind of edge with weights of its own. A bilinear decoder gives each level's chance."""

    width, floats_per_node = 32, 12 * MAX_LEVELS * HIDDEN

    def build(self, log: Interactions) -> None:
        ratings, nodes = log.rated[2], log.world.users + log.world.items
        self.levels = np.unique(ratings)
        if len(self.levels) > MAX_LEVELS:
            self.levels = np.unique(np.quantile(ratings, np.linspace(0, 1, MAX_LEVELS), method="nearest"))
        self.weights = nn.Parameter(torch.randn(len(self.levels), nodes, HIDDEN) * 0.03)
        self.dense, self.dropout = nn.Linear(HIDDEN, self.width), Dropout(DROPOUT)
        self.bases = nn.Parameter(torch.randn(BASES, self.width, self.width) / self.width**0.5)
        self.mix = nn.Linear(BASES, len(self.levels))

    def read(self, log: Interactions) -> None:
        super().read(log)
        (user, item, rating), nodes = log.rated, self.weights.shape[1]
        level = np.digitize(rating, (self.levels[1:] + self.levels[:-1]) / 2)
        self.edges: Longs = np.stack((user, item + log.world.users, level), 1)  # (ratings, 3)
        self.batch = max(len(log.item) // 8, 2048)
        heads, tails = self.edges[:, :2].T.ravel(), self.edges[:, 1::-1].T.ravel()
        degrees = np.bincount(heads, minlength=nodes)
        scale, columns = (degrees[heads] * degrees[tails]) ** -0.5, np.tile(level, 2) * nodes + tails
        self.graph = Graph(csr_array((scale, (heads, columns)), (nodes, len(self.levels) * nodes)))

    def embed(self) -> Tensor:
        """A level's weights are the sum of those up to it, and dropout silences all of a node's messages at once."""
        levels = len(self.levels)
        weights = (torch.ones(levels, levels).tril() @ self.weights.flatten(1)).view_as(self.weights)
        messages = weights * self.dropout(torch.ones(weights.shape[1], 1))
        vectors: Tensor = self.dense(self.dropout((self.graph @ messages.flatten(0, 1)).relu()))
        return vectors

    def logits(self, vectors: Tensor, users: Longs, items: Longs) -> Tensor:
        """uᵀ Q_r v for each pair and level, where each Q_r is a mix of a few shared matrices."""
        logits: Tensor = self.mix(
            torch.cat([dots(side, vectors, users, items[:, None]) for side in vectors @ self.bases], 1)
        )
        return logits

    def expected(self, logits: Tensor) -> Tensor:
        return logits.softmax(-1) @ torch.from_numpy(self.levels)

    def batches(self) -> Iterator[Longs]:
        order = self.random.permutation(len(self.edges))
        return (self.edges[part] for part in np.array_split(order, max(len(order) // self.batch, 1)))

    def loss(self, batch: Longs) -> Tensor:
        logits = self.logits(self.embed(), batch[:, 0], batch[:, 1])
        return functional.cross_entropy(logits, torch.from_numpy(batch[:, 2]))

    def settle(self) -> None:
        self.vectors = self.embed()

    @torch.no_grad()
    def predict(self, user: Ints, item: Ints) -> Floats:
        logits = self.logits(self.vectors, user.astype(np.int64), item.astype(np.int64) + self.log.world.users)
        return self.expected(logits).numpy()

    def affinity(self, questions: Questions) -> Tensor:
        users, items = lookup(self.vectors, questions.user.astype(np.int64)), self.vectors[questions.world.users :]
        return self.expected(self.mix((users @ self.bases @ items.T).permute(1, 2, 0)))
