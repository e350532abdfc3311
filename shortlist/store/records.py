"""A user's record as bytes. A record is a set of rows, so neither their order nor a repeat changes it."""

import math
import struct
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import orjson
import polars as pl
from numpy.typing import NDArray

from shortlist.data.schema import (
    IMPRESSION,
    NO_KEYS,
    NO_ROWS,
    NOT_INTERESTED,
    RECENT_EVENTS,
    RECENT_IMPRESSIONS,
    ROW,
    Event,
    UserRecord,
    key_of,
    keys_of,
    kind_of,
)
from shortlist.store.backend import Cell

Rows = NDArray[np.void]

# A body is this header, the record's four arrays, and the attributes as JSON. The header has the position at which
# the record was last emptied by a deletion or a merge, and the arrays' lengths.
HEADER = struct.Struct("<q4I")
PACKED_ROW = struct.Struct("<qqfI")
SHOWN, REFUSED = kind_of(IMPRESSION), kind_of(NOT_INTERESTED)
LARGEST = float(np.finfo(np.float32).max)


def row_of(event: Event) -> bytes:
    value = math.nan if event.value is None else max(-LARGEST, min(event.value, LARGEST))
    return PACKED_ROW.pack(event.time, key_of(event.item_id), value, kind_of(event.event))


def emptied_at(cell: Cell) -> int:
    return int.from_bytes(cell.body[:8], "little")


def is_empty(cell: Cell) -> bool:
    return len(cell.body) <= HEADER.size and not cell.tail


def pack(record: UserRecord, emptied: int = 0) -> bytes:
    events, older, impressions, blocked = record.events, record.older, record.impressions, record.blocked
    header = HEADER.pack(emptied, len(events), len(older), len(impressions), len(blocked))
    attributes = orjson.dumps(record.attributes) if record.attributes else b""
    return b"".join((header, events.tobytes(), older.tobytes(), impressions.tobytes(), blocked.tobytes(), attributes))


def attribute_text(cell: Cell) -> bytes:
    if not cell.body:
        return b""
    _, events, older, impressions, blocked = HEADER.unpack_from(cell.body)
    return cell.body[HEADER.size + ROW.itemsize * (events + impressions) + 8 * (older + blocked) :]


def with_rows(cell: Cell, rows: bytes) -> bytes:
    """The cell's body, with the arrays of a packed record that has no attributes in place of its own."""
    return cell.body[:8] + rows[8:] + attribute_text(cell) if cell.body else rows


def unpack(cell: Cell) -> UserRecord:
    record = UserRecord()
    if text := attribute_text(cell):
        record.attributes = orjson.loads(text)
        record.personalize = record.attributes.get("personalize") is not False
    if cell.body:
        body = bytearray(cell.body)  # Compiled code would treat read-only arrays as another type.
        _, events, older, impressions, blocked = HEADER.unpack_from(body)
        record.events = np.frombuffer(body, ROW, events, start := HEADER.size)
        record.older = np.frombuffer(body, np.int64, older, start := start + record.events.nbytes)
        record.impressions = np.frombuffer(body, ROW, impressions, start := start + record.older.nbytes)
        record.blocked = np.frombuffer(body, np.int64, blocked, start + record.impressions.nbytes)
    if cell.tail:
        rows = np.frombuffer(cell.tail, ROW)
        shown, refused = rows["kind"] == SHOWN, rows["kind"] == REFUSED
        absorb(record, UserRecord(rows[~(shown | refused)], NO_KEYS, rows[shown], rows["item"][refused]))
    return record


def absorb(record: UserRecord, other: UserRecord) -> UserRecord:
    """Add the other's rows, which may be in any order."""
    record.events = joined(record.events, other.events)
    record.impressions = joined(record.impressions, other.impressions)
    if len(other.older):
        record.older = np.union1d(record.older, other.older)
    if len(other.blocked):
        record.blocked = np.union1d(record.blocked, other.blocked)
    return shortened(record)


def joined(rows: Rows, new: Rows) -> Rows:
    """The union. New rows are mostly the latest, so only the end is sorted."""
    if not len(new):
        return rows
    start = rows["time"].searchsorted(new["time"].min())
    end = np.frombuffer(rows[start:].tobytes() + new.tobytes(), ROW)
    end = end.take(np.lexsort((end["value"], end["kind"], end["item"], end["time"])))
    distinct = dict.fromkeys(end.view(f"V{ROW.itemsize}").tolist())  # As bytes, a missing value equals itself.
    return np.frombuffer(bytearray().join((rows[:start].tobytes(), *distinct)), ROW)


def shortened(record: UserRecord) -> UserRecord:
    if len(record.events) > RECENT_EVENTS:
        items = record.events["item"][:-RECENT_EVENTS]
        # A stable sort merges sorted runs in linear time, and `older` can be long.
        older = np.sort(np.concatenate((record.older, items)), kind="stable")
        record.older = older[np.append(True, older[1:] != older[:-1])]
        record.events = record.events[-RECENT_EVENTS:]
    if len(record.impressions) > RECENT_IMPRESSIONS:
        record.impressions = record.impressions[-RECENT_IMPRESSIONS:]
    return record


def records_of(events: pl.DataFrame, users: int) -> Iterator[UserRecord]:
    """The record of each user, from a table in which `user` counts from 0."""
    items, types = events["item_id"].unique(), events["event"].fill_null("").unique()
    table = events.join(pl.DataFrame({"item_id": items, "item": keys_of(items)}), on="item_id").select(
        "user",
        "time",
        "item",
        kind=pl.col("event").fill_null("").replace_strict(types, list(map(kind_of, types))).cast(pl.UInt32),
        value=pl.col("value").clip(-LARGEST, LARGEST).cast(pl.Float32).fill_null(math.nan),
    )
    table = table.sort(pl.all()).filter(pl.any_horizontal(pl.all().ne_missing(pl.all().shift())))
    kind = pl.col("kind")
    for acted, shown, refused in zip(
        split(table.filter(~kind.is_in([SHOWN, REFUSED])), users),
        split(table.filter(kind == SHOWN), users),
        split(table.filter(kind == REFUSED), users),
        strict=True,
    ):
        yield shortened(UserRecord(acted, NO_KEYS, shown, np.unique(refused["item"]) if len(refused) else NO_KEYS))


def split(table: pl.DataFrame, users: int) -> Iterator[Rows]:
    rows = np.empty(len(table), ROW)
    for name in "time", "item", "value", "kind":
        rows[name] = table[name].to_numpy()
    bounds = np.searchsorted(table["user"].to_numpy(), np.arange(users + 1)).tolist()
    return (rows[start:end] if start < end else NO_ROWS for start, end in pairwise(bounds))
