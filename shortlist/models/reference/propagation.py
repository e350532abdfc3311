"""Graph convolution over users and items. Both models share BPR's loss and its penalty on the first layer."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from shortlist.models.reference.pairwise import BPR
from shortlist.models.reference.protocol import Interactions
from shortlist.models.reference.sparse import Graph, bipartite, symmetric
from shortlist.models.towers import Dropout

LAYERS = 3


class Propagation(BPR):
    most_rounds, patience, averaged_rounds = 150, 8, 16  # Few, large steps are noisy, and a long average calms them.

    def read(self, log: Interactions) -> None:
        super().read(log)
        self.graph = Graph(symmetric(bipartite(log.matrix)))
        self.batch = max(len(log.item) // 8, 2048)  # A step costs a pass over the graph, however small its batch.


class LightGCN(Propagation):
    """The plain mean of the layers, with no weights, self-loops or non-linearity (He et al., 2020)."""

    penalty, deviation, rate, floats_per_node = 1e-4, 0.1, 0.02, 16 * 64

    def embed(self) -> Tensor:
        total: Tensor = self.nodes
        for _ in range(LAYERS):  # E + A(E + A(E + AE)) is the sum of the layers.
            total = (self.graph @ total).add(self.nodes)
        return total / (LAYERS + 1)


class NGCF(Propagation):
    """LeakyReLU((L + I) E W₁ + (LE ⊙ E) W₂), with the layers joined end to end (Wang et al., 2019)."""

    penalty, rate, floats_per_node = 1e-3, 0.01, 64 * 64

    def build(self, log: Interactions) -> None:
        super().build(log)
        self.sums, self.products = (
            nn.ModuleList(nn.Linear(self.width, self.width, bias=False) for _ in range(LAYERS)) for _ in range(2)
        )
        self.dropout = Dropout(0.1)

    def embed(self) -> Tensor:
        own: Tensor = self.nodes
        layers = [own]
        for of_sum, of_product in zip(self.sums, self.products, strict=True):
            near = self.graph @ own
            own = self.dropout(functional.leaky_relu(of_sum(near + own) + of_product(near * own), 0.2))
            layers.append(unit_rows(own))
        return torch.cat(layers, 1)


def unit_rows(values: Tensor) -> Tensor:
    """`normalize`, with half as many passes in its gradient."""
    return values * (torch.linalg.vecdot(values, values) + 1e-12).rsqrt()[:, None]  # type: ignore[no-any-return]
