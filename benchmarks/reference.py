"""The reference models beside their published figures. docs/compare.md says where the data comes from.

python benchmarks/reference.py ratings FILE                  5-fold RMSE
python benchmarks/reference.py cold FILE --items FILE        items whose events are all hidden
python benchmarks/reference.py next FOLDER                   events.parquet, then future.parquet
python benchmarks/reference.py curve FOLDER --seconds N      train.parquet, then test.parquet
"""

import argparse
import logging
import time
from pathlib import Path

import numpy as np
import polars as pl

from shortlist.data.schema import FIRST_TIME
from shortlist.evaluation.contest import take_turn
from shortlist.evaluation.metrics import Estimate, Ranks
from shortlist.evaluation.ranking import rank
from shortlist.evaluation.splits import MAX_QUESTIONS, MAX_VALIDATION, Exam, hide_these, validation_of
from shortlist.models.reference import make_model
from shortlist.services.compare import read_study

random = np.random.default_rng(0)


def exam_of(study, hidden, most=MAX_QUESTIONS):
    return Exam(hide_these(study.events, hidden), study.world, most, random)


def two_files(train, test):
    study, past = read_study([train, test]), pl.read_parquet(train)
    if not study.timed:
        return exam_of(study, pl.int_range(pl.len()) >= len(past))
    events = study.events.with_columns(hidden=pl.col("time") > past["timestamp"].dt.epoch("us").max())
    return Exam(events, study.world, MAX_QUESTIONS, random)


def ratings(arguments):
    study = read_study(arguments.data)
    folds = random.permutation(len(study.events)) % 5
    tests = [exam_of(study, pl.lit(folds == fold), most=1) for fold in range(5)]
    for name in arguments.models or ["funk-svd"]:
        outcomes = [take_turn(make_model(name), test, validation_of(test, "random", random), 0) for test in tests]
        errors, seconds = [one.rmse for one in outcomes], sum(one.cpu_seconds for one in outcomes)
        print(f"{name}: RMSE {np.mean(errors):.4f} ({min(errors):.4f} to {max(errors):.4f}), {seconds:.0f} CPU s")


def cold(arguments):
    """AUC among the items that have no events: does a user's own come above the others? Chance is 0.5."""
    study = read_study(arguments.data, arguments.items)
    new = random.random(study.world.items) < 0.1
    test = exam_of(study, pl.col("item").is_in(np.flatnonzero(new).tolist()))
    validation = validation_of(test, "last", random)
    for name in arguments.models or ["bpr", "kgat", "pinsage"]:
        model = make_model(name)
        seconds = take_turn(model, test, validation, 0).cpu_seconds
        # Known items go on top, so that taking their number off a rank leaves the rank among the new ones.
        _, places, allowed = rank(test, lambda asked, model=model: np.where(new, model.score(asked), np.inf))
        places -= np.repeat(allowed - new.sum(), np.diff(test.answers.starts))
        ranks = Ranks(places, test.answers.starts)
        auc, margin = Estimate.over_users(ranks.auc(np.full(len(allowed), new.sum())), test.answers.user)
        print(f"{name}: AUC {auc:.3f} ± {margin:.3f}, NDCG@10 {ranks.ndcg(10).mean():.3f}, {seconds:.0f} CPU s")


def next_item(arguments):
    test = two_files(arguments.data / "events.parquet", arguments.data / "future.parquet")
    validation = validation_of(test, "time" if test.log.time.max() > FIRST_TIME else "last", random)
    for name in arguments.models or ["sasrec"]:
        outcome = take_turn(make_model(name), test, validation, 0)
        ndcg, margin = Estimate.over_users(
            Ranks(outcome.rankings.ranks, test.answers.starts).ndcg(10), test.answers.user
        )
        times = f"{outcome.seconds:.0f} s, {outcome.cpu_seconds:.0f} CPU s"
        print(f"{name}: NDCG@10 {ndcg:.4f} ± {margin:.4f}, {times}, {outcome.choices}", flush=True)


def curve(arguments):
    """Training stops by the clock and never by the test. Points on the way are from a fixed sample of the users."""
    test = two_files(arguments.data / "train.parquet", arguments.data / "test.parquet")
    sample = Exam(test.events, test.log.world, MAX_VALIDATION, random)

    def scores(model, exam):
        ranks = Ranks(rank(exam, model.score).ranks, exam.answers.starts)
        return f"recall@20 {ranks.recall(20).mean():.4f}, NDCG@20 {ranks.ndcg(20).mean():.4f}"

    for name in arguments.models or ["lightgcn", "ngcf"]:
        model, spent, start = make_model(name), 0, time.process_time()
        model.start(test.train, 0)
        for number in model.rounds(test.train):
            spent += time.process_time() - start
            if number % 4 == 0:
                print(f"{name}, round {number}, {spent:.0f} CPU s: {scores(model, sample)}", flush=True)
            if spent >= arguments.seconds:
                print(f"{name}, round {number}, {spent:.0f} CPU s, all users: {scores(model, test)}", flush=True)
                break
            start = time.process_time()


if __name__ == "__main__":
    kinds = {"ratings": ratings, "cold": cold, "next": next_item, "curve": curve}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kind", choices=kinds)
    parser.add_argument("data", type=Path)
    parser.add_argument("--items", type=Path)
    parser.add_argument("--models", type=lambda text: text.split(","))
    parser.add_argument("--seconds", type=float, default=600, help="of processor time for each model's curve")
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    kinds[arguments.kind](arguments)
