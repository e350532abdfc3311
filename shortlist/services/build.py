"""The stages of building a version. `training.build_version` calls them in order."""

import logging
import shutil
from pathlib import Path

import numpy as np
import polars as pl

from shortlist.data.attributes import rows_of
from shortlist.engine.assembly import assemble
from shortlist.engine.graphs import Picker
from shortlist.engine.lessons import training_lists, varying
from shortlist.engine.query import Query
from shortlist.engine.recommender import Recommender
from shortlist.engine.replay import record_at, replay, visits_in
from shortlist.engine.report import Score
from shortlist.engine.scoring import Results, score_cases
from shortlist.engine.spec import Spec
from shortlist.features.arrays import save_arrays
from shortlist.features.clock import DAY, SECOND
from shortlist.features.columns import NAMES, NEEDS_TIMES
from shortlist.features.dataset import Dataset, encode_items
from shortlist.features.request import REQUEST_NAMES, REQUEST_NEEDS_TIMES, Lists
from shortlist.features.sequences import longest_gap, make_sequences, people_repeat, recent_windows
from shortlist.models.order import Order
from shortlist.models.recipe import choose_recipe
from shortlist.settings import Settings

log = logging.getLogger(__name__)

MIN_EVENTS, MIN_ITEMS, MIN_VISITS, MIN_LISTS = 1000, 10, 100, 50
MAX_VISITS, MAX_HELD_OUT, ROW_BUDGET = 100_000, 3000, 4_000_000


def choose_quotas(repeats: bool, timed: bool) -> list[int]:
    """Candidates from each source, in the order of SOURCES. They overlap, so a request scores about 300."""
    return [160, 120, 48 * timed, 80 if timed else 16, 200 if repeats else 32]


