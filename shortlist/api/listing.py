"""The calls that return a list."""

import asyncio
from time import perf_counter

from shortlist.api import metrics
from shortlist.api.calls import call
from shortlist.api.service import Service
from shortlist.data.schema import IMPRESSION, Event, UserRecord
from shortlist.engine.rules import with_defaults
from shortlist.errors import BadInputError, UnavailableError
from shortlist.lists import (
    ItemList,
    RankRequest,
    RecommendQuery,
    RecommendRequest,
    SimilarQuery,
    SimilarRequest,
    microseconds,
    now,
)
from shortlist.store.changes import Exposure

NOBODY = UserRecord()


@call("POST /v1/recommend", for_clients=True)
async def recommend(service: Service, request: RecommendRequest) -> ItemList:
    """The best items for a user, for a visitor's history, or for anybody."""
    if request.record_impressions and request.user_id is None:
        raise BadInputError("record_impressions: impressions are stored by user, so this needs a user_id.")
    started = perf_counter()
    record, degraded = read_user(service, request.user_id)
    read = perf_counter() - started
    request, place = settle(service, request, record)
    await take_turn()

    answer = service.engine.recommend(request, record)
    answer.degraded = degraded
    timings = {"store": read, **service.engine.timings}
    for stage, seconds in timings.items():
        service.stage_seconds[stage] += seconds
    if request.explain:
        answer.timings = {stage: round(seconds * 1000, 3) for stage, seconds in timings.items()}

    if place and request.user_id and not degraded:
        experiment, answer.arm = place
        service.expose(Exposure(request.user_id, now(), experiment, answer.arm, answer.id))
    if request.record_impressions and request.user_id and answer.items and not degraded:
        await record_impressions(service, request.user_id, request, answer)
    if request.attributes and not answer.degraded:
        await add_attributes(service, answer)
    return counted(service, answer)


@call("GET /v1/recommend", for_clients=True)
async def recommend_by_query(service: Service, request: RecommendQuery) -> ItemList:
    """The same as POST, for the fields that fit in a URL."""
    return await recommend(service, RecommendRequest(**request.model_dump(exclude_unset=True)))


@call("POST /v1/similar", for_clients=True)
async def similar(service: Service, request: SimilarRequest) -> ItemList:
    """The items that are most like this one."""
    await take_turn()
    answer = service.engine.similar(request)
    if request.attributes:
        await add_attributes(service, answer)
    return answer


@call("GET /v1/similar", for_clients=True)
async def similar_by_query(service: Service, request: SimilarQuery) -> ItemList:
    """The same as POST, for the fields that fit in a URL."""
    return await similar(service, SimilarRequest(**request.model_dump()))


@call("POST /v1/rank", for_clients=True)
async def rank(service: Service, request: RankRequest) -> ItemList:
    """Exactly these items, best first. One that nothing is known about goes last."""
    record, degraded = read_user(service, request.user_id)
    await take_turn()
    answer = service.engine.rank(request, record)
    answer.degraded = degraded
    if request.attributes and not answer.degraded:
        await add_attributes(service, answer)
    return counted(service, answer)


async def take_turn() -> None:
    """Let the requests that arrived together all get this far before any is computed.

    Otherwise they would queue in the event loop, where `max_pending` cannot count them. It also keeps the code that
    parses and reads in the processor's cache.
    """
    await asyncio.sleep(0)


def read_user(service: Service, user_id: str | None) -> tuple[UserRecord, bool]:
    """The user's record, and whether the list is degraded. One read is quicker than a hop to a thread."""
    try:
        record = service.store.user(user_id) if user_id is not None else None
    except UnavailableError:
        return NOBODY, True
    return record or NOBODY, record is None and service.outage is not None


def settle(
    service: Service, request: RecommendRequest, record: UserRecord
) -> tuple[RecommendRequest, tuple[str, str] | None]:
    """The request with its scenario's defaults, and the experiment and arm that it falls in, if any."""
    scenarios, place = service.settings.scenarios, None
    if request.scenario is not None and request.scenario not in scenarios:
        declared = ", ".join(scenarios) or "none"
        raise BadInputError(f"scenario: shortlist.toml has no such scenario. It declares {declared}.")
    name = service.experiments.get(request.scenario) if request.experiments else None
    # Whoever has refused profiling is not experimented on either.
    if name is not None and request.user_id and request.personalize and record.personalize:
        experiment = service.settings.experiments[name]
        place = name, experiment.arm_of(name, request.user_id)
        arm = experiment.arms[place[1]]
        control = {"personalize": False} if arm.trending else {}
        request = request.model_copy(update={"scenario": arm.scenario or request.scenario, **control})
    if request.scenario is not None:
        request = with_defaults(request, scenarios[request.scenario])
    return request, place


async def record_impressions(service: Service, user_id: str, request: RecommendRequest, answer: ItemList) -> None:
    time = min(now(), microseconds(request.at)) if request.at else now()
    events = [
        Event(user_id, item.item_id, time, IMPRESSION, recommendation_id=answer.id, context=request.context or None)
        for item in answer.items
    ]
    try:
        await service.add_events(events)
    except UnavailableError:
        answer.degraded = True


async def add_attributes(service: Service, answer: ItemList) -> None:
    try:
        found = await service.in_store(lambda: service.store.items([item.item_id for item in answer.items]))
    except UnavailableError:
        answer.degraded = True
    else:
        for item, attributes in zip(answer.items, found, strict=True):
            item.attributes = dict(attributes or {})


def counted(service: Service, answer: ItemList) -> ItemList:
    service.lists += 1
    if answer.degraded:
        metrics.DEGRADED.inc()
    return answer
