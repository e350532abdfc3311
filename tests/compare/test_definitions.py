"""Models beside their definitions, written out with dense matrices."""

import numpy as np
import polars as pl
import pytest
import torch
from scipy.sparse import csr_array
from sklearn.linear_model import Ridge

from shortlist.evaluation.metrics import Ranks
from shortlist.evaluation.ranking import rank
from shortlist.evaluation.splits import Exam, hide_these
from shortlist.models.loop import descend
from shortlist.models.reference import make_model
from shortlist.models.reference.pairwise import BPR, bpr_loss
from shortlist.models.reference.sampling import pairs
from shortlist.models.reference.sequential import GRU4Rec
from shortlist.models.reference.sparse import Graph, dots
from shortlist.services.compare import compare
from tests.compare.tables import study_of, table


@pytest.fixture
def log(by_time):
    return by_time[0].train


def learned(name, log, **choices):
    model = make_model(name)
    model.seed = 0
    model.study(log, choices)
    return model


def started(name, log):
    model = make_model(name)
    model.start(log, 0)
    model.read(log)
    return model.eval()


def stochastic(matrix):
    return matrix / np.maximum(matrix.sum(1, keepdims=True), 1e-30)


def test_item_knn_keeps_the_largest_shrunk_cosines(log):
    dense = log.matrix.toarray()
    cosines = dense.T @ dense / (np.sqrt(np.outer(dense.sum(0), dense.sum(0))) + 7)
    weights = learned("item-knn", log, neighbours=5, shrink=7).weights.toarray()
    assert weights == pytest.approx(cosines * (weights > 0))
    assert weights.sum(1) == pytest.approx(np.sort(cosines)[:, -5:].sum(1))


@pytest.mark.parametrize(("name", "more"), [("p3alpha", {}), ("rp3beta", {"beta": 0.4})])
def test_the_walks_are_products_of_transition_matrices(log, name, more):
    dense = log.matrix.toarray()
    walk = stochastic(dense.T) ** 0.7 @ stochastic(dense) ** 0.7 / np.maximum(dense.sum(0), 1) ** more.get("beta", 0)
    weights = learned(name, log, neighbours=1000, alpha=0.7, **more).weights.toarray()
    assert weights == pytest.approx(stochastic(walk), abs=1e-6)


def test_ease_is_a_ridge_regression_of_each_item_on_the_others(log):
    model = learned("ease", log, penalty=20)
    dense = log.matrix.toarray()[:, model.covered]
    ridge = Ridge(20, fit_intercept=False).fit(np.delete(dense, 3, 1), dense[:, 3])
    assert model.weights[:, 3] == pytest.approx(np.insert(ridge.coef_, 3, 0), abs=1e-5)


def test_svd_has_the_leading_singular_vectors(log):
    exact = np.linalg.svd(log.matrix.toarray())[2][:4].T
    assert abs(learned("svd", log, factors=4).factors) == pytest.approx(abs(exact), abs=1e-3)


def test_lightgcn_is_the_mean_of_the_powers_of_the_normalised_graph(log):
    model, dense = started("lightgcn", log), log.matrix.toarray()
    graph = np.block([[np.zeros((len(dense),) * 2), dense], [dense.T, np.zeros((dense.shape[1],) * 2)]])
    graph /= np.sqrt(np.maximum(np.outer(graph.sum(1), graph.sum(1)), 1))
    layers = [np.linalg.matrix_power(graph, power) @ model.nodes.detach().numpy() for power in range(4)]
    assert model.embed().detach().numpy() == pytest.approx(np.mean(layers, 0), abs=1e-6)


def test_sparse_products_have_the_gradients_of_dense_ones(random):
    matrix = (random.random((7, 5)) * (random.random((7, 5)) < 0.4)).astype(np.float32)
    values, rows, others = (
        torch.randn(5, 3, requires_grad=True),
        random.integers(7, size=9),
        random.integers(5, size=(9, 2)),
    )
    sparse = dots(Graph(csr_array(matrix)) @ values, values, rows, others)
    dense = ((torch.from_numpy(matrix) @ values)[rows, None] * values[others]).sum(2)
    torch.testing.assert_close(sparse, dense)
    torch.testing.assert_close(*(torch.autograd.grad(side.sin().sum(), values) for side in (sparse, dense)))


