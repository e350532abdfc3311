import faiss
import numpy as np
import pytest

from shortlist.errors import ShortlistError
from shortlist.features.arrays import unit
from shortlist.index.search import RECALL_DEPTH, RECALL_TARGET, Index


def unequal_vectors(random, count, width=15):
    return (random.standard_normal((count, width)) * random.lognormal(0, 0.5, (count, 1))).astype(np.float32)


@pytest.mark.parametrize("seed", range(5))
def test_augmented_search_returns_the_largest_inner_products(seed):
    random = np.random.default_rng(seed)
    vectors, queries = unequal_vectors(random, 500), unequal_vectors(random, 15)
    expected = np.argsort(-queries @ vectors.T)[:, :10]
    assert (Index.build(vectors).search(queries, 10) == expected).all()
    assert (faiss.knn(queries, vectors, 10)[1] != expected).any(), "plain L2 must fail, or this proves nothing"


def test_a_large_index_is_tuned_to_its_recall_and_keeps_it_when_saved(tmp_path):
    random = np.random.default_rng(0)
    vectors, queries, others = (unequal_vectors(random, count) for count in (20_000, 200, 50))
    vectors = unit(vectors) * np.exp(random.uniform(-1, 1, (len(vectors), 1)), dtype=np.float32)  # as the tower's are
    index = Index.build(vectors)
    assert RECALL_TARGET <= index.tune(vectors, queries) < 1
    index.save(tmp_path / "index")
    found = Index.load(tmp_path / "index").search(others, RECALL_DEPTH)
    true = np.argsort(-others @ vectors.T)[:, :RECALL_DEPTH]
    assert np.mean([np.isin(best, rows).mean() for best, rows in zip(true, found, strict=True)]) > RECALL_TARGET - 0.01


def test_tuning_holds_its_recall_when_a_few_queries_are_much_harder_than_the_rest():
    random = np.random.default_rng(0)
    centres = unit(unequal_vectors(random, 30))
    vectors = unit(centres[random.integers(30, size=20_000)] + 0.3 * unit(unequal_vectors(random, 20_000)))
    queries = centres[random.integers(30, size=60)]
    queries[1::6] = unit(unequal_vectors(random, 10))
    index = Index.build(vectors)
    assert index.tune(vectors, queries) >= RECALL_TARGET


def test_vectors_that_are_not_finite_are_refused():
    with pytest.raises(ShortlistError, match="not finite"):
        Index.build(np.array([[1, np.nan]], np.float32))
