"""The model's side of a request: gather candidates, compute their features, and score them.

A rebuild calls the same steps to make the ranker's training lists, so a feature cannot differ between the two.
"""

from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Self

import numpy as np

from shortlist.data.schema import NO_KEYS, Attributes, UserRecord, keys_of
from shortlist.engine import sources
from shortlist.engine.graphs import SIMILAR, TREND, load_ranker
from shortlist.engine.query import RETRIEVER, SOURCES, TRENDING, Query, Scored
from shortlist.engine.sources import Sieve
from shortlist.engine.state import State
from shortlist.features.arrays import Bits, Bools, Floats, Ints, Longs, frozen
from shortlist.features.candidates import candidate_features
from shortlist.features.evidence import Evidence, weigh_evidence
from shortlist.features.request import request_features
from shortlist.features.visitor import Visitor, read_visitor, tower_inputs
from shortlist.index.search import Index

NO_ROWS, NO_SCORES = np.empty(0, np.int32), np.zeros(1, np.float32)
EXACT_SCORING = 50_000  # rows that a narrow filter may leave and still have them all scored by the towers


@dataclass(slots=True)
class Request:
    """What the stages of one request share. It is valid until the next request starts."""

    visitor: Visitor
    evidence: Evidence
    sieve: Sieve
    context: Ints
    situation: Longs  # (1, 1, tokens), of the context and the user's attributes
    personal: bool
    user: Floats
    retrieved: Ints
    best: Floats  # the tower scores of `retrieved`


