"""Training of the two towers."""

from collections.abc import Iterator
from itertools import chain, islice

import numpy as np
import torch
from torch import Tensor, distributed, nn
from torch.nn import functional

from shortlist.features.arrays import Floats, Ints, Longs
from shortlist.features.sequences import Sequences
from shortlist.models.batches import ERAS, Batch, batches, eras_before, groups, spans
from shortlist.models.loop import Average, RowAdam, best_device, descend, fit
from shortlist.models.losses import StreamingFrequency, in_batch_softmax
from shortlist.models.recipe import Recipe
from shortlist.models.towers import ItemTower, UserTower

ROUND = 1_000_000  # events between two validations, at most
MAX_ROUNDS, UNIFORM_RIVALS = 20, 256
VALIDATION_USERS, VALIDATION_RIVALS = 5000, 20_000


class TwoTowers(nn.Module):
    tokens: Tensor
    content: Tensor

    def __init__(self, recipe: Recipe, tokens: Ints, content: Floats, vocabulary: int, situations: int) -> None:
        super().__init__()
        self.recipe, self.frequency = recipe, StreamingFrequency(len(tokens))
        self.ids = nn.Embedding.from_pretrained(torch.zeros(len(tokens), recipe.width), freeze=False, sparse=True)
        self.item_tower = ItemTower(recipe, vocabulary, content.shape[1])
        self.user_tower = UserTower(recipe, situations + ERAS)
        self.register_buffer("tokens", torch.from_numpy(tokens), persistent=False)
        self.register_buffer("content", torch.from_numpy(content), persistent=False)

    def tensor(self, array: Longs | Floats) -> Tensor:
        return torch.from_numpy(array).to(self.tokens.device)

    def embed(self, items: Tensor) -> Tensor:
        ids = self.ids(items)
        if self.training and len(self.item_tower.tokens) + self.content.shape[1] > 3:
            # Without its id now and then, an item learns to stand on its attributes, as a new item must.
            ids = ids * (torch.rand(len(items), 1, device=ids.device) >= self.recipe.id_dropout)
        return self.item_tower.forward(ids, self.tokens.index_select(0, items), self.content.index_select(0, items))

    def encode(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The vector of each position, (batch * length, width), and of each item in the pool."""
        pool = functional.pad(self.embed(self.tensor(batch.pool[1:])), (0, 0, 1, 0))
        situation = self.tensor(batch.situation)
        if self.training:  # A request may leave out its context.
            situation = situation * (torch.rand(len(situation), 1, situation.shape[2], device=pool.device) > 0.15)
        era = self.tensor(batch.era)[..., None]
        situation = torch.cat((situation, (era > 0) * (len(self.user_tower.situations) - era)), 2)
        items = pool.index_select(0, self.tensor(batch.items).flatten()).unflatten(0, batch.items.shape)
        users = self.user_tower(items, self.tensor(batch.gaps), self.tensor(batch.actions), situation, False)
        return users.flatten(0, 1), pool

    def forward(self, batch: Batch) -> Tensor:
        users, pool = self.encode(batch)
        log_q = self.frequency.update(torch.from_numpy(batch.pool[1 : batch.rivals])) * self.recipe.logq
        log_q = functional.pad(log_q, (1, 0), value=torch.inf).to(pool.device)
        seen = None
        if not self.recipe.repeats:  # No list will hold what the user has, so the towers need not push it down.
            items = self.tensor(batch.items)
            seen = (items * (items < batch.rivals))[:, None].expand(-1, items.shape[1], -1).tril().flatten(0, 1)
        asker, target, weight = self.tensor(batch.asker), self.tensor(batch.target), self.tensor(batch.weight)
        return in_batch_softmax(users, pool[: batch.rivals], log_q, asker, target, weight, seen)

    @torch.no_grad()
    def validate(self, batch: Batch, lengths: Longs) -> float:
        """The mean discounted gain of what follows each row's last position, ranked among the pool."""
        users, pool = self.encode(batch)
        last = np.arange(len(lengths)) * batch.items.shape[1] + lengths - 1
        wanted = np.isin(batch.asker, last)
        row, target = self.tensor(batch.asker[wanted] // batch.items.shape[1]), self.tensor(batch.target[wanted])
        scores = users[self.tensor(last)] @ pool.T  # (batch, pool)
        if not self.recipe.repeats:
            scores.scatter_(1, self.tensor(batch.items), -torch.inf)
        best = scores.topk(min(200, len(pool))).values.flip(1)  # rising
        ranks = best.shape[1] - torch.searchsorted(best[row], scores[row, target][:, None], right=True)[:, 0]
        gains = (ranks < best.shape[1]) / torch.log2(ranks + 2.0)
        return float(gains @ self.tensor(batch.weight[wanted]) / batch.weight[wanted].sum())


class Trainer:
    """Trains on the past until the window's score stops rising, and then goes on with everything."""

    def __init__(self, towers: TwoTowers, events: Sequences) -> None:
        recipe = self.recipe = towers.recipe
        self.towers, self.events = towers.to(best_device()), events
        self.random = np.random.default_rng(recipe.seed)
        self.rank, self.world = 0, 1
        self.step: nn.Module = towers
        if distributed.is_initialized():
            self.rank, self.world = distributed.get_rank(), distributed.get_world_size()
            self.step = nn.parallel.DistributedDataParallel(towers, broadcast_buffers=False)
        self.untrained = [weights.detach().clone() for weights in self.dense()]
        self.reset()

    def dense(self) -> list[nn.Parameter]:
        return [*self.towers.item_tower.parameters(), *self.towers.user_tower.parameters()]

    def count(self, ends: Longs) -> int:
        return int((ends - self.events.starts[:-1]).sum())

    def round_steps(self, ends: Longs) -> int:
        return max(min(self.count(ends), ROUND) // self.recipe.batch, 16)

    def reset(self) -> None:
        towers, recipe = self.towers, self.recipe
        towers.ids.weight.data.zero_()
        for weights, untrained in zip(self.dense(), self.untrained, strict=True):
            weights.data.copy_(untrained)
        self.optimisers = [
            torch.optim.AdamW(self.dense(), recipe.rate, betas=(0.9, 0.98), weight_decay=0.01, fused=True),
            RowAdam(towers.ids.weight, recipe.id_rate, recipe.id_decay),
        ]
        self.known = np.empty(0, np.int64)

    def admit(self, ends: Longs) -> None:
        """Give the items before `ends` a random id embedding. The others keep 0, and stand on their attributes."""
        edges = np.zeros(len(self.events.item) + 1, np.int32)
        np.add.at(edges, self.events.starts[:-1], 1)
        np.add.at(edges, ends, -1)
        known = np.flatnonzero(np.bincount(self.events.item[edges.cumsum(dtype=np.int32)[:-1] > 0]))
        new = np.setdiff1d(known, self.known)
        noise = self.random.standard_normal((len(new), self.recipe.width), np.float32) * np.float32(0.03)
        self.towers.ids.weight.data[self.towers.tensor(new)] = self.towers.tensor(noise)
        self.known = known

    def stream(self, ends: Longs, since: Longs | None = None) -> Iterator[Batch]:
        """Pass after pass over the events before `ends`. Each process takes its share of every group."""
        eras = eras_before(self.events, ends)
        while True:
            rows = spans(self.events.starts, ends, self.recipe.length, self.random)
            if since is not None:
                rows = rows[rows[:, 2] > since[rows[:, 0]]]
            parts = groups(rows, self.recipe.batch, self.random)
            parts = [part[self.rank % len(part) :: self.world] for part in parts]
            yield from batches(
                self.events, eras, parts, self.known, UNIFORM_RIVALS, self.random.spawn(self.world)[self.rank]
            )

    def validation(self) -> list[tuple[Batch, Longs]]:
        """Some users' first visits in the window."""
        starts, cuts = self.events.starts, self.events.cuts[0]
        users = np.flatnonzero((cuts < starts[1:]) & (cuts > starts[:-1]))
        users = self.random.permutation(users)[:VALIDATION_USERS]
        rows = np.stack((users, np.maximum(cuts + 1 - self.recipe.length, starts[:-1])[users], cuts[users] + 1), 1)
        parts = groups(rows, 16 * self.recipe.batch, self.random) if len(rows) else []
        eras = np.zeros(len(self.events.item), np.uint8)
        made = batches(self.events, eras, parts, self.known, min(3 * len(self.known), VALIDATION_RIVALS), self.random)
        return [(batch, part[:, 2] - part[:, 1]) for batch, part in zip(made, parts, strict=True)]

    def learn_past(self) -> None:
        cuts = self.events.cuts[0]
        self.admit(cuts)
        past = self.count(cuts)
        self.steps = self.round_steps(cuts)
        stream, checks = self.stream(cuts), self.validation()
        average = Average(self.towers, 1 / 16)

        most = min(self.recipe.budget // (self.steps * self.recipe.batch), MAX_ROUNDS)

        def rounds() -> Iterator[float]:
            for _ in range(most):
                steps = average.along(islice(stream, self.steps), self.steps // 8)
                descend(self.towers, self.optimisers, self.step, steps)
                with average.applied():
                    total = sum(self.towers.validate(*check) * len(check[1]) for check in checks)
                    yield total / max(sum(len(lengths) for _, lengths in checks), 1)

        self.rounds = fit(self.towers, rounds(), max(2, past // ROUND // 4), "towers", "NDCG")
        spent = self.rounds * self.steps * self.recipe.batch
        self.overfits = self.rounds < most - 1 and 4 * past < spent < self.recipe.budget * 0.7

    def learn_window(self, window: int) -> None:
        """Take in one more window: by turns everything so far, and the histories that reach into it."""
        since, ends = self.events.cuts[window - 1 : window + 1]
        if (since == ends).all():
            return
        steps = self.rounds * self.round_steps(since) // 3
        streams = [self.stream(ends), self.stream(ends, since)]
        if self.overfits:  # Towers that know the past by heart learn little from more, so these start again.
            self.reset()
            steps, streams = (
                (self.rounds + 1) * self.steps * self.count(ends) // self.count(self.events.cuts[0]),
                streams[:1],
            )
        self.admit(ends)
        average, steps = Average(self.towers, 0.1), max(steps, 16)
        mixed = islice(chain.from_iterable(zip(*streams, strict=True)), steps)
        descend(self.towers, self.optimisers, self.step, average.along(mixed, max(steps // 64, 1)))
        average.swap()
