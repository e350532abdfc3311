"""The calls that store, read and delete events, items and users."""

import asyncio
from collections.abc import Sequence
from typing import Any

from shortlist.api.calls import call
from shortlist.api.schemas import (
    Accepted,
    EventBatch,
    EventsAccepted,
    ItemBatch,
    ItemQuery,
    Merge,
    NewEvent,
    UserBatch,
    UserExport,
    UserQuery,
)
from shortlist.api.service import LOG_SECONDS, Service
from shortlist.data.schema import IMPRESSION, NOT_INTERESTED, Event
from shortlist.errors import NotFoundError
from shortlist.lists import microseconds, now
from shortlist.store.changes import ItemDeleted, ItemsUpdated, UserDeleted, UsersMerged, UsersUpdated
from shortlist.store.history import export_user


@call("POST /v1/events", for_clients=True)
async def add_events(service: Service, request: EventBatch) -> EventsAccepted:
    """Store events. The user's next list reflects them, on any worker."""
    events = [
        Event(
            row.user_id,
            row.item_id,
            time,
            type_of(row.event),
            row.value,
            row.event_id,
            row.recommendation_id,
            row.context or None,
        )
        for row, time in zip(request.events, times_of(request.events, now()), strict=True)
    ]
    accepted = await service.add_events(events) if events else 0
    return EventsAccepted(accepted, len(events) - accepted)


def type_of(event: str | None) -> str | None:
    """`Not_Interested` taken for an ordinary event would do the opposite of what was meant."""
    if not event:
        return None
    return event.lower() if event.lower() in (IMPRESSION, NOT_INTERESTED) else event


def times_of(events: Sequence[NewEvent], present: int) -> list[int]:
    """Missing and future times become the last microseconds before the present, in row order and in time order.

    Future events that share a time still share one, so that a basket stays one visit.
    """
    given = [None if event.timestamp is None else microseconds(event.timestamp) for event in events]
    future = sorted({time for time in given if time is not None and time > present})
    pulled_back = {time: present - len(future) + place for place, time in enumerate(future)}
    first = present - len(events)
    return [first + row if time is None else pulled_back.get(time, time) for row, time in enumerate(given)]


@call("POST /v1/items")
async def update_items(service: Service, request: ItemBatch) -> Accepted:
    """Add items, or update the given fields. They can be recommended at once."""
    if rows := [item.model_dump(exclude_unset=True) for item in request.items]:
        await service.write(lambda: service.store.write(ItemsUpdated(rows)))
    return Accepted(len(rows))


@call("GET /v1/items")
async def get_item(service: Service, request: ItemQuery) -> dict[str, Any]:
    """An item's id and its attributes."""
    [attributes] = await service.in_store(lambda: service.store.items([request.item_id]))
    engine = service.engine
    # Until a home is given items, its catalogue is the items in its events, which the store does not list.
    if attributes is None and not engine.catalogue.available[engine.known_rows([request.item_id])].any():
        raise NotFoundError("item_id: there is no such item.")
    return {"item_id": request.item_id, **(attributes or {})}


@call("DELETE /v1/items")
async def delete_item(service: Service, request: ItemQuery) -> None:
    """Remove an item from the catalogue. Its events stay."""
    await service.write(lambda: service.store.write(ItemDeleted(request.item_id)))


@call("POST /v1/users")
async def update_users(service: Service, request: UserBatch) -> Accepted:
    """Add users, or update the given fields."""
    if rows := [user.model_dump(exclude_unset=True) for user in request.users]:
        await service.write(lambda: service.store.write(UsersUpdated(rows)))
    return Accepted(len(rows))


@call("GET /v1/users")
async def get_user(service: Service, request: UserQuery) -> UserExport:
    """All that is held on a user, archived events included."""
    await service.log_exposures()
    held = await service.slowly(lambda: export_user(service.store, request.user_id))
    if held is None:
        raise NotFoundError("user_id: nothing is held on this user.")
    return UserExport(**held)


@call("DELETE /v1/users")
async def delete_user(service: Service, request: UserQuery) -> None:
    """Forget a user at once. The next rebuild removes the last bytes."""
    if service.experiments:
        # An exposure that another worker logged after the deletion would bring the id back.
        await asyncio.sleep(3 * LOG_SECONDS)
    await service.write(lambda: service.store.write(UserDeleted(request.user_id, now())))


@call("POST /v1/users/merge")
async def merge_users(service: Service, request: Merge) -> None:
    """Move a visitor's events into an account, when the visitor signs in."""
    if request.from_user_id != request.into_user_id:
        await service.log_exposures()
        await service.write(lambda: service.store.write(UsersMerged(request.from_user_id, request.into_user_id)))
