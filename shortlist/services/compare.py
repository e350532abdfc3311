"""`shortlist compare`, and the same from Python: `compare` and `fit_ratings`."""

import argparse
import json
import logging
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args

import numpy as np
import polars as pl

from shortlist.data.entities import read_items, read_users
from shortlist.data.events import read_events
from shortlist.data.options import ReadOptions
from shortlist.errors import BadInputError, NotFoundError, ShortlistError
from shortlist.evaluation.contest import Outcome, obstacle, take_turn, training_for
from shortlist.evaluation.report import render
from shortlist.evaluation.results import PRODUCT, Comparison, measure
from shortlist.evaluation.splits import MAX_QUESTIONS, MAX_VALIDATION, Exam, Split, hide, interactions, validation_of
from shortlist.evaluation.study import Study, make_study
from shortlist.features.arrays import Floats, Ints
from shortlist.models.reference import MODELS, make_model
from shortlist.models.reference.protocol import Model, RatingModel
from shortlist.settings import Settings

log = logging.getLogger(__name__)

ALL = (*PRODUCT, *MODELS)
QUICK = (*PRODUCT, "popular", "trending", "repeat", "item-knn", "rp3beta", "ease", "svd")
File = str | Path


def read_study(
    events: File | Sequence[File],
    items: File | None = None,
    users: File | None = None,
    options: ReadOptions | None = None,
) -> Study:
    """Read files as `shortlist train` reads them."""
    paths, options = [events] if isinstance(events, File) else events, options or ReadOptions()
    with TemporaryDirectory(prefix="shortlist-") as scratch:
        reading = read_events([str(path) for path in paths], options, Path(scratch))
        log.info("%s", reading.summary())
        catalogue = read_items(str(items), options) if items else None
        return make_study(pl.concat(reading.files), catalogue, read_users(str(users), options) if users else None)


def checked(names: Sequence[str]) -> Sequence[str]:
    if unknown := [name for name in names if name not in ("all", *ALL)]:
        raise BadInputError(f"There is no model {unknown[0]!r}. Give `all`, or some of: {', '.join(ALL)}.")
    return ALL if "all" in names else names


def product_outcomes(study: Study, test: Exam, seed: int) -> dict[str, Outcome]:
    """The product needs FAISS and its rivals need torch. The two can crash one process, so it gets its own."""
    with TemporaryDirectory(prefix="shortlist-") as folder:
        file = Path(folder, "exchange")
        file.write_bytes(pickle.dumps((study, test, seed, log.getEffectiveLevel())))
        if status := subprocess.call([sys.executable, "-P", "-m", "shortlist.services.contender", file], stdout=2):
            raise ShortlistError(f"Shortlist's own model failed with status {status}. Its messages are above.")
        outcomes: dict[str, Outcome] = pickle.loads(file.read_bytes())
        return outcomes


def compare(
    study: Study,
    models: Sequence[str] | None = None,
    split: Split | None = None,
    own: Mapping[str, Model] | None = None,
    seed: int = 0,
) -> Comparison:
    """Train and score the named models, and your `own` beside them."""
    split = split or ("time" if study.timed else "last")
    if split not in get_args(Split):
        raise BadInputError(f"There is no split {split!r}. Give time, last or random.")
    if split == "time" and not study.timed:
        raise BadInputError("A split by time needs timestamps. Name them with --time-column, or give --split last.")
    if models is None:  # Where they do not apply, these two would be copies of `popular`.
        applies = {"trending": split == "time", "repeat": study.world.repeats}
        models = [name for name in QUICK if applies.get(name, True)]
    models, own, random = checked(models), own or {}, np.random.default_rng(seed)
    test = Exam(hide(study.events, split, random), study.world, MAX_QUESTIONS, random)
    validation, left_out = validation_of(test, split, random), {}
    outcomes = product_outcomes(study, test, seed) if set(models) & set(PRODUCT) else {}
    if "two-tower" in models and "two-tower" not in outcomes:
        left_out["two-tower"] = "There is too little data to train the towers."
    popular = take_turn(make_model("popular"), test, validation, seed)
    for name in dict.fromkeys([*(name for name in models if name in MODELS), *own]):
        model = own[name] if name in own else make_model(name)
        if reason := obstacle(model, test.train, validation):
            log.info("%s is left out. %s", name, reason)
            left_out[name] = reason
        else:
            log.info("Training %s.", name)
            outcomes[name] = take_turn(model, test, validation, seed)
    results = [measure(name, one, test, popular) for name, one in outcomes.items() if name in [*models, *own]]
    if not results:
        raise BadInputError(" ".join(["No model could run.", *(f"{name}: {why}" for name, why in left_out.items())]))
    return Comparison(sorted(results, key=lambda result: -result.ndcg.mean), left_out, split, test, study.titles())