def test_negatives_are_items_that_the_user_lacks_and_others_have(log, random):
    users, items = (np.concatenate(part) for part in zip(*pairs(log, 100, 4, random), strict=True))
    owned = log.matrix.toarray()[users[:, None], items]
    assert len(users) == log.matrix.nnz and owned[:, 0].all() and not owned[:, 1:].any()
    assert set(items[:, 1:].flat) == set(np.flatnonzero(log.counts))


def test_the_bpr_loss_keeps_its_gradient_far_below_zero():
    margin = torch.tensor([-100.0], requires_grad=True)
    loss = bpr_loss(margin)
    loss.backward()
    assert (loss.item(), margin.grad.item()) == (100, -1)


def test_bpr_finds_hidden_items_of_a_low_rank_toy(random):
    affinity = random.normal(size=(300, 4)) @ random.normal(size=(4, 200)) + random.normal(0, 0.5, (300, 200))
    best = random.permuted(np.argsort(-affinity)[:, :10], axis=1)
    events = table(*((f"u{user}", f"i{item}") for user, items in enumerate(best) for item in items))
    study = study_of(events, pl.DataFrame({"item_id": [f"i{item}" for item in range(200)]}))
    exam = Exam(hide_these(study.events, pl.int_range(pl.len()) % 10 < 2), study.world, 300, random)
    model = BPR()
    model.width, model.rate, model.batch, model.penalty = 8, 0.02, 2400, 0
    model.start(exam.train, 0)
    model.read(exam.train)
    descend(model, [model.optimiser], model.loss, (batch for _ in range(200) for batch in model.batches()))
    model.settle()
    popular = learned("popular", exam.train)
    recalls = [Ranks(rank(exam, one.score).ranks, exam.answers.starts).recall(10).mean() for one in (model, popular)]
    assert recalls == pytest.approx([0.74, 0.23], abs=0.06)


def test_hard_negatives_raise_the_loss(log):
    losses = []
    for model in BPR(), BPR(candidates=8):
        model.deviation = 0.3
        model.start(log, 0)
        model.read(log)
        losses.append(model.loss(next(model.batches())).item())
    assert losses[1] > 1.3 * losses[0]


@pytest.mark.parametrize("name", ["gru4rec", "top1", "sasrec", "bert4rec"])
def test_a_sequence_model_learns_what_comes_next(name):
    """People walk a ring in either direction, so only the order of a history tells which end comes next."""
    walks = [(f"u{user}", f"i{(user + step * (user % 3 - 1 or 1)) % 30}") for user in range(90) for step in range(7)]
    model = GRU4Rec("top1") if name == "top1" else make_model(name)
    model.most_rounds = 8
    (row,) = compare(study_of(table(*walks)), [], own={name: model}).rows()
    assert row["mrr@10"] > 0.9


def test_trending_follows_the_news_up_to_each_request():
    """A new item takes over every 20 hours."""
    study = study_of(table(*((f"u{n}", f"i{n // 20}", 3600 * n) for n in range(600))))
    scores = {row["model"]: row["mrr@10"] for row in compare(study, ["popular", "trending"]).rows()}
    assert scores == {"trending": pytest.approx(0.95), "popular": 0}


@pytest.mark.parametrize("name", ["item-knn", "bpr"])
def test_a_stranger_gets_what_is_popular_lately(name):
    events = table(*((f"u{n}", "old" if n < 70 else "new", n) for n in range(100)))
    assert compare(study_of(events), [name]).rows()[0]["mrr@10"] == 1


def test_repeat_prefers_a_recent_habit_to_an_old_one():
    rows = [(f"u{user}", f"{kind}{user}") for user in range(20) for kind in "aaaaaaabbbb"]
    (row,) = compare(study_of(table(*rows)), ["repeat"]).rows()
    assert row["mrr@10"] == 1


def test_youtube_dnn_reads_the_context():
    events = table(*((f"u{n}", f"i{n % 4}", n) for n in range(200)))
    study = study_of(events.with_columns(context=pl.format('{{"page": "{}"}}', "item_id")))
    assert compare(study, ["youtube-dnn"]).rows()[0]["mrr@10"] == 1
