"""A stretch of the log, folded into what it means for the archive."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import orjson
import polars as pl

from shortlist.store.archive import ROWS
from shortlist.store.changes import (
    Change,
    EventsAdded,
    ExposuresAdded,
    ItemDeleted,
    ItemsUpdated,
    UserDeleted,
    UsersMerged,
    UsersUpdated,
)


def context_text(context: Mapping[str, str] | None) -> str | None:
    return orjson.dumps(context, option=orjson.OPT_SORT_KEYS).decode() if context else None


@dataclass
class Pending:
    rows: list[tuple[object, ...]] = field(default_factory=list)  # of the archive's schema, last first
    owners: dict[str, str | None] = field(default_factory=dict)  # who has a user's earlier rows now; None if deleted
    deleted: dict[str, int] = field(default_factory=dict)  # when each user was last deleted
    items: set[str] = field(default_factory=set)  # whose attributes changed
    users: set[str] = field(default_factory=set)
    given_items: bool = False

    @classmethod
    def of(cls, changes: Sequence[Change]) -> Self:
        """Read backwards, so that every later merge and deletion is known when a row is met."""
        pending = cls()
        for change in reversed(changes):
            pending.take(change)
        return pending

    def take(self, change: Change) -> None:
        match change:
            case EventsAdded(events):
                for event in reversed(events):
                    self.add(event.user_id, (*event[1:7], context_text(event.context), None, None))
            case ExposuresAdded(exposures):
                for user_id, time, experiment, arm, recommendation_id in reversed(exposures):
                    self.add(user_id, (None, time, None, None, None, recommendation_id, None, experiment, arm))
            case ItemsUpdated(rows):
                self.items.update(row["item_id"] for row in rows)
                self.given_items |= bool(rows)
            case ItemDeleted(item_id):
                self.items.add(item_id)
            case UsersUpdated(rows):
                self.users.update(row["user_id"] for row in rows)
            case UserDeleted(user_id, time):
                self.owners[user_id] = None
                self.deleted.setdefault(user_id, time)
                self.users.add(user_id)
            case UsersMerged(visitor, account) if visitor != account:
                self.owners[visitor] = self.owners.get(account, account)
                self.users.update((visitor, account))
                if self.owners[visitor] is None:
                    self.deleted.setdefault(visitor, self.deleted[account])

    def add(self, user_id: str, columns: tuple[object, ...]) -> None:
        if (owner := self.owners.get(user_id, user_id)) is not None:
            moved = owner != user_id and user_id not in self.deleted
            self.rows.append((owner, *columns, None, user_id if moved else None))

    def table(self) -> pl.DataFrame:
        return pl.DataFrame(self.rows[::-1], ROWS, orient="row")

    def touches(self) -> pl.Expr:
        """The archived rows that `reassign` changes."""
        return pl.col("user_id").is_in(list(self.owners)) | pl.col("sent_as").is_in(list(self.deleted))

    def reassign(self, archived: pl.LazyFrame) -> pl.LazyFrame:
        """Archived rows after the merges and deletions."""
        user, sender = pl.col("user_id"), pl.coalesce("sent_as", "user_id")
        gone = [user_id for user_id, owner in self.owners.items() if owner is None]
        moved = {user_id: owner for user_id, owner in self.owners.items() if owner is not None}
        owner = user.replace(moved) if moved else user
        sent_as = pl.when(sender != owner, ~sender.is_in(list(self.deleted))).then(sender)
        return archived.filter(~user.is_in(gone)).with_columns(user_id=owner, sent_as=sent_as)
