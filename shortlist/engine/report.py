"""What a rebuild measured of a version."""

from typing import Literal, Self

import numpy as np
from pydantic import BaseModel

from shortlist.features.arrays import Doubles

LABELS = {
    "shortlist": "Shortlist",
    "retriever": "retriever alone",
    "covisitation": "co-visitation",
    "repeat": "buy again",
    "trending": "trending",
    "popular": "popular",
}


class Score(BaseModel):
    """NDCG@10 with its standard error, and recall@10."""

    ndcg: float
    recall: float
    error: float
    lists: int

    @classmethod
    def of(cls, results: Doubles) -> Self:
        """`results` has each list's NDCG and recall."""
        ndcg, recall = results.mean(0)
        return cls(ndcg=ndcg, recall=recall, error=results[:, 0].std() / np.sqrt(len(results)), lists=len(results))


class Report(BaseModel):
    events: int
    users: int
    items: int
    stages: Literal["two-stage", "simple"]
    repeats: bool
    index_recall: float
    index_recall_target: float
    graph_error: float = 0  # the largest gap between an exported graph and torch
    finite: bool = True
    scores: dict[str, Score] = {}
    candidate_recall: float | None = None
    against_serving: Score | None = None  # this version minus the serving one, on visits that neither has seen
    coverage: float | None = None  # the share of the catalogue in the held-out lists
    concentration: float | None = None  # their Gini coefficient
    notes: list[str] = []
    seconds: float = 0

    def table(self) -> str:
        lines = []
        if self.scores:
            title = f"On {self.scores['shortlist'].lists:,} held-out visits"
            lines.append(f"{title:<28}NDCG@10          recall@10")
            for name, score in self.scores.items():
                lines.append(f"  {LABELS[name]:<26}{score.ndcg:.4f} ± {score.error:.4f}  {score.recall:.4f}")
            if self.scores["shortlist"].lists < 200:
                lines.append("These are too few visits to tell close scores apart.")
            lines.append(
                f"Candidates hold {self.candidate_recall:.0%} of what was taken. Index recall: {self.index_recall:.3f}."
            )
        lines.append(
            f"Items that a user already has {'may come back, since people repeat' if self.repeats else 'stay out'}."
        )
        return "\n".join(lines + self.notes)
