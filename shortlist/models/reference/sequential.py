"""Models that read a history and have no table of users. They train on spans cut as the product's towers cut them."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from shortlist.features.arrays import Bools, Longs
from shortlist.models.batches import groups, spans
from shortlist.models.losses import StreamingFrequency, in_batch_softmax
from shortlist.models.reference.network import Network
from shortlist.models.reference.protocol import Interactions, Questions
from shortlist.models.reference.sparse import lookup
from shortlist.models.towers import Dropout, small_embedding

UNIFORM_RIVALS = 256


class Spans(NamedTuple):
    """Rows of events, padded on the right. An item's token is its code plus 1, and token 0 stands for no item."""

    before: Longs  # (batch, length), the token before each event
    tokens: Longs  # (batch, length), 0 in padding
    situations: Longs  # (batch, length or 1, tokens)


class Sequential(Network[Spans]):
    length, batch, rate = 50, 1024, 0.003

    def build(self, log: Interactions) -> None:
        self.items = small_embedding(log.world.items + 1, self.width, 0.03)
        self.frequency = StreamingFrequency(log.world.items + 1)
        # The fewer events an item has, the more dropout it takes not to learn them by heart.
        per_item = len(log.item) / np.count_nonzero(log.counts)
        self.dropout = Dropout(float(np.interp(np.log(per_item), np.log([15, 250]), [0.5, 0.1])))

    @abstractmethod
    def forward(self, before: Longs, situations: Longs) -> Tensor:
        """(batch, length, width): a vector at each position, for the item that comes there."""

    def batches(self) -> Iterator[Spans]:
        log = self.log
        for rows in groups(spans(log.starts, log.starts[1:], self.length, self.random), self.batch, self.random):
            user, first, end = rows.T[:, :, None]
            places = first + np.arange((end - first).max())
            events = np.minimum(places, end - 1)
            before = np.where(events > log.starts[user], log.item[events - 1] + 1, 0).astype(np.int64)
            tokens = np.where(places < end, log.item[events] + 1, 0).astype(np.int64)
            yield Spans(before, tokens, log.world.situations(log.user[events], log.context[events]))

    def loss(self, batch: Spans) -> Tensor:
        return self.contrast(self.forward(batch.before, batch.situations), batch.tokens, batch.tokens > 0)

    def contrast(self, states: Tensor, tokens: Longs, asked: Bools) -> Tensor:
        """The product's sampled softmax at the `asked` positions. The rivals are their items and some uniform ones."""
        pool = np.unique(np.concatenate(([0], tokens[asked], self.random.choice(self.known, UNIFORM_RIVALS) + 1)))
        log_q = functional.pad(self.frequency.update(torch.from_numpy(pool[1:])), (1, 0), value=torch.inf)
        places = torch.from_numpy(pool.searchsorted(tokens * np.isin(tokens, pool)))
        # Where a list never holds what the user has, the earlier items of a row are no negatives.
        earlier = places[:, None].expand(-1, places.shape[1], -1).tril(-1)[torch.from_numpy(asked)]
        pairs = torch.arange(len(earlier)), places[torch.from_numpy(asked)], torch.ones(len(earlier))
        users, seen = lookup(states.flatten(0, 1), np.flatnonzero(asked)), None if self.log.world.repeats else earlier
        return in_batch_softmax(users, lookup(self.items, pool), log_q, *pairs, seen)

    def latest(self, questions: Questions) -> tuple[Longs, Longs]:
        """The last `length` tokens of each history, which opens with token 0, and the place of the last of them."""
        first, end = questions.starts[:-1, None], questions.starts[1:, None]
        places = np.maximum(end - self.length, first - 1) + np.arange(min((end - first).max() + 1, self.length))
        tokens = np.append(questions.item + 1, 0)[np.where((first <= places) & (places < end), places, -1)]
        return tokens.astype(np.int64), (places < end).sum(1) - 1

    def strangers(self, questions: Questions) -> Bools:
        return np.zeros(len(questions.user), bool)

    def affinity(self, questions: Questions) -> Tensor:
        before, last = self.latest(questions)
        states = self.forward(before, questions.world.situations(questions.user, questions.context)[:, None])
        return states[np.arange(len(last)), last] @ self.items[1:].T


class GRU4Rec(Sequential):
    """A GRU with a ranking loss (Hidasi et al., 2016), in the stronger "max" form (Hidasi and Karatzoglou, 2018)."""

    length, rate = 20, 0.01

    def __init__(self, kind: Literal["bpr", "top1"] = "bpr") -> None:
        super().__init__()
        self.kind = kind

    def build(self, log: Interactions) -> None:
        super().build(log)
        self.gru = nn.GRU(self.width, self.width, batch_first=True)

    def forward(self, before: Longs, situations: Longs) -> Tensor:
        states: Tensor = self.dropout(self.gru(self.dropout(lookup(self.items, before)))[0])
        return states

    def contrast(self, states: Tensor, tokens: Longs, asked: Bools) -> Tensor:
        """Negatives are other rows' targets and uniform items. Each counts by its softmax share of the negatives."""
        states, targets = lookup(states.flatten(0, 1), np.flatnonzero(asked)), tokens[asked]
        rivals = np.concatenate((self.random.choice(targets, 32), self.random.choice(self.known, 96) + 1))
        negatives = states @ lookup(self.items, rivals).T  # (events, rivals)
        margins = (states * lookup(self.items, targets)).sum(1, keepdim=True) - negatives
        shares = negatives.masked_fill(torch.from_numpy(targets[:, None] == rivals), -1e4).softmax(1)
        if self.kind == "top1":
            return (shares * ((-margins).sigmoid() + negatives.square().sigmoid())).sum(1).mean()
        penalty = 0.1 * (shares * negatives.square()).sum(1)
        return (penalty - ((shares * margins.sigmoid()).sum(1) + 1e-12).log()).mean()


class YouTubeDNN(Sequential):
    """The mean of the recent items and the embedded context, through an MLP (Covington et al., 2016)."""

    length, rate = 12, 0.005

    def build(self, log: Interactions) -> None:
        super().build(log)
        width, tokens = self.width, max(log.world.context_tokens.max(), log.world.user_tokens.max())
        self.situations = small_embedding(int(tokens) + 1, width, 0)
        self.mlp = nn.Sequential(nn.Linear(2 * width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width))

    def forward(self, before: Longs, situations: Longs) -> Tensor:
        running = functional.normalize(torch.ones(before.shape[1], before.shape[1]).tril(), p=1)
        means = running @ self.dropout(lookup(self.items, before)) * self.width**0.5
        situation = lookup(self.situations, situations).sum(2).expand_as(means)
        states: Tensor = self.mlp(torch.cat((means, situation), 2))
        return states
