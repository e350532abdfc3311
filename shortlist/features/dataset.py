"""The events and attributes of one rebuild, as arrays of codes."""

import json
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from shortlist.data.attributes import rows_of
from shortlist.data.schema import FIRST_TIME, IMPRESSION, NOT_INTERESTED, ROW, Attributes, keys_of, kind_of
from shortlist.features.arrays import Floats, Ints, Longs, offsets
from shortlist.features.encoder import Encoder, describe_columns, with_vocabulary
from shortlist.features.signals import Signals, learn_signals, weigh
from shortlist.settings import Objective

CROWD = 5  # users who must share an attribute or a context before it is learned
MAX_CONTEXT_FIELDS = 8


class Log(NamedTuple):
    """Events sorted as a user's record sorts them. User u has those from starts[u] to starts[u + 1]."""

    starts: Longs
    user: Ints
    item: Ints
    time: Longs
    kind: NDArray[np.uint32]
    value: Floats
    context: Ints

    def packed(self, keys: Longs, start: int, end: int) -> NDArray[np.void]:
        rows = np.empty(end - start, ROW)
        rows["time"], rows["item"] = self.time[start:end], keys[self.item[start:end]]
        rows["value"], rows["kind"] = self.value[start:end], self.kind[start:end]
        return rows


@dataclass
class Dataset:
    catalogue: pl.DataFrame  # item_id, available and attributes; an item's code is its row here
    keys: Longs
    events: Log
    impressions: Log
    signals: Signals
    weights: Floats
    actions: Ints
    timed: bool
    people: pl.DataFrame  # the attributes of each user
    contexts: list[Attributes]
    encoders: dict[str, Encoder]  # for "items", "users" and "contexts"

    @property
    def users(self) -> int:
        return len(self.events.starts) - 1

    def read_as(self, encoders: dict[str, Encoder], signals: Signals) -> None:
        """Read attributes and event types as an earlier model did."""
        self.encoders, self.signals = encoders, signals
        self.weights, self.actions = weigh(signals, self.events.kind, self.events.value)


def distinct(events: pl.LazyFrame, column: str) -> pl.Series:
    return events.select(pl.col(column).drop_nulls().unique()).collect(engine="streaming").to_series().sort()


def code_in(column: str, values: pl.Series) -> pl.Expr:
    return pl.col(column).cast(pl.Enum(values)).to_physical().cast(pl.Int32)


def full_catalogue(items: pl.DataFrame, in_events: pl.Series) -> pl.DataFrame:
    """An item that only events name is history to learn from, and is not recommended."""
    available = pl.col("available").fill_null(True) if "available" in items.columns else pl.lit(True)
    others = in_events.to_frame().join(items, on="item_id", how="anti").with_columns(available=pl.lit(False))
    return pl.concat([items.with_columns(available=available), others], how="diagonal").sort("item_id")


def log_of(coded: pl.DataFrame, users: int) -> Log:
    user, item, time, kind, value, context = (coded[name].to_numpy(writable=True) for name in Log._fields[1:])
    return Log(offsets(np.bincount(user, minlength=users)), user, item, time, kind, value, context)


def context_encoder(contexts: list[Attributes], log: Log) -> Encoder:
    pairs = pl.DataFrame({"user": log.user, "context": log.context}).unique(maintain_order=True)
    codes = pairs["context"].gather_every(1 + len(pairs) // 500_000).to_list()
    fields = pl.Series([name for code in codes for name in contexts[code]], dtype=pl.String).alias("name")
    common = fields.value_counts().sort("count", "name", descending=True)["name"][:MAX_CONTEXT_FIELDS]
    encoder = Encoder(kinds=dict.fromkeys(sorted(common), "category"))
    return with_vocabulary(encoder, (contexts[code] for code in codes), CROWD)


def make_dataset(
    events: pl.LazyFrame, items: pl.DataFrame, users: pl.DataFrame | None, objective: Objective
) -> Dataset:
    events = events.filter(pl.col("event").ne_missing(NOT_INTERESTED))
    user_ids, names, contexts = (distinct(events, column) for column in ("user_id", "event", "context"))
    catalogue = full_catalogue(items, distinct(events, "item_id"))
    keys = keys_of(catalogue["item_id"])
    kinds = {kind_of(name): name for name in [None, *names]}
    coded = events.select(
        user=code_in("user_id", user_ids),
        item=code_in("item_id", catalogue["item_id"]),
        time="time",
        kind=code_in("event", names).add(1).fill_null(0),
        value=pl.col("value").cast(pl.Float32).fill_null(float("nan")),
        context=code_in("context", contexts).add(1).fill_null(0),
    ).collect(engine="streaming")
    key_order = np.argsort(np.argsort(keys)).astype(np.int32)
    coded = coded.with_columns(
        kind=pl.Series(np.array([kind_of(name) for name in [None, *names]], np.uint32)[coded["kind"].to_numpy()]),
        order=pl.Series(key_order[coded["item"].to_numpy()]),
    ).sort("user", "time", "order", "kind", "value", "context")
    fields = ("user", "time", "item", "kind", "value")
    coded = coded.filter(pl.any_horizontal(pl.col(name).ne_missing(pl.col(name).shift()) for name in fields))
    shown = pl.col("kind") == kind_of(IMPRESSION)
    log, impressions = (log_of(coded.filter(part), len(user_ids)) for part in (~shown, shown))
    del coded

    codes, counts = np.unique(log.kind, return_counts=True)
    by_count = [kinds[code] for code in codes[np.argsort(-counts, kind="stable")].tolist()]
    signals = learn_signals(by_count, log.kind, log.value, objective)
    people = user_ids.to_frame()
    if users is not None:
        people = people.join(users, on="user_id", how="left", maintain_order="left")
    parsed: list[Attributes] = [{}, *map(json.loads, contexts)]
    encoders = {
        "items": with_vocabulary(describe_columns(catalogue), rows_of(catalogue), 2),
        "users": with_vocabulary(describe_columns(people), rows_of(people) if users is not None else [], CROWD),
        "contexts": context_encoder(parsed, log),
    }
    timed = len(log.time) > 0 and bool(np.mean(log.time > FIRST_TIME) > 0.5)
    weights, actions = weigh(signals, log.kind, log.value)
    return Dataset(catalogue, keys, log, impressions, signals, weights, actions, timed, people, parsed, encoders)


def encode_items(encoder: Encoder, catalogue: pl.DataFrame) -> tuple[Ints, Floats]:
    """Each item's tokens and content."""
    rows, tokens, content = iter(rows_of(catalogue)), [encoder.token_table([])], [encoder.content([])]
    while batch := list(islice(rows, 20_000)):
        tokens.append(encoder.token_table(batch))
        content.append(encoder.content(batch))
    return np.concatenate(tokens), np.concatenate(content)
