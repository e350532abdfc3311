"""Cells to times. The spellings are settled by the whole column."""

import math
import re
from typing import NamedTuple

import polars as pl

from shortlist.data.options import ReadOptions
from shortlist.data.values import finite, stated
from shortlist.errors import BadInputError

UTC_TIME = pl.Datetime("us", "UTC")
MAX_SPELLINGS = 12
MONTH = (
    r"jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?|(nov|dec)(ember)?"
)
WEEKDAY = r"(mon|tue|wed|thu|fri|sat|sun)([a-z]*day)?"
CLOCK = r"(\d{1,2}:\d\d)(:\d\d)?([.,]\d+)?( ?[ap]m)?( ?(?:utc|gmt)?[-+]\d\d(?::?\d\d)?)?"
DATE_LIKE = (
    r"(?i)^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d|\d{4}))($|[T ,Z])|^\d{8}[T ]\d"
    rf"|^({WEEKDAY},? )?(\d\d?\w{{0,2}}[-/. ]*({MONTH})|({MONTH})[-/. ]+\d\d?\w{{0,2}})[-/., ]+\d\d"
)
DIGITS = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
SERIAL_1970, SERIAL_2100 = 25_569, 73_051  # Spreadsheets count days from 1899-12-30.


class Times(NamedTuple):
    time: pl.Expr
    spellings: list[str]
    unread: int | None = None  # the index of the first row that no spelling fits


def is_stated(cells: pl.Expr) -> pl.Expr:
    """Systems that cannot leave a time out write zero."""
    return stated(cells).is_not_null() & ~cells.cast(pl.String).is_in(["0", "0.0"])


def localise(clock: pl.Expr, zone: str) -> pl.Expr:
    """A time that the clocks skipped is read by the old offset, and one that came twice as the first."""
    if zone == "UTC":
        return clock.dt.replace_time_zone(zone)
    hour = pl.duration(hours=1)
    exact, later = (
        time.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null") for time in (clock, clock + hour)
    )
    return pl.coalesce(exact, later).dt.convert_time_zone("UTC")


def parse(text: pl.Expr, spelling: str, zone: str) -> pl.Expr:
    if "%B" in spelling:
        text = text.str.replace(r"(?i)\bsept\b", "Sep")
    time = text.str.to_datetime(spelling, time_unit="us", strict=False)
    time = pl.when(time.dt.year().is_between(1000, 9999)).then(time)  # `%Y` would take a year of two digits.
    if re.search("%[#:]*z", spelling):
        return time
    return localise(time, "UTC" if re.search("[zZ]$|(?i:utc|gmt)|%s", spelling) else zone)


def spelling_of(example: str, day_first: bool, zone: str) -> str | None:
    """The `strptime` format of one example, or None if it is no date."""

    def clock(match: re.Match[str]) -> str:
        _, seconds, fraction, half, offset = (part or "" for part in match.groups())
        fraction = fraction and ("%.f" if fraction[0] == "." else f",%{len(fraction) - 1}f")
        offset = re.sub(r"[-+].*", "%#z", offset)
        return f"{'%I' if half else '%H'}:%M{seconds and ':%S'}{fraction}{half and half[:-2] + '%p'}{offset}"

    if len(example) > 100 or "%" in example:
        return None
    spelling = re.sub(r"^\d{8}T\d{6}", "%Y%m%dT%H%M%S", example)
    spelling = re.sub(r"^\d{8}(?=[ T])", "%Y%m%d", spelling)
    spelling = re.sub(CLOCK, clock, spelling, count=1, flags=re.IGNORECASE)
    spelling = re.sub(rf"(?i)\b({WEEKDAY})\b", "%A", spelling)
    spelling = re.sub(rf"(?i)(?<![a-z])({MONTH})(?![a-z])", "%B", spelling)
    spelling = re.sub(r"(?<![\d%])\d{4}(?!\d)", "%Y", spelling, count=1)
    if "%B" in spelling:
        fields = ["%d", "%y"]
    elif spelling.startswith("%Y"):
        fields = ["%m", "%d"]
    else:
        fields = ["%d", "%m", "%y"] if day_first else ["%m", "%d", "%y"]
    for field in fields:
        spelling = re.sub(r"(?<![\d%])\d\d?(?!\d)", field, spelling, count=1)
    words = re.findall("[a-z]+", re.sub("%[#.\\d]?[a-z]", " ", spelling.lower()))
    # A zone's letters, such as CST, mean different things in different countries.
    if set(words) - {"t", "z", "utc", "gmt", "at", "st", "nd", "rd", "th"} and "%#z" not in spelling and zone == "UTC":
        return None
    whole = "%d" in spelling and re.search("%[mB]", spelling) and re.search("%[yY]", spelling)
    return spelling if whole and not re.search(r"(?<!%)\d", spelling) else None


