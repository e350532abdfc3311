"""NDCG@10 of the default model on each task, and what each of its parts is worth.

usage: python benchmarks/accuracy.py [--ablate] [--validation] [--seed N] TASK_FOLDER...

A task folder holds `events.parquet` and `items.parquet` to train on and `future.parquet` to score on, and may hold
`arrivals.parquet` with items that first appear in the future. Each future visit is answered by the serving code, which
counts it only afterwards. `--validation` leaves the future alone and holds out the end of the events in the same way.
`--ablate` trains many models, so each has a single ranker in place of the distilled four.
"""

import argparse
import shutil
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from shortlist.data.attributes import rows_of
from shortlist.data.entities import read_items
from shortlist.data.events import read_events
from shortlist.data.options import ReadOptions
from shortlist.data.schema import with_time
from shortlist.engine.query import SOURCES
from shortlist.engine.recommender import Recommender
from shortlist.engine.replay import replay, visits_in
from shortlist.engine.scoring import score_cases
from shortlist.features.columns import GROUPS
from shortlist.features.dataset import make_dataset
from shortlist.services.build import Build
from shortlist.settings import Settings

MAX_VISITS = 12_000


class Task:
    def __init__(self, folder, scratch, validation, seed, quick):
        self.quick = quick
        self.scratch, self.settings = scratch, Settings(seed=seed)
        past = read_events([str(folder / "events.parquet")], ReadOptions(), scratch).files[0].collect()
        pl.read_parquet(folder / "future.parquet").drop("scored", strict=False).write_parquet(scratch / "next.parquet")
        future = read_events([str(scratch / "next.parquet")], ReadOptions(), scratch).files[0].collect()
        if validation:
            span, stamp = future["timestamp"].drop_nulls(), pl.col("timestamp")
            held = (
                stamp > stamp.max() - (span.max() - span.min()) if len(span) else pl.col("user_id").is_last_distinct()
            )
            past, future = past.filter(~held), past.filter(held)
        events = with_time(pl.concat([past, future]).lazy()).collect()
        self.past, self.items = events[: len(past)].lazy(), read_items(str(folder / "items.parquet"), ReadOptions())
        self.arrivals = [row for file in folder.glob("arrivals.parquet") for row in rows_of(pl.read_parquet(file))]
        self.whole = make_dataset(events.lazy(), self.items, None, self.settings.objective)
        visits = visits_in(self.whole, (self.whole.events.time > events["time"][: len(past)].max()).astype(np.uint8))
        self.visits = visits[np.sort(np.random.default_rng(0).permutation(len(visits))[:MAX_VISITS])]

    def train(self, items, logq=True):
        shutil.rmtree(self.scratch / "version", ignore_errors=True)
        data = make_dataset(self.past, items, None, self.settings.objective)
        self.build = Build(data, self.scratch / "version", self.settings, True)
        self.order = self.build.order()
        self.order.recipe = replace(
            self.order.recipe, logq=logq, rankers=1 if self.quick else self.order.recipe.rankers
        )
        self.build.train_towers(self.order)
        self.lists = self.build.make_lists()
        self.build.train_ranker(self.order, self.lists)
        self.build.assemble(self.build.last)

    def retrain_ranker(self, without):
        self.build.train_ranker(self.order, self.lists, frozenset(without))
        spec = self.build.spec.model_copy(update={"until": Recommender(self.build.folders[-1]).spec.until})
        spec.save(self.build.folders[-1])

    def score(self, without_source=None):
        model = Recommender(self.build.folders[-1])
        model.add(self.whole.catalogue["item_id"].to_list())
        if self.arrivals:
            model.describe(model.add([row["item_id"] for row in self.arrivals]), self.arrivals)
        if without_source is not None:
            model.quotas[without_source] = 0
        return score_cases(model, replay(self.whole, self.visits, model))


def ndcg(results, name="shortlist"):
    return results.lists[name][:, 0]


def run(task, ablate):
    start = time.monotonic()
    task.train(task.items)
    seconds, full = time.monotonic() - start, task.score()
    print(f"{'Shortlist':<28}{ndcg(full).mean():.4f}  candidate recall {full.candidate_recall:.2f}, {seconds:.0f} s")

    def show(label, gains):
        change, mean = gains - ndcg(full), ndcg(full).mean()
        error = change.std() / len(change) ** 0.5
        print(f"{label:<28}{gains.mean():.4f}  {change.mean() / mean:+.1%} ± {error / mean:.1%}", flush=True)

    for name in "retriever", "simple", "covisitation", "repeat", "trending", "popular":
        show(f"only {name}", ndcg(full, name))
    if not ablate:
        return
    for source, quota in enumerate(task.build.spec.quotas):
        if quota:
            show(f"no source {SOURCES[source]}", ndcg(task.score(source)))
    used = set(task.build.spec.candidate_columns.names)
    for group, names in GROUPS.items():
        if group != "tower" and used & set(names):
            task.retrain_ranker(names)
            show(f"no features {group}", ndcg(task.score()))
    for label, items, logq in ("no logQ", task.items, False), ("no attributes", task.items.select("item_id"), True):
        task.train(items, logq)
        results = task.score()
        show(label, ndcg(results))
        show(f"{label}, retriever", ndcg(results, "retriever"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+", type=Path)
    parser.add_argument("--ablate", action="store_true")
    parser.add_argument("--validation", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for folder in arguments.tasks:
        print(f"\n{folder.name}")
        with tempfile.TemporaryDirectory() as scratch:
            run(Task(folder, Path(scratch), arguments.validation, arguments.seed, arguments.ablate), arguments.ablate)


if __name__ == "__main__":
    main()
