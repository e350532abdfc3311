"""What goes into the model and what comes out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from shortlist.data.schema import UserRecord
from shortlist.features.arrays import Bits, Floats, Ints

SOURCES = ("retriever", "covisitation", "live_covisitation", "trending", "repeat", "catalogue")
RETRIEVER, COVISITATION, LIVE_COVISITATION, TRENDING, REPEAT, CATALOGUE = range(len(SOURCES))


@dataclass(slots=True)
class Query:
    record: UserRecord
    history: Sequence[str] = ()
    at: int = 0  # microseconds since 1970
    context: Mapping[str, str] = field(default_factory=dict)
    repeats: bool | None = None


class Scored(NamedTuple):
    """Candidates in no order. Bit i of `sources` says that SOURCES[i] proposed the item."""

    rows: Ints
    scores: Floats
    sources: Bits


def source_names(bits: int) -> list[str]:
    return [name for place, name in enumerate(SOURCES) if bits >> place & 1]
