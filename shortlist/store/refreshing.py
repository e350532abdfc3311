"""Making live records again from the archive, while the server goes on writing to them."""

import polars as pl

from shortlist.store.archive import IS_EVENT, TABLES
from shortlist.store.backend import Cell
from shortlist.store.draining import BATCH, commit
from shortlist.store.live import USER, Store
from shortlist.store.records import absorb, emptied_at, pack, records_of, unpack, with_rows

ROWS_AT_ONCE = 6_000_000
ROWS_PER_RECORD = 4  # An empty record takes as much memory as this many rows.


def refresh_stale(store: Store) -> None:
    """The list of stale users is committed with the rows that made them stale, so a killed run is finished later."""
    archive = store.archive
    stale = archive.table("stale").rename({"id": "user_id"})
    if stale.is_empty():
        return
    counts = archive.rows().group_by("user_id").len()
    size = pl.col("len").fill_null(0).cast(pl.Int64) + ROWS_PER_RECORD
    users = stale.lazy().join(counts, on="user_id", how="left").sort("user_id").collect(engine="streaming")
    runs = users.with_columns(run=size.cum_sum() // ROWS_AT_ONCE).partition_by("run")
    busy = [user_id for run in runs for user_id in refresh(store, run["user_id"])]
    archive.set_table("stale", pl.DataFrame({"id": busy}, TABLES["stale"]))
    commit(store)


def refresh(store: Store, user_ids: pl.Series) -> set[str]:
    """Refresh a sorted run of users. Returns those with writes that the archive lacks, whose records can only grow."""
    position = store.archive.state.position
    users = user_ids.to_frame("user_id").with_row_index("user")
    run = pl.col("user_id").is_between(pl.lit(user_ids[0]), pl.lit(user_ids[-1]))
    events = store.archive.rows().filter(run, IS_EVENT).join(users.lazy(), on="user_id")
    table = events.select("user", "item_id", "time", "event", "value").collect(engine="streaming")
    names = {store.key(USER, user_id): user_id for user_id in user_ids}
    bodies = dict(zip(names, map(pack, records_of(table, len(users))), strict=True))
    busy = set()

    def change(key: bytes, cell: Cell) -> bytes | None:
        if cell.position <= position:
            return with_rows(cell, bodies[key])
        if emptied_at(cell) > position:
            return None
        busy.add(names[key])
        return pack(absorb(unpack(cell), unpack(Cell(body=bodies[key]))), emptied_at(cell))

    keys = sorted(names)  # Neighbours share a page of the database.
    for start in range(0, len(keys), BATCH):
        store.update(keys[start : start + BATCH], change)
    return busy
