"""Which column of a file of events holds what."""

from dataclasses import dataclass

import polars as pl

from shortlist.data import names
from shortlist.data.names import NO_COLUMN, Role, has_word, is_named
from shortlist.data.options import ReadOptions
from shortlist.data.shapes import holds_clock, holds_dates, holds_epochs, holds_numbers, holds_text, share
from shortlist.data.table import Table

OTHER_DATES = r"birth\w*|dob|release\w*|publish\w*|signup|regist\w+|joined|ship\w*|deliver\w+|expir\w+|user|item"


@dataclass
class Layout:
    roles: dict[Role, str]
    others: dict[str, Role]  # columns that could have had a role
    anonymous: str | None = None  # stands in where the user column is empty
    clock: str | None = None  # the time of day, where the time column has only dates
    quantity: str | None = None
    event_id: str | None = None
    rated: bool = False


def chosen_by_user(table: Table, columns: list[str], options: ReadOptions) -> dict[Role, str]:
    """An empty name means that the user wants no column for the role."""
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


def by_position(sample: pl.DataFrame, chosen: dict[Role, str]) -> dict[Role, str]:
    """Without a header: user and item, then perhaps a number, an event type and a time. Other shapes get no guess."""
    roles = dict(chosen)
    for index, column in enumerate(sample):
        if column.name in roles.values() or not column.count():
            continue
        fits: dict[Role, bool] = {
            "time": holds_dates(column) or (index > 1 and holds_epochs(column)),
            "user": True,
            "item": True,
            "value": holds_numbers(column),
            "event": share(column, "^[A-Za-z_-]+$") == 1 and column.n_unique() <= 20,
        }
        if role := next((role for role in fits if fits[role] and role not in roles), None):
            roles[role] = column.name
        elif not {"user", "item"} <= set(chosen):
            return chosen
    return roles


def time_candidates(named: list[str], sample: pl.DataFrame) -> list[str]:
    """By name, or else by content, so that a column of dates is never passed over in silence."""
    if named := [name for name in named if not holds_clock(sample[name])]:
        return sorted(named, key=lambda name: not (holds_dates(sample[name]) or holds_epochs(sample[name])))
    return [
        column.name
        for column in sample
        if holds_dates(column) or (has_word(column.name, r"\w*(time|date|stamp)|at|ts|day") and holds_epochs(column))
        if not has_word(column.name, OTHER_DATES)
    ]


def candidates(role: Role, sample: pl.DataFrame) -> list[str]:
    found = [name for name in names.candidates(role, sample) if holds_text(sample[name])]
    if role == "time":
        return time_candidates(found, sample)
    if role in ("event", "value"):  # `device.type` or `customer.score` belongs to something other than the event.
        own = f"event.+|(properties|data).+|{names.QUANTITIES}|{names.RATINGS}"
        found = [name for name in found if "." not in name or is_named(name, own)]
    return [name for name in found if role != "value" or holds_numbers(sample[name])]


def find_layout(table: Table, sample: pl.DataFrame, options: ReadOptions) -> Layout:
    chosen = chosen_by_user(table, sample.columns, options)
    roles = by_position(sample, chosen) if table.headerless else dict(chosen)
    others: dict[str, Role] = {}
    for role in names.NAMES:
        if role not in roles and not table.headerless:
            found = candidates(role, sample.drop(filter(None, set(roles.values()))))
            roles[role] = names.choose(role, found, sample, table.name) or ""
            others |= {name: role for name in found[1:] if sample[name].count()}
        if not roles.get(role) and role in ("user", "item"):
            raise names.no_column(role, table.name, sample.columns)

    def first(pattern: str) -> str | None:
        named = (column for column in sample if is_named(column.name, pattern) and column.name != roles["user"])
        return next((column.name for column in named if holds_text(column) and column.count()), None)

    layout = Layout({role: name for role, name in roles.items() if name}, others)
    layout.quantity, layout.event_id = first(names.QUANTITIES), names.find(["event_id"], sample.columns)
    layout.anonymous = None if "user" in chosen else first(names.ANONYMOUS)
    if (time := roles.get("time")) and not share(sample[time], r":|\d{9}"):
        clock = first("(event|order|invoice|purchase|transaction|visit)?time(ofday)?|uhrzeit|zeit")
        layout.clock = clock if clock and holds_clock(sample[clock]) else None
    if (value := roles.get("value")) and not roles.get("event"):
        stars = share(sample[value], r"^(\d|10)(\.\d+)?$") == 1
        layout.rated = stars if table.headerless else is_named(value, names.RATINGS)
    return layout
