"""Files of events to tables of EVENT_TABLE."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import groupby
from pathlib import Path

import polars as pl

from shortlist.data.files import open_tables
from shortlist.data.nested import one_item_a_row, open_context
from shortlist.data.options import ReadOptions
from shortlist.data.plan import Plan, make_plan
from shortlist.data.reading import Reading, SetAside, Source
from shortlist.data.schema import EVENT_TABLE
from shortlist.data.table import PLACE, Table, blaming, in_words, new_file
from shortlist.data.times import is_stated
from shortlist.data.values import read_ids, stated
from shortlist.errors import BadInputError

SET_ASIDE = {
    "no user": pl.col("user_id").is_null(),
    "no item": pl.col("item_id").is_null(),
    "a negative quantity (a return)": pl.col("quantity") < 0,
}
EARLIEST, LATEST = datetime(1900, 1, 1, tzinfo=UTC), datetime(2100, 1, 1, tzinfo=UTC)


def convert(table: Table, plan: Plan, scratch: Path) -> pl.LazyFrame:
    """Write the events to scratch in one pass, with a `reason` for each row to set aside, and any unread cells."""
    roles = plan.layout.roles
    # Ids are judged file by file: pandas writes them as floats only on the days that had a guest.
    users = [read_ids(table, name) for name in (roles["user"], plan.layout.anonymous) if name]
    rows = table.rows.select(PLACE, user_id=pl.coalesce(users), item_id=read_ids(table, roles["item"]), **plan.fields)
    reasons = pl.Enum(list(SET_ASIDE))
    rows = rows.with_columns(
        reason=pl.coalesce(pl.when(applies).then(pl.lit(reason, reasons)) for reason, applies in SET_ASIDE.items()),
        time_cell=pl.when(pl.col("timestamp").is_null()).then("time_cell").cast(pl.String),
        value_cell=pl.when(pl.col("value").is_null()).then("value_cell").cast(pl.String),
    )
    rows.drop("quantity").sink_parquet(staged := new_file(scratch), compression="lz4")
    return pl.scan_parquet(staged, glob=False)


def check(table: Table, events: pl.LazyFrame) -> None:
    time, cell = pl.col("timestamp"), pl.col("time_cell")
    remedy = "Correct it, or say how times are written with --time-format, --timezone or --time-column."
    table.refuse(events.filter(cell.is_not_null()), is_stated(cell), cell, f"cannot read the time {{}}. {remedy}")
    table.refuse(events, ~time.is_between(EARLIEST, LATEST), time.dt.year(), f"the year {{}} cannot be right. {remedy}")

    cell = pl.col("value_cell")
    problem = "the value {} is not a number. Correct it, or choose another --value-column (or none)."
    table.refuse(events.filter(cell.is_not_null()), stated(cell).is_not_null(), cell, problem)
    table.check_ids(events, ["user_id", "item_id", "event_id", "event"])


def add_table(reading: Reading, table: Table, plan: Plan, scratch: Path) -> None:
    rows = convert(table, plan, scratch)
    events = rows.filter(pl.col("reason").is_null())
    check(table, events)
    reading.files.append(events.select(EVENT_TABLE.names()))
    counts = rows.group_by("reason").agg(pl.len(), pl.min(PLACE)).sort("reason").collect()
    for reason, count, place in counts.iter_rows():
        if reason is None:
            reading.events += count
        else:
            reading.set_aside.setdefault(reason, SetAside(reason, 0, table.name, place)).count += count


def time_notes(events: pl.LazyFrame) -> list[str]:
    time = pl.col("timestamp")
    first, last, untimed = events.select(first=time.min(), last=time.max(), untimed=time.null_count()).collect().row(0)
    if first is None:
        return []
    notes = [f"Times run from {first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M} UTC."]
    if last.year < 1980 or last > datetime.now(UTC) + timedelta(days=1):
        notes.append("That is an unusual range. If it is wrong, say how times are written with --time-format.")
    if untimed:
        notes.append(f"Events with no time, which count as older than the others: {untimed:,}.")
    return notes


def read_events(paths: Sequence[str], options: ReadOptions, scratch: Path) -> Reading:
    """Read and check every file. The result scans files in `scratch`, and nothing else is written."""
    tables = open_tables(paths, {"user", "item"}, options, scratch)
    for table in tables:
        with blaming(table.name):
            table.rows = one_item_a_row(open_context(table.rows), options)
    reading = Reading()
    # Files that follow each other with the same columns are judged together: one day's file may not settle its dates.
    for _, group in groupby(tables, lambda table: table.rows.collect_schema()):
        alike = list(group)
        names = [table.name for table in alike]
        with blaming(in_words(names, 3)):
            plan = make_plan(alike, options)
        for table in alike:
            with blaming(table.name):
                add_table(reading, table, plan, scratch)
        notes = plan.notes + time_notes(pl.concat(reading.files[-len(alike) :]))
        reading.sources.append(Source(names, alike[0].form, list(plan.columns.values()), notes))
    if not reading.events:
        raise BadInputError(f"{reading.summary()}\nNo events are left. Check --user-column and --item-column.")
    return reading
