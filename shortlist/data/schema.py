"""What an event is: as a table, as one value, and as a packed row of a user's record."""

import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

IMPRESSION, NOT_INTERESTED = "impression", "not_interested"
RATING = "rating"  # The type of the events in a file that has ratings and no types.

# A `time` counts microseconds since 1970. An event without one has UNTIMED plus its place in the order of import,
# so that one sort puts each user's untimed events in order and before the timed ones.
UNTIMED = -(2**62)
FIRST_TIME = UNTIMED // 2

# Events as files give them. `context` is a JSON object of strings, with sorted keys.
EVENT_TABLE = pl.Schema(
    {
        "user_id": pl.String(),
        "item_id": pl.String(),
        "timestamp": pl.Datetime("us", "UTC"),
        "event": pl.String(),
        "value": pl.Float64(),
        "event_id": pl.String(),
        "context": pl.String(),
    }
)

Attributes = Mapping[str, Any]  # JSON values by name


class Event(NamedTuple):
    """An event that arrived over HTTP."""

    user_id: str
    item_id: str
    time: int
    event: str | None = None
    value: float | None = None
    event_id: str | None = None
    recommendation_id: str | None = None
    context: Mapping[str, str] | None = None


def with_time(events: pl.LazyFrame, first_place: int = 0) -> pl.LazyFrame:
    """Add the `time` column to a table of events in file order."""
    place = pl.int_range(pl.len(), dtype=pl.Int64) + (UNTIMED + first_place)
    return events.with_columns(time=pl.col("timestamp").dt.epoch("us").fill_null(place))


def key_of(text: str) -> int:
    """The 64-bit code of an id. It needs no registry, so every worker and every version agrees on it."""
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest(), "little", signed=True)


def keys_of(texts: Iterable[str]) -> NDArray[np.int64]:
    return np.fromiter(map(key_of, texts), np.int64)


def kind_of(event: str | None) -> int:
    """The 32-bit code of an event type."""
    return zlib.crc32((event or "").encode())


# One event of a user's record. `item` is a `key_of`, `kind` a `kind_of`, and a missing `value` is NaN.
ROW = np.dtype([("time", "<i8"), ("item", "<i8"), ("value", "<f4"), ("kind", "<u4")])
RECENT_EVENTS, RECENT_IMPRESSIONS = 2048, 512
NO_ROWS, NO_KEYS = np.empty(0, ROW), np.empty(0, np.int64)


@dataclass(slots=True)
class UserRecord:
    """All that a request knows of a user. Rows are distinct, and sorted by time, item, kind and value."""

    events: NDArray[np.void] = field(default_factory=lambda: NO_ROWS)  # the last RECENT_EVENTS of no reserved type
    older: NDArray[np.int64] = field(default_factory=lambda: NO_KEYS)  # the items of the events before those
    impressions: NDArray[np.void] = field(default_factory=lambda: NO_ROWS)  # the last RECENT_IMPRESSIONS
    blocked: NDArray[np.int64] = field(default_factory=lambda: NO_KEYS)  # the items of `not_interested` events
    attributes: Attributes = field(default_factory=dict)
    personalize: bool = True
