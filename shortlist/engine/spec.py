"""A version's `model.json`: all that is not an array or a graph."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel

from shortlist.errors import ShortlistError
from shortlist.features.encoder import Encoder

FORMAT = 1


class Columns(BaseModel):
    """The features that the ranker reads, with the range of each in training."""

    names: list[str]
    low: list[float]
    high: list[float]


class Spec(BaseModel):
    format: int = FORMAT
    size: int
    until: int = 0  # the `time` of the latest event that the model has counted
    given_items: bool
    timed: bool
    repeats: bool
    encoders: dict[str, Encoder]
    quotas: list[int]  # of candidates, for each source
    length: int = 0  # of the history that the user tower reads; 0 where no towers were trained
    longest_gap: int = 0
    ranks_given: bool = False  # whether the ranker has learned from lists that were shown
    candidate_columns: Columns | None = None  # None where no ranker was trained
    request_columns: Columns | None = None

    @classmethod
    def load(cls, folder: Path) -> Self:
        text = (folder / "model.json").read_bytes()
        if (stamp := Stamp.model_validate_json(text).format) != FORMAT:
            raise ShortlistError(f"The model in {folder} has format {stamp}, from a later Shortlist. Upgrade this one.")
        return cls.model_validate_json(text)

    def save(self, folder: Path) -> None:
        (folder / "model.json").write_text(self.model_dump_json(), "utf-8")


class Stamp(BaseModel):
    format: int
