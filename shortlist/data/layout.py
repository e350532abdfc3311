"""Which column of a file of events holds what."""

from dataclasses import dataclass, field

import polars as pl

from shortlist.data import names
from shortlist.data.names import NO_COLUMN, Role, is_named
from shortlist.data.options import ReadOptions
from shortlist.data.table import PLACE, Table
from shortlist.data.times import DATE_LIKE
from shortlist.data.values import stated

OTHER_DATES = (
    "birth|birthday|dob|release|released|published|signup|registered|joined|ship|shipped|delivery|delivered|expiry"
)


@dataclass
class Layout:
    roles: dict[Role, str] = field(default_factory=dict)
    others: dict[str, Role] = field(default_factory=dict)  # columns that could have had a role
    anonymous: str | None = None  # stands in where the user column is empty
    clock: str | None = None  # the time of day, where the time column has only dates
    quantity: str | None = None
    event_id: str | None = None
    rated: bool = False


def share(column: pl.Series, pattern: str) -> float:
    """The part of the stated cells that match."""
    if column.dtype.is_nested() or column.dtype == pl.Binary:
        return 0.0
    cells = column.head(1000).to_frame("cell").select(stated(pl.col("cell")).drop_nulls().str.contains(pattern))
    return float(cells.mean().item() or 0)


def holds_dates(column: pl.Series) -> bool:
    return share(column, DATE_LIKE) > 0.9


def holds_epochs(column: pl.Series) -> bool:
    return share(column, r"^[1-9]\d{8,18}(\.\d+)?$|^(19|20)\d\d[01]\d[0-3]\d$") > 0.9


def holds_numbers(column: pl.Series) -> bool:
    return share(column, r"^\D{0,4}\d[-+\d\s.,'eE]*\D{0,4}$") > 0.5


def by_position(sample: pl.DataFrame, taken: dict[Role, str]) -> dict[Role, str]:
    """Without a header: user and item, then perhaps a number, an event type and a time. Other shapes get no guess."""
    free = [column for column in sample if column.name not in taken.values()]
    roles = dict(taken)
    times = [
        column for index, column in enumerate(sample) if holds_dates(column) or (index > 1 and holds_epochs(column))
    ]
    if times := [column for column in times if column.name not in taken.values()]:
        roles.setdefault("time", times[0].name)
    free = [column for column in free if column.name not in roles.values() and column.count()]
    order: list[Role] = ["user", "item"]
    for role in order:
        if role not in roles and free:
            roles[role] = free.pop(0).name
    for column in free:
        if holds_numbers(column) and "value" not in roles:
            roles["value"] = column.name
        elif share(column, r"^[A-Za-z_-]+$") == 1 and column.n_unique() <= 20 and "event" not in roles:
            roles["event"] = column.name
        elif not {"user", "item"} <= set(taken):
            return taken
    return roles


def candidates(role: Role, sample: pl.DataFrame) -> list[str]:
    found = [name for name in names.candidates(role, sample) if not sample[name].dtype.is_nested()]
    if role in ("event", "value"):
        # `item.type` or `customer.score` belongs to something other than the event.
        found = [name for name in found if "." not in name or is_named(name, names.QUANTITIES + "|" + names.RATINGS)]
    if role == "value":
        return [name for name in found if holds_numbers(sample[name])]
    if role == "time" and not found:
        unknown = [column for column in sample if not names.has_word(column.name, OTHER_DATES)]
        timely = [column.name for column in unknown if names.has_word(column.name, r"\w*(time|date|stamp)|at|ts|day")]
        return [
            column.name for column in unknown if holds_dates(column) or (column.name in timely and holds_epochs(column))
        ]
    return found


def chosen_by_user(table: Table, columns: list[str], options: ReadOptions) -> dict[Role, str]:
    roles = {}
    for role in names.NAMES:
        asked, choices = getattr(options, f"{role}_column"), options.choices(f"{role}_column")
        if name := names.find([asked] if asked else choices, columns):
            roles[role] = name
        elif choices[:1] == [NO_COLUMN] and role not in ("user", "item"):
            roles[role] = ""
        elif asked:
            raise names.no_column(role, table.name, columns, asked)
    return roles


def find_layout(table: Table, sample: pl.DataFrame, options: ReadOptions) -> Layout:
    sample = sample.drop(PLACE)
    chosen = chosen_by_user(table, sample.columns, options)
    roles = by_position(sample, chosen) if table.headerless else dict(chosen)
    layout = Layout()
    for role in names.NAMES:
        found = [] if table.headerless else [name for name in candidates(role, sample) if name not in roles.values()]
        if role not in roles and (name := names.choose(role, found, sample, table.name)):
            roles[role] = name
        if role not in roles and role in ("user", "item"):
            raise names.no_column(role, table.name, sample.columns)
        layout.others |= {name: role for name in found if name != roles.get(role)}
    layout.roles = {role: name for role, name in roles.items() if name}

    def first(pattern: str) -> str | None:
        return next((column.name for column in sample if is_named(column.name, pattern) and column.count()), None)

    if "user" not in chosen and (anonymous := first(names.ANONYMOUS)) != roles["user"]:
        layout.anonymous = anonymous
    if (time := roles.get("time")) and share(sample[time], ":") == 0 and holds_dates(sample[time]):
        layout.clock = next(
            (
                column.name
                for column in sample
                if share(column, r"^\d\d?:\d\d") == 1 and names.has_word(column.name, r"\w*(time|zeit)")
            ),
            None,
        )
    layout.quantity, layout.event_id = first(names.QUANTITIES), first("eventid")
    if value := roles.get("value"):
        small = share(sample[value], r"^(\d|10)(\.\d+)?$") == 1
        layout.rated = "event" not in layout.roles and (small if table.headerless else is_named(value, names.RATINGS))
    return layout
