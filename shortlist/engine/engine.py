"""The path of a request, free of HTTP: query, filters, candidates and their scores, select, answer."""

import logging
import random
from collections.abc import Mapping, Sequence
from pathlib import Path
from time import perf_counter

import numpy as np

from shortlist.data.schema import NO_KEYS, Attributes, Event, UserRecord
from shortlist.engine.catalogue import Catalogue
from shortlist.engine.cursor import MAX_PAGED, read_cursor, write_cursor
from shortlist.engine.filters import Filters
from shortlist.engine.query import Query, Scored, source_names
from shortlist.engine.recommender import Recommender
from shortlist.engine.rules import Rules
from shortlist.engine.select import joined, select
from shortlist.errors import NotFoundError
from shortlist.features.arrays import Bools, Ints
from shortlist.lists import (
    ItemList,
    ListedItem,
    RankRequest,
    Reason,
    RecommendRequest,
    SimilarRequest,
    microseconds,
    now,
)
from shortlist.scenarios import Scenario

log = logging.getLogger(__name__)

NO_ITEMS = np.empty(0, np.int32)


class Engine:
    """One version and its live catalogue. Not thread-safe: one thread at a time."""

    def __init__(self, version: str, folder: Path, scenarios: Mapping[str, Scenario]) -> None:
        self.version, self.scenarios = version, scenarios
        self.model = Recommender.load(folder)
        self.catalogue = Catalogue(folder / "items.arrow")
        self.filters = Filters(self.catalogue)
        self.given_items = self.model.given_items
        self.kept_rules: dict[str, Rules] = {}
        self.timings: dict[str, float] = {}  # seconds by stage of the last `recommend`

    def recommend(self, request: RecommendRequest, record: UserRecord) -> ItemList:
        """`request` already holds its scenario's defaults: see `rules.with_defaults`."""
        started = perf_counter()
        query = query_of(request, record, request.repeats)
        given = read_cursor(request.cursor) if request.cursor else NO_KEYS
        k = min(request.k, MAX_PAGED - len(given))

        allowed = self.filters.allowed(request.filter)
        exclude = self.known_rows(request.exclude)
        if len(given):
            exclude = np.concatenate([exclude, known(self.model.rows_of(given))])
        filtered = perf_counter()

        if request.scenario is None:
            # One more than the page tells whether there is a next one.
            candidates = self.model.recommend(query, allowed, k + 1, exclude)
            page = select(candidates, k, None, request.diversity, self.model.directions)
        else:
            candidates, page = self.under_rules(self.rules(request.scenario), query, allowed, exclude, k, request)

        answer = self.answer(page)
        if len(page.rows) < len(candidates.rows) and len(given) + len(page.rows) < MAX_PAGED:
            answer.cursor = write_cursor(given.tobytes() + self.model.keys.take(page.rows).tobytes())
        rest = perf_counter() - filtered - sum(self.model.timings.values())
        self.timings = {"filter": filtered - started, **self.model.timings, "select": rest}
        if request.explain:
            self.explain(answer, page, query)
        return answer

    def under_rules(
        self, rules: Rules, query: Query, allowed: Bools, exclude: Ints, k: int, request: RecommendRequest
    ) -> tuple[Scored, Scored]:
        """The first candidates and the page. When caps use up the candidates, it asks for more among the rest."""
        allowed = allowed & rules.allowed if request.filter else rules.allowed
        unexplored, slots = rules.explore(k, allowed)
        extra = np.union1d(rules.lifted, unexplored) if slots else rules.lifted
        first = more = rules.boosted(self.model.recommend(query, allowed, k + 1, exclude, extra))
        caps = rules.caps()
        page = select(first, k, caps, request.diversity, self.model.directions, unexplored.tolist(), slots)
        while caps and len(page.rows) < k < len(more.rows):
            taken = np.concatenate([exclude, page.rows])
            more = rules.boosted(self.model.recommend(query, caps.still_open(allowed), k + 1, taken))
            page = joined(page, select(more, k - len(page.rows), caps, request.diversity, self.model.directions))
        return first, page

    def similar(self, request: SimilarRequest) -> ItemList:
        row = int(self.model.rows([request.item_id])[0])
        if row < 0:
            raise NotFoundError("item_id: there is no such item. Add it with POST /v1/items.")
        exclude = self.known_rows([request.item_id, *(request.exclude or ())])
        candidates = self.model.similar(row, self.filters.allowed(request.filter), request.k, exclude)
        page = select(candidates, request.k, None, 0, self.model.directions)
        answer = self.answer(page)
        if request.explain:
            for item, sources in zip(answer.items, page.sources.tolist(), strict=True):
                item.reason = Reason(source_names(sources), [request.item_id])
        return answer

    def rank(self, request: RankRequest, record: UserRecord) -> ItemList:
        """The caller's items by score, then those that the user has turned down, then the unknown ones."""
        query = query_of(request, record, None)
        item_ids = list(dict.fromkeys(request.item_ids))
        rows = self.model.rows(item_ids)
        scored = known(rows)
        if len(record.blocked):
            scored = scored[~np.isin(self.model.keys[scored], record.blocked)]
        scores = self.model.rank(query, scored) if len(scored) else np.empty(0, np.float32)
        candidates = Scored(scored, scores, np.zeros(len(scored), np.uint8))
        page = select(candidates, len(scored), None, 0, self.model.directions)
        answer = self.answer(page)
        if request.explain:
            self.explain(answer, page, query)
        listed, lowest = set(scored.tolist()), float(scores.min(initial=0))
        rest = [(row < 0, item_id) for item_id, row in zip(item_ids, rows.tolist(), strict=True) if row not in listed]
        answer.items += [ListedItem(item_id, lowest - 1 - last) for last, item_id in sorted(rest, key=lambda p: p[0])]
        return answer

    def answer(self, page: Scored) -> ItemList:
        items = map(ListedItem, map(self.model.item_id, page.rows.tolist()), page.scores.tolist())
        return ItemList(f"{random.getrandbits(96):024x}", self.version, list(items))

    def explain(self, answer: ItemList, page: Scored, query: Query) -> None:
        causes = self.model.because(query, page.rows) if answer.items else []
        for item, sources, rows in zip(answer.items, page.sources.tolist(), causes, strict=True):
            item.reason = Reason(source_names(sources), list(map(self.model.item_id, rows)))

    def rules(self, scenario: str) -> Rules:
        rules = self.kept_rules.get(scenario)
        if rules is None or not rules.is_current():
            rules = self.kept_rules[scenario] = Rules(scenario, self.scenarios[scenario], self.filters, self.model)
        return rules

    def known_rows(self, item_ids: Sequence[str] | None) -> Ints:
        return known(self.model.rows(item_ids)) if item_ids else NO_ITEMS

    def observe(self, events: Sequence[Event]) -> None:
        before = self.model.size
        self.model.observe(events)
        self.catalogue.make_room(self.model.size)
        if not self.given_items and self.model.size > before:
            new = range(before, self.model.size)
            self.catalogue.update({row: {"item_id": self.model.item_id(row), "available": True} for row in new})

    def update_items(self, items: Mapping[str, Attributes | None], given: bool) -> None:
        """Take each item's full attributes, or None if it is deleted. The first `given` items replace the catalogue."""
        if given and not self.given_items:
            log.warning("The home has been given its first items. From now on, only given items are recommended.")
            self.given_items = True
            self.catalogue.available[:] = False
        rows = self.model.add(list(items))
        self.catalogue.update(
            {
                row: {"available": attributes is not None, **(attributes or {}), "item_id": item_id}
                for row, (item_id, attributes) in zip(rows.tolist(), items.items(), strict=True)
            }
        )
        present = [attributes for attributes in items.values() if attributes is not None]
        if present:
            self.model.describe(rows[[attributes is not None for attributes in items.values()]], present)


def query_of(request: RecommendRequest | RankRequest, record: UserRecord, repeats: bool | None) -> Query:
    at = microseconds(request.at) if request.at else now()
    if request.personalize and record.personalize:
        return Query(record, request.history or (), at, request.context or {}, repeats)
    # Turning an item down is an instruction and not a profile, so it holds either way.
    return Query(UserRecord(blocked=record.blocked), (), at, {}, repeats)


def known(rows: Ints) -> Ints:
    return rows[rows >= 0]
