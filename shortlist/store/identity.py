"""When two rows are the same event."""

import polars as pl

from shortlist.data.schema import FIRST_TIME

SENDER = pl.coalesce("sent_as", "user_id").alias("sender")
MOMENT = pl.col("time").clip(FIRST_TIME)  # An untimed row's place differs from one import to the next.
IMPORTED = pl.col("copy").is_not_null()


def fingerprint(*columns: str | pl.Expr) -> pl.Expr:
    """128 bits, so that billions of rows do not collide. Never stored: hashes change between Polars releases."""
    high, low = (pl.struct(columns).hash(seed).cast(pl.UInt128) for seed in (1, 2))
    return high * pl.lit(2**64, pl.UInt128) + low


# Context is left out, since two exports of the same events may have different further columns.
CONTENT = fingerprint(SENDER, "item_id", MOMENT, "event", "value")
OCCASION = fingerprint(SENDER, "item_id", "time", "event")
IDENTITY = (
    pl.when(pl.col("event_id").is_not_null())
    .then(fingerprint("event_id"))
    .when(IMPORTED)
    .then(CONTENT + pl.col("copy"))
)


def copies(fingerprints: pl.Series) -> pl.Series:
    """How many equal values precede each."""
    table = fingerprints.to_frame("value").with_row_index()
    ordered = fingerprints.drop_nulls().sort()  # Repeats are few, and sorting finds them quickest.
    repeated = table.filter(pl.col("value").is_in(ordered.filter(ordered == ordered.shift()).implode()))
    places = repeated.select(pl.int_range(pl.len(), dtype=pl.UInt32).over("value")).to_series()
    return pl.zeros(len(table), pl.UInt32, eager=True).scatter(repeated["index"], places)


def column(rows: pl.LazyFrame, values: pl.Expr) -> pl.Series:
    return rows.select(values).collect(engine="streaming").to_series()


def are_new(rows: pl.LazyFrame, archived: pl.LazyFrame, imported: bool) -> pl.Series:
    """Whether each row is an event that neither the archive nor an earlier row holds."""
    identities = column(rows, IDENTITY)
    among_rows = IDENTITY.is_in(identities.implode()).fill_null(False)
    known = column(archived.filter(among_rows), IDENTITY)
    new = identities.is_null() | ((copies(identities) == 0) & ~identities.is_in(known.implode()))

    # A row of a file and a row from HTTP on the same occasion are one event. They pair off one to one.
    others = archived.filter(~IMPORTED if imported else IMPORTED, pl.col("item_id").is_not_null())
    if not new.any() or others.head(1).collect().is_empty():
        return new
    occasions = column(rows, OCCASION).filter(new)
    partners = column(others.filter(OCCASION.is_in(occasions.implode())).filter(~among_rows), OCCASION)
    if partners.is_empty():
        return new
    counts = partners.alias("occasion").value_counts()
    paired = copies(occasions) < occasions.replace_strict(counts["occasion"], counts["count"], default=0)
    return new.scatter(new.arg_true().filter(paired), False)
