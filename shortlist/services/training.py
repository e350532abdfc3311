"""Building a version: the towers, then the ranker on a window that they have not seen, then both on everything."""

import logging
import shutil
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

from shortlist.data.attributes import rows_of
from shortlist.engine.assembly import assemble
from shortlist.engine.graphs import Picker
from shortlist.engine.lessons import training_lists, varying
from shortlist.engine.recommender import Recommender
from shortlist.engine.replay import record_at, replay, visits_in
from shortlist.engine.query import Query
from shortlist.engine.report import LABELS, Report, Score
from shortlist.engine.scoring import Results, gini, score_cases
from shortlist.engine.spec import Spec
from shortlist.errors import BadInputError
from shortlist.features.arrays import load_arrays, save_arrays
from shortlist.features.candidates import NAMES, NEEDS_TIMES
from shortlist.features.clock import DAY, SECOND, gap_bucket
from shortlist.features.dataset import Dataset, encode_items, make_dataset
from shortlist.features.request import REQUEST_NAMES, REQUEST_NEEDS_TIMES, Lists
from shortlist.features.sequences import make_sequences, people_repeat, recent_window
from shortlist.features.signals import Signals
from shortlist.index.search import RECALL_TARGET
from shortlist.models.order import Order
from shortlist.models.recipe import choose_recipe
from shortlist.settings import Settings

log = logging.getLogger(__name__)

MIN_EVENTS, MIN_ITEMS, MIN_LISTS, MIN_SCORED = 1000, 10, 100, 30
MAX_VISITS, MAX_HELD_OUT, HELD_OUT = 36_000, 3000, 0.15


def choose_quotas(repeats: bool, timed: bool) -> list[int]:
    import json, os

    if "QUOTAS" in os.environ:
        return json.loads(os.environ["QUOTAS"])
    return [160, 120, 48 * timed, 80 if timed else 16, 200 if repeats else 32]


