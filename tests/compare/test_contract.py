"""What every reference model must do."""

from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl
import pytest

from shortlist.evaluation.contest import take_turn, training_for
from shortlist.evaluation.metrics import Ranks
from shortlist.evaluation.splits import ranges
from shortlist.models.reference import MODELS, make_model
from shortlist.models.reference.protocol import RatingModel
from tests.compare.tables import NEW_ITEMS, exams, study_of, table
from tests.helpers import AISLES

COUNTS, RATINGS = ("popular", "trending", "repeat"), ("funk-svd", "gcmc")


@pytest.fixture(scope="module")
def trained(by_time):
    @cache
    def train(name):
        model = make_model(name)
        return model, take_turn(model, *by_time, seed=0)

    return train


@pytest.mark.parametrize("name", MODELS)
def test_a_score_depends_on_its_own_request_and_on_nothing_later(trained, by_time, name):
    model, (questions,) = trained(name)[0], by_time[0].questions()
    scores = model.score(questions)
    assert scores.shape == (len(questions.user), questions.world.items) and scores.dtype == np.float32
    assert not np.isnan(scores).any()
    for row in (0, int(np.diff(questions.starts).argmin()), 60):
        own, (history, starts) = slice(row, row + 1), ranges(*questions.starts[row : row + 2, None])
        earlier = questions.meanwhile[0] < questions.at[row]
        alone = replace(
            questions,
            **{field: getattr(questions, field)[own] for field in ("user", "at", "context")},
            **{field: getattr(questions, field)[history] for field in ("item", "age")},
            starts=starts,
            meanwhile=tuple(part[earlier] for part in questions.meanwhile),
        )
        assert model.score(alone) == pytest.approx(scores[own], rel=1e-3, abs=1e-4)


@pytest.mark.parametrize("name", [name for name in MODELS if name not in (*COUNTS, *RATINGS)])
def test_a_personal_model_finds_the_users_aisle(trained, by_time, name):
    def ndcg(name):
        return Ranks(trained(name)[1].rankings.ranks, by_time[0].answers.starts).ndcg(10).mean()

    assert ndcg(name) > 4 * ndcg("popular") > 0


@pytest.mark.parametrize("name", RATINGS)
def test_a_rating_model_beats_the_mean_rating(trained, by_time, name):
    assert trained(name)[1].rmse < 0.75 * by_time[0].ratings[2].std()


@pytest.mark.parametrize("name", ["kgat", "pinsage"])
def test_items_without_events_are_placed_by_their_attributes(trained, study, by_time, name):
    (questions,), ids = by_time[0].questions(), study.catalogue["item_id"].to_list()
    favourite = trained(name)[0].score(questions)[:, [ids.index(item) for item in NEW_ITEMS]].argmax(1)
    aisle = [int(user[1:]) % AISLES for user in study.people["user_id"].gather(questions.user)]
    assert np.mean(favourite == aisle) > 0.8


@pytest.mark.parametrize("name", MODELS)
def test_a_handful_of_events_is_enough_and_a_seed_fixes_the_result(name):
    """One user has every item, so no negative can be drawn for them, and one user is new."""
    rows = [(user, item, 10 * n + m) for n, user in enumerate("abcd") for m, item in enumerate("wxyz"[: 4 - n % 2])]
    study = study_of(table(*rows, ("e", "x", 99)).with_columns(value=4.0, event=pl.lit("rating")))
    test, validation = exams(study, "time")
    results = []
    for _ in range(2):
        model = make_model(name)
        model.most_rounds = 1
        model.fit(training_for(test.train, validation, seed=3))
        results.append(model.score(next(test.questions())))
    assert not np.isnan(results[0]).any() and np.array_equal(*results)
    if isinstance(model, RatingModel):
        assert model.predict(*test.ratings[:2]) == pytest.approx(4)
