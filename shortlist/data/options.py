"""The user's choices of how to read files, and their memory in the home."""

import argparse
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self
from uuid import uuid4

import polars as pl
from pydantic import BaseModel, ValidationError

from shortlist.errors import BadInputError

FILE, FORMAT = "reading.json", 1
CHOICES = ("user_column", "item_column", "time_column", "event_column", "value_column", "time_format", "timezone")


class Memory(BaseModel):
    format: int
    choices: dict[str, list[str]] = {}


@dataclass(frozen=True)
class ReadOptions:
    """A choice made now must fit the files. An `earlier` one is used where it fits, as a home has several sources."""

    user_column: str | None = None
    item_column: str | None = None
    time_column: str | None = None
    event_column: str | None = None
    value_column: str | None = None
    time_format: str | None = None
    timezone: str | None = None
    earlier: dict[str, list[str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        try:
            pl.Series([0], dtype=pl.Datetime).dt.replace_time_zone(self.zone)
        except pl.exceptions.PolarsError:
            raise BadInputError(f"Unknown time zone {self.zone!r}. Give --timezone one like Europe/Berlin.") from None
        try:
            if self.time_format:
                pl.Series(["0"]).str.to_datetime(self.time_format, strict=False)
        except pl.exceptions.PolarsError:
            raise BadInputError(f"Cannot use --time-format {self.time_format!r}. Write it like '%d/%m/%Y'.") from None

    @property
    def zone(self) -> str:
        return next(iter(self.choices("timezone")), "UTC")

    @classmethod
    def from_arguments(cls, arguments: argparse.Namespace) -> Self:
        return cls(**{name: getattr(arguments, name, None) for name in CHOICES})  # type: ignore[arg-type]

    def choices(self, name: str) -> list[str]:
        """Every value that this option has been given, the latest first."""
        return list(dict.fromkeys(filter(None, [getattr(self, name), *self.earlier.get(name, [])])))

    def with_remembered(self, home: Path) -> Self:
        file = home / FILE
        if not file.exists():
            return self
        try:
            memory = Memory.model_validate_json(file.read_bytes())
        except ValidationError:
            raise BadInputError(f"Cannot read {file}. Delete it, and give the column flags again.") from None
        if memory.format > FORMAT:
            raise BadInputError(f"{file} was written by a newer Shortlist. Upgrade this one.")
        return replace(self, earlier=memory.choices)

    def remember(self, home: Path) -> None:
        if any(getattr(self, name) for name in CHOICES):
            memory = Memory(format=FORMAT, choices={name: self.choices(name) for name in CHOICES})
            home.mkdir(parents=True, exist_ok=True)
            draft = home / f".{uuid4().hex}"
            draft.write_text(memory.model_dump_json(indent=2), "utf-8")
            draft.replace(home / FILE)
