"""Neural collaborative filtering (He et al., 2017)."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from shortlist.features.arrays import Longs
from shortlist.models.reference.network import Network
from shortlist.models.reference.protocol import Interactions, Questions, World
from shortlist.models.reference.sampling import Pairs, pairs
from shortlist.models.reference.sparse import dots, lookup
from shortlist.models.towers import small_embedding

NEGATIVES, WIDTH = 4, 32
PAIRS_AT_ONCE = 16_384  # Scoring stays in the processor's cache.


class Product(nn.Module):
    """h · (p ⊙ q)."""

    def __init__(self, world: World) -> None:
        super().__init__()
        self.users, self.items = small_embedding(world.users, WIDTH, 0.03), small_embedding(world.items, WIDTH, 0.03)
        self.weights, self.bias = nn.Parameter(torch.ones(WIDTH)), nn.Parameter(torch.zeros(()))

    def forward(self, users: Longs, items: Longs) -> Tensor:
        items = np.broadcast_to(items, (len(users), items.shape[1])).copy()
        return dots(lookup(self.users, users) * self.weights, self.items, np.arange(len(users)), items) + self.bias


class Perceptron(nn.Module):
    """An MLP on [p; q]. Its first layer is applied to each half, so that a user's half serves all items."""

    def __init__(self, world: World) -> None:
        super().__init__()
        self.users, self.items = small_embedding(world.users, WIDTH, 0.03), small_embedding(world.items, WIDTH, 0.03)
        self.of_user, self.of_item = nn.Linear(WIDTH, 2 * WIDTH), nn.Linear(WIDTH, 2 * WIDTH, bias=False)
        self.rest = nn.Sequential(nn.ReLU(True), nn.Linear(2 * WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, 1))

    def forward(self, users: Longs, items: Longs) -> Tensor:
        joined = self.of_user(lookup(self.users, users))[:, None] + self.of_item(lookup(self.items, items))
        logits: Tensor = self.rest(joined)[..., 0]
        return logits


class NeuMF(Network[Pairs]):
    """Both parts with separate tables. One output layer over their joined features is the sum of their logits."""

    kinds: ClassVar[tuple[type[Product | Perceptron], ...]] = Product, Perceptron
    batch, decay = 1024, 0.1

    def build(self, log: Interactions) -> None:
        self.parts = nn.ModuleList(kind(log.world) for kind in self.kinds)

    def forward(self, users: Longs, items: Longs) -> Tensor:
        """(users,) and (users or 1, n) to logits, (users, n)."""
        return torch.stack([part(users, items) for part in self.parts]).sum(0)

    def batches(self) -> Iterator[Pairs]:
        return pairs(self.log, self.batch, NEGATIVES, self.random)

    def loss(self, batch: Pairs) -> Tensor:
        logits = self.forward(*batch)
        return functional.binary_cross_entropy_with_logits(logits, torch.eye(1, 1 + NEGATIVES).expand_as(logits))

    def affinity(self, questions: Questions) -> Tensor:
        users, items = questions.user.astype(np.int64), np.arange(questions.world.items)[None]
        parts = np.array_split(items, 1 + min(len(users) * items.size // PAIRS_AT_ONCE, items.size - 1), axis=1)
        return torch.cat([self.forward(users, part) for part in parts], 1)


class GMF(NeuMF):
    kinds = (Product,)


class NCF(NeuMF):
    kinds = (Perceptron,)