def write_report(comparison: Comparison, file: File) -> None:
    Path(file).write_text(render(comparison), "utf-8")


@dataclass(frozen=True)
class Ratings:
    study: Study
    model: RatingModel

    def predict(self, user_ids: Sequence[str], item_ids: Sequence[str]) -> Floats:
        """The rating that each user would give the item at the same place."""
        if len(user_ids) != len(item_ids):
            raise BadInputError(f"Give as many users as items, not {len(user_ids)} and {len(item_ids)}.")
        people, catalogue = self.study.people["user_id"], self.study.catalogue["item_id"]
        return self.model.predict(codes_of(user_ids, people), codes_of(item_ids, catalogue))


def codes_of(ids: Sequence[str], known: pl.Series) -> Ints:
    given = pl.Series([str(one) for one in ids], dtype=pl.String)
    if len(unknown := given.filter(~given.is_in(known.implode()))):
        raise NotFoundError(f"The data has no {known.name} {unknown[0]!r}.")
    return known.search_sorted(given).to_numpy().astype(np.int32)


def fit_ratings(study: Study, name: str = "funk-svd", seed: int = 0) -> Ratings:
    """Train `funk-svd` or `gcmc` on all ratings, after tuning it on a random tenth."""
    model, random = make_model(name) if name in MODELS else None, np.random.default_rng(seed)
    if not isinstance(model, RatingModel):
        raise BadInputError(f"{name!r} does not predict ratings. Give funk-svd or gcmc.")
    everything = interactions(study.events, study.world)
    validation = Exam(hide(study.events, "random", random), study.world, MAX_VALIDATION, random)
    if reason := obstacle(model, everything, validation):
        raise BadInputError(f"{name} cannot run. {reason}")
    model.fit(training_for(everything, validation, seed))
    return Ratings(study, model)


def check_report(file: Path) -> None:
    """Training can take an hour, so a report that could not be written is refused first."""
    if file.is_dir() or not (file.parent.is_dir() and os.access(file if file.exists() else file.parent, os.W_OK)):
        raise BadInputError(f"Cannot write the report to {file}. Give --report a file in a folder of yours.")
    if file.is_file() and file.suffix.lower() not in (".html", ".htm"):
        raise BadInputError(f"The report would replace {file}. Give --report a name that ends in .html.")


def compare_command(settings: Settings, arguments: argparse.Namespace) -> None:
    names = checked([name.strip() for name in arguments.models.lower().split(",")]) if arguments.models else None
    check_report(arguments.report)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a stopped job ends its child and its files
    options = ReadOptions.from_arguments(arguments).with_remembered(settings.home)
    study = read_study(arguments.events, arguments.items, arguments.users, options)
    comparison = compare(study, names, arguments.split, seed=settings.seed)
    print(json.dumps(comparison.rows(arguments.sampled)) if arguments.json else comparison.table(arguments.sampled))
    write_report(comparison, arguments.report)
    log.info("Wrote the report to %s.", arguments.report)
