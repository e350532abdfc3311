"""Models in which users and items are nodes with vectors, trained to put an item above a negative."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from shortlist.models.reference.network import Network
from shortlist.models.reference.protocol import Interactions, Questions
from shortlist.models.reference.sampling import Pairs, pairs
from shortlist.models.reference.sparse import dots, lookup
from shortlist.models.towers import small_embedding


def bpr_loss(margins: Tensor) -> Tensor:
    """−log σ(positive − negative). Taking the log of the sigmoid would lose the gradient far below zero."""
    return -functional.logsigmoid(margins).mean()


class BPR(Network[Pairs]):
    """A dot product with the BPR loss (Rendle et al., 2009).

    With `candidates` above 1, each negative is the highest scored of that many: a hard negative.
    """

    penalty, deviation = 0.01, 0.03

    def __init__(self, candidates: int = 1) -> None:
        super().__init__()
        self.candidates = candidates

    def build(self, log: Interactions) -> None:
        self.nodes = small_embedding(log.world.users + log.world.items, self.width, self.deviation)

    def embed(self) -> Tensor:
        """(nodes, width): users first, then items."""
        return self.nodes

    def batches(self) -> Iterator[Pairs]:
        return pairs(self.log, self.batch, self.candidates, self.random, by_user=True)

    def loss(self, batch: Pairs) -> Tensor:
        vectors, users, items = self.embed(), batch[0], batch[1] + self.log.world.users
        scores = dots(vectors, vectors, users, items)  # (pairs, 1 + candidates)
        hardest, place = scores[:, 1:].max(1)
        used = np.concatenate((users, items[:, 0], items[np.arange(len(items)), 1 + place.numpy()]))
        uses = torch.from_numpy(np.bincount(used, minlength=len(self.nodes))).float()
        squares: Tensor = uses @ torch.linalg.vecdot(self.nodes, self.nodes)
        return bpr_loss(scores[:, 0] - hardest) + squares * (self.penalty / 2 / len(users))

    def settle(self) -> None:
        self.vectors = self.embed().clone()

    def affinity(self, questions: Questions) -> Tensor:
        items = self.vectors.narrow(0, questions.world.users, questions.world.items)
        return lookup(self.vectors, questions.user.astype(np.int64)) @ items.T
