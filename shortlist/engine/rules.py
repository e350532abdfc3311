"""A scenario's rules, put in terms of the catalogue's rows."""

import math
import time

import numpy as np

from shortlist.engine.filters import Filters
from shortlist.engine.query import Scored
from shortlist.engine.recommender import Recommender
from shortlist.engine.select import Caps
from shortlist.features.arrays import Bools, Ints
from shortlist.lists import RecommendRequest
from shortlist.scenarios import Scenario

REQUEST_FIELDS = ("k", "repeats", "personalize", "diversity", "explain", "attributes", "record_impressions")
LIFTED = 100  # items of each boost that are candidates whatever the user's taste
POOL_SHARE, SMALLEST_POOL = 0.1, 50  # the least shown items, which exploring draws from
SPARE_DRAWS = 16  # since the user may have seen some of those drawn
REFRESH_SECONDS = 5


def with_defaults(request: RecommendRequest, scenario: Scenario) -> RecommendRequest:
    """A field that the request gives wins. Exclusions and contexts add up."""
    fields = {name: getattr(scenario, name) for name in REQUEST_FIELDS if name not in request.model_fields_set}
    fields["exclude"] = scenario.exclude + (request.exclude or [])
    fields["context"] = scenario.context | (request.context or {})
    return request.model_copy(update=fields)


class Rules:
    """Looks at the whole catalogue once, and is used until `is_current` says otherwise."""

    def __init__(self, name: str, scenario: Scenario, filters: Filters, model: Recommender) -> None:
        place, self.catalogue = f"scenarios.{name}", filters.catalogue
        self.scenario, self.revision, self.made = scenario, self.catalogue.revision, time.monotonic()
        self.allowed = filters.allowed(scenario.filter, f"{place}.filter")
        self.limits = [(self.catalogue.column(on, f"{place}.caps.{on}"), most) for on, most in scenario.caps.items()]
        self.boosts = [
            (filters.allowed(boost.filter, f"{place}.boosts.{n}.filter"), np.float32(math.log(boost.factor)))
            for n, boost in enumerate(scenario.boosts)
        ]
        self.random = np.random.default_rng()
        self.lifted = self.pool = np.empty(0, np.int32)
        if self.boosts or scenario.explore:
            self.exposure = model.exposure()
            lifted = [self.extremes(mask & self.allowed, LIFTED, -1) for mask, lift in self.boosts if lift > 0]
            self.lifted = np.unique(np.concatenate([self.lifted, *lifted]))
        if scenario.explore:
            size = max(SMALLEST_POOL, int(POOL_SHARE * np.count_nonzero(self.allowed)))
            self.pool = self.extremes(self.allowed, size, 1)

    def is_current(self) -> bool:
        return self.revision == self.catalogue.revision and time.monotonic() < self.made + REFRESH_SECONDS

    def extremes(self, mask: Bools, count: int, sign: int) -> Ints:
        """The least shown rows, or with a negative sign the most shown. Chance breaks ties."""
        rows = np.flatnonzero(mask).astype(np.int32)
        if len(rows) <= count:
            return rows
        return rows[
            (sign * self.exposure[rows] + self.random.random(len(rows), np.float32)).argpartition(count)[:count]
        ]

    def caps(self) -> Caps | None:
        return Caps(self.limits) if self.limits else None

    def boosted(self, candidates: Scored) -> Scored:
        scores = candidates.scores
        for mask, lift in self.boosts:
            scores = np.where(mask[candidates.rows], scores + lift, scores)
        return Scored(candidates.rows, scores, candidates.sources)

    def explore(self, k: int, allowed: Bools) -> tuple[Ints, int]:
        """Rows to try, drawn with a lean to the least shown, and how many slots they get."""
        if not self.scenario.explore:
            return self.pool, 0
        slots = min(k, int(self.scenario.explore * k + self.random.random()))
        rows = self.pool[self.random.choice(len(self.pool), min(len(self.pool), 1000), replace=False)]
        rows = rows[allowed[rows]]
        turns = self.random.exponential(1 + self.exposure[rows]).argsort()
        return rows[turns[: 2 * slots + SPARE_DRAWS if slots else 0]], slots
