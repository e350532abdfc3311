"""The live store in one SQLite file."""

import sqlite3
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from shortlist.errors import UnavailableError
from shortlist.store.backend import LONG_TAIL, BusyError, Cell, LostError, Marks

FILE = "live.sqlite"
BATCH = 1000

# SQLite rewrites a whole row to change it, so the long bodies lie apart from the tails that events extend.
TABLES = """
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE marks (applied INTEGER, head INTEGER);
CREATE TABLE log (position INTEGER PRIMARY KEY, entry BLOB);
CREATE TABLE event_ids (day INTEGER, id BLOB, PRIMARY KEY (day, id)) WITHOUT ROWID;
CREATE TABLE cells (key BLOB PRIMARY KEY, position INTEGER, revision INTEGER, body INTEGER, tail BLOB) WITHOUT ROWID;
CREATE TABLE bodies (id INTEGER PRIMARY KEY, bytes BLOB);
INSERT INTO marks VALUES ({position}, {position});
COMMIT;
"""
CELL = "position, revision, coalesce(bytes, x''), tail FROM cells LEFT JOIN bodies ON id = body"
EXTEND = """
INSERT INTO cells VALUES (?1, ?2, 1, NULL, ?3) ON CONFLICT DO
UPDATE SET position = ?2, revision = revision + 1, tail = CAST(tail || ?3 AS BLOB) WHERE position < ?2
"""


