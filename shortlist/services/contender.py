"""The product's turn in a comparison: `python -m shortlist.services.contender FILE`, which answers in that file."""

import logging
import pickle
import sys
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from shortlist.engine.recommender import Recommender
from shortlist.engine.replay import replay, visits_in
from shortlist.evaluation.contest import Outcome, clocks
from shortlist.evaluation.ranking import K, Marker, Rankings
from shortlist.evaluation.splits import Exam
from shortlist.evaluation.study import Study
from shortlist.features.dataset import make_dataset
from shortlist.services.training import build_version
from shortlist.settings import Settings


def with_ids(study: Study, events: pl.DataFrame) -> pl.LazyFrame:
    return events.lazy().select(
        user_id=pl.lit(study.people["user_id"]).gather("user"),
        item_id=pl.lit(study.catalogue["item_id"]).gather("item"),
        time="time",
        event=pl.lit(None, pl.String),
        value=pl.lit(None, pl.Float64),
        context=pl.lit(study.contexts).gather("context"),
    )


def answer(study: Study, test: Exam, model: Recommender) -> tuple[Rankings, Rankings]:
    """The rankings of both stages and of the towers alone. Below its candidates, the first goes on as the second."""
    data = make_dataset(with_ids(study, test.events), study.catalogue, study.people, "clicks")
    asked = pl.DataFrame({"user": test.answers.user, "at": test.log.time[test.first]})
    visits = asked.join(visits_in(data, np.ones(len(data.weights), np.uint8)), ["user", "at"], maintain_order="left")
    cases, everything = replay(data, visits, model), np.ones(model.size, bool)
    vectors, both, towers = model.items.vectors[: model.size], Marker(test), Marker(test)
    for questions in test.questions():
        users, lists = [], []
        for case in islice(cases, len(questions.user)):
            case.query.repeats = study.world.repeats
            lists.append(model.recommend(case.query, everything, K))
            users.append(model.open(case.query, everything).user.copy())
        scores = np.array(users) @ vectors.T
        towers.mark(questions, scores)
        for row, scored in zip(scores, lists, strict=True):
            row -= row.max()
            row[scored.rows] = 1 + np.unique(scored.scores, return_inverse=True)[1]
        both.mark(questions, scores)
    return both.rankings, towers.rankings


def main(file: Path) -> None:
    study, test, seed, level = pickle.loads(file.read_bytes())
    progress = logging.getLogger("shortlist")
    progress.addHandler(logging.StreamHandler())
    progress.setLevel(level)
    folder, start = file.with_name("version"), clocks()
    events = with_ids(study, test.events.filter(~pl.col("hidden")))
    report = build_version(events, study.catalogue, study.people, folder, Settings(seed=seed))
    seconds, cpu_seconds = (clocks() - start).tolist()
    model = Recommender.load(folder)
    both, towers = answer(study, test, model)
    outcomes = {"shortlist": Outcome(both, seconds, cpu_seconds, notes=report.notes)}
    if model.spec.length:
        outcomes["two-tower"] = Outcome(towers, seconds, cpu_seconds)
    file.write_bytes(pickle.dumps(outcomes))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
