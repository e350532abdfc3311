"""One serving process: it loads a version, follows the log, and swaps when another version is promoted."""

import asyncio
import gc
import logging
import multiprocessing
import os
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from fastapi import FastAPI
from starlette.types import ASGIApp

from shortlist.api import metrics
from shortlist.api.app import create_app
from shortlist.api.service import LOG_SECONDS, Service
from shortlist.engine.engine import Engine
from shortlist.engine.follower import Follower
from shortlist.errors import BadInputError, ShortlistError, UnavailableError
from shortlist.settings import Settings
from shortlist.store.opening import open_store
from shortlist.store.versions import Version, Versions

log = logging.getLogger(__name__)

POINTER_SECONDS = 1
RETRY_LOOKS = 60  # looks at the pointer before a version that would not load is tried again
SWITCH_SECONDS = 0.0005  # Python's 5 ms would let a thread that writes or loads hold up ten lists at a time.


class Worker:
    def __init__(self, settings: Settings, run_folder: Path, url: str) -> None:
        gc.freeze()  # Otherwise each full collection walks all that the imports made, while requests wait.
        sys.setswitchinterval(SWITCH_SECONDS)
        metrics.forget_dead_workers(run_folder)
        self.settings, self.url, self.versions = settings, url, Versions(settings)
        self.tried, self.looks = self.versions.serving(), 0
        version, folder = self.versions.load()
        self.store = open_store(settings)
        self.service = Service(settings, version, self.prepare(version, folder))
        for name in settings.scenarios:
            try:
                self.service.engine.rules(name)
            except BadInputError as error:
                raise BadInputError(f"Wrong setting in {settings.home / 'shortlist.toml'}. {error}") from None

    def app(self) -> ASGIApp:
        return create_app(self.service, self.running)

    def prepare(self, version: Version, folder: Path) -> Follower:
        """A warm engine that has taken in the log since its version was built."""
        follower = Follower(Engine(version.name, folder, self.settings.scenarios), self.store, version.position)
        follower.catch_up()
        follower.engine.model.warm()
        return follower

    def prepare_successor(self, attributes: list[str]) -> tuple[Version, Follower] | None:
        version, folder = self.versions.load()
        if version.name == self.service.version.name:
            return None
        follower = self.prepare(version, folder)
        for name in attributes:
            with suppress(BadInputError):
                follower.engine.catalogue.column(name, name)
        return version, follower

    async def follow_pointer(self) -> None:
        service = self.service
        promoted = await asyncio.to_thread(self.versions.serving)
        self.looks += 1
        if promoted != service.version.name and (promoted != self.tried or self.looks > RETRY_LOOKS):
            self.tried, self.looks = promoted, 0
            try:
                if successor := await asyncio.to_thread(self.prepare_successor, list(service.engine.catalogue.columns)):
                    await service.swap(*successor)
                    log.info("Now serving version %s.", service.version.name)
            except UnavailableError:
                self.looks = RETRY_LOOKS - 1  # The version may be sound, so try it again soon.
                raise
        metrics.BEHIND.set(promoted != service.version.name)

    async def publish_metrics(self) -> None:
        self.service.publish_metrics()

    @asynccontextmanager
    async def running(self, _app: FastAPI) -> AsyncIterator[None]:
        if parent := multiprocessing.parent_process():
            # An orphan would hold the port after `kill -9` of the server.
            asyncio.get_running_loop().add_reader(parent.sentinel, os._exit, 1)
        stopping = asyncio.Event()
        chores = [
            asyncio.create_task(repeat(chore, seconds, stopping))
            for chore, seconds in (
                (self.service.catch_up, LOG_SECONDS),
                (self.service.log_exposures, LOG_SECONDS),
                (self.publish_metrics, LOG_SECONDS),
                (self.follow_pointer, POINTER_SECONDS),
            )
        ]
        log.info("Serving version %s at %s", self.service.version.name, self.url)
        yield
        stopping.set()
        await asyncio.gather(*chores)
        await self.service.log_exposures()
        self.store.close()
        log.info("Stopped.")


async def repeat(chore: Callable[[], Awaitable[None]], seconds: float, stopping: asyncio.Event) -> None:
    """A chore that fails is tried again, and the same failure is logged once."""
    last_failure = None
    while not stopping.is_set():
        try:
            await chore()
            last_failure = None
        except Exception as error:
            if repr(error) != last_failure:
                expected = isinstance(error, ShortlistError)
                log.error("%s failed. %s", chore.__name__, error if expected else "", exc_info=not expected)
            last_failure = repr(error)
        with suppress(TimeoutError):
            await asyncio.wait_for(stopping.wait(), seconds)