class SqliteBackend:
    def __init__(self, home: Path) -> None:
        self.path = home / FILE
        self.local = threading.local()
        self.writer = threading.RLock()  # Threads queue here, since SQLite's own waiting sleeps and is not fair.

    def connect(self, mode: str) -> sqlite3.Connection:
        connection = sqlite3.connect(f"{self.path.as_uri()}?mode={mode}", uri=True, timeout=30, isolation_level=None)
        connection.executescript(
            "PRAGMA synchronous = FULL; PRAGMA cache_size = -16000;"
            "PRAGMA wal_autocheckpoint = 10000; PRAGMA journal_size_limit = 67108864;"
        )
        return connection

    @property
    def connection(self) -> sqlite3.Connection:
        if not hasattr(self.local, "connection"):
            if not self.path.exists():
                raise LostError
            self.local.connection = self.connect("rw")
        connection: sqlite3.Connection = self.local.connection
        return connection

    def failure(self, error: sqlite3.Error) -> UnavailableError:
        return UnavailableError(f"Cannot use {self.path}: {error}. Check that the disk has room and the file is whole.")

    def query(self, statement: str, values: Sequence[object] = ()) -> list[Any]:
        try:
            return self.connection.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            raise self.failure(error) from error

    def among(self, statement: str, keys: Sequence[bytes]) -> list[Any]:
        """The rows of a statement that ends in `IN`."""
        batches = (keys[start : start + BATCH] for start in range(0, len(keys), BATCH))
        return [row for batch in batches for row in self.query(f"{statement} ({','.join('?' * len(batch))})", batch)]

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self.writer:
                if (connection := self.connection).in_transaction:
                    yield connection
                    return
                with connection:
                    connection.execute("BEGIN IMMEDIATE")
                    yield connection
        except sqlite3.Error as error:
            raise self.failure(error) from error

    def reset(self, position: int) -> None:
        self.remove()
        try:
            self.local.connection = self.connect("rwc")
            self.connection.executescript(TABLES.format(position=position))
        except sqlite3.Error as error:
            raise self.failure(error) from error

    def seal(self) -> None:
        """Refuse further writes, also from a server that still runs on this file."""
        refuse = "SELECT RAISE(ABORT, 'the home has moved to Redis')"
        self.query(f"CREATE TRIGGER IF NOT EXISTS sealed BEFORE INSERT ON log BEGIN {refuse}; END")

    def remove(self) -> None:
        self.close()
        for suffix in "", "-wal", "-shm":
            self.path.with_name(FILE + suffix).unlink(missing_ok=True)

    def append(self, entry: bytes, event_ids: Sequence[bytes], day: int) -> list[bytes]:
        with self.transaction() as database:
            if known := self.among(f"SELECT id FROM event_ids WHERE day IN ({day - 1}, {day}) AND id IN", event_ids):
                return [row[0] for row in known]
            database.executemany(f"INSERT INTO event_ids VALUES ({day}, ?)", zip(event_ids, strict=True))
            database.execute("UPDATE marks SET head = head + 1")
            database.execute("INSERT INTO log SELECT head, ? FROM marks", [entry])
            return []

    def read(self, after: int, limit: int) -> list[tuple[int, bytes]]:
        return self.query(
            "SELECT position, entry FROM log WHERE position > ? ORDER BY position LIMIT ?", [after, limit]
        )

    def rewrite(self, position: int, entry: bytes) -> None:
        self.query("UPDATE log SET entry = ? WHERE position = ?", [entry, position])

    def trim(self, position: int, day: int) -> None:
        # In small steps, so that the server's writes get their turn.
        entries = f"SELECT position FROM log WHERE position <= {position} LIMIT 100"
        while self.query(f"DELETE FROM log WHERE position IN ({entries}) RETURNING 1"):
            pass
        ids = f"SELECT day, id FROM event_ids WHERE day < {day - 1} LIMIT 10000"
        while self.query(f"DELETE FROM event_ids WHERE (day, id) IN ({ids}) RETURNING 1"):
            pass

    def marks(self) -> Marks:
        return Marks(*self.query("SELECT applied, head FROM marks")[0])

    def mark_applied(self, position: int) -> None:
        self.query("UPDATE marks SET applied = max(applied, ?)", [position])

    def cell(self, key: bytes) -> Cell:
        rows = self.query(f"SELECT {CELL} WHERE key = ?", [key])
        return Cell(*rows[0]) if rows else Cell()

    def cells(self, keys: Sequence[bytes]) -> list[Cell]:
        found = {row[0]: Cell(*row[1:]) for row in self.among(f"SELECT key, {CELL} WHERE key IN", keys)}
        empty = Cell()
        return [found.get(key, empty) for key in keys]

    def swap(self, cells: Mapping[bytes, Cell]) -> list[bytes]:
        with self.transaction() as database:
            found = self.among("SELECT key, revision, body FROM cells WHERE key IN", list(cells))
            stored = {key: (revision, body) for key, revision, body in found}
            last = self.query("SELECT coalesce(max(id), 0) FROM bodies")[0][0]
            changed, heads, bodies = [], [], []
            for fresh_id, (key, cell) in enumerate(cells.items(), last + 1):
                revision, body_id = stored.get(key, (0, None))
                if revision == cell.revision:
                    heads.append((key, cell.position, revision + 1, body_id or fresh_id))
                    bodies.append((body_id or fresh_id, cell.body))
                else:
                    changed.append(key)
            database.executemany("REPLACE INTO cells VALUES (?, ?, ?, ?, x'')", heads)
            database.executemany("REPLACE INTO bodies VALUES (?, ?)", bodies)
            return changed

    def extend(self, position: int, tails: Mapping[bytes, bytes]) -> list[bytes]:
        with self.transaction() as database:
            database.executemany(EXTEND, [(key, position, tail) for key, tail in tails.items()])
            long = self.among(f"SELECT key FROM cells WHERE length(tail) > {LONG_TAIL} AND key IN", list(tails))
            return [row[0] for row in long]

    def purge(self) -> None:
        self.query("VACUUM")  # `secure_delete` is not enough: rows that move between pages leave copies behind.
        for _ in range(10):  # It yields to a checkpoint that the server has begun.
            if not self.query("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
                return
            time.sleep(0.5)
        raise UnavailableError(f"A reader holds on to old pages of {self.path}. End it, and run the rebuild again.")

    @contextmanager
    def lock(self, name: str, wait: bool = True) -> Iterator[None]:
        try:
            held = FileLock(self.path.with_name(f"{name}.lock")).acquire(blocking=wait)
        except Timeout:
            raise BusyError(name) from None
        with held:
            yield

    def confirm_locks(self) -> None:
        """The kernel never takes a file lock away."""

    def close(self) -> None:
        if connection := vars(self.local).pop("connection", None):
            connection.close()
