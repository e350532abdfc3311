"""The experiments' statistics, on simulated users who are split by the real hash."""

from collections import Counter

import numpy as np
import pytest

from shortlist.api.experiments import judge, two_sided, wilson
from shortlist.scenarios import Experiment

RUNS = 400


def experiment_with(arms, **settings):
    return Experiment(arms={name: {"weight": weight} for name, weight in arms.items()}, **settings)


def verdicts(rates, users):
    """Each run is a new experiment on the same users. Keen users convert three times as often as the others."""
    experiment, rng = experiment_with(dict.fromkeys(rates, 1), min_users=100), np.random.default_rng(0)
    keenness = np.where(np.arange(users) % 2, 1.5, 0.5)
    found = Counter()
    for run in range(RUNS):
        arms = np.array([experiment.arm_of(f"run-{run}", str(user)) for user in range(users)])
        luck = rng.random(users) / keenness
        counts = {arm: (int((arms == arm).sum()), int((luck[arms == arm] < rate).sum())) for arm, rate in rates.items()}
        found[judge("test", experiment, counts).verdict] += 1 / RUNS
    return found


@pytest.mark.parametrize("arms", ["ab", "abcd"])
def test_equal_arms_give_a_false_alarm_about_one_time_in_twenty(arms):
    found = verdicts(dict.fromkeys(arms, 0.2), users=600)
    assert 0.025 <= found["difference"] <= 0.075
    assert found["unbalanced"] <= 0.005


def test_a_real_difference_is_found():
    assert verdicts({"a": 0.15, "b": 0.28}, users=600)["difference"] > 0.9


def test_the_summary_names_the_arm_and_the_direction():
    result = judge(
        "test", experiment_with({"a": 1, "b": 1, "c": 1}), {"a": (2000, 200), "b": (2000, 300), "c": (2000, 90)}
    )
    assert result.summary == "b converts better than a. c converts worse than a."


def test_intervals_match_the_published_example():
    """56 of 70 against 48 of 80 is the first example of Newcombe (1998), with the interval 0.0524 to 0.3339."""
    result = judge("test", experiment_with({"a": 1, "b": 1}), {"a": (80, 48), "b": (70, 56)})
    assert result.arms[1].lift_interval == pytest.approx((0.0524, 0.3339), abs=1e-4)
    assert wilson(0, 20, two_sided(0.05)) == pytest.approx((0, 0.1611), abs=1e-4)


@pytest.mark.parametrize("counts", [{}, {"a": (900, 90), "b": (900, 400)}, {"a": (5000, 0), "b": (5000, 9)}])
def test_few_users_or_few_conversions_are_too_early(counts):
    assert judge("test", experiment_with({"a": 1, "b": 1}), counts).verdict == "too_early"


def test_a_split_that_strays_from_its_weights_is_flagged():
    counts = {"a": (9000, 900), "b": (1000, 300)}
    assert judge("test", experiment_with({"a": 1, "b": 1}), counts).verdict == "unbalanced"
    assert judge("test", experiment_with({"a": 9, "b": 1}), counts).verdict == "difference"


def test_users_are_split_by_weight_and_afresh_for_each_experiment():
    experiment = experiment_with({"a": 3, "b": 1})
    pairs = Counter(experiment.arm_of("one", str(user)) + experiment.arm_of("two", str(user)) for user in range(8000))
    assert {pair: count / 500 for pair, count in pairs.items()} == pytest.approx(
        {"aa": 9, "ab": 3, "ba": 3, "bb": 1}, rel=0.12
    )
