"""Scores of a model and of its single sources on visits that it has not seen."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from shortlist.engine.graphs import SIMPLE
from shortlist.engine.lessons import DISCOUNTS
from shortlist.engine.query import COVISITATION, REPEAT, RETRIEVER, TRENDING
from shortlist.engine.recommender import Recommender
from shortlist.engine.replay import Case
from shortlist.engine.sources import qualifying
from shortlist.features.arrays import Doubles, Ints
from shortlist.features.live import EVER

K = len(DISCOUNTS)


@dataclass
class Results:
    lists: dict[str, Doubles]  # by model, (cases, 2): NDCG@10 and recall@10. "simple" mixes the sources by fixed rule.
    candidate_recall: float
    showings: Ints  # how often each item was in the model's lists
    finite: bool


def gains(rows: Ints, case: Case) -> tuple[float, float]:
    worth = dict(zip(case.wanted.tolist(), case.weights.tolist(), strict=True))
    found = [worth.get(row, 0) for row in rows[:K].tolist()]
    ideal = sorted(worth.values(), reverse=True)[:K]
    return found @ DISCOUNTS[: len(found)] / (ideal @ DISCOUNTS[: len(ideal)]), sum(map(bool, found)) / len(worth)


def score_cases(model: Recommender, cases: Iterable[Case]) -> Results:
    everything, quotas = np.ones(model.size, bool), np.full(len(model.quotas), K, np.int32)
    lists, recalls = defaultdict[str, list[tuple[float, float]]](list), []
    showings, finite = np.zeros(model.size, np.int32), True
    for case in cases:
        request = model.open(case.query, everything)
        rows = model.gather(request, K)[0]
        features = model.features(request, rows)
        scores = model.score(request, features)
        proposals, popular = model.proposals(request, quotas), model.live.leaders[EVER]
        answers = {"shortlist": rows[np.argsort(-scores)], "simple": rows[np.argsort(-SIMPLE(*features))]}
        named = {"retriever": RETRIEVER, "covisitation": COVISITATION, "repeat": REPEAT, "trending": TRENDING}
        for name, source in named.items():  # A source that runs out goes on with what is trending.
            answers[name] = np.array(list(dict.fromkeys([*proposals[source].tolist(), *proposals[TRENDING].tolist()])))
        answers["popular"] = popular[qualifying(request.sieve, popular)]
        for name, answer in answers.items():
            lists[name].append(gains(answer, case))
        recalls.append(np.isin(case.wanted, rows).mean())
        showings[answers["shortlist"][:K]] += 1
        finite &= bool(np.isfinite(scores).all())
    return Results(
        {name: np.array(results) for name, results in lists.items()}, float(np.mean(recalls)), showings, finite
    )
