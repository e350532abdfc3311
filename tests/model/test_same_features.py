"""The ranker learns from the very rows that it is given when serving."""

import json
from contextlib import closing
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

from shortlist.data.schema import Event, UserRecord, with_time
from shortlist.engine.engine import Engine
from shortlist.engine.lessons import training_lists
from shortlist.engine.query import Query
from shortlist.engine.recommender import Recommender
from shortlist.engine.replay import replay
from shortlist.features.dataset import make_dataset
from shortlist.lists import RecommendRequest
from shortlist.services.build import Build
from shortlist.settings import Settings
from shortlist.store.opening import open_store
from tests.helpers import shop


def test_training_rows_equal_served_features_for_the_same_user_at_the_same_moment(tmp_path):
    events, items = shop()
    again = events.sample(600, seed=0).with_columns(pl.col("timestamp") + timedelta(days=2, seconds=1))
    shown = events.sample(900, seed=1).with_columns(pl.col("timestamp") - timedelta(hours=5, seconds=2))
    row = pl.int_range(pl.len())
    log = pl.concat(
        [pl.concat([events, again]).with_columns(event=pl.lit("click")), shown.with_columns(event=pl.lit("impression"))]
    )
    log = log.with_columns(value=(row % 7).cast(pl.Float64), context=pl.format('{{"device": "d{}"}}', row % 3))
    log = with_time(log.lazy()).sort("time").collect()
    settings = Settings(home=tmp_path / "home")
    build = Build(make_dataset(log.lazy(), items, None, settings.objective), tmp_path / "version", settings, True)
    build.train_towers(build.order())
    build.assemble(0)
    model, visits = Recommender(build.folders[0]), build.lessons[:60]
    lists = training_lists(model, replay(build.data, visits, model), len(visits), 500, np.random.default_rng(0))
    assert len(lists.visits) > 50

    engine, served = Engine("draft", build.folders[0], {}), []
    engine.model.ranker = lambda *features: served.append(features) or features[0][:, 0]
    posted = [
        Event(u, i, time, kind, value, None, None, json.loads(context))
        for u, i, _, kind, value, context, time in log.rows()
    ]
    done = 0
    with closing(open_store(settings)) as store:
        for place, visit in enumerate(lists.visits.tolist()):
            at, user = visits["at"][visit], build.data.people["user_id"][visits["user"][visit]]
            arrived = [event for event in posted[done:] if event.time < at]
            done += len(arrived)
            if arrived:
                store.add_events(arrived)
            engine.observe([event for event in arrived if event.time > model.spec.until])
            context = build.data.contexts[build.data.events.context[visits["events"][visit][0]]]
            moment = datetime.fromtimestamp(0, UTC) + timedelta(microseconds=at)
            engine.recommend(RecommendRequest(at=moment, context=context), store.user(user) or UserRecord())

            candidates, request, situation = served.pop()
            assert len(candidates) == np.isfinite(lists.offsets[place]).sum()
            assert np.allclose(candidates, lists.features[place, : len(candidates)], rtol=2e-3, atol=2e-3)  # float16
            assert np.allclose(request, lists.requests[place], atol=1e-4)
            assert (situation == lists.situations[place]).all()


def test_an_item_posted_later_has_the_features_of_one_that_training_knew_without_events(tmp_path):
    events, items = shop()
    twin, settings = items.head(1).with_columns(item_id=pl.lit("early")), Settings(home=tmp_path / "home")
    blank = {"event": pl.lit(None, pl.String), "value": pl.lit(None, pl.Float64), "context": pl.lit(None, pl.String)}
    log = with_time(events.lazy().with_columns(**blank))
    data = make_dataset(log, pl.concat([items, twin]), None, settings.objective)
    build = Build(data, tmp_path / "version", settings, True)
    build.assemble(build.last)
    model = Recommender(build.folders[-1])
    model.describe(model.add(["late"]), twin.to_dicts())

    request = model.open(Query(UserRecord(), ["i1", "i8"]), np.ones(model.size, bool))
    early, late = model.features(request, model.given(request, model.rows(["early", "late"])))[0]
    assert np.allclose(early, late, atol=1e-5)