class Build:
    """`folders[w]` gets the model that has seen the windows up to w. The last is the version, and the one before it
    is the draft, which is scored on the last window's held-out visits."""

    def __init__(self, data: Dataset, folder: Path, settings: Settings, given_items: bool) -> None:
        self.data, self.settings, self.work = data, settings, folder / "work"
        self.notes: list[str] = []
        self.graph_error, self.random = 0.0, np.random.default_rng(settings.seed)
        self.windows = recent_windows(data)
        self.sequences = make_sequences(data, self.windows, settings.seed)
        self.last = len(self.sequences.cuts) - 1
        self.folders = [*(self.work / str(window) for window in range(self.last)), folder]
        for path in self.folders:
            path.mkdir(parents=True, exist_ok=True)
        self.draft = self.folders[-2]
        self.attributes = encode_items(data.encoders["items"], data.catalogue)
        repeats = people_repeat(data, self.sequences)
        self.spec = Spec(
            size=len(data.keys),
            given_items=given_items,
            timed=data.timed,
            repeats=repeats,
            encoders=data.encoders,
            quotas=choose_quotas(repeats, data.timed),
        )
        visits = visits_in(data, self.windows)
        visits = visits[np.sort(self.random.permutation(len(visits))[:MAX_VISITS])]
        if not data.timed:  # Row order says nothing across users, so whole users are held out.
            visits = visits.sort("window", pl.Series(self.random.permutation(data.users)[visits["user"]]), "at")
        visits = visits.with_columns(visit=pl.int_range(pl.len()))
        held = min(round(0.15 * len(visits)), int((visits["window"] == self.last).sum()) * 2 // 3, MAX_HELD_OUT)
        self.lessons, self.held_out = visits[: len(visits) - held], visits[len(visits) - held :]

    def can_learn(self) -> bool:
        events, items, visits = len(self.sequences.item), len(np.unique(self.sequences.item)), len(self.lessons)
        past = (self.sequences.cuts[0] - self.sequences.starts[:-1]).sum()
        if events >= MIN_EVENTS and items >= MIN_ITEMS and min(visits, past) >= MIN_VISITS and len(self.held_out):
            return True
        self.notes.append(
            f"There is too little to train on ({events:,} events, {items:,} items, {visits:,} recent visits), "
            "so lists come from the simple sources: trending, co-visitation and attributes. Training starts at "
            f"{MIN_EVENTS:,} events, {MIN_ITEMS} items and {MIN_VISITS} recent visits."
        )
        return False

    def order(self) -> Order:
        encoders = self.data.encoders
        return Order(
            recipe=choose_recipe(self.sequences, self.spec.repeats, self.settings.seed),
            vocabulary=len(encoders["items"].vocabulary),
            situations=len(encoders["contexts"].vocabulary) + len(encoders["users"].vocabulary),
            folders=self.folders,
            verbose=log.isEnabledFor(logging.INFO),
        )

    def train_towers(self, order: Order) -> None:
        log.info("Training the towers.")
        save_arrays(self.work, self.sequences)
        for name, array in zip(("tokens", "content"), self.attributes, strict=True):
            np.save(self.work / f"{name}.npy", array)
        self.graph_error = order.run(self.work, self.settings.torchrun)
        self.spec.length, self.spec.longest_gap = order.recipe.length, longest_gap(self.sequences)

    def assemble(self, window: int) -> float:
        """Complete one of the folders, and return its index's recall on real users' vectors."""
        folder, events = self.folders[window], self.data.events
        assemble(folder, self.spec, self.data, self.sequences, self.attributes, self.windows, window)
        model, end = Recommender(folder), int(events.time.max()) + 1
        users = events.user[np.random.default_rng(0).integers(len(events.user), size=300)]
        queries = (Query(record_at(self.data, user, end, {}), (), end) for user in users)
        vectors = np.array([model.open(query, np.ones(0, bool)).user for query in queries])
        recall = model.index.tune(model.items.vectors[: model.size, :-1], vectors[:, :-1])
        model.index.save(self.work / "index.faiss")
        (self.work / "index.faiss").replace(folder / "index.faiss")
        return recall

    def make_lists(self) -> Lists:
        """Each window's visits, put to the model that has seen only what came before it."""
        visits, parts = pl.concat([self.lessons, self.held_out]), []
        log.info("Replaying %s recent visits.", f"{len(visits):,}")
        size = int(np.clip(ROW_BUDGET // (len(visits) + int(visits["shown"].sum())), 64, 320))
        for window in range(self.last):
            self.assemble(window)
            model, part = Recommender(self.folders[window]), visits.filter(window=window + 1)
            most = int(1.15 * len(part)) + int(part["shown"].sum())
            parts.append(training_lists(model, replay(self.data, part, model, self.random), most, size, self.random))
        return Lists._make(map(np.concatenate, zip(*parts, strict=True)))

    def train_ranker(self, order: Order, lists: Lists, without: frozenset[str] = frozenset()) -> None:
        if (lessons := int((lists.visits < len(self.lessons)).sum())) < MIN_LISTS:
            self.notes.append("Too few recent visits took a candidate to train the ranker, so a fixed rule ranks.")
            return
        unknown = {*without, *(() if self.data.timed else (*NEEDS_TIMES, *REQUEST_NEEDS_TIMES))}
        # Windows that hold each hour or weekday only once would teach their news as a habit of that hour.
        days = (self.lessons["at"][-1] - self.lessons["at"][0]) / SECOND / DAY
        unknown |= {name for name in REQUEST_NAMES if days < {"hour": 3, "weekday": 14}.get(name.split("_")[0], 0)}
        some = slice(None, None, 1 + len(lists.labels) // 4000)
        columns = varying(lists.features[some][np.isfinite(lists.offsets[some])].astype(np.float32), NAMES, unknown)
        request = varying(lists.requests, REQUEST_NAMES, unknown)
        requests, chosen = Picker(request, REQUEST_NAMES)(lists.requests), Picker(columns, NAMES).columns
        save_arrays(self.work, lists._replace(features=np.take(lists.features, chosen, axis=2), requests=requests))
        log.info(
            "Training the ranker on %s lists with %d features.", f"{len(requests):,}", len(chosen) + len(request.names)
        )
        gap = order.model_copy(update={"lists": lessons}).run(self.work)
        self.graph_error = float(np.maximum(self.graph_error, gap))
        self.spec.candidate_columns, self.spec.request_columns = columns, request
        self.spec.ranks_given = bool(lists.requests[:, 0].any())
        self.spec.save(self.draft)

    def score(self) -> Results:
        """The draft's scores. Where its ranker is clearly worse than the fixed rule, the version ranks by that."""
        model = Recommender(self.draft)
        results = score_cases(model, replay(self.data, self.held_out, model))
        loss = Score.of(results.lists["simple"] - results.lists["shortlist"])
        if self.spec.candidate_columns and loss.ndcg > 1.5 * loss.error:
            self.spec.candidate_columns = self.spec.request_columns = None
            self.spec.ranks_given, results.lists["shortlist"] = False, results.lists["simple"]
            self.notes.append("The trained ranker scored below a fixed mix of the simple sources, so that mix ranks.")
        return results

    def against(self, serving: Path, results: Results, prompted: pl.Series) -> Score | None:
        """The draft's scores minus the serving version's, on the held-out visits that came after that was built.

        Visits that a list `prompted`, or that followed an impression, are left out: people click what they are
        shown, so those would favour the serving version for ever.
        """
        model = Recommender(serving)
        fair = (pl.col("at") > model.spec.until) & ~pl.col("at").is_in(prompted.implode()) & ~pl.col("shown")
        unseen = self.held_out.select(fair).to_series().to_numpy()
        if unseen.sum() < MIN_VISITS:
            return None
        new = self.data.catalogue.filter(model.rows_of(self.data.keys) < 0)
        model.describe(model.add(new["item_id"].to_list()), list(rows_of(new)))
        old = score_cases(model, replay(self.data, self.held_out.filter(unseen), model))
        return Score.of(results.lists["shortlist"][unseen] - old.lists["shortlist"])

    def reuse(self, serving: Path) -> None:
        """Take the serving version's networks, with each item's id embedding moved to its new row."""
        old, folder = Recommender(serving), self.folders[-1]
        self.spec = old.spec.model_copy(update={"size": self.spec.size, "given_items": self.spec.given_items})
        for graph in serving.glob("*.onnx"):
            shutil.copyfile(graph, folder / graph.name)
        if self.spec.length:
            rows = old.rows_of(self.data.keys)
            np.save(folder / "ids.npy", np.load(serving / "ids.npy")[rows] * (rows >= 0)[:, None])
        self.notes.append("The networks are those of the version before.")