@dataclass
class Build:
    """The stages of one build, in the order in which `build_version` calls them."""

    data: Dataset
    folder: Path
    settings: Settings
    given_items: bool
    notes: list[str] = field(default_factory=list)
    graph_error: float = 0

    def __post_init__(self) -> None:
        data, self.work, self.draft = self.data, self.folder / "work", self.folder / "work" / "draft"
        self.draft.mkdir(parents=True)
        self.random, self.window = np.random.default_rng(self.settings.seed), recent_window(data)
        self.sequences = make_sequences(data, self.window, self.settings.seed)
        self.attributes = encode_items(data.encoders["items"], data.catalogue)
        repeats = people_repeat(data, self.sequences)
        self.spec = Spec(
            size=len(data.keys),
            given_items=self.given_items,
            timed=data.timed,
            repeats=repeats,
            encoders=data.encoders,
            quotas=choose_quotas(repeats, data.timed),
        )
        visits = visits_in(data, self.window)
        visits = visits[np.sort(self.random.permutation(len(visits))[:MAX_VISITS])]
        if not data.timed:  # Row order says nothing across users, so whole users are held out.
            visits = visits.sort(pl.Series(self.random.permutation(data.users)[visits["user"].to_numpy()]), "at")
        held = min(round(len(visits) * HELD_OUT), MAX_HELD_OUT)
        self.lessons, self.held_out = visits[: len(visits) - held], visits[len(visits) - held :]

    def can_learn(self) -> bool:
        events, items = len(self.sequences.item), len(np.unique(self.sequences.item))
        if events >= MIN_EVENTS and items >= MIN_ITEMS and len(self.lessons) >= MIN_LISTS:
            return True
        self.notes.append(
            f"There is too little to train on ({events:,} events, {items:,} items, {len(self.lessons):,} recent visits), "
            "so lists come from the simple sources: trending, co-visitation and attributes. Training starts at "
            f"{MIN_EVENTS:,} events, {MIN_ITEMS} items and {MIN_LISTS} recent visits."
        )
        return False

    def train_towers(self) -> None:
        encoders, sequences = self.data.encoders, self.sequences
        self.order = Order(
            recipe=choose_recipe(sequences, self.spec.repeats, self.settings.seed),
            vocabulary=len(encoders["items"].vocabulary),
            situations=len(encoders["contexts"].vocabulary) + len(encoders["users"].vocabulary),
            draft=self.draft,
            final=self.folder,
            verbose=log.isEnabledFor(logging.INFO),
        )
        log.info("Training the towers.")
        save_arrays(self.work, sequences)
        for name, array in zip(("tokens", "content"), self.attributes, strict=True):
            np.save(self.work / f"{name}.npy", array)
        self.graph_error = self.order.run(self.work, self.settings.torchrun)
        gaps = np.diff(sequences.seconds)
        gaps[sequences.starts[1:-1].clip(1, len(gaps)) - 1] = 0
        self.spec.length, self.spec.longest_gap = (
            self.order.recipe.length,
            gap_bucket(np.quantile(gaps[gaps > 0], 0.995) if gaps.any() else 0.0),
        )

    def assemble(self, folder: Path) -> float:
        """Write the draft or the version, and return its index's recall on real users' vectors."""
        assemble(
            folder, self.spec, self.data, self.sequences, self.attributes, self.window if folder == self.draft else None
        )
        model, end = Recommender(folder), int(self.data.events.time.max()) + 1
        users = self.data.events.user[self.random.integers(len(self.data.events.user), size=300)]
        queries = (Query(record_at(self.data, user, end, {}), (), end) for user in users)
        vectors = np.array([model.open(query, np.ones(0, bool)).user for query in queries])
        recall = model.index.tune(model.items.vectors[: model.size, :-1], vectors[:, :-1])
        model.index.save(self.work / "index.faiss")
        (self.work / "index.faiss").replace(folder / "index.faiss")
        return recall

    def make_lists(self) -> tuple[Lists, int]:
        """Lists from the lessons and then from the held-out visits, and how many come from the lessons."""
        model, visits = Recommender(self.draft), pl.concat([self.lessons, self.held_out])
        most = int(1.15 * len(visits) + visits["shown"].sum())
        lists = training_lists(model, replay(self.data, visits, model, self.random), most, self.random)
        return lists, int((lists.visits < len(self.lessons)).sum())

    def train_ranker(self, lists: Lists, lessons: int, without: frozenset[str] = frozenset()) -> None:
        if lessons < MIN_LISTS // 2:
            self.notes.append("Too few recent visits took a candidate to train the ranker, so a fixed rule ranks.")
            return
        days = (self.lessons["at"][-1] - self.lessons["at"][0]) / SECOND / DAY
        unknown = {*without, *(() if self.data.timed else (*NEEDS_TIMES, *REQUEST_NEEDS_TIMES))}
        # A window that holds each hour or weekday only once would teach its news as a habit of that hour.
        unknown |= {name for name in REQUEST_NAMES if days < {"hour": 3, "weekday": 14}.get(name.split("_")[0], 0)}
        some = slice(None, None, 1 + len(lists.labels) // 4000)
        columns = varying(lists.features[some][np.isfinite(lists.offsets[some])].astype(np.float32), NAMES, unknown)
        request = varying(lists.requests, REQUEST_NAMES, unknown)
        features = np.take(lists.features, Picker(columns, NAMES).columns, axis=2)
        save_arrays(
            self.work, lists._replace(features=features, requests=Picker(request, REQUEST_NAMES)(lists.requests))
        )
        del features
        log.info(
            "Training the ranker on %s lists with %d features.",
            f"{len(lists.labels):,}",
            len(columns.names) + len(request.names),
        )
        self.graph_error = float(
            np.maximum(self.graph_error, self.order.model_copy(update={"lists": lessons}).run(self.work))
        )
        self.spec.candidate_columns, self.spec.request_columns = columns, request
        self.spec.ranks_given = bool(lists.requests[:, 0].any())
        self.spec.save(self.draft)

    def score(self) -> Results:
        model = Recommender(self.draft)
        return score_cases(model, replay(self.data, self.held_out, model))

    def against(self, serving: Path, results: Results) -> Score | None:
        """The draft's scores minus the serving version's, on the held-out visits that came after that was built."""
        model = Recommender(serving)
        unseen = (self.held_out["at"] > model.spec.until).to_numpy()
        if unseen.sum() < MIN_LISTS:
            return None
        new = self.data.catalogue.filter(model.rows_of(self.data.keys) < 0)
        model.describe(model.add(new["item_id"].to_list()), list(rows_of(new)))
        old = score_cases(model, replay(self.data, self.held_out.filter(unseen), model))
        return Score.of(results.lists["shortlist"][unseen] - old.lists["shortlist"])

    def lean_on_sources(self, results: Results) -> None:
        """Rank by the fixed rule where the ranker is clearly worse than that."""
        loss = Score.of(results.lists["simple"] - results.lists["shortlist"])
        if self.spec.candidate_columns and loss.ndcg > 1.5 * loss.error:
            self.spec.candidate_columns = self.spec.request_columns = None
            self.spec.ranks_given, results.lists["shortlist"] = False, results.lists["simple"]
            self.notes.append("The trained ranker scored below a fixed mix of the simple sources, so that mix ranks.")

    def reuse(self, serving: Path) -> None:
        """Take the serving version's networks, with each item's id embedding moved to its new row."""
        old = Recommender(serving)
        self.spec = old.spec.model_copy(update={"size": self.spec.size, "given_items": self.given_items})
        for graph in serving.glob("*.onnx"):
            shutil.copyfile(graph, self.folder / graph.name)
        if self.spec.length:
            rows = old.rows_of(self.data.keys)
            np.save(self.folder / "ids.npy", np.load(serving / "ids.npy")[rows] * (rows >= 0)[:, None])
        self.notes.append("The networks are those of the version before.")


def build_version(
    events: pl.LazyFrame,
    items: pl.DataFrame | None,
    users: pl.DataFrame | None,
    folder: Path,
    settings: Settings,
    serving: Path | None = None,
    index_only: bool = False,
) -> Report:
    """Write a model's files into `folder`. `serving` is the version to compare with, or to take the networks from."""
    start, reused = time.monotonic(), serving if index_only else None
    data = make_dataset(events, items, users, settings.objective)
    if reused:
        data.read_as(Spec.load(reused).encoders, load_arrays(reused, Signals))
    if not (data.weights > 0).any():
        raise BadInputError(
            "There are no events to learn from, impressions and dislikes aside. Add some with `shortlist import`."
        )
    log.info(
        "Read %s events of %s users and %s items.", *(f"{n:,}" for n in (len(data.weights), data.users, len(data.keys)))
    )
    build, results = Build(data, folder, settings, items is not None), None
    if reused:
        build.reuse(reused)
    else:
        learns = build.can_learn()
        if learns:
            build.train_towers()
        if learns or len(build.held_out) >= MIN_SCORED:
            log.info(
                "Counting the past and replaying %s recent visits.", f"{len(build.lessons) + len(build.held_out):,}"
            )
            build.assemble(build.draft)
            if learns:
                build.train_ranker(*build.make_lists())
            results = build.score()
            build.lean_on_sources(results)
    log.info("Counting all events and building the index.")
    report = Report(
        events=len(data.weights) + len(data.impressions.time),
        users=data.users,
        items=int(data.catalogue["available"].sum()),
        stages="two-stage" if build.spec.candidate_columns else "simple",
        repeats=build.spec.repeats,
        index_recall=build.assemble(folder),
        index_recall_target=RECALL_TARGET,
        graph_error=build.graph_error,
        notes=build.notes,
    )
    if results:
        hidden = {"repeat": not build.spec.repeats, "retriever": not build.spec.length}
        report.scores = {name: Score.of(results.lists[name]) for name in LABELS if not hidden.get(name)}
        report.finite, report.candidate_recall = results.finite, results.candidate_recall
        report.coverage, report.concentration = float(np.mean(results.showings > 0)), gini(results.showings)
        report.against_serving = build.against(serving, results) if serving else None
    shutil.rmtree(build.work)
    report.seconds = time.monotonic() - start
    return report
