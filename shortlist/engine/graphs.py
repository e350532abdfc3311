"""The trained networks in ONNX Runtime, and the plain rules that stand in where there was too little to train on."""

from pathlib import Path

import numpy as np
import onnxruntime

from shortlist.engine.spec import Columns, Spec
from shortlist.features.arrays import Floats, Ints, Longs, unit
from shortlist.features.columns import NAMES
from shortlist.features.request import REQUEST_NAMES, ranker_input

PLAIN_WIDTH = 64


class Graph:
    def __init__(self, file: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_mem_pattern = False  # It plans memory anew for every shape, and shapes differ by request.
        self.session = onnxruntime.InferenceSession(str(file), options, providers=["CPUExecutionProvider"])
        self.inputs = [value.name for value in self.session.get_inputs()]
        self.outputs = [value.name for value in self.session.get_outputs()]

    def __call__(self, *values: Floats | Ints | Longs) -> Floats:
        result: Floats = self.session.run(self.outputs, dict(zip(self.inputs, values, strict=True)))[0]
        return result


class Towers:
    def __init__(self, folder: Path) -> None:
        self.user_tower, self.item_tower = Graph(folder / "user_tower.onnx"), Graph(folder / "item_tower.onnx")
        self.ids: Floats = np.load(folder / "ids.npy", mmap_mode="r")

    def user(self, items: Floats, gaps: Longs, actions: Longs, situation: Longs) -> Floats:
        return self.user_tower(items, gaps, actions, situation).ravel()

    def items(self, rows: Ints, tokens: Ints, content: Floats) -> Floats:
        """An item that is newer than the version has no id embedding."""
        ids, known = np.zeros((len(rows), self.ids.shape[1]), np.float32), rows < len(self.ids)
        ids[known] = self.ids[rows[known]]
        return self.item_tower(ids, tokens, content)


class PlainTowers:
    """An item is a random projection of its attributes, and a user is the mean of the latest items."""

    def __init__(self, vocabulary: int) -> None:
        self.directions = unit(np.random.RandomState(0).randn(vocabulary + 2 * PLAIN_WIDTH, PLAIN_WIDTH).astype("f4"))
        self.directions[1 : PLAIN_WIDTH + 1] = np.eye(PLAIN_WIDTH)  # The commonest tokens do not blur each other.
        self.directions[0] = self.directions[:, -1] = 0  # As in the item tower, the last coordinate is the index's.

    def user(self, items: Floats, gaps: Longs, actions: Longs, situation: Longs) -> Floats:
        return unit(items[0].sum(0))

    def items(self, rows: Ints, tokens: Ints, content: Floats) -> Floats:
        return unit(self.directions[tokens].sum(1) + content @ self.directions[-content.shape[1] :])


class Picker:
    """Picks a ranker's columns from all features."""

    def __init__(self, columns: Columns, names: tuple[str, ...]) -> None:
        self.columns = np.array([names.index(name) for name in columns.names], np.int32)
        self.bounds = np.array([columns.low, columns.high], np.float32)

    def __call__(self, features: Floats) -> Floats:
        return ranker_input(features, self.columns, self.bounds)


class Ranker:
    def __init__(self, folder: Path, candidates: Columns, request: Columns) -> None:
        self.graph = Graph(folder / "ranker.onnx")
        self.candidates, self.request = Picker(candidates, NAMES), Picker(request, REQUEST_NAMES)

    def __call__(self, candidates: Floats, request: Floats, situation: Longs) -> Floats:
        return self.graph(self.candidates(candidates)[None], self.request(request), situation[0])[0]  # type: ignore[no-any-return]


class Mix:
    """A fixed, weighted sum of features."""

    def __init__(self, **weights: float) -> None:
        self.weights = np.zeros(len(NAMES), np.float32)
        self.weights[[NAMES.index(name) for name in weights]] = list(weights.values())

    def __call__(self, candidates: Floats, request: Floats, situation: Longs) -> Floats:
        return candidates @ self.weights


TREND = Mix(trend=0.7)  # The natural log of the item's share of the traffic.
SIMPLE = Mix(
    trend=0.015, links_last_next=0.15, links_recent_near=0.3, links_all_shared=0.2, pairs_last_12h=0.1,
    own_15_visits=0.5, like_recent=4, taste_angle=0.5, tokens_rare_recent=0.05, tokens_usual_recent=0.05,
    tokens_common_recent=0.05, tokens_missed=-0.3, vector_recent=1, shown_times=-0.3,
)  # fmt: skip
SIMILAR = Mix(
    like_last=4, links_last_near=0.15, links_last_shared=0.1, pairs_last_12h=0.03, tokens_rare_last=0.1,
    tokens_usual_last=0.06, tokens_common_last=0.04, tokens_missed=-0.05, vector_last=2,
)  # fmt: skip


def load_towers(folder: Path, spec: Spec) -> Towers | PlainTowers:
    return Towers(folder) if spec.length else PlainTowers(len(spec.encoders["items"].vocabulary))


def load_ranker(folder: Path, spec: Spec) -> Ranker | Mix:
    if spec.candidate_columns and spec.request_columns:
        return Ranker(folder, spec.candidate_columns, spec.request_columns)
    return SIMPLE
