"""Cells to ids, numbers and truth values. The whole column settles how each cell is read."""

import polars as pl

from shortlist.data.table import Table

MISSING = (
    r"(?i)^(n/?a|nan|nat|null|none|nil|[-–—?]+|\\N|#[A-Z/0]+[!?]?|[-+]?inf(inity)?|\(not set\)|000[01]-0[01]-0[01].*)?$"
)
NO_ID = ["", r"\N", "(not set)"]  # What database dumps and GA4 write for nothing. `NA` and `null` may be real ids.
WHOLE_FLOAT = r"^-?(0|[1-9][0-9]*)\.0+$"

CURRENCY = r"^(USD|EUR|GBP|CHF|[A-Z]{0,2}\p{Sc})|(USD|EUR|GBP|CHF|\p{Sc}|%)$"
WITH_POINT = r"^[-+]?([0-9]*|[1-9][0-9]{0,2}([, '’][0-9]{3})+)(\.[0-9]*)?([eE][-+]?[0-9]+)?$"
WITH_COMMA = r"^[-+]?([0-9]*|[1-9][0-9]{0,2}([. '’][0-9]{3})+)(,[0-9]+)?([eE][-+]?[0-9]+)?$"

TRUTH = dict.fromkeys(["true", "t", "yes", "y", "1", "1.0", "in stock", "in_stock", "wahr"], True)
TRUTH |= dict.fromkeys(["false", "f", "no", "n", "0", "0.0", "out of stock", "out_of_stock", "falsch"], False)


def stated(cells: pl.Expr) -> pl.Expr:
    """The text of the cells, with null for the usual ways to write that there is no number or time."""
    text = cells.cast(pl.String).str.strip_chars()
    return pl.when(~text.str.contains(MISSING)).then(text)


def read_ids(table: Table, name: str) -> pl.Expr:
    """As `read_labels`, but a float that has lost digits cannot be an id."""
    if (dtype := table.rows.collect_schema()[name]).is_float():
        inexact = pl.col(name).fill_nan(None).abs() > 2 ** (53 if dtype == pl.Float64 else 24)
        table.refuse(table.rows, inexact, pl.col(name), "the id {} is a float that has lost digits. Export it as text.")
    return read_labels(table.rows, name)


def read_labels(rows: pl.LazyFrame, name: str) -> pl.Expr:
    """The cells as text, and `17850.0` as `17850` if all are like that."""
    dtype, cells = rows.collect_schema()[name], pl.col(name)
    if dtype.is_integer():
        return cells.cast(pl.String)
    text = (cells.fill_nan(None) if dtype.is_float() else cells).cast(pl.String)
    text = pl.when(~text.is_in(NO_ID)).then(text)
    if rows.select(text.alias("id")).filter(~pl.col("id").str.contains(WHOLE_FLOAT)).head(1).collect().is_empty():
        return text.str.strip_chars_end("0").str.strip_suffix(".")
    return text


def plain_number(text: pl.Expr, spelling: str, groups: str) -> pl.Expr:
    digits = text.str.replace_all(f"[{groups} '’]", "").str.replace(",", ".")
    return pl.when(text.str.contains(spelling)).then(digits).cast(pl.Float64, strict=False)


def finite(number: pl.Expr) -> pl.Expr:
    return pl.when(number.is_finite()).then(number)


def read_numbers(rows: pl.LazyFrame, name: str, decimal_comma: bool) -> tuple[pl.Expr, str]:
    """The finite numbers of a column, null where a cell is none, and a remark if their spelling needs one."""
    cells = pl.col(name) if rows.collect_schema()[name].is_numeric() else pl.col(name).cast(pl.String)
    number = cells.cast(pl.Float64, strict=False)
    if rows.filter(number.is_null() & cells.is_not_null()).head(1).collect().is_empty():
        return finite(number), ""
    text = cells.str.normalize("NFKC").str.replace("−", "-").str.strip_chars().str.replace(r"^-(\p{Sc})", "$1-")
    text = text.str.replace(CURRENCY, "").str.strip_chars()
    by_point, by_comma = plain_number(text, WITH_POINT, ","), plain_number(text, WITH_COMMA, ".")
    counts = rows.select(points=by_point.count(), commas=by_comma.count(), either=(by_point != by_comma).any())
    points, commas, either = counts.collect().row(0)
    if commas > points or (commas == points and decimal_comma and either):
        return finite(pl.coalesce(by_comma, by_point)), "with a decimal comma"
    return finite(pl.coalesce(by_point, by_comma)), "with a decimal point" if either else ""


def read_truth(cells: pl.Expr) -> pl.Expr:
    return stated(cells).str.to_lowercase().replace_strict(TRUTH, default=None, return_dtype=pl.Boolean)
