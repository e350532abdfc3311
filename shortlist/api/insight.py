"""The calls that show people what the service holds and how it does. The console is built on them."""

from typing import Any

import numpy as np

from shortlist.api.calls import call
from shortlist.api.experiments import count_arms, judge
from shortlist.api.schemas import ExperimentResult, FoundItems, SampleQuery, SampleUsers, SearchQuery, Status
from shortlist.api.service import Service
from shortlist.engine.search import search
from shortlist.lists import Request
from shortlist.store.history import experiment_outcomes, sample_user_ids
from shortlist.store.versions import Versions


@call("GET /v1/status")
async def status(service: Service, request: Request) -> Status:
    """The version that this worker serves, with its counts, age and scores."""
    version, catalogue = service.version, service.engine.catalogue
    return Status(
        version=version.name,
        created=version.created,
        age_seconds=round(service.age_seconds(), 1),
        events=version.report["events"],
        users=version.report["users"],
        items=version.report["items"],
        repeats=version.report["repeats"],
        context_fields=list(service.engine.model.spec.encoders["contexts"].kinds),
        scores=version.report["scores"],
        available_items=int(np.count_nonzero(catalogue.available)),
        attributes=[name for name in catalogue.names if name not in ("item_id", "available")],
        scenarios=list(service.settings.scenarios),
        experiments=list(service.settings.experiments),
        log_lag_seconds=round(service.log_lag_seconds(), 3),
        degraded=service.outage is not None,
    )


@call("GET /v1/versions")
async def versions(service: Service, request: Request) -> list[dict[str, Any]]:
    """Every kept version, newest first, with its scores and the checks that it failed."""
    return await service.slowly(lambda: Versions(service.settings).listing())


@call("GET /v1/experiments")
async def experiments(service: Service, request: Request) -> list[ExperimentResult]:
    """Each arm's share of users who converted, and whether the arms differ."""

    def results() -> list[ExperimentResult]:
        return [
            judge(name, experiment, count_arms(experiment_outcomes(service.store, name), experiment))
            for name, experiment in service.settings.experiments.items()
        ]

    await service.log_exposures()
    return await service.slowly(results)


@call("GET /v1/items/search")
async def search_items(service: Service, request: SearchQuery) -> FoundItems:
    """Available items whose id or attributes hold every word: an exact id first, then the most popular."""
    engine = service.engine
    changed = dict(engine.catalogue.changed)
    rows = await service.slowly(lambda: search(engine.catalogue.table, changed, request.q))
    rows = rows[engine.catalogue.available[rows]]
    priority = np.where(np.isin(rows, engine.known_rows([request.q])), np.inf, engine.model.exposure()[rows])
    best = (-priority).argsort()[: request.k]
    item_ids = [engine.model.item_id(row) for row in rows[best].tolist()]
    found = await service.in_store(lambda: service.store.items(item_ids))
    return FoundItems([{"item_id": item_id, **(held or {})} for item_id, held in zip(item_ids, found, strict=True)])


@call("GET /v1/users/sample")
async def sample_users(service: Service, request: SampleQuery) -> SampleUsers:
    """The ids of some users, to try lists with."""
    return SampleUsers(await service.slowly(lambda: sample_user_ids(service.store, request.k)))
