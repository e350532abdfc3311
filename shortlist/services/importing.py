"""`shortlist import`: files into the archive and the live store."""

import argparse
import logging
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from shortlist.data.attributes import rows_of
from shortlist.data.entities import read_items, read_users
from shortlist.data.events import read_events
from shortlist.data.options import ReadOptions
from shortlist.data.schema import Attributes
from shortlist.errors import BadInputError
from shortlist.settings import Settings
from shortlist.store.changes import ItemsUpdated, UsersUpdated, patched
from shortlist.store.draining import archiving, commit, deletion_times, drain, import_events
from shortlist.store.live import Store
from shortlist.store.opening import open_store
from shortlist.store.refreshing import refresh_stale

log = logging.getLogger(__name__)


def import_command(settings: Settings, arguments: argparse.Namespace) -> None:
    if not (arguments.events or arguments.items or arguments.users):
        raise BadInputError("There is nothing to import. Name files of events, or give --items or --users.")
    if arguments.replace and not arguments.items:
        raise BadInputError("--replace needs the whole catalogue. Give it with --items.")
    options = ReadOptions.from_arguments(arguments).with_remembered(settings.home)
    with TemporaryDirectory(prefix="shortlist-") as scratch:
        # Every file is read and checked before anything is stored.
        reading = read_events(arguments.events, options, Path(scratch)) if arguments.events else None
        if reading:
            log.info("%s", reading.summary())
        items = read_items(arguments.items, options) if arguments.items else None
        users = read_users(arguments.users, options) if arguments.users else None
        with closing(open_store(settings)) as store, archiving(store):
            if reading:
                log.info("Stored %s new events.", f"{sum(import_events(store, file) for file in reading.files):,}")
                commit(store)
            if items is not None:
                log.info("Stored %s new or changed items.", f"{import_items(store, items, arguments.replace):,}")
            if users is not None:
                log.info("Stored %s new or changed users.", f"{import_users(store, users):,}")
            drain(store)
            refresh_stale(store)
    options.remember(settings.home)


def batches(rows: Iterable[Attributes]) -> Iterator[list[Attributes]]:
    remaining = iter(rows)
    while batch := list(islice(remaining, 1000)):
        yield batch


def changes_something(row: Attributes, id_field: str, current: Attributes | None) -> bool:
    return current is None or patched(current, {**row, id_field: None}) != current


def write_items(store: Store, rows: Iterable[Attributes]) -> int:
    """Through the log, which orders them among the writes over HTTP and takes them to the workers."""
    written = 0
    for batch in batches(rows):
        stored = zip(batch, store.items(row["item_id"] for row in batch), strict=True)
        if changed := [row for row, current in stored if changes_something(row, "item_id", current)]:
            store.write(ItemsUpdated(changed))
            written += len(changed)
    return written


def import_items(store: Store, items: pl.DataFrame, replace: bool) -> int:
    """An item that an earlier `--replace` withdrew comes back with the file. One hidden on purpose does not."""
    archive, in_file = store.archive, pl.col("id").is_in(items["item_id"].implode())
    withdrawn = archive.table("withdrawn")
    back = set(withdrawn.filter(in_file)["id"])
    rows = ({"available": True} | row if row["item_id"] in back else row for row in rows_of(items))
    written = write_items(store, rows)
    lacking = withdrawn.clear()
    if replace:
        available = pl.col("attributes").str.json_path_match("$.available").ne_missing("false")
        lacking = archive.table("items").drop_nulls().filter(~in_file).filter(available).select("id")
    if back or len(lacking):
        archive.set_table("withdrawn", pl.concat([withdrawn.filter(~in_file), lacking]).unique())
        commit(store)
    return written + write_items(store, ({"item_id": item_id, "available": False} for item_id in lacking["id"]))


def import_users(store: Store, users: pl.DataFrame) -> int:
    deleted, written = deletion_times(store, users.lazy()), 0
    for batch in batches(row for row in rows_of(users) if row["user_id"] not in deleted):
        current = (record.attributes if record else {} for record in store.users(row["user_id"] for row in batch))
        stored = zip(batch, current, strict=True)
        if changed := [row for row, attributes in stored if changes_something(row, "user_id", attributes)]:
            store.write(UsersUpdated(changed))
            written += len(changed)
    return written
