"""`shortlist rebuild`, the nightly job, and the commands that end in it."""

import argparse
import logging
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import polars as pl

from shortlist.data.attributes import table_of
from shortlist.data.schema import NOT_INTERESTED
from shortlist.errors import BadInputError, RefusedError, UnavailableError
from shortlist.features.dataset import distinct
from shortlist.services.gate import refusals
from shortlist.services.importing import import_command
from shortlist.services.training import build_version
from shortlist.settings import Settings
from shortlist.store.archive import Archive, attribute_rows
from shortlist.store.draining import archiving, commit, expire
from shortlist.store.erasing import erase
from shortlist.store.folder import DamagedError
from shortlist.store.live import Store, today
from shortlist.store.opening import open_store, restore_store
from shortlist.store.refreshing import refresh_stale
from shortlist.store.versions import Version, Versions

log = logging.getLogger(__name__)
NO_EVENTS = "This home has no events. Run `shortlist train EVENTS` first."


def train_command(settings: Settings, arguments: argparse.Namespace) -> None:
    import_command(settings, arguments)
    rebuild(settings, force=arguments.force)


def rebuild_command(settings: Settings, arguments: argparse.Namespace) -> None:
    rebuild(settings, arguments.index_only, arguments.force)


def restore_command(settings: Settings, arguments: argparse.Namespace) -> None:
    if not Archive(settings).exists:
        raise BadInputError("There is no archive to restore from. Check --home and storage_url.")
    restore_store(settings)
    rebuild(settings, index_only=bool(Versions(settings).serving()))


def rebuild(settings: Settings, index_only: bool = False, force: bool = False) -> None:
    if not Archive(settings).exists:
        raise BadInputError(NO_EVENTS)
    with closing(open_store(settings)) as store, store.backend.lock("rebuild", wait=False):
        versions = Versions(settings)
        with scratch_folder(settings.home / "scratch") as scratch:
            version = build(settings, store, versions, scratch, index_only)
            version.forced = force and bool(version.refusals)
            promoted = force or not version.refusals
            with store.backend.lock("promotion"):
                store.backend.confirm_locks()
                versions.publish(version, scratch / "version")
                if promoted:
                    versions.promote(version.name)
                kept = versions.prune(settings.keep_versions)
                store.backend.trim(min(version.position for version in kept), today())
    failed = "; ".join(version.refusals)
    if not promoted:
        serving = f"{versions.serving()} still serves" if versions.serving() else "No version serves"
        raise RefusedError(f"Version {version.name} was refused: {failed}. {serving}. --force overrides the checks.")
    print(f"Promoted version {version.name}" + (f", although {failed}." if failed else "."))


@contextmanager
def scratch_folder(path: Path) -> Iterator[Path]:
    """Removes the events that a killed rebuild left. The name is new, as that one's trainer may still be writing."""
    shutil.rmtree(path, ignore_errors=True)
    own = path / secrets.token_hex(4)
    try:
        (own / "version").mkdir(parents=True)
        yield own
    except Exception as error:
        if shutil.disk_usage(path.parent).free < 2**20:  # Each library reports this in its own obscure way.
            raise UnavailableError(f"The disk of {path.parent} is full. Make room, and run this again.") from error
        raise
    finally:
        shutil.rmtree(path, ignore_errors=True)


def build(settings: Settings, store: Store, versions: Versions, scratch: Path, index_only: bool) -> Version:
    with archiving(store):
        tidy(settings, store)
        position, given_items = store.archive.state.position, store.archive.state.given_items
        events, items, users = training_data(store.archive, scratch)
    serving = None
    if versions.serving():
        with suppress(DamagedError):
            _, serving = versions.load()
    if index_only and serving is None:
        raise BadInputError("--index-only needs a version to start from. Run `shortlist rebuild` without it.")
    report = build_version(events, items, users, scratch / "version", settings, serving, index_only, given_items)
    print(report.table())
    # Without training the scores are the old ones, which have been judged before.
    failed = refusals(report, judge_score=serving is not None and not index_only)
    return Version(position=position, report=report.model_dump(mode="json"), refusals=failed, index_only=index_only)


def tidy(settings: Settings, store: Store) -> None:
    """Before training, so that deletions and expiry do not depend on its success."""
    commit(store)  # Also removes the files that a killed run left.
    erase(store)
    if settings.keep_days:
        expire(store, int((time.time() - settings.keep_days * 86_400) * 1e6))
    refresh_stale(store)


def training_data(archive: Archive, scratch: Path) -> tuple[pl.LazyFrame, pl.DataFrame, pl.DataFrame | None]:
    events, items, users = archive.snapshot(scratch), archive.table("items"), archive.table("users")
    if events.head(1).collect().is_empty():
        raise BadInputError(NO_EVENTS)
    if archive.state.given_items:
        catalogue = table_of(attribute_rows(items, "item_id"))
        if catalogue.is_empty():
            catalogue = pl.DataFrame(schema={"item_id": pl.String})
    else:  # The table holds only deleted items. They keep a row, or the next event would bring them back.
        named = distinct(events.filter(pl.col("event").ne_missing(NOT_INTERESTED)), "item_id")
        catalogue = pl.concat([named, items["id"]]).unique().to_frame()
        catalogue = catalogue.with_columns(available=~pl.col("item_id").is_in(items["id"].implode()))
    return events, catalogue, table_of(attribute_rows(users, "user_id")) if len(users) else None
