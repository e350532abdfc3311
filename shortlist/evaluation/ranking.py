"""From a model's scores for the whole catalogue to its lists and the ranks of the right answers."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from shortlist.evaluation.splits import Exam
from shortlist.features.arrays import Floats, Ints, Longs, compiled
from shortlist.models.reference.protocol import Questions

K = 10


class Rankings(NamedTuple):
    lists: Ints  # (questions, K); −1 where fewer items are allowed
    ranks: Longs  # of each wanted item among the allowed ones, from 1
    allowed: Longs  # how many items each question ranked


@compiled
def is_ahead(score: np.float32, lot: int, other_score: np.float32, other_lot: int) -> np.bool_:
    """Never true of a NaN, which marks an item that is not allowed."""
    return np.bool_((score > other_score) | ((score == other_score) & (lot < other_lot)))


@compiled
def place(scores: Floats, salts: Ints, starts: Longs, wanted: Ints, rankings: Rankings, done: int) -> None:
    """Fill in the questions from number `done` on, one for each row of `scores`."""
    for question in range(done, done + len(scores)):
        row, best = scores[question - done], rankings.lists[question]
        # Which of two tied items is first depends on one random bit of the salt, so it is a fresh toss each time.
        lots = np.arange(len(row)).astype(np.int32) ^ salts[question]
        floor, floor_lot, allowed = np.float32(-np.inf), 2**31, 0
        for item in range(len(row)):
            allowed += row[item] == row[item]
            if row[item] >= floor and is_ahead(row[item], lots[item], floor, floor_lot):
                at = K - 1
                while at and (
                    best[at - 1] < 0 or is_ahead(row[item], lots[item], row[best[at - 1]], lots[best[at - 1]])
                ):
                    best[at], at = best[at - 1], at - 1
                best[at] = item
                if best[K - 1] >= 0:
                    floor, floor_lot = row[best[K - 1]], lots[best[K - 1]]
        rankings.allowed[question] = allowed
        for answer in range(starts[question], starts[question + 1]):
            score, lot, ahead = row[wanted[answer]], lots[wanted[answer]], 0
            for item in range(len(row)):
                ahead += int(is_ahead(row[item], lots[item], score, lot))
            rankings.ranks[answer] = 1 + ahead


class Marker:
    """Takes the scores for an exam's batches in turn. Ties go by lots that are drawn without sight of the answers."""

    def __init__(self, exam: Exam) -> None:
        self.answers, self.done, count = exam.answers, 0, len(exam.first)
        self.salts = np.random.default_rng(0).integers(2**31, size=count, dtype=np.int32)
        self.rankings = Rankings(
            np.full((count, K), -1, np.int32), np.zeros(len(self.answers.item), np.int64), np.zeros(count, np.int64)
        )

    def mark(self, questions: Questions, scores: Floats) -> None:
        scores = np.fmax(scores, -np.inf, dtype=np.float32, order="C")  # A model's own NaN ranks last.
        if not questions.world.repeats:
            scores[np.repeat(np.arange(len(scores)), np.diff(questions.starts)), questions.item] = np.nan
        place(scores, self.salts, self.answers.starts, self.answers.item, self.rankings, self.done)
        self.done += len(scores)


def rank(exam: Exam, score: Callable[[Questions], Floats]) -> Rankings:
    marker = Marker(exam)
    for questions in exam.questions():
        marker.mark(questions, score(questions))
    return marker.rankings
