"""The two towers. An item is its id plus its attributes; a user is causal attention over the history."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from shortlist.features.clock import GAP_BUCKETS
from shortlist.features.signals import ACTIONS
from shortlist.models.recipe import Recipe

TAPS = 3


class Dropout(nn.Module):
    """Dropout that cuts its masks from one long random strip. Drawing them afresh costs a CPU a third of a step."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate, self.strip = rate, torch.empty(0)

    def forward(self, values: Tensor) -> Tensor:
        if not self.training or not self.rate:
            return values
        size = values.numel()
        if len(self.strip) < 4 * size:
            self.strip = functional.dropout(values.new_ones(8 * size), self.rate)
        start = int(torch.randint(len(self.strip) - size, ()))
        return values * self.strip[start : start + size].view(values.shape)


def small_embedding(count: int, width: int, deviation: float) -> nn.Parameter:
    return nn.Parameter(torch.randn(count, width) * deviation)


class ItemTower(nn.Module):
    """The embedding of an item's id comes from outside, as only a batch's rows of that table are trained."""

    def __init__(self, recipe: Recipe, vocabulary: int, content: int) -> None:
        super().__init__()
        self.tokens = small_embedding(vocabulary + 1, recipe.width, 0.03)
        self.content = small_embedding(content, recipe.width, 0.03)

    def forward(self, ids: Tensor, tokens: Tensor, content: Tensor) -> Tensor:
        """(items, width), (items, tokens) and (items, content) to (items, width).

        The last coordinate of the sum is the log of the vector's norm, which gives popularity a place. It becomes
        0, and so leaves room for the coordinate that the index adds.
        """
        if self.training:
            bag = functional.embedding_bag(tokens, self.tokens, mode="sum")
        else:  # The same sum, slower to train through, but ONNX has no working form of the bag.
            bag = functional.embedding(tokens, self.tokens).sum(1)
        summed = ids + bag + content @ self.content
        return functional.pad(functional.normalize(summed[:, :-1]) * summed[:, -1:].mul(0.5).tanh().exp(), (0, 1))


class Block(nn.Module):
    """Attention, then an MLP. A deep tower's blocks also mix in each position's predecessors and gate the attention."""

    def __init__(self, recipe: Recipe, dropout: Dropout) -> None:
        super().__init__()
        width, self.heads, self.dropout, deep = recipe.width, recipe.heads, dropout, recipe.blocks > 1
        self.before_attention, self.before_mlp = nn.LayerNorm(width), nn.LayerNorm(width)
        self.query, self.key_value = nn.Linear(width, width), nn.Linear(width, 2 * width, bias=False)
        self.taps = nn.ParameterList(torch.zeros(width) for _ in range(TAPS * deep))
        self.gate, self.merge = nn.Linear(width, width) if deep else None, nn.Linear(width, width)
        self.mlp = nn.Sequential(nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width))

    def forward(self, states: Tensor, bias: Tensor, first: int) -> Tensor:
        """The next states of the positions from `first` on."""
        normal = self.before_attention(states)  # (batch, length, width)
        if self.taps:
            padded = functional.pad(normal, (0, 0, TAPS, 0))
            for back, tap in enumerate(self.taps, 1):
                normal = normal + padded[:, TAPS - back : -back] * (4 * tap)
        keys, values = self.key_value(normal).unflatten(2, (2, self.heads, -1)).permute(2, 0, 3, 1, 4)
        queries = self.query(normal[:, first:]).unflatten(2, (self.heads, -1)).transpose(1, 2)
        mixed = functional.scaled_dot_product_attention(queries, keys, values, bias[:, :, first:])
        mixed = mixed.transpose(1, 2).flatten(2)
        if self.gate:
            mixed = 2 * mixed * self.gate(normal[:, first:]).sigmoid()
        states = states[:, first:] + self.dropout(self.merge(mixed))
        return states + self.dropout(self.mlp(self.before_mlp(states)))  # type: ignore[no-any-return]


class UserTower(nn.Module):
    """There is no embedding of the user's id, so a new user works from the first event."""

    bias: Tensor

    def __init__(self, recipe: Recipe, situations: int) -> None:
        super().__init__()
        width = recipe.width
        self.scale, self.dropout = recipe.scale, Dropout(recipe.dropout)
        self.gaps, self.actions = small_embedding(GAP_BUCKETS, width, 0), small_embedding(ACTIONS, width, 0)
        self.situations = small_embedding(situations + 1, width, 0)
        self.blocks = nn.ModuleList(Block(recipe, self.dropout) for _ in range(recipe.blocks))
        self.out = nn.LayerNorm(width)
        # Order comes from a penalty on distance, steep in the first head and nearly flat in the last.
        distance = torch.arange(recipe.length)[:, None] - torch.arange(recipe.length)  # (length, length)
        slopes = torch.logspace(0, -2, recipe.heads)[None, :, None, None] / 2
        self.register_buffer("bias", (-slopes * distance).masked_fill(distance < 0, -1e4), persistent=False)

    def forward(
        self, items: Tensor, gaps: Tensor, actions: Tensor, situation: Tensor, last_only: bool = True
    ) -> Tensor:
        """The user's vector after the last position, or after each.

        `items` is (batch, length, width). `gaps`, to each position's next visit, and `actions` are (batch, length).
        `situation` has the tokens of that visit's context and of the user: (batch, positions asked for, tokens).
        """
        length = items.shape[1]
        states = items * items.shape[2] ** 0.5
        states = (
            self.dropout(states) + functional.embedding(gaps, self.gaps) + functional.embedding(actions, self.actions)
        )
        bias = self.bias[:, :, :length, :length]
        for depth, block in enumerate(self.blocks, 1):
            states = block(states, bias, -1 if last_only and depth == len(self.blocks) else 0)
        states = self.out(states) + functional.embedding(situation, self.situations, padding_idx=0).sum(2)
        return functional.normalize(states, dim=2) * self.scale