class Recommender(State):
    """Not thread-safe: requests share scratch memory."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.index, self.ranker = Index.load(folder / "index.faiss"), load_ranker(folder, self.spec)
        self.quotas = np.array(self.spec.quotas, np.int32)
        self.stamp, self.timings = 0, dict[str, float]()
        self.no_situation = self.situation({}, {})

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(folder)

    def recommend(
        self, query: Query, allowed: Bools, want: int, exclude: Ints = NO_ROWS, extra: Ints = NO_ROWS
    ) -> Scored:
        """Scored candidates that all qualify, and at least `want` of them if that many do."""
        start = perf_counter()
        request = self.open(query, allowed, exclude)
        encoded = perf_counter()
        rows, proposers = self.gather(request, want, extra)
        gathered = perf_counter()
        features = self.features(request, rows)
        described = perf_counter()
        scores = self.score(request, features)
        self.timings = {
            "tower": encoded - start,
            "retrieve": gathered - encoded,
            "features": described - gathered,
            "rank": perf_counter() - described,
        }
        return Scored(rows, scores, proposers)

    def rank(self, query: Query, rows: Ints) -> Floats:
        """Scores for rows that the caller brings."""
        request = self.open(query, np.ones(self.size, bool))
        request.personal |= self.spec.ranks_given
        return self.score(request, self.features(request, self.given(request, rows), given=True))

    def similar(self, row: int, allowed: Bools, want: int, exclude: Ints = NO_ROWS) -> Scored:
        request = self.open(Query(UserRecord(), [self.item_id(row)], repeats=False), allowed, exclude)
        request.user = 10 * self.directions(np.array([row], np.int32))[0]
        rows, proposers = self.gather(request, want, NO_ROWS, np.maximum(self.quotas, 200))
        return Scored(rows, SIMILAR(*self.features(request, rows)), proposers)

    def because(self, query: Query, rows: Ints) -> list[list[int]]:
        """For each row, up to three of the person's latest items that are linked to it or much like it."""
        latest = np.array(list(dict.fromkeys(self.visitor(query).items[:200].tolist()))[:50], np.int32)
        ties = np.maximum(self.directions(rows) @ self.directions(latest).T - 0.3, 0)  # (rows, latest)
        for column, (start, end) in enumerate(self.items.links[latest]):
            row, link = np.nonzero(rows[:, None] == self.links.others[start:end])
            ties[row, column] += self.links.strengths[start:end][link].max(1) / 255
        ties += 2 * (rows[:, None] == latest)
        ties *= 0.98 ** np.arange(len(latest))
        return [[int(latest[place]) for place in np.argsort(-tie)[:3] if tie[place] > 0] for tie in ties]

    def warm(self) -> None:
        """Load all compiled code, so that the first request is as quick as any."""
        nothing, everything = np.zeros(self.size, bool), np.ones(self.size, bool)
        query = Query(UserRecord(), [self.item_id(0)])
        self.recommend(query, nothing, 1)
        self.recommend(query, everything, 1, extra=np.zeros(1, np.int32))
        self.similar(0, everything, 1)
        self.because(query, np.zeros(1, np.int32))
        self.observe([])

    def visitor(self, query: Query) -> Visitor:
        history = keys_of(query.history) if query.history else NO_KEYS
        known = self.table, self.items.keys, self.clock, self.signals
        return read_visitor(*known, frozen(query.record.events), frozen(query.record.impressions), history, query.at)

    def situation(self, context: Attributes, attributes: Attributes) -> tuple[Ints, Longs]:
        """The context's tokens, and those joined with the user's."""
        contexts, users = self.spec.encoders["contexts"], self.spec.encoders["users"]
        tokens = contexts.tokens(context)
        joined = tokens + [token and token + len(contexts.vocabulary) for token in users.tokens(attributes)]
        return np.array(tokens, np.int32), np.array([[joined]], np.int64)

    def open(self, query: Query, allowed: Bools, exclude: Ints = NO_ROWS) -> Request:
        """Read the person, rule out what they must not get, and run the user tower."""
        record, visitor, spec = query.record, self.visitor(query), self.spec
        self.stamp += 1
        sieve = Sieve(allowed, self.stamps, self.stamp)
        repeats = self.repeats if query.repeats is None else query.repeats
        seen, older = (visitor.disliked, NO_KEYS) if repeats else (visitor.seen, record.older)
        for banned in seen, exclude, *(self.rows_of(keys) for keys in (record.blocked, older) if len(keys)):
            if len(banned):
                sources.ban(sieve, banned)
        described = query.context or record.attributes
        context, situation = self.situation(query.context, record.attributes) if described else self.no_situation
        personal = len(visitor.items) > 0 or len(visitor.shown) > 0 or bool(described and situation.any())
        history = tower_inputs(visitor, self.items.vectors, spec.length or 8, spec.longest_gap)
        evidence = weigh_evidence(visitor, self.items, self.links, self.live, self.places)
        user = self.towers.user(*history, situation)
        return Request(visitor, evidence, sieve, context, situation, personal, user, NO_ROWS, NO_SCORES)

    def retrieve(self, request: Request, count: int, depth: int = 0) -> None:
        """Search the index, and beside it the items that are newer than the index."""
        depth = depth or count + (0 if self.repeats else min(len(request.visitor.seen), count))
        rows = self.index.search(request.user[None, :-1], int(depth))[0].astype(np.int32)
        if len(self.fresh):
            rows = np.concatenate((rows[~np.isin(rows, self.fresh, kind="table")], self.fresh))
        request.retrieved, request.best = sources.nearest(rows, self.items.vectors, request.user, request.sieve, count)

    def proposals(self, request: Request, quotas: Ints) -> tuple[Ints, ...]:
        known = request.evidence, self.items, self.live, request.visitor.now, request.sieve
        return sources.propose(request.retrieved, *known, quotas, self.places[-1])

    def gather(
        self, request: Request, want: int, extra: Ints = NO_ROWS, quotas: Ints | None = None
    ) -> tuple[Ints, Bits]:
        """Candidates and their sources. Where filters leave too few, look further, and at last at every item."""
        if quotas is None:
            quotas = self.quotas if request.personal else self.trending_quotas
        if want > quotas.max():
            quotas = np.where(quotas > 0, np.int32(want), quotas)
        count, sieve = int(quotas[RETRIEVER]), request.sieve
        if count:
            self.retrieve(request, count)
        proposals = self.proposals(request, quotas)
        extra = extra[sources.qualifying(sieve, extra)] if len(extra) else extra
        rows, proposers = sources.merge(proposals, extra, self.places[-1])
        if (
            len(rows) - len(extra) >= want
            and len(request.retrieved) >= count // 2
            and (count or len(proposals[TRENDING]) >= want)
        ):
            return rows, proposers

        pool = sources.all_qualifying(sieve, self.size)
        if count and len(pool) > EXACT_SCORING:
            self.retrieve(request, count, depth=2 * count * self.size // len(pool) + len(request.visitor.seen))
        if count and (len(pool) <= EXACT_SCORING or len(request.retrieved) < count // 2):
            request.retrieved, request.best = sources.nearest(pool, self.items.vectors, request.user, sieve, count)
        wider = list(self.proposals(request, quotas))
        more = max(want, int(quotas[TRENDING]))
        wider[TRENDING] = sources.trending(pool, self.items.counts, self.live, request.visitor.now, sieve, more)
        return sources.merge(tuple(wider), extra, self.places[-1])

    def given(self, request: Request, rows: Ints) -> Ints:
        """The caller's rows as candidates. Their tower scores are judged against the best in the index."""
        self.retrieve(request, int(self.quotas[RETRIEVER]))
        return rows

    def score(self, request: Request, features: tuple[Floats, Floats, Longs]) -> Floats:
        """Someone of whom nothing is known gets what is trending."""
        return (self.ranker if request.personal and len(features[0]) else TREND)(*features)

    @property
    def trending_quotas(self) -> Ints:
        return np.array([100 * (source == TRENDING) for source in range(len(SOURCES) - 1)], np.int32)

    def features(self, request: Request, rows: Ints, given: bool = False) -> tuple[Floats, Floats, Longs]:
        """All that a scorer reads: the features of each candidate and of the request, and the situation's tokens."""
        visitor, evidence, known = request.visitor, request.evidence, (self.items, self.live)
        asked = rows, visitor, evidence, request.user, request.best, request.context
        return (
            candidate_features(*asked, *known, self.rarity, self.token_sums),
            request_features(visitor, len(evidence.own.items) - 1, request.best, given, *known),
            request.situation,
        )
