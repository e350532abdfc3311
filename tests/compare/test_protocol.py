"""Splits, ranking and slices, seen as a model of one's own sees them."""

import numpy as np
import polars as pl
import pytest

from shortlist.errors import BadInputError
from shortlist.evaluation import contest
from shortlist.evaluation.ranking import rank
from shortlist.services.compare import compare
from tests.compare.tables import exam_of, study_of, table
from tests.helpers import shop


class Spy:
    """Has no opinion, and keeps all that it is given."""

    def __init__(self):
        self.asked = []

    def bytes_needed(self, log):
        return 0

    def fit(self, training):
        self.training = training
        training.judge(self)
        self.validated, self.asked = self.asked, []
        return {}

    def score(self, questions):
        self.asked.append(questions)
        return np.zeros((len(questions.user), questions.world.items), np.float32)


def pairs(user, item):
    return set(zip(user.tolist(), item.tolist(), strict=True))


def histories(batches):
    return set().union(*(pairs(np.repeat(batch.user, np.diff(batch.starts)), batch.item) for batch in batches))


def wanted(study, exam):
    users = study.people["user_id"].gather(np.repeat(exam.answers.user, np.diff(exam.answers.starts)))
    return list(zip(users, study.catalogue["item_id"].gather(exam.answers.item), strict=True))


@pytest.mark.parametrize("split", ["time", "last", "random"])
def test_a_model_never_sees_an_answer_before_it_is_asked(study, split):
    spy = Spy()
    exam = compare(study, [], split, own={"spy": spy}).exam
    answers, past, everything = exam.answers, spy.training.past, spy.training.everything
    hidden = pairs(np.repeat(answers.user, np.diff(answers.starts)), answers.item)
    assert pairs(past.user, past.item) < pairs(everything.user, everything.item)
    assert len(hidden) + len(everything.item) == len(study.events)
    assert not hidden & (pairs(everything.user, everything.item) | histories(spy.validated))
    (asked,) = spy.asked
    for question in range(len(asked.user)):
        history = asked.item[asked.starts[question] : asked.starts[question + 1]]
        assert not np.isin(answers.item[answers.starts[question] : answers.starts[question + 1]], history).any()


def test_a_split_by_time_cuts_once_and_keeps_a_basket_whole():
    early = [(f"u{n % 5}", f"i{n}", n) for n in range(17)]
    study = study_of(table(("u1", "b", 90), ("u0", "a", 50), ("u1", "c", 90), *early))
    exam = exam_of(study, "time")
    assert wanted(study, exam) == [("u0", "a"), ("u1", "b"), ("u1", "c")]
    assert list(exam.answers.starts) == [0, 1, 3]


def test_a_later_request_knows_the_users_earlier_hidden_visit(by_time):
    test = by_time[0]
    assert histories(test.questions()) - pairs(test.train.user, test.train.item)


def test_the_last_event_goes_by_time_and_then_by_file_order():
    study = study_of(table(("a", "z", 9), ("a", "m", 9), ("a", "x", 1), ("b", "m", 9), ("b", "z", 9), ("c", "x", 3)))
    assert wanted(study, exam_of(study, "last")) == [("a", "m"), ("b", "z")]


def test_impressions_and_dislikes_are_no_events_and_a_low_rating_is_one():
    events = table(*((user, item) for user in "ab" for item in "vwxyz")).with_columns(
        event=pl.Series(["impression", "not_interested", "refund", "rating", "view"] * 2), value=1.0
    )
    study = study_of(events)
    assert list(study.catalogue["item_id"]) == ["y", "z"]
    assert list(study.events["rating"]) == [1, None] * 2


def test_own_items_compete_only_where_people_repeat():
    def allowed(*items):
        exam = exam_of(study_of(table(*((user, item) for user in "ab" for item in items))), "last")
        return list(rank(exam, Spy().score).allowed)

    assert allowed(*"xyz") == [1, 1]
    assert allowed(*"xyzx") == [3, 3]


