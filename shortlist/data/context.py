"""Which further columns of an event are its context: things that a request can know before the user acts."""

import polars as pl

from shortlist.data.layout import holds_dates, share
from shortlist.data.names import THINGS, has_word, leaf, plain

MAX_VALUES, MAX_CONTEXT = 1000, 16
USUAL = "device|platform|os|browser|channel|country|region|city|language|locale|store|source|medium"
REASONS = {
    "describes the outcome": "invoice|order|transaction|receipt|payment|paid|amount|total|subtotal|price|cost|revenue"
    "|sales|profit|tax|taxes|discount|disc|coupon|shipping|shipment|billing|refund|refunded|returned|cancell?ed|status"
    "|fulfill?ment|financial|risk|quantity|qty|rating|review|helpful|verified|votes?|comments?|notes?|duration|dwell"
    "|watched|seconds|percent|percentage|progress|completed|label|clicked|purchased?|bought|converted|liked|reordered"
    "|position|rank|impression|recommendation|ecommerce|currency",
    "describes the item": f"(?:{THINGS}|lineitem|variant)s?|title|description|brand|vendor|genres?|colou?r|department",
    "identifies a person, a visit or a row": "email|phone|address|ip|session|basket|cart|uuid|index|unnamed",
}


def describes_item(items: pl.Series, column: pl.Series) -> bool:
    """Whether knowing the item removes nearly all doubt about the value, among items that come more than once."""
    pairs = pl.DataFrame({"item": items, "value": column}).drop_nulls().group_by("item", "value").len()
    by_item = pairs.group_by("item").agg(rows=pl.sum("len"), usual=pl.max("len"))
    rows, usual = by_item.select("rows", "usual").sum().row(0)
    repeats = rows - len(by_item)
    if repeats < 20:
        return False
    doubt = 1 - pairs.group_by("value").agg(pl.sum("len")).select(pl.max("len")).item() / rows
    return bool((rows - usual) / repeats < doubt / 5)


def why_not_context(column: pl.Series, items: pl.Series) -> str | None:
    name = column.name
    if not column.count():
        return "is empty"
    if column.dtype.is_nested() or column.dtype == pl.Binary:
        return "is not a single value"
    if name.startswith("context.") and column.n_unique() <= MAX_VALUES:
        return None
    if plain(name) in ("id", "name", "category", "categoryid", "categorycode"):
        return "describes the item" if "category" in plain(name) else "identifies a person, a visit or a row"
    for reason, words in REASONS.items():
        # `phone` is also a device, so a usual word wins, except in `Billing Country` and the like.
        if has_word(name, words) and (reason == "describes the outcome" or not has_word(name, USUAL)):
            return reason
    if column.dtype.is_temporal() or holds_dates(column):
        return "is a time"
    distinct = column.n_unique()
    if distinct > MAX_VALUES or (distinct > max(column.count() / 2, 10) and not has_word(name, USUAL)):
        return "has too many different values"
    if share(column, r"^-?\d*[.,]\d*[1-9]0*$") > 0.2 and not has_word(name, "version"):
        return "is a measurement"
    return "describes the item" if not has_word(name, USUAL) and describes_item(items, column) else None


def judge_context(sample: pl.DataFrame, items: pl.Series) -> dict[str, str | None]:
    """For each column, why it is not context, or None if it is."""
    reasons = {column.name: why_not_context(column, items) for column in sample}
    kept = sorted((name for name, reason in reasons.items() if not reason), key=lambda name: not has_word(name, USUAL))
    return reasons | dict.fromkeys(kept[MAX_CONTEXT:], f"is past the limit of {MAX_CONTEXT} context columns")


def encode_context(schema: pl.Schema, names: list[str]) -> pl.Expr:
    """A JSON object of strings with sorted keys, or null for a row with no context."""
    if not names:
        return pl.lit(None, pl.String)
    fields = []
    for key, name in sorted({leaf(name) if name.startswith("context.") else name: name for name in names}.items()):
        text = pl.col(name).cast(pl.String)
        if schema[name].is_float():
            text = pl.col(name).fill_nan(None).cast(pl.String).str.strip_suffix(".0")
        fields.append(
            pl.when(text != "").then(pl.struct(text.alias(key)).struct.json_encode().str.slice(1).str.head(-1))
        )
    inside = pl.concat_str(fields, separator=",", ignore_nulls=True)
    return pl.when(inside != "").then("{" + inside + "}")
