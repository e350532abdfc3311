"""Array types, and the one way in which this package compiles loops."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Ints = NDArray[np.int32]
Longs = NDArray[np.int64]
Bools = NDArray[np.bool_]
Bits = NDArray[np.uint8]

Arrays = TypeVar("Arrays", bound=NamedTuple)
Function = TypeVar("Function", bound=Callable[..., Any])
# Everything in fast-math but the promise that there is no NaN or infinity.
FAST_MATH = {"reassoc", "contract", "arcp", "nsz", "afn"}
HERE = Path(__file__).parent
SOURCE_STAMP = zlib.crc32(b"".join(file.read_bytes() for file in sorted(HERE.glob("*.py"))))


def jit(function: Function, options: dict[str, bool]) -> Function:
    """Numba sees that a function's own file has changed, but not that a callee's has, so the cache's folder is named
    after all of this package."""
    usual = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(Path(usual or HERE / "__pycache__", f"numba-{SOURCE_STAMP:08x}"))
    try:
        return cast(Function, numba.njit(cache=True, fastmath=FAST_MATH, error_model="numpy", **options)(function))
    finally:
        numba.config.CACHE_DIR = usual


def compiled(function: Function) -> Function:
    return jit(function, {"nogil": True})


def inlined(function: Function) -> Function:
    """For a step of an inner loop that allocates nothing. Counting references would cost more than the step."""
    return jit(function, {"forceinline": True, "_nrt": False})


def save_arrays(folder: Path, arrays: NamedTuple) -> None:
    for name, array in zip(arrays._fields, arrays, strict=True):
        np.save(folder / f"{type(arrays).__name__.lower()}.{name}.npy", array, allow_pickle=False)


def load_arrays(folder: Path, kind: type[Arrays], writing: bool = False) -> Arrays:
    """Mapped copy-on-write, so that workers share every page that none of them changes."""
    files = (folder / f"{kind.__name__.lower()}.{name}.npy" for name in kind._fields)
    arrays = (np.load(file, mmap_mode="r+" if writing else "c") for file in files)
    return kind._make(np.asarray(array) if array.ndim else array.item() for array in arrays)


def frozen(array: NDArray[Any]) -> NDArray[Any]:
    """A read-only, contiguous view. Numba would compile a function again for each other layout, in mid-request."""
    view = np.ascontiguousarray(array).view()
    view.setflags(write=False)
    return view


def offsets(counts: NDArray[np.integer[Any]]) -> Longs:
    """Where each group starts, and at the end their total."""
    return np.concatenate(([0], np.cumsum(counts, dtype=np.int64)))


def unit(vectors: Floats) -> Floats:
    """Rows of length one. A row of zeros stays so."""
    return cast(Floats, vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), np.float32(1e-12)))


@inlined
def dot(left: Floats, left_row: int, right: Floats, right_row: int) -> np.float32:
    total = np.float32(0)
    for column in range(left.shape[1]):
        total += left[left_row, column] * right[right_row, column]
    return total


def gini(counts: Ints) -> float:
    """0 if all items are shown equally often, and near 1 if one item takes every slot."""
    shares = np.sort(counts) / max(counts.sum(), 1)
    return float((2 * np.arange(len(counts)) - len(counts) + 1) @ shares / len(counts))
