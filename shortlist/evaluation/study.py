"""The data of a comparison. Every model gets the same events, with no types or values to tell them apart."""

import json
import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from shortlist.data.attributes import rows_of
from shortlist.data.schema import FIRST_TIME, IMPRESSION, NOT_INTERESTED, with_time
from shortlist.errors import BadInputError
from shortlist.features.dataset import CROWD, code_in, distinct, encode_items, full_catalogue
from shortlist.features.encoder import Encoder, describe_columns, with_vocabulary
from shortlist.features.sequences import REPEAT_SHARE
from shortlist.features.signals import DISLIKE, RATED
from shortlist.models.reference.protocol import World

TITLES = ("title", "name", "description")


@dataclass(frozen=True)
class Study:
    """An item's code is its row in `catalogue`, and a user's is theirs in `people`. Both are sorted by id."""

    events: pl.DataFrame  # user, item, time, context and rating, by time and then in file order
    catalogue: pl.DataFrame
    people: pl.DataFrame
    contexts: pl.Series  # the JSON of each context; 0 is none
    world: World

    @property
    def timed(self) -> bool:
        return bool(2 * (self.events["time"] > FIRST_TIME).sum() > len(self.events))

    def titles(self) -> list[str]:
        texts = [name for name, dtype in self.catalogue.schema.items() if dtype == pl.String]
        named = [name for title in TITLES for name in texts if title in name.lower()]
        return self.catalogue.select(pl.coalesce(*named[:1], "item_id")).to_series().to_list()


def encoder_of(table: pl.DataFrame, least: int) -> Encoder:
    return with_vocabulary(describe_columns(table), rows_of(table), least)


def make_world(catalogue: pl.DataFrame, people: pl.DataFrame, contexts: pl.Series, repeats: bool) -> World:
    items, users = encoder_of(catalogue, 2), encoder_of(people, CROWD)
    parsed = [json.loads(text or "{}") for text in contexts]
    situations = with_vocabulary(Encoder(kinds={name: "category" for one in parsed for name in one}), parsed, 1)
    fields = np.unique(["", *(re.split("[=<~]", word)[0] for word in items.vocabulary)], return_inverse=True)[1]
    user_tokens = users.token_table(rows_of(people))
    user_tokens[user_tokens > 0] += len(situations.vocabulary)
    return World(
        *encode_items(items, catalogue), fields.astype(np.int32), situations.token_table(parsed), user_tokens, repeats
    )


def make_study(events: pl.LazyFrame, items: pl.DataFrame | None = None, users: pl.DataFrame | None = None) -> Study:
    """`events` is an EVENT_TABLE in file order. An item that is unavailable today may still have been taken."""
    types = distinct(events, "event").to_list()
    unwanted = [IMPRESSION, NOT_INTERESTED, *filter(DISLIKE.search, types)]
    events = with_time(events).filter(~pl.col("event").is_in(unwanted).fill_null(False))
    user_ids, contexts = distinct(events, "user_id"), distinct(events, "context")
    named = distinct(events, "item_id")
    catalogue = full_catalogue(named.to_frame() if items is None else items, named).drop("available")
    if min(len(user_ids), len(catalogue)) < 2:
        raise BadInputError(
            "A comparison needs events of at least two users and items, impressions and dislikes aside."
        )
    coded = events.select(
        user=code_in("user_id", user_ids),
        item=code_in("item_id", catalogue["item_id"]),
        time="time",
        context=code_in("context", contexts).add(1).fill_null(0),
        rating=pl.when(pl.col("event").is_in(pl.Series(filter(RATED.search, types), dtype=pl.String).implode()))
        .then("value")
        .cast(pl.Float32),
    )
    table = coded.sort("time", maintain_order=True).collect()
    pair = ["user", "item"]
    repeats = table.n_unique(pair) < (1 - REPEAT_SHARE) * table.n_unique([*pair, "time"])
    same = [*pair, "time"] if repeats else pair
    table = table.group_by(same, maintain_order=True).agg(
        pl.exclude(*same, "rating").first(), pl.col("rating").drop_nulls().last()
    )
    people = user_ids.to_frame()
    if users is not None:
        people = people.join(users, on="user_id", how="left", maintain_order="left")
    contexts = pl.Series("context", [None], pl.String).append(contexts)
    return Study(table, catalogue, people, contexts, make_world(catalogue, people, contexts, repeats))
