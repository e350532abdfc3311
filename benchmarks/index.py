"""Recall@400 against search time: the augmented index beside FAISS's native inner product, on a home's vectors.

usage: python benchmarks/index.py HOME
Both have the same number of inverted lists and the same codes. Queries are real users' vectors, one at a time.
"""

import sys
import time
from contextlib import closing

import faiss
import numpy as np

from shortlist.engine.query import Query
from shortlist.engine.recommender import Recommender
from shortlist.index.search import RECALL_DEPTH, Index
from shortlist.lists import now
from shortlist.settings import Settings
from shortlist.store.history import user_ids
from shortlist.store.opening import open_store
from shortlist.store.versions import Versions


def measure(search, queries, vectors, floors):
    start = time.perf_counter()
    found = [search(query[None])[0] for query in queries]
    seconds = (time.perf_counter() - start) / len(queries)
    results = zip(found, queries, floors, strict=True)
    hits = [(vectors[rows[rows >= 0]] @ query >= floor).sum() for rows, query, floor in results]
    return f"{np.mean(hits) / RECALL_DEPTH:>8.3f}{seconds * 1e6:>6.0f} µs"


def main(home):
    settings = Settings(home=home)
    model = Recommender(Versions(settings).load()[1])
    with closing(open_store(settings)) as store:
        records = store.users(np.random.default_rng(0).choice(user_ids(store), 300).tolist())
    queries = np.array([model.open(Query(record, (), now()), np.ones(0, bool)).user[:-1] for record in records])
    vectors = np.ascontiguousarray(model.items.vectors[: model.size, :-1])
    floors = [np.partition(vectors @ query, -RECALL_DEPTH)[-RECALL_DEPTH] - 1e-4 for query in queries]
    if not isinstance(model.index.index, faiss.IndexIVF):
        sys.exit("This catalogue is small enough for an exact index.")
    ours, tuned = model.index.index, model.index.index.nprobe
    native = faiss.index_factory(vectors.shape[1] + 1, f"IVF{ours.nlist},SQ8", faiss.METRIC_INNER_PRODUCT)
    native.by_residual, native.cp.max_points_per_centroid, native.cp.min_points_per_centroid = False, 64, 1
    points = np.pad(vectors, ((0, 0), (0, 1)))  # The same width as the augmented vectors.
    native.train(points)
    native.add(points)
    faiss.omp_set_num_threads(1)
    print(f"{len(vectors):,} items in {ours.nlist:,} lists, of which the version visits {tuned}.")
    print(f"{'lists':>6}{'augmented':>17}{'native':>17}")
    for lists in sorted({max(1, int(tuned * factor)) for factor in (0.25, 0.5, 1, 2, 4)}):
        ours.nprobe = native.nprobe = lists
        searches = (lambda query, index=index: Index(index).search(query, RECALL_DEPTH) for index in (ours, native))
        print(f"{lists:>6}" + "".join(measure(search, queries, vectors, floors) for search in searches))


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 2 else sys.exit(__doc__)
