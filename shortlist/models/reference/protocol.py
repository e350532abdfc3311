"""What a reference model learns from, what it is asked, and what it must be able to do."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, runtime_checkable

import numpy as np
from scipy.sparse import csr_array

from shortlist.data.schema import FIRST_TIME
from shortlist.features.arrays import Floats, Ints, Longs, offsets

Choices = dict[str, float]  # the settings that validation chose, by name


@dataclass(frozen=True)
class World:
    """All that is known of users and items besides their events. Token 0 is padding."""

    item_tokens: Ints  # (items, width)
    item_content: Floats  # (items, width)
    token_fields: Ints  # (tokens,), the attribute that each item token comes from
    context_tokens: Ints  # (contexts, width)
    user_tokens: Ints  # (users, width), numbered after the contexts' tokens
    repeats: bool  # whether a list may hold what the user already has

    @property
    def users(self) -> int:
        return len(self.user_tokens)

    @property
    def items(self) -> int:
        return len(self.item_tokens)

    def situations(self, user: Ints, context: Ints) -> Longs:
        return np.concatenate((self.context_tokens[context], self.user_tokens[user]), axis=-1, dtype=np.int64)


@dataclass(frozen=True)
class Interactions:
    """Events by user and then by time. A user's events at one time are one visit."""

    world: World
    user: Ints
    item: Ints
    time: Longs
    context: Ints
    rating: Floats  # NaN for an event that is no rating

    @cached_property
    def starts(self) -> Longs:
        """User u has the events from starts[u] to starts[u + 1]."""
        return offsets(np.bincount(self.user, minlength=self.world.users))

    @cached_property
    def counts(self) -> Floats:
        return np.bincount(self.item, minlength=self.world.items).astype(np.float32)

    @cached_property
    def in_demand(self) -> Floats:
        """What a model falls back on: counts in the latest tenth of the events if they have times, or else in all."""
        since = np.quantile(self.time, 0.9, method="lower")
        if since < FIRST_TIME:
            return self.counts
        latest = np.bincount(self.item[self.time >= since], minlength=self.world.items)
        return np.asarray(latest + self.counts / (self.counts.max() + 1), np.float32)

    @cached_property
    def matrix(self) -> csr_array:
        """(users, items): 1 where the user has the item."""
        shape = self.world.users, self.world.items
        return csr_array((np.ones(len(self.user), bool), (self.user, self.item)), shape).astype(np.float32)

    @cached_property
    def rated(self) -> tuple[Ints, Ints, Floats]:
        known = ~np.isnan(self.rating)
        return self.user[known], self.item[known], self.rating[known]


@dataclass(frozen=True)
class Questions:
    """Requests in time order. Request q has the history from starts[q] to starts[q + 1], oldest first."""

    world: World
    user: Ints
    at: Longs
    context: Ints
    starts: Longs
    item: Ints
    age: Longs  # how many of the user's visits came after each event
    meanwhile: tuple[Longs, Ints]  # the times and items of everybody's events since training, up to the last request

    def profiles(self, half_life: float) -> csr_array:
        """(questions, items): each history, with an event's weight halved for every `half_life` visits since."""
        weights = np.exp2(-self.age / half_life).astype(np.float32)
        kept = weights > 1e-3
        shape = len(self.user), self.world.items
        return csr_array((weights[kept], self.item[kept], np.append(0, kept.cumsum())[self.starts]), shape)


@dataclass(frozen=True)
class Training:
    """A model tunes itself on `past`, and then learns `everything`. Neither holds an event of the test."""

    past: Interactions
    everything: Interactions
    judge: Callable[["Model"], float]  # a score on the events that `past` lacks; higher is better
    seed: int


class Model(Protocol):
    def bytes_needed(self, log: Interactions) -> int:
        """A generous estimate of the memory that `fit` takes."""

    def fit(self, training: Training) -> Choices: ...

    def score(self, questions: Questions) -> Floats:
        """(questions, items), higher for a better item."""


@runtime_checkable
class RatingModel(Model, Protocol):
    def predict(self, user: Ints, item: Ints) -> Floats:
        """The rating that each of these users would give the item beside it."""
