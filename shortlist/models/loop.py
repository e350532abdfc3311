"""The training loop that every model shares: rounds of steps, weight averaging and early stopping."""

import copy
import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import torch
from torch import Tensor, nn

log = logging.getLogger(__name__)
Batch = TypeVar("Batch")


def best_device() -> torch.device:
    return torch.device("cuda", torch.cuda.current_device()) if torch.cuda.is_available() else torch.device("cpu")


def descend(
    model: nn.Module, optimisers: list[torch.optim.Optimizer], loss: Callable[[Batch], Tensor], batches: Iterable[Batch]
) -> None:
    """One step for each batch."""
    model.train()
    for batch in batches:
        model.zero_grad()
        loss(batch).backward()
        for optimiser in optimisers:
            optimiser.step()
    model.eval()


class Average:
    """A moving average of a model's weights. It scores better than the last weights, and needs no rate schedule."""

    def __init__(self, model: nn.Module, rate: float) -> None:
        self.rate, self.updates = rate, 0
        self.live = [weights.data for weights in model.parameters()]
        self.mean = [weights.clone() for weights in self.live]

    def update(self) -> None:
        self.updates += 1
        for mean, live in zip(self.mean, self.live, strict=True):
            mean.lerp_(live, max(self.rate, 4 / (3 + self.updates)))

    def along(self, batches: Iterable[Batch], every: int) -> Iterator[Batch]:
        """Pass batches on, and update after every few."""
        for count, batch in enumerate(batches, 1):
            yield batch
            if count % every == 0:
                self.update()

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Lend the model the averaged weights."""
        self.swap()
        yield
        self.swap()

    def swap(self) -> None:
        for mean, live in zip(self.mean, self.live, strict=True):
            kept = live.clone()
            live.copy_(mean)
            mean.copy_(kept)


def fit(model: nn.Module, rounds: Iterable[float], patience: int, name: str, measure: str = "score") -> int:
    """Leave the model with the weights of its best round, and return that round's number.

    `rounds` trains the model as it is read, and yields a validation score after each round. Higher is better.
    """
    best, best_round, kept = -float("inf"), 0, None
    for number, score in enumerate(rounds, 1):
        log.info("  %s, round %d: validation %s %.4f", name, number, measure, score)
        if score > best:
            best, best_round, kept = score, number, None  # Free the last copy before making the next.
            kept = copy.deepcopy(model.state_dict())
        elif number - best_round >= patience:
            break
    if kept is not None:
        model.load_state_dict(kept)
    return best_round


class RowAdam(torch.optim.Optimizer):
    """Adaptive steps on the rows that a sparse gradient names. A dense step over a million rows is far too slow."""

    def __init__(self, table: Tensor, rate: float, decay: float) -> None:
        super().__init__([table], {})
        self.table, self.rate, self.decay = table, rate, decay
        self.squares, self.turns = torch.zeros(2, len(table), device=table.device)

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        assert self.table.grad is not None
        rows, gradient = self.table.grad._indices()[0], self.table.grad._values()
        turns = self.turns[rows] + 1
        squares = self.squares[rows].lerp(gradient.square().mean(1), turns.reciprocal().clamp(min=0.002))
        self.turns[rows], self.squares[rows] = turns, squares
        change = gradient * (squares + 1e-20).rsqrt()[:, None] + self.decay * self.table.index_select(0, rows)
        self.table.index_add_(0, rows, change, alpha=-self.rate)
