"""`shortlist inspect`: show how files would be read, and store nothing."""

import argparse
import json
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import polars as pl

from shortlist.data.attributes import attribute_kinds, rows_of
from shortlist.data.entities import read_items, read_users
from shortlist.data.events import read_events
from shortlist.data.options import ReadOptions
from shortlist.data.schema import EVENT_TABLE
from shortlist.settings import Settings

ROWS_IN_JSON, ROWS_IN_TEXT = 20, 5


def first_rows(table: pl.DataFrame) -> list[dict[str, Any]]:
    return [dict.fromkeys(table.columns) | row for row in rows_of(table.head(ROWS_IN_JSON))]


def describe(entities: pl.DataFrame, seen: pl.Series) -> dict[str, Any]:
    """A file of items or users, and how well its ids match those of the events."""
    return {
        "count": len(entities),
        "in_events": seen.is_in(entities[seen.name].implode()).sum(),
        "attributes": attribute_kinds(entities),
        "rows": first_rows(entities),
    }


def inspect_command(settings: Settings, arguments: argparse.Namespace) -> None:
    options = ReadOptions.from_arguments(arguments).with_remembered(settings.home)
    with tempfile.TemporaryDirectory() as scratch:
        reading = read_events(arguments.events, options, Path(scratch))
        events = pl.concat(reading.files)
        users, items = (events.select(name).unique().collect().to_series() for name in ("user_id", "item_id"))
        types = events.group_by("event").len().sort("len", "event", descending=[True, False]).head(20).collect()
        head = events.head(ROWS_IN_JSON).collect()
    report = {
        "events": reading.events,
        "users": len(users),
        "items": len(items),
        "skipped": sum(rows.count for rows in reading.set_aside.values()),
        "rows": [row | {"context": json.loads(row["context"] or "{}")} for row in first_rows(head)],
        "event_types": dict(types.drop_nulls().iter_rows()),
        "set_aside": [asdict(rows) for rows in reading.set_aside.values()],
        "sources": [asdict(source) for source in reading.sources],
    }
    lines = [reading.summary(full=True), f"Users: {len(users):,}. Items: {len(items):,}."]
    if types["event"].count():
        lines.append("Types: " + ", ".join(f"{name} {count:,}" for name, count in types.drop_nulls().iter_rows()) + ".")
    for kind, path, read, seen in (
        ("items", arguments.items, read_items, items),
        ("users", arguments.users, read_users, users),
    ):
        if path:
            report[f"{kind}_file"] = described = describe(read(path, options), seen)
            lines.append(f"{path} has {described['in_events']:,} of these {len(seen):,} {kind}.")
    if arguments.json:
        print(json.dumps(report))
        return
    shown = [name for name in EVENT_TABLE if head[name].count()]
    with pl.Config(
        tbl_formatting="NOTHING",
        tbl_hide_dataframe_shape=True,
        tbl_hide_column_data_types=True,
        tbl_cols=-1,
        fmt_str_lengths=60,
        tbl_width_chars=200,
    ):
        print("\n".join(lines), head.select(shown).head(ROWS_IN_TEXT), sep="\n\n")
