"""Files of events to tables of EVENT_TABLE."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from shortlist.data.options import ReadOptions
from shortlist.data.schema import EVENT_TABLE

__all__ = ["ReadOptions", "Reading", "read_events"]


@dataclass
class Reading:
    files: list[pl.LazyFrame]

    def summary(self) -> str:
        return f"Read {len(self.files)} files."


def scan(path: str) -> pl.LazyFrame:
    return pl.scan_parquet(path) if path.endswith(".parquet") else pl.scan_csv(path, infer_schema=False)


def read_file(path: str) -> pl.LazyFrame:
    table = scan(path)
    schema = table.collect_schema()
    if schema.get("timestamp") == pl.String:
        table = table.with_columns(pl.col("timestamp").str.to_datetime(time_zone="UTC"))
    if context := sorted(set(schema) - set(EVENT_TABLE)):
        table = table.with_columns(context=pl.struct(pl.col(context).cast(pl.String)).struct.json_encode())
    names = table.collect_schema()
    return table.select(
        (pl.col(name) if name in names else pl.lit(None)).cast(dtype).alias(name) for name, dtype in EVENT_TABLE.items()
    )


def read_events(paths: Sequence[str], options: ReadOptions, scratch: Path) -> Reading:
    return Reading([read_file(path) for path in paths])