@pytest.mark.parametrize("seed", range(4))
def test_ranks_and_lists_are_those_of_a_full_sort(by_time, seed):
    test, random = by_time[0], np.random.default_rng(seed)
    (questions,), items = test.questions(), test.log.world.items
    scores = random.choice([0, 1, 2, 3, 4, -np.inf, np.nan], (len(questions.user), items)).astype(np.float32)
    lists, ranks, allowed = rank(test, lambda _: scores)
    for row, (first, end) in enumerate(zip(questions.starts, questions.starts[1:], strict=False)):
        open_items = np.setdiff1d(np.arange(items), questions.item[first:end])
        values = np.nan_to_num(scores[row], nan=-9, neginf=-9)
        assert allowed[row] == len(open_items) and set(lists[row]) <= set(open_items) and len(set(lists[row])) == 10
        assert list(values[lists[row]]) == sorted(values[open_items], reverse=True)[:10]
        for answer in range(*test.answers.starts[row : row + 2]):
            item = test.answers.item[answer]
            assert (
                np.sum(values[open_items] > values[item]) < ranks[answer] <= np.sum(values[open_items] >= values[item])
            )
            assert lists[row, ranks[answer] - 1] == item if ranks[answer] <= 10 else item not in lists[row]


@pytest.mark.parametrize("prefix", ["a", "z"])
def test_a_model_that_ties_everything_scores_as_chance_wherever_the_answers_sort(prefix):
    rows = [
        (f"u{user}", item) for user in range(200) for item in (*(f"m{user}-{n}" for n in range(3)), f"{prefix}{user}")
    ]
    (row,) = compare(study_of(table(*rows)), [], own={"spy": Spy()}).rows()
    assert row["auc"] == pytest.approx(0.5, abs=0.06)
    assert row["hit_rate@10"] < 0.04


def test_slices_count_only_their_own_events():
    early = [
        (f"u{user}", f"i{item}", 10 * user + item) for user in range(9) for item in range(5) if item in (0, user % 5)
    ]
    early += [(f"v{user}", "i0", 100 + user) for user in range(11)]
    study = study_of(table(*early, ("new", "i0", 200), ("u0", "fresh", 201), ("u1", "i4", 202)))
    (row,) = compare(study, ["popular"]).rows()
    slices = {name: figures["ndcg@10"] for name, figures in row["slices"].items()}
    assert slices == pytest.approx({"new users": 1, "new items": 1 / np.log2(6), "long tail": 1 / np.log2(4)})
    assert row["ndcg@10"] == pytest.approx(np.mean(list(slices.values())))
    assert row["serendipity"] == 0


def test_a_model_that_would_not_fit_in_a_container_is_left_out_before_it_tries(study, tmp_path, monkeypatch):
    (tmp_path / "memory.max").write_text("400000\n")
    monkeypatch.setattr(contest, "CONTAINER_LIMIT", tmp_path / "memory.max")
    greedy = Spy()
    greedy.bytes_needed = lambda log: 2**30
    comparison = compare(study, ["popular", "ease"], own={"greedy": greedy})
    assert [row["model"] for row in comparison.rows()] == ["popular"]
    assert list(comparison.left_out) == ["ease", "greedy"] and not hasattr(greedy, "training")
    assert "greedy was left out. It needs about 1.0 GiB" in comparison.table()


def test_rating_models_are_left_out_without_ratings():
    study = study_of(shop(users=30)[0])
    assert "ratings" in compare(study, ["popular", "funk-svd"]).left_out["funk-svd"]
    with pytest.raises(BadInputError, match="No model could run"):
        compare(study, ["funk-svd"])


@pytest.mark.parametrize("split", ["time", "last"])
def test_the_product_scores_as_chance_on_events_that_are_noise(split, random):
    """It counts events as they come, so an answer that reached it early would show here."""
    events = table(*((f"u{n % 150}", f"i{item}", 600 * n) for n, item in enumerate(random.integers(400, size=900))))
    comparison = compare(study_of(events), ["shortlist", "two-tower"], split)
    (row,) = comparison.rows()
    assert row["hit_rate@10"] < 0.1 and row["auc"] == pytest.approx(0.5, abs=0.12)
    assert "too little data" in comparison.left_out["two-tower"]
