"""Finding a home's live store, and filling a new one: for a new home, after a loss, or on the move to Redis."""

import logging
import secrets
from contextlib import closing, suppress

import polars as pl

from shortlist.errors import BadInputError
from shortlist.settings import Settings
from shortlist.store.archive import Archive, attribute_rows
from shortlist.store.backend import Backend, LostError
from shortlist.store.changes import EventsAdded, ItemsUpdated, UsersUpdated, decode
from shortlist.store.draining import BATCH
from shortlist.store.identity import column
from shortlist.store.live import EVENT, Store, today
from shortlist.store.refreshing import refresh_stale
from shortlist.store.sqlite import FILE, SqliteBackend

log = logging.getLogger(__name__)


def backend_of(settings: Settings, prefix: str | None) -> Backend:
    if settings.redis_url is None:
        return SqliteBackend(settings.home)
    from shortlist.store.redis import RedisBackend  # Importing redis takes longer than a small command.

    return RedisBackend(settings.redis_url.get_secret_value(), prefix or "setup")


def open_store(settings: Settings) -> Store:
    archive, wanted = Archive(settings), "redis" if settings.redis_url else "sqlite"
    if archive.state.live != wanted:
        with closing(backend_of(settings, None)) as setup, setup.lock("setup"):
            archive.reload()
            if archive.state.live != wanted:
                set_up(settings, archive)
    store = Store(backend_of(settings, archive.state.redis_prefix), archive)
    if store.head() < archive.state.position:
        raise LostError
    return store


def restore_store(settings: Settings) -> None:
    """Refill a live store that is lost. One that works is left alone, since it has events that the archive lacks."""
    with suppress(LostError):
        open_store(settings).close()
        raise BadInputError("The live store is in order, so there is nothing to restore.")
    archive = Archive(settings)
    archive.state.live = None
    archive.commit()
    open_store(settings).close()


def set_up(settings: Settings, archive: Archive) -> None:
    state = archive.state
    if state.live == "redis":
        raise BadInputError("This home keeps its live state in Redis. Set SHORTLIST_REDIS_URL.")
    has_tables = any(name.endswith(".parquet") for name in archive.folder.names())
    if not archive.exists and (has_tables or (settings.home / FILE).exists()):
        raise BadInputError(f"{archive.folder.address('state.json')} is missing. Check storage_url, or put it back.")
    if state.live == "sqlite":
        move_to_redis(settings, archive)
        return
    with closing(new_store(settings, archive)) as store:
        store.backend.reset(state.position)
        fill(store)


def new_store(settings: Settings, archive: Archive) -> Store:
    if settings.redis_url and not archive.state.redis_prefix:
        archive.state.redis_prefix = secrets.token_hex(4)
    archive.commit()
    return Store(backend_of(settings, archive.state.redis_prefix), archive)


def move_to_redis(settings: Settings, archive: Archive) -> None:
    log.info("Moving the live state from SQLite to Redis.")
    sqlite = SqliteBackend(settings.home)
    with sqlite.lock("rebuild", wait=False), sqlite.lock("archive"):
        archive.reload()
        sqlite.seal()
        with closing(new_store(settings, archive)) as store:
            copy_log(Store(sqlite, archive), store)
            fill(store)
        sqlite.remove()


def copy_log(old: Store, new: Store) -> None:
    """Begin a live store with the entries that another keeps, at the same positions."""
    first = old.backend.read(0, 1)
    new.backend.reset(first[0][0] - 1 if first else old.archive.state.position)
    for _, entry in old.entries(0, old.head()):
        events = change.events if isinstance(change := decode(entry), EventsAdded) else []
        ids = {new.key(EVENT, event.event_id) for event in events if event.event_id is not None}
        while known := new.backend.append(entry, list(ids), today()):  # They came twice, days apart.
            ids.difference_update(known)


def fill(store: Store) -> None:
    """Make the cells from the archive and the log that follows it."""
    archive, position = store.archive, store.archive.state.position
    for part in archive.table("items").iter_slices(BATCH):
        store.apply(position, ItemsUpdated(list(attribute_rows(part, "item_id"))))
    for part in archive.table("users").iter_slices(BATCH):
        store.apply(position, UsersUpdated(list(attribute_rows(part, "user_id"))))
    archive.mark_stale(column(archive.rows(), pl.col("user_id").unique()))
    refresh_stale(store)
    store.backend.mark_applied(position)
    store.catch_up()
    archive.state.live = "redis" if archive.settings.redis_url else "sqlite"
    archive.commit()
