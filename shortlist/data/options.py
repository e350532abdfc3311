"""The user's choices of how to read files, and their memory in the home."""

import argparse
import json
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Self

from shortlist.errors import BadInputError

FILE, FORMAT = "reading.json", 1


@dataclass(frozen=True)
class ReadOptions:
    user_column: str | None = None
    item_column: str | None = None
    time_column: str | None = None
    event_column: str | None = None
    value_column: str | None = None
    time_format: str | None = None
    timezone: str | None = None

    @classmethod
    def from_arguments(cls, arguments: argparse.Namespace) -> Self:
        return cls(**{field.name: getattr(arguments, field.name, None) for field in fields(cls)})

    def with_remembered(self, home: Path) -> Self:
        """These choices, and the home's earlier ones where these say nothing."""
        if not (home / FILE).exists():
            return self
        stored = json.loads((home / FILE).read_text())
        if stored["format"] > FORMAT:
            raise BadInputError(f"{home / FILE} was written by a newer Shortlist. Upgrade this one.")
        return replace(self, **{name: value for name, value in stored["choices"].items() if not getattr(self, name)})

    def remember(self, home: Path) -> None:
        home.mkdir(parents=True, exist_ok=True)
        (home / FILE).write_text(json.dumps({"format": FORMAT, "choices": asdict(self)}))
