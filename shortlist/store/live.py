"""The live state: a write commits by one append to the log, and the cells of users and items follow from the log.

Whoever finds entries past the `applied` mark applies them in order. A cell remembers the last position that reached
it, so workers that do this at once, or after a crash, change nothing twice. No step spans two keys.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from hashlib import blake2b

import orjson

from shortlist.data.schema import Attributes, Event, UserRecord
from shortlist.store.archive import Archive
from shortlist.store.backend import Backend, Cell
from shortlist.store.changes import (
    Change,
    EventsAdded,
    ItemDeleted,
    ItemsUpdated,
    UserDeleted,
    UsersMerged,
    UsersUpdated,
    decode,
    encode,
    patched,
)
from shortlist.store.records import absorb, emptied_at, is_empty, pack, row_of, unpack

USER, ITEM, EVENT = b"u", b"i", b"e"


def today() -> int:
    return int(time.time()) // 86_400


class Store:
    def __init__(self, backend: Backend, archive: Archive) -> None:
        self.backend, self.archive = backend, archive
        self.hasher = blake2b(key=bytes.fromhex(archive.state.secret), digest_size=16)
        self.applying = threading.Lock()  # One thread applies what several have appended.

    def key(self, kind: bytes, name: str) -> bytes:
        """A keyed hash, so that what stays of a deleted user does not give the id away."""
        hasher = self.hasher.copy()
        hasher.update(kind + name.encode())
        return hasher.digest()

    def cells(self, kind: bytes, names: Iterable[str]) -> list[Cell]:
        return self.backend.cells([self.key(kind, name) for name in names])

    def user(self, user_id: str) -> UserRecord | None:
        cell = self.backend.cell(self.key(USER, user_id))
        return None if is_empty(cell) else unpack(cell)

    def users(self, user_ids: Iterable[str]) -> list[UserRecord | None]:
        return [None if is_empty(cell) else unpack(cell) for cell in self.cells(USER, user_ids)]

    def items(self, item_ids: Iterable[str]) -> list[Attributes | None]:
        """All the current attributes of each item, or None for one that was deleted or never given."""
        return [orjson.loads(cell.body) if cell.body else None for cell in self.cells(ITEM, item_ids)]

    def add_events(self, events: Sequence[Event]) -> int:
        """Store the events whose ids are new, and return how many they are."""
        return self.add_batches([events])[0]

    def add_batches(self, batches: Iterable[Sequence[Event]]) -> list[int]:
        """Each batch is an entry of its own, but they share the wait for the disk."""
        with self.backend.transaction():
            counts = list(map(self.append_new, batches))
            self.catch_up()  # Also for duplicates: the first attempt may have died before its events were applied.
        return counts

    def append_new(self, events: Sequence[Event]) -> int:
        # An event with no id is never a duplicate, and stands under its place in the batch.
        fresh: dict[bytes | int, Event] = {}
        for place, event in enumerate(events):
            fresh.setdefault(place if event.event_id is None else self.key(EVENT, event.event_id), event)
        while fresh:
            ids = [key for key in fresh if isinstance(key, bytes)]
            known = set(self.backend.append(encode(EventsAdded(list(fresh.values()))), ids, today()))
            if not known:
                break
            fresh = {key: event for key, event in fresh.items() if key not in known}
        return len(fresh)

    def write(self, change: Change) -> None:
        with self.backend.transaction():
            self.backend.append(encode(change), [], today())
            self.catch_up()

    def head(self) -> int:
        return self.backend.marks().head

    def changes(self, after: int, limit: int = 100) -> list[tuple[int, Change]]:
        """The next changes. The cells already reflect them."""
        applied = self.catch_up()
        entries = self.backend.read(after, limit) if applied > after else []
        return [(position, decode(entry)) for position, entry in entries if position <= applied]

    def entries(self, after: int, until: int) -> Iterator[tuple[int, bytes]]:
        while after < until and (entries := self.backend.read(after, min(until - after, 100))):
            yield from (entry for entry in entries if entry[0] <= until)
            after = entries[-1][0]

    def catch_up(self) -> int:
        """Apply all that has been appended so far, and return that position."""
        applied, head = self.backend.marks()
        if applied < head:
            with self.backend.transaction(), self.applying:
                for position, entry in self.entries(self.backend.marks().applied, head):
                    self.apply(position, decode(entry))
                self.backend.mark_applied(head)
        return head

    def update(self, keys: Sequence[bytes], change: Callable[[bytes, Cell], bytes | None], position: int = 0) -> None:
        """Give each cell the body that `change` makes, if any. With a position, skip the cells that have reached it."""
        while keys:
            cells = {
                key: Cell(position or cell.position, cell.revision, body)
                for key, cell in zip(keys, self.backend.cells(keys), strict=True)
                if not 0 < position <= cell.position and (body := change(key, cell)) is not None
            }
            keys = self.backend.swap(cells) if cells else []

    def apply(self, position: int, change: Change) -> None:
        match change:
            case EventsAdded(events):
                tails: dict[bytes, bytes] = defaultdict(bytes)
                for event in events:
                    tails[self.key(USER, event.user_id)] += row_of(event)
                long = self.backend.extend(position, tails)
                self.update(long, lambda _, cell: pack(unpack(cell), emptied_at(cell)))
            case ItemsUpdated(rows):
                self.update_items(position, self.fields_by_key(ITEM, "item_id", rows))
            case ItemDeleted(item_id):
                self.update([self.key(ITEM, item_id)], lambda *_: b"", position)
            case UsersUpdated(rows):
                self.update_users(position, self.fields_by_key(USER, "user_id", rows))
            case UserDeleted(user_id):
                self.empty_user(position, user_id)
            case UsersMerged(from_user_id, into_user_id) if from_user_id != into_user_id:
                self.copy_user(position, from_user_id, into_user_id)
                self.empty_user(position, from_user_id)

    def fields_by_key(self, kind: bytes, id_field: str, rows: Iterable[Attributes]) -> dict[bytes, Attributes]:
        by_key: dict[bytes, Attributes] = {}
        for row in rows:
            fields = dict(row)
            key = self.key(kind, fields.pop(id_field))
            by_key[key] = {**by_key[key], **fields} if key in by_key else fields
        return by_key

    def update_items(self, position: int, fields: dict[bytes, Attributes]) -> None:
        def change(key: bytes, cell: Cell) -> bytes:
            return orjson.dumps(patched(orjson.loads(cell.body) if cell.body else None, fields[key]))

        self.update(list(fields), change, position)

    def update_users(self, position: int, fields: dict[bytes, Attributes]) -> None:
        def change(key: bytes, cell: Cell) -> bytes:
            record = unpack(cell)
            record.attributes = patched(record.attributes, fields[key])
            return pack(record, emptied_at(cell))

        self.update(list(fields), change, position)

    def copy_user(self, position: int, from_user_id: str, into_user_id: str) -> None:
        visitor = unpack(self.cells(USER, [from_user_id])[0])

        def change(_: bytes, cell: Cell) -> bytes:
            record = absorb(unpack(cell), visitor)
            record.attributes = patched(visitor.attributes, record.attributes)
            return pack(record, emptied_at(cell))

        self.update([self.key(USER, into_user_id)], change, position)

    def empty_user(self, position: int, user_id: str) -> None:
        self.update([self.key(USER, user_id)], lambda *_: pack(UserRecord(), position), position)

    def close(self) -> None:
        self.backend.close()
