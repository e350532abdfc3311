"""What a caller asks for and what a list holds. The engine, the HTTP API and the client all share these types."""

import math
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

MAX_K, MAX_ID, MAX_IDS = 500, 256, 10_000
EPOCH, MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)


def now() -> int:
    return time.time_ns() // 1000


def microseconds(moment: datetime) -> int:
    """Since 1970. A time without a zone is UTC."""
    return ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - EPOCH) // MICROSECOND


def plausible(moment: datetime) -> datetime:
    """Refuses the year 1, which is how several languages write a time that was never set."""
    if moment.year < 1900:
        raise ValueError("a time must not be before 1900")
    return moment


def as_text(value: object) -> str:
    """A JSON scalar as a category. 2.0 and 2 are the same one."""
    if isinstance(value, str):
        return value
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value).lower()


def context_of(given: dict[str, Any]) -> dict[str, str]:
    context = {}
    for name, value in given.items():
        if isinstance(value, list | dict) or (isinstance(value, float) and not math.isfinite(value)):
            raise ValueError(f"{name} must be text, a finite number or a boolean")
        if value is not None:
            context[name] = as_text(value)
    return context


def integer_as_text(value: object) -> object:
    """A float is no id: it may have lost digits on the way."""
    return str(value) if type(value) is int else value


Id = Annotated[str, Field(min_length=1, max_length=MAX_ID), BeforeValidator(integer_as_text)]
Ids = Annotated[list[Id], Field(max_length=MAX_IDS, fail_fast=True)]
Time = Annotated[datetime, AfterValidator(plausible)]
Context = Annotated[dict[str, Any], Field(max_length=64), AfterValidator(context_of)]
Filter = dict[str, Any]  # `conditions.parse_filter` holds the grammar
K = Annotated[int, Field(ge=1, le=MAX_K, description="How many items to return.")]
Share = Annotated[float, Field(ge=0, le=1, allow_inf_nan=False)]


def example(**fields: Any) -> ConfigDict:
    """Gives a schema its example in the OpenAPI document."""
    return ConfigDict(json_schema_extra={"examples": [fields]})


class Request(BaseModel, extra="forbid"):
    """A misspelt field is an error, since ignoring it would give a wrong list without a word."""


class ListRequest(Request):
    explain: bool = Field(False, description="Fills each item's `reason`, and the list's `timings`.")
    attributes: bool = Field(False, description="Fills each item's `attributes`.")


class RecommendQuery(ListRequest):
    """The fields of a recommendation that fit in a URL."""

    user_id: Id | None = Field(None, description="An unknown user gets what is trending.", examples=["ada"])
    k: K = 10
    repeats: bool | None = Field(None, description="Whether the user's own items may come back. Learned by default.")
    at: Time | None = Field(None, description="The time to answer for. The default is now.")
    personalize: bool = Field(True, description="`false` gives a list that uses nothing about the person.")
    diversity: Share = Field(0, description="From 0 to 1: how much score to give up for unlike items.")
    scenario: str | None = Field(None, max_length=MAX_ID, description="A scenario from `shortlist.toml`.")
    cursor: str | None = Field(None, max_length=16_384, description="From the last page of the same request.")
    record_impressions: bool = Field(False, description="Stores the list as shown to `user_id`.")
    experiments: bool = Field(True, description="`false` keeps a trial request out of running experiments.")


class RecommendRequest(RecommendQuery):
    model_config = example(user_id="ada", k=10, context={"device": "phone"})

    history: Ids | None = Field(None, description="Item ids, oldest first. They follow the stored history.")
    filter: Filter | None = Field(None, description="Conditions on the items' attributes.")
    exclude: Ids | None = Field(None, description="Item ids to leave out.")
    context: Context | None = Field(None, description="Facts about the request, such as the device.")


class SimilarQuery(ListRequest):
    item_id: Id = Field(examples=["tea-1"])
    k: K = 10


class SimilarRequest(SimilarQuery):
    model_config = example(item_id="tea-1", k=10)

    filter: Filter | None = None
    exclude: Ids | None = None


class RankRequest(ListRequest):
    model_config = example(user_id="ada", item_ids=["tea-1", "mug-2", "pot-3"])

    item_ids: list[Id] = Field(max_length=2000, fail_fast=True, description="The items to put in order.")
    user_id: Id | None = None
    history: Ids | None = None
    context: Context | None = None
    at: Time | None = None
    personalize: bool = True


@dataclass
class Reason:
    """The sources that proposed an item, and the user's items that led to it."""

    sources: list[str]
    items: list[str]


@dataclass
class ListedItem:
    item_id: str
    score: float
    reason: Reason | None = None
    attributes: dict[str, Any] | None = None


@dataclass
class ItemList:
    """`degraded` says that the store was out of reach, so the list knows nothing of the stored user.

    `timings` holds milliseconds by stage, and `arm` the user's arm in a running experiment.
    """

    id: str
    version: str
    items: list[ListedItem] = field(default_factory=list)
    cursor: str | None = None
    degraded: bool = False
    arm: str | None = None
    timings: dict[str, float] | None = None
