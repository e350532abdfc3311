"""The changes that the log holds, and their bytes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import orjson

from shortlist.data.schema import Attributes, Event


class Exposure(NamedTuple):
    """A list that a user was given in an experiment."""

    user_id: str
    time: int
    experiment: str
    arm: str
    recommendation_id: str


@dataclass(slots=True)
class EventsAdded:
    events: Sequence[Event]


@dataclass(slots=True)
class ExposuresAdded:
    exposures: Sequence[Exposure]


@dataclass(slots=True)
class ItemsUpdated:
    rows: Sequence[Attributes]  # `item_id` and the fields that change


@dataclass(slots=True)
class ItemDeleted:
    item_id: str


@dataclass(slots=True)
class UsersUpdated:
    rows: Sequence[Attributes]  # `user_id` and the fields that change


@dataclass(slots=True)
class UserDeleted:
    user_id: str
    time: int


@dataclass(slots=True)
class UsersMerged:
    from_user_id: str
    into_user_id: str


Change = EventsAdded | ExposuresAdded | ItemsUpdated | ItemDeleted | UsersUpdated | UserDeleted | UsersMerged

# An entry is one of these letters and a JSON object.
KINDS: dict[bytes, type[Change]] = {
    b"e": EventsAdded,
    b"x": ExposuresAdded,
    b"i": ItemsUpdated,
    b"r": ItemDeleted,
    b"u": UsersUpdated,
    b"d": UserDeleted,
    b"m": UsersMerged,
}
LETTERS = {kind: letter for letter, kind in KINDS.items()}


def encode(change: Change) -> bytes:
    return LETTERS[type(change)] + orjson.dumps(change, default=tuple)


def decode(entry: bytes) -> Change:
    kind, fields = KINDS[entry[:1]], orjson.loads(entry[1:])
    if kind is EventsAdded:
        return EventsAdded(list(map(Event._make, fields["events"])))
    if kind is ExposuresAdded:
        return ExposuresAdded(list(map(Exposure._make, fields["exposures"])))
    return kind(**fields)


def patched(attributes: Attributes | None, fields: Attributes) -> Attributes:
    """The later write wins field by field, and a null removes its field."""
    return {name: value for name, value in {**(attributes or {}), **fields}.items() if value is not None}
