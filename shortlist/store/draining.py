"""What enters and leaves the archive: the log, imported files, and events that are too old."""

from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

from shortlist.data.schema import FIRST_TIME, NOT_INTERESTED, with_time
from shortlist.errors import BadInputError
from shortlist.store.archive import IS_EVENT, ROWS, SEGMENT_ROWS, TABLES, Table
from shortlist.store.changes import Change, decode
from shortlist.store.folder import DamagedError
from shortlist.store.identity import CONTENT, are_new, column, copies
from shortlist.store.live import ITEM, USER, Store
from shortlist.store.pending import Pending
from shortlist.store.records import attribute_text

DRAIN_BYTES = 64 * 2**20  # of the log at a time, which is about ten times as much in memory
BATCH = 5000  # cells at a time


@contextmanager
def archiving(store: Store) -> Iterator[None]:
    """The right to change the archive, which by then holds the whole log."""
    with store.backend.lock("archive"):
        store.archive.reload()
        try:
            drain(store)
            yield
        except pl.exceptions.ComputeError as error:
            raise DamagedError(f"Cannot read the archive: {error}. Put its files back from a backup.") from error


def commit(store: Store) -> None:
    store.backend.confirm_locks()
    store.archive.commit()


def drain(store: Store) -> None:
    head = store.catch_up()
    changes: list[Change] = []
    size = 0
    for position, entry in store.entries(store.archive.state.position, head):
        changes.append(decode(entry))
        size += len(entry)
        if size >= DRAIN_BYTES or position == head:
            archive_pending(store, Pending.of(changes))
            store.archive.state.position = position
            commit(store)
            changes, size = [], 0


def archive_pending(store: Store, pending: Pending) -> None:
    archive = store.archive
    if pending.deleted:
        remember_deleted(store, pending)
    if pending.owners:
        archive.edit(pending.touches(), lambda rows: pending.reassign(rows.lazy()).collect())
        archive.mark_stale(pl.Series([owner for owner in pending.owners.values() if owner is not None]))
    if pending.rows:
        rows = pending.table()
        new = are_new(rows.lazy(), archive.rows(), imported=False)
        archive.add(rows.filter(new))
        archive.mark_stale(rows["user_id"].filter(~new))  # Their records have the duplicates.
    copy_attributes(store, "items", sorted(pending.items))
    copy_attributes(store, "users", sorted(pending.users))
    archive.state.given_items |= pending.given_items


def remember_deleted(store: Store, pending: Pending) -> None:
    """Keep keyed hashes of the deleted users, and of the visitors that had been merged into them."""
    archive = store.archive
    gone = {user_id: pending.deleted[user_id] for user_id, owner in pending.owners.items() if owner is None}
    merged = archive.rows().filter(pl.col("user_id").is_in(list(gone)), pl.col("sent_as").is_not_null())
    for visitor, account in merged.select("sent_as", "user_id").unique().collect().iter_rows():
        gone.setdefault(visitor, gone[account])
    hashes = [(store.key(USER, user_id), time) for user_id, time in (gone | pending.deleted).items()]
    table = pl.concat([archive.table("deleted"), pl.DataFrame(hashes, TABLES["deleted"], orient="row")])
    archive.set_table("deleted", table.group_by("key").max())
    archive.set_table("stale", archive.table("stale").filter(~pl.col("id").is_in(list(pending.deleted))))
    archive.state.erasing = True


def copy_attributes(store: Store, name: Table, ids: list[str]) -> None:
    """The cells may be ahead of the archive's position. That is harmless, as a write can be applied twice."""
    if not ids:
        return
    texts = []
    for start in range(0, len(ids), BATCH):
        for cell in store.cells(ITEM if name == "items" else USER, ids[start : start + BATCH]):
            text = cell.body if name == "items" else attribute_text(cell)
            texts.append(text.decode() or None)
    table = pl.concat([store.archive.table(name), pl.DataFrame({"id": ids, "attributes": texts}, TABLES[name])])
    table = table.unique("id", keep="last").sort("id")
    store.archive.set_table(name, table if name == "items" else table.drop_nulls())


def deletion_times(store: Store, user_ids: pl.LazyFrame) -> dict[str, int]:
    """When each of these users was deleted, for those who were."""
    deleted = dict(store.archive.table("deleted").iter_rows())
    if not deleted:
        return {}
    distinct = column(user_ids, pl.col("user_id").unique())
    return {user_id: deleted[key] for user_id in distinct if (key := store.key(USER, user_id)) in deleted}


def import_events(store: Store, file: pl.LazyFrame) -> int:
    """Add a file's new events to the archive, and return how many they are. The caller commits."""
    archive = store.archive
    absent = {name: pl.lit(None, ROWS[name]) for name in ("recommendation_id", "experiment", "arm", "sent_as")}
    copy = copies(column(with_time(file).with_columns(**absent), CONTENT))
    new = are_new(with_time(file).with_columns(copy=copy, **absent), archive.rows(), imported=True)
    deleted = deletion_times(store, file)
    added, users = 0, pl.Series(dtype=pl.String)
    for start in range(0, len(new), SEGMENT_ROWS):
        if (wanted := new.slice(start, SEGMENT_ROWS)).any():
            part = with_time(file.slice(start, SEGMENT_ROWS), archive.state.places + start)
            rows = part.with_columns(copy=copy.slice(start, SEGMENT_ROWS), **absent).select(list(ROWS)).collect()
            if deleted:  # What a person does after coming back is theirs to give.
                wanted &= (rows["time"] > rows["user_id"].replace_strict(deleted, default=None)).fill_null(True)
            rows = rows.filter(wanted)
            archive.add(rows)
            users = pl.concat([users, rows["user_id"]]).unique()
            added += len(rows)
    archive.mark_stale(users)
    archive.state.places += len(new) if added else 0
    return added


def expire(store: Store, before: int) -> None:
    """Drop older events. Those with no time stay, and so does a wish never to see an item."""
    archive = store.archive
    old = pl.col("time").is_between(FIRST_TIME, before) & pl.col("event").ne_missing(NOT_INTERESTED)
    users = column(archive.rows().filter(old), pl.col("user_id").unique())
    if users.is_empty():
        return
    if archive.rows().filter(IS_EVENT, ~old).head(1).collect().is_empty():
        raise BadInputError("Every event is older than keep_days, so none was dropped. Raise that setting or unset it.")
    archive.edit(old, lambda rows: rows.filter(~old))
    archive.mark_stale(users)
    commit(store)
