"""The knowledge graph attention network (Wang et al., 2019). Its entities are the values of the items' attributes."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn
from torch.nn import functional

from shortlist.features.arrays import Longs
from shortlist.models.reference.links import transitions
from shortlist.models.reference.pairwise import BPR, bpr_loss
from shortlist.models.reference.propagation import unit_rows
from shortlist.models.reference.protocol import Interactions
from shortlist.models.reference.sampling import Pairs
from shortlist.models.reference.sparse import Graph, dots, lookup
from shortlist.models.towers import Dropout, small_embedding

LAYERS, RELATION_WIDTH, TRIPLES = 2, 32, 2048


class KGAT(BPR):
    """Nodes are users, items and attribute values. Relations are "has" and each attribute, in both directions."""

    penalty, floats_per_node, places_new_items = 1e-3, 48 * 64, True

    def build(self, log: Interactions) -> None:
        world, width = log.world, self.width
        relations = 2 * (1 + len(np.unique(world.token_fields[1:])))
        self.nodes = small_embedding(world.users + world.items + len(world.token_fields), width, self.deviation)
        self.shifts = small_embedding(relations, RELATION_WIDTH, self.deviation)
        self.projections = nn.Parameter(torch.randn(relations, width, RELATION_WIDTH) / width**0.5)
        self.sums, self.products = (
            nn.ModuleList(nn.Linear(width, width, bias=False) for _ in range(LAYERS)) for _ in range(2)
        )
        self.dropout = Dropout(0.1)

    def read(self, log: Interactions) -> None:
        super().read(log)
        world, self.batch = log.world, max(len(log.item) // 8, 2048)
        (user, owned), (item, place) = log.matrix.nonzero(), world.item_tokens.nonzero()
        token = world.item_tokens[item, place]
        described, field = np.stack((item, world.items + token)) + world.users, world.token_fields[token]
        forward = [np.stack((user, world.users + owned)), *(described[:, field == one] for one in np.unique(field))]
        # For each relation, (2, edges): heads and tails.
        self.edges: list[Longs] = [edges.astype(np.int64) for pair in forward for edges in (pair, pair[::-1])]

    @torch.no_grad()
    def attend(self) -> None:
        """π(h, r, t) = (W_r e_t) · tanh(W_r e_h + e_r), with a softmax over each head's edges."""
        logits = []
        for (heads, tails), projection, shift in zip(self.edges, self.projections, self.shifts, strict=False):
            projected = self.nodes @ projection
            logits.append(dots((projected + shift).tanh(), projected, heads, tails[:, None])[:, 0])
        weights = torch.cat(logits).clamp(-30, 30).exp().numpy()
        self.graph = Graph(transitions(csr_array((weights, np.concatenate(self.edges, 1)), (len(self.nodes),) * 2)))

    def embed(self) -> Tensor:
        """The bi-interaction aggregator, with the layers joined end to end."""
        own: Tensor = self.nodes
        layers = [own]
        for of_sum, of_product in zip(self.sums, self.products, strict=True):
            near = self.graph @ own
            own = functional.leaky_relu(of_sum(own + near)) + functional.leaky_relu(of_product(own * near))
            layers.append(unit_rows(own := self.dropout(own)))
        return torch.cat(layers, 1)

    def translation_loss(self) -> Tensor:
        """TransR on some edges of one relation: W_r e_h + e_r should be nearer to the true tail than to another."""
        relation = int(self.random.integers(len(self.edges)))
        edges, (true, other) = (
            self.edges[relation],
            self.random.integers(len(self.edges[relation][0]), size=(2, TRIPLES)),
        )
        triples = np.stack((*edges[:, true], edges[1, other]))
        head, tail, wrong = lookup(self.nodes, triples) @ self.projections[relation]
        moved = head + self.shifts[relation]
        return bpr_loss((moved - wrong).square().sum(1) - (moved - tail).square().sum(1))

    def batches(self) -> Iterator[Pairs]:
        self.attend()  # Once a pass and outside the gradient, as the authors do.
        return super().batches()

    def loss(self, batch: Pairs) -> Tensor:
        return super().loss(batch) + self.translation_loss()

    def settle(self) -> None:
        self.attend()
        super().settle()
