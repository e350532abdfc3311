"""One reference model's turn: check that it can run, let it tune and train, and put the test to it."""

import os
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from shortlist.evaluation.metrics import Ranks, rmse
from shortlist.evaluation.ranking import Rankings, rank
from shortlist.evaluation.splits import Exam
from shortlist.features.arrays import Floats
from shortlist.models.reference.linear import SVD
from shortlist.models.reference.protocol import Choices, Interactions, Model, RatingModel, Training

VALIDATION_DEPTH = 100  # NDCG@10 of a few thousand questions is too noisy to stop by.
CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


@dataclass
class Outcome:
    rankings: Rankings
    seconds: float  # of tuning and training
    cpu_seconds: float
    choices: Choices = field(default_factory=dict)
    rmse: float | None = None
    factors: Floats | None = None
    notes: list[str] = field(default_factory=list)


def clocks() -> np.ndarray:
    """Seconds on the wall, and of processor time with that of finished child processes."""
    return np.array([time.monotonic(), sum(os.times()[:4])])


def memory_limit() -> int:
    limit = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with suppress(OSError, ValueError):  # Outside a container the file is missing, or says "max".
        limit = min(limit, int(CONTAINER_LIMIT.read_text()))
    return limit


def obstacle(model: Model, log: Interactions, validation: Exam) -> str | None:
    """Why the model cannot run here. It may take half of the memory, as the data and the system need the rest."""
    if isinstance(model, RatingModel) and not (len(validation.ratings[0]) and len(validation.train.rated[0])):
        return "It predicts ratings, and too few of these events are ratings."
    if (needed := model.bytes_needed(log)) > (limit := memory_limit()) / 2:
        return f"It needs about {needed / 2**30:,.1f} GiB, more than half of this machine's {limit / 2**30:,.1f} GiB."
    return None


def rating_error(model: RatingModel, exam: Exam) -> float:
    user, item, rating = exam.ratings
    return rmse(model.predict(user, item), rating)


def training_for(log: Interactions, validation: Exam, seed: int) -> Training:
    def judge(model: Model) -> float:
        if isinstance(model, RatingModel):
            return -rating_error(model, validation)
        ranks = Ranks(rank(validation, model.score).ranks, validation.answers.starts)
        return float(ranks.ndcg(VALIDATION_DEPTH).mean())

    return Training(validation.train, log, judge, seed)


def take_turn(model: Model, test: Exam, validation: Exam, seed: int) -> Outcome:
    start = clocks()
    choices = model.fit(training_for(test.train, validation, seed))
    seconds, cpu_seconds = (clocks() - start).tolist()
    outcome = Outcome(rank(test, model.score), seconds, cpu_seconds, choices)
    if isinstance(model, RatingModel) and len(test.ratings[0]):
        outcome.rmse = rating_error(model, test)
    if isinstance(model, SVD):
        outcome.factors = model.factors
    return outcome
