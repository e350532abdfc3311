"""What an experiment's counts show."""

import math
from collections.abc import Mapping
from statistics import NormalDist

import polars as pl

from shortlist.api.schemas import ArmResult, ExperimentResult
from shortlist.data.schema import IMPRESSION, NOT_INTERESTED
from shortlist.scenarios import Experiment

FALSE_ALARMS = 0.05
FALSE_IMBALANCE = 0.001  # The split is looked at again and again, so it takes stronger evidence.
FEWEST_CONVERTED = 10  # for each arm, on average. With fewer the normal approximation is poor.


def count_arms(outcomes: pl.DataFrame, experiment: Experiment) -> dict[str, tuple[int, int]]:
    """Each arm's users, and how many of them converted."""
    kind = pl.element()
    reached = kind.is_in(experiment.goal) if experiment.goal else ~kind.is_in([IMPRESSION, NOT_INTERESTED])
    counts = outcomes.group_by("arm").agg(pl.len(), pl.col("events").list.eval(reached).list.any().sum())
    return {arm: (users, converted) for arm, users, converted in counts.iter_rows()}


def two_sided(chance: float) -> float:
    return NormalDist().inv_cdf(1 - chance / 2)


def wilson(converted: int, users: int, z: float) -> tuple[float, float]:
    """Wilson's score interval, which stays sound for the small rates of real sites."""
    if not users:
        return 0.0, 1.0
    centre = (converted + z**2 / 2) / (users + z**2)
    half = z * math.sqrt(converted * (users - converted) / users + z**2 / 4) / (users + z**2)
    return max(0.0, centre - half), min(1.0, centre + half)


def set_lift(arm: ArmResult, first: ArmResult, z: float) -> None:
    """Newcombe's interval for a difference of two shares, from their Wilson intervals."""
    if arm.rate is None or first.rate is None:
        return
    (low, high), (first_low, first_high) = wilson(arm.converted, arm.users, z), wilson(first.converted, first.users, z)
    arm.lift = arm.rate - first.rate
    arm.lift_interval = (
        arm.lift - math.hypot(arm.rate - low, first_high - first.rate),
        arm.lift + math.hypot(high - arm.rate, first.rate - first_low),
    )


def is_balanced(arms: list[ArmResult], experiment: Experiment) -> bool:
    total, weights = sum(arm.users for arm in arms), sum(arm.weight for arm in experiment.arms.values())
    for arm in arms:
        low, high = wilson(arm.users, total, two_sided(FALSE_IMBALANCE / len(arms)))
        if not low <= experiment.arms[arm.name].weight / weights <= high:
            return False
    return True


def judge(name: str, experiment: Experiment, counts: Mapping[str, tuple[int, int]]) -> ExperimentResult:
    arms = []
    for arm_name in experiment.arms:
        users, converted = counts.get(arm_name, (0, 0))
        rate = converted / users if users else None
        arms.append(ArmResult(arm_name, users, converted, rate, wilson(converted, users, two_sided(FALSE_ALARMS))))
    first, *others = arms
    for arm in others:
        # The comparisons share the 5%, so that more arms do not mean more false alarms.
        set_lift(arm, first, two_sided(FALSE_ALARMS / len(others)))

    if not is_balanced(arms, experiment):
        summary = "The split is out of balance, so the rates cannot be trusted. Start again under a new name."
        return ExperimentResult(name, "unbalanced", summary, False, arms)
    needed = FEWEST_CONVERTED * len(arms)
    if min(arm.users for arm in arms) < experiment.min_users or sum(arm.converted for arm in arms) < needed:
        summary = (
            f"It is too early to tell. Each arm needs {experiment.min_users:,} users, and {needed} in all must convert."
        )
        return ExperimentResult(name, "too_early", summary, True, arms)
    findings = [
        f"{arm.name} converts {'better' if arm.lift_interval[0] > 0 else 'worse'} than {first.name}."
        for arm in others
        if arm.lift_interval and not arm.lift_interval[0] <= 0 <= arm.lift_interval[1]
    ]
    if findings:
        return ExperimentResult(name, "difference", " ".join(findings), True, arms)
    return ExperimentResult(name, "no_difference", f"No arm differs clearly from {first.name}.", True, arms)
