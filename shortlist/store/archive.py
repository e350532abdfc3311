"""The archive: immutable Parquet files, and one state file that names them and is written last.

Events lie in segments that are sorted by user, so Parquet's statistics lead to one user's rows in each.
"""

import io
import secrets
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Literal

import orjson
import polars as pl
from pydantic import Field

from shortlist.data.schema import Attributes
from shortlist.settings import Settings
from shortlist.store.folder import Folder, Stamped

STATE = "state.json"
SEGMENT_ROWS = 1_000_000

# An exposure in an experiment is a row with no item, so that it is merged, exported and deleted like an event.
ROWS = pl.Schema(
    {
        "user_id": pl.String(),
        "item_id": pl.String(),
        "time": pl.Int64(),
        "event": pl.String(),
        "value": pl.Float64(),
        "event_id": pl.String(),
        "recommendation_id": pl.String(),
        "context": pl.String(),
        "experiment": pl.String(),
        "arm": pl.String(),
        "copy": pl.UInt32(),  # how many equal rows precede it in its file; null if it came over HTTP
        "sent_as": pl.String(),  # the user that it came with, if a merge has moved it
    }
)
IS_EVENT = pl.col("item_id").is_not_null()

Table = Literal["items", "users", "deleted", "withdrawn", "stale"]
TABLES: dict[Table, pl.Schema] = {
    "items": pl.Schema({"id": pl.String(), "attributes": pl.String()}),  # JSON, or null for a deleted item
    "users": pl.Schema({"id": pl.String(), "attributes": pl.String()}),
    "deleted": pl.Schema({"key": pl.Binary(), "time": pl.Int64()}),  # the keyed hashes of deleted users
    "withdrawn": pl.Schema({"id": pl.String()}),  # items that `import --replace` made unavailable
    "stale": pl.Schema({"id": pl.String()}),  # users whose live records must be made again from the archive
}


def attribute_rows(table: pl.DataFrame, id_field: str) -> Iterator[Attributes]:
    """The rows of a table of items or users, without the deleted ones."""
    return ({id_field: name} | orjson.loads(text) for name, text in table.drop_nulls().iter_rows())


class State(Stamped):
    secret: str = Field(default_factory=lambda: secrets.token_hex(16))
    live: Literal["sqlite", "redis"] | None = None  # None until the live store has been filled
    redis_prefix: str | None = None
    position: int = 0  # The archive holds the log up to here.
    places: int = 0  # rows imported so far, which gives untimed events their order
    given_items: bool = False
    erasing: bool = False  # The log or the database's files may still name a deleted user.
    segments: dict[str, int] = Field(default_factory=dict)  # rows by file
    tables: dict[Table, str] = Field(default_factory=dict)


class Archive:
    """The archive as it was when this was made or reloaded. Changes count from `commit`, under the `archive` lock."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.folder = settings, Folder(settings, "archive")
        self.reload()

    def reload(self) -> None:
        state = self.folder.load(STATE, State)
        self.exists, self.state = state is not None, state or State()

    def commit(self) -> None:
        self.folder.save(STATE, self.state)
        self.exists = True
        for name in set(self.folder.names()) - {STATE, *self.state.segments, *self.state.tables.values()}:
            self.folder.remove(name)

    def scan(self, names: Sequence[str], schema: pl.Schema) -> pl.LazyFrame:
        if not names:
            return pl.LazyFrame(schema=schema)
        addresses = [self.folder.address(name) for name in names]
        return pl.scan_parquet(addresses, schema=schema, glob=False, hive_partitioning=False)

    def write(self, kind: str, table: pl.DataFrame) -> str:
        name, content = f"{kind}-{secrets.token_hex(8)}.parquet", io.BytesIO()
        table.write_parquet(content, compression_level=1, row_group_size=32_768)
        self.folder.write(name, content.getvalue())
        return name

    def table(self, name: Table) -> pl.DataFrame:
        return self.scan([self.state.tables[name]] if name in self.state.tables else [], TABLES[name]).collect()

    def set_table(self, name: Table, table: pl.DataFrame) -> None:
        self.state.tables[name] = self.write(name, table)

    def mark_stale(self, user_ids: pl.Series) -> None:
        if len(user_ids):
            self.set_table("stale", pl.concat([self.table("stale"), user_ids.to_frame("id")]).unique())

    def rows(self) -> pl.LazyFrame:
        return self.scan(list(self.state.segments), ROWS)

    def add(self, rows: pl.DataFrame) -> None:
        """Add up to about a segment's worth of rows. Few join the smallest segment, so files do not pile up."""
        segments = self.state.segments
        if rows.is_empty():
            return
        if segments and segments[smallest := min(segments, key=segments.__getitem__)] + len(rows) <= SEGMENT_ROWS:
            rows = pl.concat([self.scan([smallest], ROWS).collect(), rows])
            del segments[smallest]
        self.write_segment(rows)

    def write_segment(self, rows: pl.DataFrame) -> None:
        # Sorting the distinct users takes a third of the time of sorting the rows.
        users = rows.select("user_id").with_row_index().group_by("user_id").agg("index").sort("user_id")
        self.state.segments[self.write("events", rows[users["index"].explode()])] = len(rows)

    def edit(self, touched: pl.Expr, change: Callable[[pl.DataFrame], pl.DataFrame]) -> None:
        """Rewrite the segments that have a row for which `touched` holds."""
        for name in list(self.state.segments):
            if len(self.scan([name], ROWS).filter(touched).head(1).collect()):
                rows = change(self.scan([name], ROWS).collect())
                del self.state.segments[name]
                if len(rows):
                    self.write_segment(rows)

    def snapshot(self, folder: Path) -> pl.LazyFrame:
        """The events, from local copies that a later import cannot replace."""
        for name in self.state.segments:
            (folder / name).write_bytes(self.folder.read(name))
        copies = [folder / name for name in self.state.segments]
        rows = pl.scan_parquet(copies, glob=False, hive_partitioning=False) if copies else self.rows()
        return rows.filter(IS_EVENT).select(
            "user_id", "item_id", "time", "event", "value", "context", "recommendation_id"
        )
