"""Files of events to tables of EVENT_TABLE."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import groupby
from pathlib import Path

import polars as pl

from shortlist.data.context import encode_context, judge_context
from shortlist.data.files import open_tables
from shortlist.data.layout import Layout, find_layout
from shortlist.data.nested import one_item_a_row
from shortlist.data.options import ReadOptions
from shortlist.data.reading import Column, Reading, SetAside, Source
from shortlist.data.schema import EVENT_TABLE, IMPRESSION, NOT_INTERESTED, RATING
from shortlist.data.table import PLACE, Table, blaming, in_words, new_file
from shortlist.data.times import DATE_LIKE, UTC_TIME, is_stated, read_times, zone_of
from shortlist.data.values import read_ids, read_numbers, stated
from shortlist.errors import BadInputError

__all__ = ["ReadOptions", "Reading", "read_events"]

SAMPLE_CELLS = 1_000_000
REASON = pl.Enum(["no user", "no item", "a negative quantity (a return)"])


@dataclass
class Plan:
    """How to read the files of one source: an expression for each field, and the cells that some come from."""

    layout: Layout
    fields: dict[str, pl.Expr]
    time_cells: pl.Expr
    source: Source


def sample_of(rows: pl.LazyFrame) -> pl.DataFrame:
    """Rows from all over the table, since an export's first rows are often all alike."""
    cells = rows.select(pl.len()).collect().item() * len(rows.collect_schema())
    return rows.filter(pl.col(PLACE).hash() % (cells // SAMPLE_CELLS + 1) == 0).collect()


def plan_source(tables: list[Table], options: ReadOptions) -> Plan:
    table, rows = tables[0], pl.concat([table.rows for table in tables])
    sample = sample_of(rows)
    layout = find_layout(table, sample, options)
    roles = layout.roles
    columns = {name: Column(name, role) for role, name in roles.items()}
    notes = []
    fields = {"timestamp": pl.lit(None, UTC_TIME), "event": pl.lit(RATING if layout.rated else None, pl.String)}
    fields |= {
        "value": pl.lit(None, pl.Float64),
        "quantity": pl.lit(None, pl.Float64),
        "event_id": pl.lit(None, pl.String),
    }

    time_cells = pl.lit(None, pl.String)
    if name := roles.get("time"):
        time_cells = pl.col(name)
        if layout.clock:
            time_cells = pl.when(time_cells.is_not_null()).then(
                pl.concat_str(name, layout.clock, separator=" ", ignore_nulls=True)
            )
            columns[layout.clock] = Column(layout.clock, "time", "the time of day")
        # A row that will be set aside may settle the order of day and month, but must not spoil the column.
        whole = pl.col(roles["item"]).is_not_null() & pl.col(layout.anonymous or roles["user"]).is_not_null()
        dated = rows.filter(whole | time_cells.str.contains(DATE_LIKE)) if sample[name].dtype == pl.String else rows
        times = read_times(dated, time_cells, options, f"column {name} of {table.name}")
        fields["timestamp"] = times.time
        columns[name].remark = "; ".join(
            filter(None, [in_words(times.spellings), f"{zone_of(options)} where no zone is given"])
        )
    else:
        notes.append("No time column, so the order of each user's rows is their order in time.")
    if name := roles.get("event"):
        kind = pl.col(name).cast(pl.String)
        lower = kind.str.to_lowercase()
        fields["event"] = pl.when(lower.is_in([IMPRESSION, NOT_INTERESTED])).then(lower).when(kind != "").then(kind)
    if name := layout.quantity:
        fields["quantity"], _ = read_numbers(rows, name, table.decimal_comma)
        columns.setdefault(name, Column(name, "unused", "only marks returns"))
    if name := roles.get("value"):
        fields["value"], remark = read_numbers(rows, name, table.decimal_comma)
        columns[name].remark = " ".join(filter(None, ["ratings" if layout.rated else "numbers", remark]))
        notes += [f"{name} is read as numbers {remark}."] if remark else []
    if name := layout.event_id:
        fields["event_id"] = pl.when(pl.col(name).cast(pl.String) != "").then(pl.col(name).cast(pl.String))
        columns.setdefault(name, Column(name, "event id"))
    if name := layout.anonymous:
        columns[name] = Column(name, "user", f"where {roles['user']} is empty")
    for name, role in layout.others.items():
        if name not in columns and sample[name].count():
            columns[name] = Column(name, "unused", f"could also be the {role}")
            notes.append(f"{name} could also be the {role}. To use it, add --{role}-column {name!r}.")

    reasons = judge_context(sample.drop(PLACE, *columns), sample[roles["item"]])
    if table.headerless:
        reasons = dict.fromkeys(reasons, "has no name")
    columns |= {name: Column(name, "unused" if why else "context", why or "") for name, why in reasons.items()}
    fields["context"] = encode_context(sample.schema, [name for name, why in reasons.items() if not why])
    form = table.form + ", with no header" * table.headerless
    return Plan(
        layout, fields, time_cells, Source([table.name for table in tables], form, list(columns.values()), notes)
    )


def convert(table: Table, plan: Plan, scratch: Path) -> pl.LazyFrame:
    """Write the file's events to scratch, with `reason` for a row to set aside and `fault` for one that is wrong."""
    roles, rows, fields = plan.layout.roles, table.rows, plan.fields
    # Ids are judged file by file: pandas writes them as floats only on the days that had a guest.
    users = [read_ids(table, name) for name in (roles["user"], plan.layout.anonymous) if name]
    value_cells = pl.col(roles["value"]) if "value" in roles else pl.lit(None, pl.String)
    rows = rows.select(
        PLACE,
        user_id=pl.coalesce(users),
        item_id=read_ids(table, roles["item"]),
        time_cell=plan.time_cells,
        value_cell=value_cells,
        **fields,
    )
    no_user, no_item, returned = (pl.lit(reason, REASON) for reason in REASON.categories)
    reason = pl.when(pl.col("user_id").is_null()).then(no_user).when(pl.col("item_id").is_null()).then(no_item)
    rows = rows.with_columns(
        reason=reason.when(pl.col("quantity") < 0).then(returned),
        time_cell=pl.when(pl.col("timestamp").is_null()).then("time_cell").cast(pl.String),
        value_cell=pl.when(pl.col("value").is_null()).then("value_cell").cast(pl.String),
    )
    rows.drop("quantity").sink_parquet(staged := new_file(scratch), compression="lz4", statistics=False)
    return pl.scan_parquet(staged, glob=False)


def check(table: Table, events: pl.LazyFrame) -> None:
    time, time_cell, value_cell = pl.col("timestamp"), pl.col("time_cell"), pl.col("value_cell")
    usual = time.is_between(datetime(1900, 1, 1, tzinfo=UTC), datetime(2100, 1, 1, tzinfo=UTC))
    fix_time = "Correct it, or say how times are written with --time-format, --timezone or --time-column."
    table.refuse(
        events.filter(time_cell.is_not_null()),
        is_stated(time_cell),
        time_cell,
        f"cannot read the time {{}}. {fix_time}",
    )
    table.refuse(
        events,
        ~usual,
        time.dt.epoch("s") // 31_556_952 + 1970,
        f"a time near the year {{}} cannot be right. {fix_time}",
    )
    table.refuse(
        events.filter(value_cell.is_not_null()),
        stated(value_cell).is_not_null(),
        value_cell,
        "the value {} is not a number. Correct it, or choose another --value-column (or none).",
    )
    table.check_ids(events, ["user_id", "item_id", "event_id", "event"])


def read_table(table: Table, plan: Plan, reading: Reading, scratch: Path) -> None:
    rows = convert(table, plan, scratch)
    events = rows.filter(pl.col("reason").is_null())
    check(table, events)
    for reason, count, place in (
        rows.group_by("reason").agg(pl.len(), pl.min(PLACE)).sort("reason").collect().iter_rows()
    ):
        if reason is None:
            reading.events += count
        else:
            reading.set_aside.setdefault(
                reason, SetAside(reason, 0, f"{table.name}, {table.unit} {place}")
            ).count += count
    reading.files.append(events.select(EVENT_TABLE.names()))


def time_notes(events: pl.LazyFrame) -> list[str]:
    time = pl.col("timestamp")
    first, last, untimed = events.select(first=time.min(), last=time.max(), untimed=time.null_count()).collect().row(0)
    if first is None:
        return []
    notes = [f"Times run from {first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M} UTC."]
    if last > datetime.now(UTC) + timedelta(days=1):
        notes.append("Some times are in the future. Check them, and --time-format.")
    return notes + [f"Events with no time, which count as older than the others: {untimed:,}."] * bool(untimed)


def read_events(paths: Sequence[str], options: ReadOptions, scratch: Path) -> Reading:
    """Read and check every file. The result scans files in `scratch`, and nothing else is written."""
    tables = [one_item_a_row(table, options) for table in open_tables(paths, {"user", "item"}, options, scratch)]
    reading = Reading()
    # Files that follow each other with the same columns are judged together: one day's file may not settle its dates.
    for _, group in groupby(tables, lambda table: table.rows.collect_schema()):
        alike = list(group)
        with blaming(in_words((table.name for table in alike), 3)):
            plan = plan_source(alike, options)
        for table in alike:
            with blaming(table.name):
                read_table(table, plan, reading, scratch)
        plan.source.notes += time_notes(pl.concat(reading.files[-len(alike) :]))
        reading.sources.append(plan.source)
    if paths and not reading.events:
        raise BadInputError(f"{reading.summary()}\nNo events are left. Check --user-column and --item-column.")
    return reading
