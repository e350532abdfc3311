"""What one worker's calls share: the store, the serving engine, and the rules for which thread touches which."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

from shortlist.api import metrics
from shortlist.data.schema import Event
from shortlist.engine.follower import READ_AT_ONCE, Follower
from shortlist.errors import UnavailableError
from shortlist.settings import Settings
from shortlist.store.changes import Exposure, ExposuresAdded
from shortlist.store.versions import Version

log = logging.getLogger(__name__)

T = TypeVar("T")
LOG_SECONDS = 0.2  # how often a worker reads the log and writes its exposures
MAX_WAITING_EXPOSURES = 100_000


class Service:
    """The engine is only used on the event loop, between two awaits, so no answer can mix two versions."""

    def __init__(self, settings: Settings, version: Version, follower: Follower) -> None:
        self.settings, self.store = settings, follower.store
        self.version, self.follower, self.engine = version, follower, follower.engine
        self.experiments = {experiment.scenario: name for name, experiment in settings.experiments.items()}
        self.exposures: list[Exposure] = []
        self.lists, self.stage_seconds = 0, defaultdict[str, float](float)  # since the metrics were last published
        self.outage: str | None = None  # why the log could not be read at the last try
        self.caught_up = time.monotonic()
        self.following, self.adding = asyncio.Lock(), asyncio.Lock()
        self.batches: dict[asyncio.Future[int], list[Event]] = {}  # that wait for their turn to be stored
        # Apart, so that exports never hold up writes, and writes that wait for a lock never hold up the log's reader.
        self.quick_threads, self.slow_threads = ThreadPoolExecutor(4), ThreadPoolExecutor(2)

    async def in_store(self, work: Callable[[], T]) -> T:
        """Run a quick call on the store. During an outage it fails at once, so that calls do not pile up."""

        def guarded() -> T:
            if self.outage:
                raise UnavailableError(self.outage)
            return work()

        return await asyncio.get_running_loop().run_in_executor(self.quick_threads, guarded)

    async def slowly(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self.slow_threads, work)

    async def write(self, work: Callable[[], T]) -> T:
        """When this returns, the write is durable and this worker's lists reflect it."""
        result = await self.in_store(work)
        await self.catch_up()
        return result

    async def add_events(self, events: list[Event]) -> int:
        """Returns how many were new. Batches that arrive during one write all go into the next."""
        count: asyncio.Future[int] = asyncio.get_running_loop().create_future()
        self.batches[count] = events
        async with self.adding:
            if count in self.batches:
                group, self.batches = self.batches, {}
                try:
                    counts = await self.write(lambda: self.store.add_batches(group.values()))
                except Exception as error:
                    for waiting in group:
                        waiting.set_exception(error)
                else:
                    for waiting, new in zip(group, counts, strict=True):
                        waiting.set_result(new)
        accepted = await count
        metrics.EVENTS.inc(accepted)
        return accepted

    async def catch_up(self) -> None:
        async with self.following:
            try:
                await self.apply_log(self.follower)
            except UnavailableError as error:
                if not self.outage:
                    log.error("Lists are degraded and writes are refused. %s", error)
                self.outage = str(error)
            else:
                if self.outage:
                    log.info("The store is back.")
                self.outage, self.caught_up = None, time.monotonic()

    async def apply_log(self, follower: Follower) -> None:
        while True:
            steps = await asyncio.to_thread(follower.read)
            for step in steps:
                follower.apply(step)
                await asyncio.sleep(0)  # A long backlog must not hold up requests.
            if len(steps) < READ_AT_ONCE:
                return

    async def swap(self, version: Version, follower: Follower) -> None:
        """Serve another version, once it has every write that this worker has acknowledged."""
        async with self.following:
            await self.apply_log(follower)
            self.version, self.follower, self.engine = version, follower, follower.engine

    def expose(self, exposure: Exposure) -> None:
        if len(self.exposures) < MAX_WAITING_EXPOSURES:
            self.exposures.append(exposure)

    async def log_exposures(self) -> None:
        """What cannot be written now waits for the next try."""
        waiting, self.exposures = self.exposures, []
        with suppress(UnavailableError):
            while waiting:
                await self.in_store(lambda: self.store.write(ExposuresAdded(waiting[:1000])))
                del waiting[:1000]
        self.exposures[:0] = waiting

    def age_seconds(self) -> float:
        return time.time() - self.version.created.timestamp()

    def log_lag_seconds(self) -> float:
        return time.monotonic() - self.caught_up

    def publish_metrics(self) -> None:
        """Requests add to plain numbers, which costs a tenth of what a Prometheus counter does."""
        metrics.LISTS.inc(self.lists)
        self.lists = 0
        while self.stage_seconds:
            stage, seconds = self.stage_seconds.popitem()
            metrics.STAGES.labels(stage).inc(max(seconds, 0))
        metrics.VERSION_AGE.set(self.age_seconds())
        metrics.LOG_LAG.set(self.log_lag_seconds())
