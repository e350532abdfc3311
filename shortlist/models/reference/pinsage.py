"""PinSage (Ying et al., 2018): vectors for items alone, from their features and those of their neighbours."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn
from torch.nn import functional

from shortlist.features.arrays import Bools, Longs
from shortlist.models.reference.links import Links, transitions, walks
from shortlist.models.reference.network import Network
from shortlist.models.reference.propagation import unit_rows
from shortlist.models.reference.protocol import Choices, Interactions, Questions, Training
from shortlist.models.reference.search import HALF_LIVES
from shortlist.models.reference.sparse import Graph, dots
from shortlist.models.towers import small_embedding

LAYERS, NEIGHBOURS, REACH, MARGIN, EASY_NEGATIVES, NEAR = 2, 10, 200, 0.3, 8, 5


class PinSage(Network[Longs]):
    """Two items are related if a user took them within a few events. A user is the sum of their items' vectors.

    An item's id is one of its features. Now and then it trains without id and neighbours, as a new item has none.
    """

    batch, rate, floats_per_node, places_new_items = 8192, 0.005, 48 * 64, True
    half_life: float = 4

    def build(self, log: Interactions) -> None:
        world, width = log.world, self.width
        item, place = world.item_tokens.nonzero()
        tokens = np.ones(len(item)), (item, world.item_tokens[item, place])
        self.bags = Graph(csr_array(tokens, (world.items, len(world.token_fields))))
        self.ids, self.tokens = (
            small_embedding(world.items, width, 0.1),
            small_embedding(len(world.token_fields), width, 0.03),
        )
        self.content = nn.Linear(world.item_content.shape[1], width)
        self.messages = nn.ModuleList(nn.Linear(width, width) for _ in range(LAYERS))
        self.updates = nn.ModuleList(nn.Linear(2 * width, width) for _ in range(LAYERS))
        self.out = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width, bias=False))

    def read(self, log: Interactions) -> None:
        """The walks' visit counts are computed exactly. Each item comes first among its own, and is skipped."""
        super().read(log)
        self.reached = walks(log.matrix, 1, 0, REACH)
        nearest = Links._make(part[:, 1 : 1 + NEIGHBOURS] for part in self.reached)
        self.importance = Graph(transitions(nearest.matrix(log.world.items)))

    def embed(self) -> Tensor:
        seasoned = torch.from_numpy(self.log.counts > 0)[:, None]
        if self.training:
            seasoned = seasoned & (torch.rand(seasoned.shape) > 0.15)
        content = self.content(torch.from_numpy(self.log.world.item_content))
        own = self.ids * seasoned + self.bags @ self.tokens + content
        for message, update in zip(self.messages, self.updates, strict=True):
            pooled = (self.importance @ message(own).relu()) * seasoned
            own = unit_rows(update(torch.cat((own, pooled), 1)).relu()) * self.width**0.5
        return unit_rows(self.out(own))

    def batches(self) -> Iterator[Longs]:
        """Rows of a query item, a related one, a hard negative from the far end of its walks, and easy negatives."""
        log, random = self.log, self.random
        for events in np.array_split(random.permutation(len(log.item)), max(len(log.item) // self.batch, 1)):
            later = np.minimum(events + random.integers(1, NEAR + 1, len(events)), log.starts[log.user[events] + 1] - 1)
            query, easy = log.item[events], random.choice(self.known, (len(events), 1 + EASY_NEGATIVES))
            depth = self.reached.others.shape[1]
            far = query, random.integers(depth // 2, depth, len(events))
            hard = np.where(self.reached.strengths[far] > 0, self.reached.others[far], easy[:, 0])
            yield np.column_stack((query, log.item[later], hard, easy[:, 1:]))

    def loss(self, batch: Longs) -> Tensor:
        vectors = self.embed()
        scores = dots(vectors, vectors, batch[:, 0], batch[:, 1:])  # (pairs, 1 + negatives)
        return functional.relu(scores[:, 1:] - scores[:, :1] + MARGIN).mean()

    def settle(self) -> None:
        self.vectors = self.embed()

    def fit(self, training: Training) -> Choices:
        """Each round is judged at every half-life, and the best of all is kept."""
        outcomes = []

        def judge(_: object) -> float:
            for half_life in HALF_LIVES:
                self.half_life = half_life
                outcomes.append((training.judge(self), half_life))
            return max(outcomes[-len(HALF_LIVES) :])[0]

        choices = super().fit(Training(training.past, training.everything, judge, training.seed))
        self.half_life = max(outcomes)[1]
        return choices | ({"half_life": self.half_life} if np.isfinite(self.half_life) else {})

    def strangers(self, questions: Questions) -> Bools:
        return np.asarray(np.diff(questions.starts) == 0)

    def affinity(self, questions: Questions) -> Tensor:
        return torch.from_numpy(questions.profiles(self.half_life) @ self.vectors.numpy()) @ self.vectors.T
