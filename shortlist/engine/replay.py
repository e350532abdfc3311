"""The requests that a window of the log would have made, put to a model that learns of each event only afterwards."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from shortlist.data.attributes import rows_of
from shortlist.data.schema import RECENT_EVENTS, RECENT_IMPRESSIONS, Attributes, UserRecord
from shortlist.engine.query import Query
from shortlist.engine.state import State
from shortlist.features.arrays import Bits, Bools, Floats, Ints
from shortlist.features.clock import SECOND, SESSION, advanced, readings
from shortlist.features.dataset import Dataset, Log
from shortlist.features.live import Stream
from shortlist.features.signals import weigh

PARTIAL_BASKETS = 0.1


class Case(NamedTuple):
    """A request, what the user then took, and the list that they chose from if the case is to rank that."""

    visit: int
    query: Query
    wanted: Ints
    weights: Floats
    shown: Ints | None


def visits_in(data: Dataset, windows: Bits) -> pl.DataFrame:
    """The windows' visits in time order: `user`, `at`, `window`, and the `events` that they liked.

    An event that follows an impression of its item was decided at that impression, so its request is made then.
    Otherwise "shown a second ago" would give the answer away.
    """
    log, seen, places = data.events, data.impressions, np.flatnonzero((windows > 0) & (data.weights > 0))
    events = pl.DataFrame(
        {
            "events": places,
            "user": log.user[places],
            "item": log.item[places],
            "time": log.time[places],
            "window": windows[places],
        }
    )
    shown = pl.DataFrame({"user": seen.user, "item": seen.item, "shown": seen.time}).sort("shown")
    events = events.sort("time").join_asof(
        shown,
        left_on="time",
        right_on="shown",
        by=["user", "item"],
        tolerance=int(SESSION * SECOND),
        check_sortedness=False,
    )
    events = events.with_columns(
        at=pl.coalesce("shown", "time") if data.timed else "time", shown=pl.col("shown").is_not_null() & data.timed
    )
    return (
        events.group_by("at", "user")
        .agg(pl.col("events").sort(), pl.col("shown").any(), pl.col("window").min())
        .sort("at", "user")
        .with_row_index("visit")
    )


def stream_of(data: Dataset, model: State, rows: Ints, events: Bools, impressions: Bools) -> tuple[Stream, np.ndarray]:
    """These events and impressions in time order, with their times. The model's clock moves past them."""
    parts = (data.events, events), (data.impressions, impressions)
    time = np.concatenate([log.time[chosen] for log, chosen in parts])
    order = np.argsort(time, kind="stable")
    user, item, kind, value, context = (
        np.concatenate([getattr(log, name)[chosen] for log, chosen in parts])[order]
        for name in ("user", "item", "kind", "value", "context")
    )
    time, model.clock = time[order], advanced(model.clock, time[order])
    weight, tokens = weigh(model.signals, kind, value)[0], model.spec.encoders["contexts"].token_table(data.contexts)
    shown = order >= events.sum()
    return Stream(user.astype(np.int64), rows[item], readings(model.clock, time), weight, shown, context, tokens), time


def before(log: Log, user: int, at: int) -> tuple[int, int]:
    start = int(log.starts[user])
    return start, start + int(log.time[start : log.starts[user + 1]].searchsorted(at))


def record_at(data: Dataset, user: int, at: int, attributes: Attributes) -> UserRecord:
    """The record that the store would have held just before this time."""
    (start, end), (first_shown, end_shown) = before(data.events, user, at), before(data.impressions, user, at)
    recent = max(start, end - RECENT_EVENTS)
    return UserRecord(
        events=data.events.packed(data.keys, recent, end),
        older=data.keys[data.events.item[start:recent]],
        impressions=data.impressions.packed(data.keys, max(first_shown, end_shown - RECENT_IMPRESSIONS), end_shown),
        attributes=attributes,
    )


def replay(
    data: Dataset, visits: pl.DataFrame, model: State, random: np.random.Generator | None = None
) -> Iterator[Case]:
    """A case for each visit. Where events have times, the model counts all that came before it.

    With `random`, there are further cases to learn from: lists that were shown, baskets in progress, and
    newcomers of whom only the context or the attributes are known.
    """
    log, ids = data.events, data.catalogue["item_id"]
    rows = model.rows_of(data.keys)
    later = (np.asarray(part.time > model.spec.until) & data.timed for part in (log, data.impressions))
    stream, times = stream_of(data, model, rows, *later)
    people = iter(rows_of(data.people[visits["user"]]))
    counted = 0
    for visit, at, user, events, shown in visits.select("visit", "at", "user", "events", "shown").rows():
        reached = int(times.searchsorted(at))
        model.count(stream, counted, reached)
        counted = reached
        attributes = {name: value for name, value in next(people).items() if name != "user_id"}
        query = Query(record_at(data, user, at, attributes), (), at, data.contexts[log.context[events[0]]])
        wanted, weights = rows[log.item[events]], data.weights[events]
        yield Case(visit, query, wanted, weights, None)
        if random is None:
            continue
        if shown:
            first, end = (before(data.impressions, user, moment)[1] for moment in (at, at + 1))
            yield Case(visit, query, wanted, weights, np.unique(rows[data.impressions.item[first:end]]))
        draw = random.random()
        if len(events) > 1 and draw < PARTIAL_BASKETS:
            held, rest = np.split(random.permutation(len(events)), [1 + int(random.random() ** 3 * (len(events) - 1))])
            history = [ids[int(log.item[events[place]])] for place in held]
            yield Case(visit, Query(query.record, history, at, query.context), wanted[rest], weights[rest], None)
        elif draw > 0.96:
            yield Case(visit, Query(UserRecord(attributes=attributes), (), at, query.context), wanted, weights, None)
