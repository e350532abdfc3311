"""From tables of events, items and users to the files of a version and a report on it."""

import logging
import shutil
import time
from pathlib import Path

import numpy as np
import polars as pl

from shortlist.engine.report import LABELS, Report, Score
from shortlist.engine.spec import Spec
from shortlist.errors import BadInputError
from shortlist.features.arrays import gini, load_arrays
from shortlist.features.dataset import make_dataset
from shortlist.features.signals import Signals
from shortlist.index.search import RECALL_TARGET
from shortlist.services.build import Build
from shortlist.settings import Settings

log = logging.getLogger(__name__)
MIN_SCORED = 30


def build_version(
    events: pl.LazyFrame,
    items: pl.DataFrame,
    users: pl.DataFrame | None,
    folder: Path,
    settings: Settings,
    serving: Path | None = None,
    index_only: bool = False,
    given_items: bool = True,
) -> Report:
    """Write a model's files into `folder`. `serving` is the version to compare with, or to take the networks from.

    Without `given_items`, an item that a later event names joins the catalogue.
    """
    start, reused = time.monotonic(), serving if index_only else None
    data = make_dataset(events, items, users, settings.objective)
    if reused:
        data.read_as(Spec.load(reused).encoders, load_arrays(reused, Signals))
    if not (data.weights > 0).any():
        raise BadInputError("There are only impressions and dislikes. Add views or purchases with `shortlist import`.")
    log.info(
        f"Learning from {len(data.weights):,} distinct events of {data.users:,} users and {len(data.keys):,} items."
    )

    build, results = Build(data, folder, settings, given_items), None
    if reused:
        build.reuse(reused)
    elif build.can_learn():
        order = build.order()
        build.train_towers(order)
        build.train_ranker(order, build.make_lists())
        results = build.score()
    elif len(build.held_out) >= MIN_SCORED:
        build.assemble(build.last - 1)
        results = build.score()
    log.info("Counting all events and building the index.")
    index_recall = build.assemble(build.last)

    report = Report(
        events=len(data.weights) + len(data.impressions.time),
        users=data.users,
        items=int(data.catalogue["available"].sum()),
        stages="two-stage" if build.spec.candidate_columns else "simple",
        repeats=build.spec.repeats,
        index_recall=index_recall,
        index_recall_target=RECALL_TARGET,
        graph_error=build.graph_error,
        notes=build.notes,
    )
    if results:
        absent = {"repeat": not build.spec.repeats, "retriever": not build.spec.length}
        report.scores = {name: Score.of(results.lists[name]) for name in LABELS if not absent.get(name)}
        report.finite, report.candidate_recall = results.finite, results.candidate_recall
        report.coverage, report.concentration = float(np.mean(results.showings > 0)), gini(results.showings)
        if serving:
            prompted = events.filter(pl.col("recommendation_id").is_not_null()).select("time").collect().to_series()
            report.against_serving = build.against(serving, results, prompted)
    shutil.rmtree(build.work)
    report.seconds = time.monotonic() - start
    return report
