"""Keeps an engine up to date with the log."""

import logging
from collections.abc import Callable
from functools import partial

from shortlist.engine.engine import Engine
from shortlist.store.changes import Change, EventsAdded, ItemDeleted, ItemsUpdated
from shortlist.store.live import Store

log = logging.getLogger(__name__)

READ_AT_ONCE = 20
ITEMS_A_STEP = 100  # Requests wait while a step is applied.
Update = Callable[[], None] | None
Step = tuple[int, Update]


class Follower:
    """`read` waits on the store and may run in any thread. `apply` belongs to the thread that uses the engine."""

    def __init__(self, engine: Engine, store: Store, position: int) -> None:
        self.engine, self.store, self.position = engine, store, position

    def read(self) -> list[Step]:
        """At least one step for each change."""
        changes = self.store.changes(self.position, READ_AT_ONCE)
        return [(position, update) for position, change in changes for update in self.updates_for(change)]

    def updates_for(self, change: Change) -> list[Update]:
        match change:
            case EventsAdded(events) if events:
                return [partial(self.engine.observe, events)]
            case ItemsUpdated(rows) if rows:
                item_ids = [row["item_id"] for row in rows]
                items = list(zip(item_ids, self.store.items(item_ids), strict=True))
                parts = (items[start : start + ITEMS_A_STEP] for start in range(0, len(items), ITEMS_A_STEP))
                return [partial(self.engine.update_items, dict(part), given=True) for part in parts]
            case ItemDeleted(item_id):
                return [partial(self.engine.update_items, {item_id: None}, given=False)]
        return [None]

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
