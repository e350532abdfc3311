"""The bodies and answers of every call but the lists, which `shortlist.lists` has. The client shares them."""

import math
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, model_validator

from shortlist.lists import MAX_ID, Context, Id, Request, Time, example

MAX_ROWS, MAX_BODY = 1000, 8 << 20
MAX_ATTRIBUTES, MAX_NESTING = 1000, 8
ROWS = Field(max_length=MAX_ROWS, fail_fast=True)


class NewEvent(Request):
    user_id: Id
    item_id: Id
    timestamp: Time | None = Field(None, description="By default, or if it is in the future, the server's time.")
    event: str | None = Field(None, max_length=MAX_ID, description="Its type, such as `purchase`.")
    value: float | None = Field(None, allow_inf_nan=False, ge=-1e30, le=1e30, description="A rating or a quantity.")
    event_id: Id | None = Field(None, description="An event that is sent again with the same id counts once.")
    recommendation_id: Id | None = Field(None, description="The `id` of the list that led to it.")
    context: Context | None = None


class Described(BaseModel, extra="allow"):
    """Any further field is an attribute, and null removes one."""

    @model_validator(mode="after")
    def check_attributes(self) -> Self:
        attributes = self.model_extra or {}
        if len(attributes) > MAX_ATTRIBUTES:
            raise ValueError(f"a row holds at most {MAX_ATTRIBUTES:,} attributes")
        for name, value in attributes.items():
            if not 0 < len(name) <= MAX_ID:
                raise ValueError(f"an attribute's name must have 1 to {MAX_ID} characters")
            if name == "*" or (name.startswith("^") and name.endswith("$")):
                raise ValueError(f"{name} cannot name an attribute, since tables read it as a pattern")
            check_value(name, value, MAX_NESTING)
        return self


def check_value(name: str, value: object, levels: int) -> None:
    if isinstance(value, list | dict):
        if not levels:
            raise ValueError(f"{name} nests more than {MAX_NESTING} deep")
        for part in value.values() if isinstance(value, dict) else value:
            check_value(name, part, levels - 1)
    elif isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{name} must be a finite number. Send null for a missing one")
    elif isinstance(value, int) and abs(value) >= 2**63:
        raise ValueError(f"{name} is too large for a number. Send it as text")


class Item(Described):
    item_id: Id
    available: bool | None = Field(None, description="`false` takes the item out of every list.")


class User(Described):
    user_id: Id
    personalize: bool | None = Field(None, description="`false` gives lists that use nothing about the person.")


class EventBatch(Request):
    model_config = example(events=[{"user_id": "ada", "item_id": "tea-1", "event": "purchase", "value": 2}])

    events: list[NewEvent] = ROWS


class ItemBatch(Request):
    model_config = example(items=[{"item_id": "tea-1", "title": "Green tea", "price": 4.5, "tags": ["tea"]}])

    items: list[Item] = ROWS


class UserBatch(Request):
    model_config = example(users=[{"user_id": "ada", "country": "PT", "personalize": True}])

    users: list[User] = ROWS


class Merge(Request):
    model_config = example(from_user_id="visitor-81", into_user_id="ada")

    from_user_id: Id
    into_user_id: Id


class ItemQuery(Request):
    item_id: Id = Field(examples=["tea-1"])


class UserQuery(Request):
    user_id: Id = Field(examples=["ada"])


class SampleQuery(Request):
    k: int = Field(20, ge=1, le=1000, examples=[20])


class SearchQuery(SampleQuery):
    q: str = Field("", max_length=MAX_ID, description="Words that the item must all hold.", examples=["green tea"])


@dataclass
class Accepted:
    accepted: int


@dataclass
class EventsAccepted:
    accepted: int
    duplicates: int


@dataclass
class UserExport:
    """All that is held on a user. `exposures` are the lists that the user was given in experiments."""

    user_id: str
    personalize: bool
    attributes: dict[str, Any]
    events: list[dict[str, Any]]
    exposures: list[dict[str, Any]]


@dataclass
class FoundItems:
    items: list[dict[str, Any]]


@dataclass
class SampleUsers:
    user_ids: list[str]


@dataclass
class Status:
    """`events`, `users` and `items` count what the version was built from. The fields after `scores` are live."""

    version: str
    created: datetime
    age_seconds: float
    events: int
    users: int
    items: int
    repeats: bool
    context_fields: list[str]
    scores: dict[str, dict[str, float | None]]
    available_items: int
    attributes: list[str]
    scenarios: list[str]
    experiments: list[str]
    log_lag_seconds: float
    degraded: bool


@dataclass
class ArmResult:
    """`rate` is the share of users who converted, and `lift` its difference from the first arm's. Intervals are 95%."""

    name: str
    users: int
    converted: int
    rate: float | None
    interval: tuple[float, float]
    lift: float | None = None
    lift_interval: tuple[float, float] | None = None


@dataclass
class ExperimentResult:
    name: str
    verdict: Literal["too_early", "unbalanced", "no_difference", "difference"]
    summary: str
    balanced: bool
    arms: list[ArmResult]


@dataclass
class Error:
    detail: str
