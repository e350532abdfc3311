"""Which further columns of an event are its context: things that a request can know before the user acts."""

import re

import polars as pl

from shortlist.data.names import THINGS, has_word, plain
from shortlist.data.shapes import holds_dates, holds_text, share
from shortlist.data.table import MAX_ID

MAX_VALUES, MAX_CONTEXT = 1000, 16
OUTCOME, ITEM, IDENTITY = "describes the outcome", "describes the item", "identifies a person, a visit or a row"
USUAL = (
    "context|device|platform|os|browser|screen|channel|country|region|city|market|location|language|locale|store"
    "|source|medium|campaign|placement|surface|weather|season"
)
WORDS = {
    OUTCOME: r"invoice|order|transaction|receipt|payment|paid|amount|total|subtotal|\w*price|cost|revenue|sales|profit"
    "|tax|taxes|discount|disc|coupon|shipping|shipment|billing|refund|refunded|returned|cancell?ed|status|currency"
    "|fulfill?ment|financial|risk|value|quantity|qty|rating|review|helpful|verified|votes?|comments?|notes?|duration|dwell"
    "|watched|seconds|percent|percentage|progress|completed|label|click|clicked|purchased?|bought|converted|liked"
    "|reordered|position|rank|impression|recommendation|ecommerce|balance|duties",
    ITEM: f"(?:{THINGS}|lineitem|variant)s?|title|description|category|brand|vendor|genres?|tags|colou?r|department",
    IDENTITY: "email|phone|address|ip|session|basket|cart|uuid|index|unnamed|column",
    "is a time": "hour|weekday|dow|day|week|month|year",
}


def reason_in_name(name: str) -> str | None:
    if plain(name) in ("id", "name"):
        return IDENTITY
    if re.match("item|product", plain(name)):
        return ITEM
    reasons = (reason for reason, words in WORDS.items() if has_word(name, f"(?:{words})(?:id|no|code|name)?"))
    # `device_category` is context, but `Billing Country` is known only after the order.
    return next((reason for reason in reasons if reason == OUTCOME or not has_word(name, USUAL)), None)


def follows_item(column: pl.Series, items: pl.Series) -> bool:
    """Whether knowing the item removes nearly all doubt about the value, among items that come more than once."""
    pairs = pl.DataFrame({"item": items, "value": column}).drop_nulls().group_by("item", "value").len()
    by_item = pairs.group_by("item").agg(rows=pl.sum("len"), usual=pl.max("len"))
    rows, usual = by_item.select("rows", "usual").sum().row(0)
    repeats = rows - len(by_item)
    if repeats < 20:
        return False
    doubt = 1 - pairs.group_by("value").agg(pl.sum("len")).select(pl.max("len")).item() / rows
    return bool((rows - usual) / repeats < doubt / 5)


def follows_type(column: pl.Series, types: pl.Series) -> bool:
    """Whether the commonest type of event never has the column, as views have no card."""
    usual = column.filter(types == types.mode().sort()[0])
    return len(usual) >= 20 and not usual.count()


def why_not_context(column: pl.Series, items: pl.Series, types: pl.Series | None) -> str | None:
    if not column.count():
        return "is empty"
    if not holds_text(column):
        return "is not a single value"
    if not column.name.startswith("context.") and (reason := reason_in_name(column.name)):
        return reason
    if column.dtype.is_temporal() or holds_dates(column):
        return "is a time"
    if column.n_unique() > MAX_VALUES or (column.cast(pl.String).str.len_chars() > MAX_ID).any():
        return "has too many different values, or long ones"
    if has_word(column.name, USUAL):
        return None
    if column.n_unique() > max(column.count() / 2, 10):
        return "differs in most rows"
    if share(column, r"^-?\d*[.,]\d*[1-9]0*$") > 0.2 and not has_word(column.name, "version"):
        return "is a measurement"
    if types is not None and follows_type(column, types):
        return OUTCOME
    return ITEM if follows_item(column, items) else None


def judge_context(sample: pl.DataFrame, items: pl.Series, types: pl.Series | None) -> dict[str, str | None]:
    """For each column, why it is not context, or None if it is."""
    reasons = {column.name: why_not_context(column, items, types) for column in sample}
    kept = sorted((name for name, reason in reasons.items() if not reason), key=lambda name: not has_word(name, USUAL))
    return reasons | dict.fromkeys(kept[MAX_CONTEXT:], f"is past the limit of {MAX_CONTEXT} context columns")


def encode_context(schema: pl.Schema, names: list[str]) -> pl.Expr:
    """A JSON object of strings with sorted keys, or null for a row with no context."""
    if not names:
        return pl.lit(None, pl.String)
    fields = []
    for key, name in sorted({name.removeprefix("context."): name for name in names}.items()):
        text = pl.col(name).cast(pl.String)
        if schema[name].is_float():
            text = pl.col(name).fill_nan(None).cast(pl.String).str.strip_suffix(".0")
        field = pl.struct(text.alias(key)).struct.json_encode().str.strip_prefix("{").str.strip_suffix("}")
        fields.append(pl.when(text != "").then(field))
    inside = pl.concat_str(fields, separator=",", ignore_nulls=True)
    return pl.when(inside != "").then("{" + inside + "}")
