"""A typed client for the HTTP API. It imports none of the engine."""

import random
import time
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from functools import cache
from typing import Any, Self, TypeVar

import httpx
from pydantic import BaseModel, TypeAdapter
from pydantic_core import to_json

from shortlist.api.schemas import (
    Accepted,
    EventsAccepted,
    ExperimentResult,
    FoundItems,
    Item,
    NewEvent,
    SampleUsers,
    Status,
    User,
    UserExport,
)
from shortlist.errors import ShortlistError, UnavailableError
from shortlist.lists import Filter, ItemList

__all__ = ["ApiError", "Client", "Item", "ItemList", "NewEvent", "UnavailableError", "User"]

T = TypeVar("T")
Id = str | int
Row = Mapping[str, Any]
NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
LONGEST_PAUSE = 5.0


class ApiError(ShortlistError):
    """The service refused the call. Sending it again would not help."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(status, detail)
        self.status, self.detail = status, detail

    def __str__(self) -> str:
        return f"{self.status}: {self.detail}"


class Client:
    """Safe to share between threads. A field left as None takes the server's default, or the scenario's."""

    def __init__(
        self, url: str = "http://127.0.0.1:8000", key: str | None = None, timeout: float = 10, retries: int = 3
    ) -> None:
        headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {key.strip()}"} if key else {})
        self._http = httpx.Client(base_url=url, headers=headers, timeout=timeout)
        self._retries = retries

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def recommend(
        self,
        user_id: Id | None = None,
        *,
        history: Sequence[Id] | None = None,
        k: int | None = None,
        filter: Filter | None = None,
        exclude: Sequence[Id] | None = None,
        repeats: bool | None = None,
        context: Row | None = None,
        at: datetime | str | None = None,
        personalize: bool | None = None,
        diversity: float | None = None,
        scenario: str | None = None,
        cursor: str | None = None,
        explain: bool | None = None,
        attributes: bool | None = None,
        record_impressions: bool | None = None,
        experiments: bool | None = None,
    ) -> ItemList:
        body = given(locals())
        may_store = record_impressions or (record_impressions is None and scenario is not None)
        return read(ItemList, self._send("POST", "recommend", body, repeatable=not may_store))

    def similar(
        self,
        item_id: Id,
        *,
        k: int | None = None,
        filter: Filter | None = None,
        exclude: Sequence[Id] | None = None,
        explain: bool | None = None,
        attributes: bool | None = None,
    ) -> ItemList:
        return read(ItemList, self._send("POST", "similar", given(locals())))

    def rank(
        self,
        item_ids: Sequence[Id],
        user_id: Id | None = None,
        *,
        history: Sequence[Id] | None = None,
        context: Row | None = None,
        at: datetime | str | None = None,
        personalize: bool | None = None,
        explain: bool | None = None,
        attributes: bool | None = None,
    ) -> ItemList:
        return read(ItemList, self._send("POST", "rank", given(locals())))

    def add_events(self, events: Iterable[NewEvent | Row]) -> EventsAccepted:
        """An event without an `event_id` gets one here, so that a retry cannot store it twice."""
        rows = [{"event_id": uuid.uuid4().hex, **given(row)} for row in as_rows(events)]
        return read(EventsAccepted, self._send("POST", "events", {"events": rows}))

    def update_items(self, items: Iterable[Item | Row]) -> Accepted:
        return read(Accepted, self._send("POST", "items", {"items": as_rows(items)}))

    def item(self, item_id: Id) -> dict[str, Any]:
        return read(dict[str, Any], self._send("GET", "items", {"item_id": item_id}))

    def delete_item(self, item_id: Id) -> None:
        self._send("DELETE", "items", {"item_id": item_id})

    def search_items(self, text: str, k: int = 20) -> list[dict[str, Any]]:
        return read(FoundItems, self._send("GET", "items/search", {"q": text, "k": k})).items

    def update_users(self, users: Iterable[User | Row]) -> Accepted:
        return read(Accepted, self._send("POST", "users", {"users": as_rows(users)}))

    def user(self, user_id: Id) -> UserExport:
        return read(UserExport, self._send("GET", "users", {"user_id": user_id}))

    def delete_user(self, user_id: Id) -> None:
        self._send("DELETE", "users", {"user_id": user_id})

    def merge_users(self, from_user_id: Id, into_user_id: Id) -> None:
        self._send("POST", "users/merge", {"from_user_id": from_user_id, "into_user_id": into_user_id})

    def sample_users(self, k: int = 20) -> list[str]:
        return read(SampleUsers, self._send("GET", "users/sample", {"k": k})).user_ids

    def status(self) -> Status:
        return read(Status, self._send("GET", "status", {}))

    def versions(self) -> list[dict[str, Any]]:
        return read(list[dict[str, Any]], self._send("GET", "versions", {}))

    def experiments(self) -> list[ExperimentResult]:
        return read(list[ExperimentResult], self._send("GET", "experiments", {}))

    def _send(self, method: str, path: str, fields: Row, repeatable: bool = True) -> bytes:
        """A call that is not `repeatable` is only sent again when the service surely has not acted on it."""
        body, query = (to_json(fields), None) if method == "POST" else (None, fields)
        for attempt in range(self._retries + 1):
            pause = 0.1 * 2**attempt
            try:
                answer = self._http.request(method, f"/v1/{path}", content=body, params=query)
            except httpx.TransportError as error:
                failure, untouched = f"{type(error).__name__}: {error}", isinstance(error, NEVER_SENT)
            else:
                if answer.is_success:
                    return answer.content
                if answer.status_code not in (502, 503, 504):
                    raise ApiError(answer.status_code, detail_of(answer))
                failure, untouched = detail_of(answer), answer.status_code == 503
                if (asked := answer.headers.get("Retry-After", "")).isdecimal():
                    pause = int(asked)
            if attempt == self._retries or not (repeatable or untouched):
                break
            time.sleep(min(pause, LONGEST_PAUSE) * random.uniform(1, 1.5))
        raise UnavailableError(f"Shortlist at {self._http.base_url.netloc.decode()} did not answer. {failure}")


def given(fields: Row) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None and not isinstance(value, Client)}


def as_rows(rows: Iterable[BaseModel | Row]) -> list[Row]:
    return [row.model_dump(exclude_unset=True) if isinstance(row, BaseModel) else row for row in rows]


adapter_for: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def read(schema: type[T], content: bytes) -> T:
    answer: T = adapter_for(schema).validate_json(content)
    return answer


def detail_of(answer: httpx.Response) -> str:
    """A proxy's errors are not JSON."""
    try:
        return str(answer.json()["detail"])
    except (ValueError, KeyError, TypeError):
        return answer.reason_phrase
