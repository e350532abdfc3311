"""Self-attention over a history."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from shortlist.features.arrays import Bools, Longs
from shortlist.models.reference.protocol import Interactions, Questions
from shortlist.models.reference.sequential import Sequential, Spans
from shortlist.models.reference.sparse import lookup
from shortlist.models.towers import Dropout, small_embedding

BLOCKS, HEADS = 2, 2


class Block(nn.Module):
    def __init__(self, width: int, dropout: Dropout) -> None:
        super().__init__()
        self.before_attention, self.before_mlp, self.dropout = nn.LayerNorm(width), nn.LayerNorm(width), dropout
        self.project, self.merge = nn.Linear(width, 3 * width, bias=False), nn.Linear(width, width)
        self.mlp = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))

    def forward(self, states: Tensor, visible: Tensor | None) -> Tensor:
        """Each position attends to the `visible` ones, or else to itself and those before it."""
        projected = self.project(self.before_attention(states)).unflatten(2, (3, HEADS, -1))
        queries, keys, values = projected.permute(2, 0, 3, 1, 4)  # each (batch, heads, length, width / heads)
        mixed = functional.scaled_dot_product_attention(queries, keys, values, visible, is_causal=visible is None)
        states = states + self.dropout(self.merge(mixed.transpose(1, 2).flatten(2)))
        return torch.add(states, self.dropout(self.mlp(self.before_mlp(states))))


class SASRec(Sequential):
    """Causal attention with learned positions and one table of items (Kang and McAuley, 2018), on a softmax loss."""

    lengths = 50, 128  # The usual user's number of events, kept within these, is how many the model reads.

    def build(self, log: Interactions) -> None:
        super().build(log)
        self.length = int(np.clip(np.median(np.diff(log.starts)), *self.lengths))
        self.positions, self.out = small_embedding(self.length, self.width, 0.03), nn.LayerNorm(self.width)
        self.blocks = nn.ModuleList(Block(self.width, self.dropout) for _ in range(BLOCKS))

    def attend(self, embedded: Tensor, visible: Tensor | None) -> Tensor:
        states: Tensor = self.dropout(embedded * self.width**0.5)
        for block in self.blocks:
            states = block(states, visible)
        normal: Tensor = self.out(states)
        return normal

    def forward(self, before: Longs, situations: Longs) -> Tensor:
        return self.attend(lookup(self.items, before) + self.positions[: before.shape[1]], None)


class BERT4Rec(SASRec):
    """Attention in both directions, trained to fill in masked items (Sun et al., 2019). Token 0 is the mask."""

    lengths, masked_share, most_rounds, patience = (20, 20), 0.3, 100, 8

    def fill(self, tokens: Longs, real: Bools) -> Tensor:
        """Positions count back from each row's end, where a request's mask stands."""
        positions = np.maximum(real.sum(1, keepdims=True) - 1 - np.arange(real.shape[1]), 0)
        embedded = lookup(self.items, tokens) + lookup(self.positions, positions)
        return self.attend(embedded, torch.from_numpy(real)[:, None, None])

    def loss(self, batch: Spans) -> Tensor:
        real = batch.tokens > 0
        masked = real & (self.random.random(real.shape) < self.masked_share)
        masked[np.arange(len(real)), real.sum(1) - 1] = True
        return self.contrast(self.fill(batch.tokens * ~masked, real), batch.tokens, masked)

    def affinity(self, questions: Questions) -> Tensor:
        before, last = self.latest(questions)
        tokens = np.pad(before[:, 1:], ((0, 0), (0, 1)))  # The oldest token makes room for the mask.
        states = self.fill(tokens, np.arange(tokens.shape[1]) <= last[:, None])
        return states[np.arange(len(last)), last] @ self.items[1:].T
