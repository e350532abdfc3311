"""Every decision on how to read files of events that have the same columns."""

from dataclasses import dataclass, field

import polars as pl

from shortlist.data.context import encode_context, judge_context
from shortlist.data.layout import Layout, find_layout
from shortlist.data.options import ReadOptions
from shortlist.data.reading import Column
from shortlist.data.schema import IMPRESSION, NOT_INTERESTED, RATING
from shortlist.data.table import PLACE, Table, in_words
from shortlist.data.times import DATE_LIKE, UTC_TIME, read_times
from shortlist.data.values import read_numbers

SAMPLE_CELLS = 1_000_000
NO_TEXT, NO_NUMBER = pl.lit(None, pl.String), pl.lit(None, pl.Float64)
# `time_cell` and `value_cell` are kept as written, to tell an empty cell from one that cannot be read.
EMPTY = {"timestamp": pl.lit(None, UTC_TIME), "value": NO_NUMBER, "quantity": NO_NUMBER}
EMPTY |= dict.fromkeys(["event", "event_id", "context", "time_cell", "value_cell"], NO_TEXT)


@dataclass
class Plan:
    layout: Layout
    columns: dict[str, Column]
    fields: dict[str, pl.Expr] = field(default_factory=EMPTY.copy)
    notes: list[str] = field(default_factory=list)

    def use(self, name: str, use: str, remark: str = "") -> None:
        self.columns.setdefault(name, Column(name, use, remark))


def sample_of(rows: pl.LazyFrame) -> pl.DataFrame:
    """Rows from all over the table, since an export's first rows are often all alike."""
    cells = rows.select(pl.len()).collect().item() * len(rows.collect_schema())
    return rows.filter(pl.col(PLACE).hash() % (cells // SAMPLE_CELLS + 1) == 0).drop(PLACE).collect()


def plan_time(plan: Plan, table: Table, rows: pl.LazyFrame, options: ReadOptions) -> None:
    roles, clock = plan.layout.roles, plan.layout.clock
    if not (name := roles.get("time")):
        plan.notes.append("No time column, so the order of each user's rows is their order in time.")
        return
    cells = pl.col(name)
    if clock:
        cells = pl.when(cells.is_not_null()).then(pl.concat_str(name, clock, separator=" ", ignore_nulls=True))
        plan.use(clock, "time", "the time of day")
    # A row that will be set aside may settle the order of day and month, but must not spoil the column.
    whole = pl.col(roles["item"]).is_not_null() & pl.col(plan.layout.anonymous or roles["user"]).is_not_null()
    dated = rows.filter(whole | cells.cast(pl.String).str.contains(DATE_LIKE + r"|^\d{9}"))
    times = read_times(dated, cells, options, f"column {name} of {table.name}")
    plan.fields |= {"timestamp": times.time, "time_cell": cells}
    plan.columns[name].remark = in_words(times.spellings)
    if options.zone != "UTC":
        plan.notes.append(f"Times that name no zone are read as {options.zone}.")


def plan_numbers(plan: Plan, table: Table, rows: pl.LazyFrame) -> None:
    if name := plan.layout.roles.get("value"):
        plan.fields["value"], remark = read_numbers(rows, name, table.decimal_comma)
        plan.fields["value_cell"] = pl.col(name)
        if remark:
            plan.notes.append(f"{name} is read {remark}.")
    if name := plan.layout.quantity:
        plan.fields["quantity"], _ = read_numbers(rows, name, table.decimal_comma)


def plan_labels(plan: Plan) -> None:
    if plan.layout.rated:
        plan.fields["event"] = pl.lit(RATING)
    if name := plan.layout.roles.get("event"):
        given = pl.col(name).cast(pl.String).str.normalize("NFC").replace("", None)
        lower = given.str.to_lowercase()
        plan.fields["event"] = pl.when(lower.is_in([IMPRESSION, NOT_INTERESTED])).then(lower).otherwise(given)
    if name := plan.layout.event_id:
        plan.fields["event_id"] = pl.col(name).cast(pl.String).replace("", None)
        plan.use(name, "event id")


def plan_others(plan: Plan, sample: pl.DataFrame) -> None:
    roles = plan.layout.roles
    if name := plan.layout.anonymous:
        plan.use(name, "user", f"where {roles['user']} is empty")
    for name, role in plan.layout.others.items():
        if name not in plan.columns:
            plan.use(name, "unused", f"could also be the {role}")
            plan.notes.append(f"{name} could also be the {role}. To use it, add --{role}-column {name!r}.")
    types = sample[roles["event"]] if "event" in roles else None
    reasons = judge_context(sample.drop(plan.columns), sample[roles["item"]], types)
    for name, reason in reasons.items():
        plan.use(name, "unused" if reason else "context", reason or "")
    plan.fields["context"] = encode_context(sample.schema, [name for name in reasons if not reasons[name]])


def make_plan(tables: list[Table], options: ReadOptions) -> Plan:
    rows = pl.concat([table.rows for table in tables])
    sample = sample_of(rows)
    layout = find_layout(tables[0], sample, options)
    plan = Plan(layout, {name: Column(name, role) for role, name in layout.roles.items()})
    plan_time(plan, tables[0], rows, options)
    plan_numbers(plan, tables[0], rows)
    plan_labels(plan)
    plan_others(plan, sample)
    return plan
