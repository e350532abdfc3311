"""`shortlist export`: a list for every user, from the engine that the API uses, in one process for each core."""

import argparse
import logging
import multiprocessing
import os
import signal
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

import polars as pl
from pydantic import ValidationError

from shortlist.engine.engine import Engine
from shortlist.engine.follower import Follower
from shortlist.engine.rules import with_defaults
from shortlist.errors import BadInputError, ShortlistError
from shortlist.lists import RecommendRequest
from shortlist.services.server import THREAD_VARIABLES
from shortlist.settings import Settings
from shortlist.store.history import user_ids
from shortlist.store.opening import open_store
from shortlist.store.versions import Version, Versions

log = logging.getLogger(__name__)

COLUMNS = pl.Schema({"user_id": pl.String(), "rank": pl.Int32(), "item_id": pl.String(), "score": pl.Float32()})
BATCH = 2000  # users. Their lists take about as long as a process takes to start.

SIGN = r"""[ "]*[=+\-@＝＋－＠']"""  # The start of a cell that a spreadsheet acts on.

follower: Follower | None = None  # Each process of the pool loads its own, with its first batch.


def export_command(settings: Settings, arguments: argparse.Namespace) -> None:
    out: Path = arguments.out
    if out.suffix.lower() not in (".parquet", ".csv") or out.is_dir() or not out.parent.is_dir():
        raise BadInputError(f"Cannot write {out}. Name a .parquet or .csv file in a folder that exists.")
    request = request_of(settings, arguments)
    version, folder = Versions(settings).load()
    with closing(open_store(settings)) as store:
        users = user_ids(store)

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a stopped job removes its parts
    # Beside the output, so that one rename replaces it and a reader never finds half a file.
    with TemporaryDirectory(prefix=".shortlist-", dir=out.parent) as scratch:
        batches = {Path(scratch, f"{at}.part"): users[at : at + BATCH] for at in range(0, len(users) or 1, BATCH)}
        try:
            listed = write_batches(settings, version, folder, request, batches)
            join_parts(list(batches), Path(scratch, out.name), version).replace(out)
        except (OSError, pl.exceptions.ComputeError) as error:
            raise ShortlistError(f"Cannot write {out}. Check that its disk has room. {error}") from None
    print(f"Wrote lists for {listed:,} users to {out}, from version {version.name}.")


def request_of(settings: Settings, arguments: argparse.Namespace) -> RecommendRequest:
    """What every user is asked for. It has one time, however long the export runs."""
    given = {"k": arguments.k, "scenario": arguments.scenario, "at": arguments.at or datetime.now(UTC)}
    try:
        request = RecommendRequest.model_validate({name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        fault = error.errors()[0]
        raise BadInputError(f"Wrong value for {fault['loc'][0]}: {fault['msg']}.") from None
    if request.scenario is None:
        return request
    if request.scenario not in settings.scenarios:
        declared = ", ".join(settings.scenarios) or "none"
        raise BadInputError(f"shortlist.toml has no scenario {request.scenario}. It declares {declared}.")
    return with_defaults(request, settings.scenarios[request.scenario]).model_copy(update={"explain": False})


def write_batches(
    settings: Settings, version: Version, folder: Path, request: RecommendRequest, batches: dict[Path, list[str]]
) -> int:
    cores = pl.thread_pool_size()  # Unlike `os.cpu_count`, it knows of a container's limit.
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))
    pool, listed = ProcessPoolExecutor(cores, multiprocessing.get_context("spawn"), obey_parent), 0
    try:
        jobs = [pool.submit(write_batch, settings, version, folder, request, *batch) for batch in batches.items()]
        for done, job in enumerate(jobs, 1):
            listed += job.result()
            if done % 25 == 0:
                log.info("%d%% of the users have their lists.", 100 * done // len(jobs))
    except BrokenProcessPool:
        raise ShortlistError("A process was killed. If memory ran out, set POLARS_MAX_THREADS to use fewer.") from None
    finally:
        pool.shutdown(cancel_futures=True)
    return listed


def obey_parent() -> None:
    """Leave Ctrl-C to the parent, and do not outlive it."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=watch, daemon=True).start()


def write_batch(
    settings: Settings, version: Version, folder: Path, request: RecommendRequest, file: Path, users: list[str]
) -> int:
    """Returns how many users got a list."""
    global follower
    if follower is None:
        follower = Follower(Engine(version.name, folder, settings.scenarios), open_store(settings), version.position)
    follower.catch_up()
    rows = [
        (user_id, rank, item.item_id, item.score)
        for user_id, record in zip(users, follower.store.users(users), strict=True)
        if record is not None  # Someone may be deleted while the export runs.
        for rank, item in enumerate(follower.engine.recommend(request, record).items, 1)
    ]
    lists = pl.DataFrame(rows, COLUMNS, orient="row")
    lists.write_parquet(file)
    return lists["user_id"].n_unique()


def join_parts(parts: list[Path], whole: Path, version: Version) -> Path:
    lists = pl.scan_parquet(parts, glob=False, hive_partitioning=False)
    if whole.suffix.lower() == ".csv":
        lists.with_columns(as_text("user_id"), as_text("item_id")).sink_csv(whole, quote_style="non_numeric")
    else:
        lists.sink_parquet(whole, metadata={"shortlist_version": version.name})
    return whole


def as_text(column: str) -> pl.Expr:
    """An apostrophe keeps a cell from being a formula. A negative whole number needs none."""
    ids = pl.col(column)
    inside = ids.str.replace_all(rf"([;\t\r\n])({SIGN})", "${1}'${2}")  # Some locales start a new cell after these.
    escaped = inside.str.replace(rf"^([\t\r\n]|{SIGN})", "'${1}")
    return pl.when(ids.str.contains(r"^-[0-9]+$")).then(ids).otherwise(escaped)
