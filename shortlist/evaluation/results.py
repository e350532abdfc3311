"""The figures of a comparison, from each model's rankings."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from shortlist.evaluation.contest import Outcome
from shortlist.evaluation.metrics import Estimate, Ranks, diversity, novelty
from shortlist.evaluation.ranking import K
from shortlist.evaluation.splits import Exam, Split
from shortlist.features.arrays import Bools, Doubles, gini, offsets

PRODUCT = ("shortlist", "two-tower")
HEAD_SHARE = 0.2
CAVEATS = {
    "time": "The latest visits are hidden. No model trains on them, but each request knows the events before it.",
    "last": "Each user's last event is hidden. This lets the future into training, as other users' later events "
    "stay in. Models see the order of events and not their times.",
    "random": "A tenth of the events is hidden at random. This lets the future into training, also the user's own. "
    "Models see the order of events and not their times.",
}


@dataclass
class Result:
    model: str
    outcome: Outcome
    gains: Doubles  # the NDCG of each question
    accuracy: dict[str, Estimate]
    slices: dict[str, Estimate]  # NDCG
    beyond: dict[str, float]
    sampled: dict[str, Estimate]

    @property
    def ndcg(self) -> Estimate:
        return self.accuracy[f"ndcg@{K}"]

    def row(self, sampled: bool) -> dict[str, Any]:
        estimates = self.accuracy | (self.sampled if sampled else {})
        return {
            "model": self.model,
            **{name: estimate.mean for name, estimate in estimates.items()},
            "margins": {name: estimate.margin for name, estimate in estimates.items()},
            **self.beyond,
            "rmse": self.outcome.rmse,
            "slices": {name: {f"ndcg@{K}": mean, "margin": margin} for name, (mean, margin) in self.slices.items()},
            "settings": self.outcome.choices,
            "seconds": self.outcome.seconds,
            "cpu_seconds": self.outcome.cpu_seconds,
        }


def slices_of(exam: Exam) -> dict[str, Bools]:
    """Which wanted items each slice counts. An empty slice is left out."""
    answers, counts = exam.answers, exam.train.counts
    head = np.argsort(-counts, kind="stable")[: round(HEAD_SHARE * np.count_nonzero(counts))]
    slices = {
        "new users": np.repeat(np.diff(exam.train.starts)[answers.user] == 0, np.diff(answers.starts)),
        "new items": counts[answers.item] == 0,
        "long tail": (counts[answers.item] > 0) & ~np.isin(answers.item, head),
    }
    return {name: chosen for name, chosen in slices.items() if chosen.any()}


def measure(model: str, outcome: Outcome, exam: Exam, popular: Outcome) -> Result:
    (lists, places, allowed), answers, matrix = outcome.rankings, exam.answers, exam.train.matrix
    ranks = Ranks(places, answers.starts)
    accuracy = {
        f"ndcg@{K}": ranks.ndcg(K),
        f"recall@{K}": ranks.recall(K),
        f"precision@{K}": ranks.precision(K),
        f"hit_rate@{K}": ranks.hit_rate(K),
        f"map@{K}": ranks.average_precision(K),
        f"mrr@{K}": ranks.reciprocal_rank(K),
        "auc": ranks.auc(allowed),
    }
    sampled = dict(zip((f"sampled_hit_rate@{K}", f"sampled_ndcg@{K}"), ranks.sampled(K, allowed), strict=True))
    slices = {}
    for name, chosen in slices_of(exam).items():
        questions, sizes = np.unique(ranks.question[chosen], return_counts=True)
        slices[name] = Estimate.over_users(Ranks(places[chosen], offsets(sizes)).ndcg(K), answers.user[questions])
    showings = np.bincount(lists[lists >= 0], minlength=matrix.shape[1]).astype(np.int32)
    beyond = {
        "coverage": float(np.mean(showings > 0)),
        "concentration": gini(showings),
        "novelty": novelty(lists, matrix),
        "diversity": diversity(lists, matrix),
        "serendipity": float(np.sum((places <= K) & (popular.rankings.ranks > K)) / lists.size),
    }

    def estimates(metrics: dict[str, Doubles]) -> dict[str, Estimate]:
        return {name: Estimate.over_users(values, answers.user) for name, values in metrics.items()}

    return Result(model, outcome, accuracy[f"ndcg@{K}"], estimates(accuracy), slices, beyond, estimates(sampled))


@dataclass
class Comparison:
    results: list[Result]  # the best NDCG first
    left_out: dict[str, str]  # why, by model
    split: Split
    exam: Exam
    titles: list[str]

    def rows(self, sampled: bool = False) -> list[dict[str, Any]]:
        """What `compare --json` prints."""
        return [result.row(sampled) for result in self.results]

    def difference(self, one: Result, other: Result) -> Estimate:
        """In NDCG, question by question. That is much tighter than two intervals side by side."""
        return Estimate.over_users(one.gains - other.gains, self.exam.answers.user)

    def protocol(self) -> list[str]:
        train, users = self.exam.train, self.exam.answers.user
        seen = "People repeat, so a list may hold" if train.world.repeats else "A list never holds"
        return [
            f"Split: {self.split}. {CAVEATS[self.split]}",
            f"{len(train.item):,} events train, and {len(users):,} requests of {len(np.unique(users)):,} users test. "
            f"Each ranks all {train.world.items:,} items. {seen} what the user already has.",
        ]

    def verdict(self) -> list[str]:
        """The product against its best rival, or else the first model against the second."""
        one = next((result for result in self.results if result.model == "shortlist"), self.results[0])
        rivals = [result for result in self.results if result is not one and result.model not in PRODUCT]
        if not rivals:
            return []
        lead, margin = self.difference(one, rivals[0])
        finding = "cannot be told apart from" if abs(lead) <= margin else "is ahead of" if lead > 0 else "is behind"
        return [
            f"{one.model} {finding} {rivals[0].model}, the best of its rivals: "
            f"the difference in NDCG@{K} is {lead:+.4f} ± {margin:.4f}."
        ]

    def notes(self) -> list[str]:
        notes = [f"{result.model}: {note}" for result in self.results for note in result.outcome.notes]
        return notes + [f"{model} was left out. {reason}" for model, reason in self.left_out.items()]

    def table(self, sampled: bool = False) -> str:
        """What `compare` prints."""
        lines = [["model", f"ndcg@{K}", "±95%", f"recall@{K}", "coverage", "rmse", "seconds"]]
        lines[0] += self.results[0].sampled if sampled else []
        for result in self.results:
            outcome, recall = result.outcome, result.accuracy[f"recall@{K}"].mean
            figures = [f"{figure:.4f}" for figure in (*result.ndcg, recall)] + [f"{result.beyond['coverage']:.1%}"]
            error = "" if outcome.rmse is None else f"{outcome.rmse:.3f}"
            more = [f"{estimate.mean:.4f}" for estimate in result.sampled.values() if sampled]
            lines.append([result.model, *figures, error, f"{outcome.seconds:.1f}", *more])
        first, *others = (column for column in zip(*lines, strict=True) if any(column[1:]))
        columns = [[cell.ljust(max(map(len, first))) for cell in first]]
        columns += [[cell.rjust(max(map(len, column))) for cell in column] for column in others]
        table = ["  ".join(cells) for cells in zip(*columns, strict=True)]
        return "\n".join([*table, "", *self.verdict(), *self.protocol(), *self.notes()])
