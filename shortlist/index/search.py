"""Building, tuning and searching the index."""

from pathlib import Path
from typing import Self

import faiss
import numpy as np

from shortlist.errors import ShortlistError
from shortlist.features.arrays import Floats, Longs
from shortlist.index.augment import augment_items, augment_queries

EXACT_LIMIT = 15_000
RECALL_DEPTH, RECALL_TARGET = 400, 0.95


class Index:
    """Exact for a small catalogue. For a large one, inverted lists of 8-bit codes."""

    def __init__(self, index: faiss.Index) -> None:
        self.index = index

    @classmethod
    def build(cls, vectors: Floats) -> Self:
        if not np.isfinite(vectors).all():
            raise ShortlistError("Training gave item vectors that are not finite. Rebuild with another `seed`.")
        points = augment_items(vectors)
        count, width = points.shape
        index: faiss.Index = faiss.IndexFlatL2(width)
        if count > EXACT_LIMIT:
            lists = faiss.IndexIVFScalarQuantizer(index, width, int(2 * count**0.5), faiss.ScalarQuantizer.QT_8bit)
            lists.by_residual, lists.cp.max_points_per_centroid, lists.cp.min_points_per_centroid = False, 64, 1
            lists.train(points)
            index = lists
        index.add(points)
        return cls(index)

    @classmethod
    def load(cls, file: Path) -> Self:
        return cls(faiss.read_index(str(file), faiss.IO_FLAG_MMAP_IFC))  # Mapped, so that workers share it.

    def save(self, file: Path) -> None:
        faiss.write_index(self.index, str(file))

    def search(self, queries: Floats, k: int) -> Longs:
        """The rows with the largest inner products, best first. −1 pads a short result."""
        rows: Longs = self.index.search(augment_queries(queries), k)[1]
        return rows

    def tune(self, vectors: Floats, queries: Floats) -> float:
        """Visit the fewest lists whose recall is two standard errors above the target, and return that recall."""
        depth = min(RECALL_DEPTH, len(vectors))
        parts = (part @ vectors.T for part in np.array_split(queries, 1 + len(queries) // 16))
        # An item that ties with the last of the true ones is as good, and items without events often tie.
        floors = np.concatenate([np.partition(scores, -depth)[:, -depth] - 1e-4 for scores in parts])
        while True:
            results = zip(self.search(queries, depth), queries, floors, strict=True)
            recalls = np.array(
                [(vectors[rows[rows >= 0]] @ query >= floor).sum() / depth for rows, query, floor in results]
            )
            enough = recalls.mean() - 2 * recalls.std() / len(recalls) ** 0.5 >= RECALL_TARGET
            if enough or not isinstance(self.index, faiss.IndexIVF) or self.index.nprobe >= self.index.nlist:
                return float(recalls.mean())
            self.index.nprobe += 1 + self.index.nprobe // 6
