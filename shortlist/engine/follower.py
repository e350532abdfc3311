"""Keeps an engine up to date with the log."""

import logging
from collections.abc import Callable
from functools import partial

from shortlist.engine.engine import Engine
from shortlist.store.changes import Change, EventsAdded, ItemDeleted, ItemsUpdated
from shortlist.store.live import Store

log = logging.getLogger(__name__)

READ_AT_ONCE = 20
Step = tuple[int, Callable[[], None] | None]


class Follower:
    """`read` waits on the store and may run in any thread. `apply` belongs to the thread that uses the engine."""

    def __init__(self, engine: Engine, store: Store, position: int) -> None:
        self.engine, self.store, self.position = engine, store, position

    def read(self) -> list[Step]:
        return [(at, self.update_for(change)) for at, change in self.store.changes(self.position, READ_AT_ONCE)]

    def update_for(self, change: Change) -> Callable[[], None] | None:
        match change:
            case EventsAdded(events) if events:
                return partial(self.engine.observe, events)
            case ItemsUpdated(rows) if rows:
                item_ids = [row["item_id"] for row in rows]
                items = dict(zip(item_ids, self.store.items(item_ids), strict=True))
                return partial(self.engine.update_items, items, given=True)
            case ItemDeleted(item_id):
                return partial(self.engine.update_items, {item_id: None}, given=False)
        return None

    def apply(self, step: Step) -> None:
        self.position, update = step
        try:
            if update:
                update()
        except Exception:
            # One entry that cannot be applied must not stop every worker at the same place for ever.
            log.exception("Skipped entry %d of the log. The next rebuild takes it in.", self.position)

    def catch_up(self) -> None:
        while steps := self.read():
            for step in steps:
                self.apply(step)