def read_counts(rows: pl.LazyFrame, number: pl.Expr, zone: str) -> tuple[pl.Expr, str]:
    """Times that are written as numbers."""
    number = finite(number).replace(0, None)
    low, high = rows.select(low=number.min(), high=number.max()).collect().row(0)
    for digits, spelling in DIGITS.items():
        if low is not None and 1900 <= low / 10 ** (digits - 4) <= high / 10 ** (digits - 4) < 2100:
            return parse(number.cast(pl.Int64).cast(pl.String), spelling, zone), spelling
    if low is not None and SERIAL_1970 <= low <= high < SERIAL_2100:
        seconds = ((number - SERIAL_1970) * 86_400).round().cast(pl.Int64)
        return localise((seconds * 1_000_000).cast(pl.Datetime("us")), zone), "spreadsheet day numbers"
    # 1e11 seconds is the year 5138, and 1e11 milliseconds is 1973, so the size tells the unit.
    size = number.abs()
    scaled = pl.when(size < 1e11).then(number * 1e6).when(size < 1e14).then(number * 1e3)
    micro = scaled.when(size < 1e17).then(number).otherwise(number / 1e3).round().cast(pl.Int64, strict=False)
    unit = ["", "milli", "micro", "nano"][sum(abs(high or 0) >= limit for limit in (1e11, 1e14, 1e17))]
    return pl.when(micro.abs() < 2.5e17).then(micro).cast(UTC_TIME), f"{unit}seconds since 1970"


def read_spelled(rows: pl.LazyFrame, cells: pl.Expr, given: str | None, day_first: bool, zone: str) -> Times:
    """Add a spelling for the first cell that is still unread, until none is or none fits."""
    text = cells.cast(pl.String)
    readers = {given: parse(text, given, zone)} if given else {}
    while True:
        time = pl.coalesce(*readers.values()) if readers else pl.lit(None, UTC_TIME)
        unread = rows.select(text=text, time=time).with_row_index().filter(pl.col("time").is_null())
        first = unread.filter(is_stated(pl.col("text"))).head(1).collect()
        if first.is_empty():
            return Times(time, list(readers))
        index, example, _ = first.row(0)
        if re.fullmatch(r"-?[0-9]+([.,][0-9]*)?([eE]\+?[0-9]+)?", example):
            reader, spelling = read_counts(rows, text.str.replace(",", ".").cast(pl.Float64, strict=False), zone)
        else:
            spelling = spelling_of(example, day_first, zone) or ""
            reader = parse(text, spelling, zone)
        if not spelling or spelling in readers or len(readers) == MAX_SPELLINGS:
            return Times(time, list(readers), index)
        readers[spelling] = reader


def read_times(rows: pl.LazyFrame, cells: pl.Expr, options: ReadOptions, where: str) -> Times:
    zone, dtype = options.zone, rows.select(cells).collect_schema().dtypes()[0]
    if isinstance(dtype, pl.Datetime) and dtype.time_zone:
        return Times(cells.dt.convert_time_zone("UTC").dt.cast_time_unit("us"), [])
    if dtype in (pl.Datetime, pl.Date):
        return Times(localise(cells.cast(pl.Datetime("us")), zone), [])
    for given in options.choices("time_format"):
        # A format also settles the order of day and month for cells that add or lack a time of day.
        times = read_spelled(rows, cells, given, not re.search("%-?m.*%-?[de]", given), zone)
        if times.unread is None or given == options.time_format:
            return times
    if dtype.is_numeric():
        time, spelling = read_counts(rows, cells.cast(pl.Float64), zone)
        return Times(time, [spelling])

    day = read_spelled(rows, cells, None, True, zone)
    if not any(re.search("%d.*%m", spelling) for spelling in day.spellings):
        return day
    month = read_spelled(rows, cells, None, False, zone)
    if day.unread is not None or month.unread is not None:
        return max(day, month, key=lambda times: math.inf if times.unread is None else times.unread)
    differing = rows.filter(day.time != month.time).select(cells).head(1).collect()
    if differing.is_empty():
        return day
    formats = next(pair for pair in zip(day.spellings, month.spellings, strict=False) if pair[0] != pair[1])
    raise BadInputError(
        f"The dates in {where} are ambiguous: none shows whether {differing.item()!r} has the day or the month first. "
        f"Add --time-format '{formats[0]}' for day first, or --time-format '{formats[1]}' for month first."
    )
