"""The items as they are now: a version's table, with the changes since then laid over it."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import polars as pl

from shortlist.data.attributes import table_of
from shortlist.data.schema import Attributes
from shortlist.engine.columns import Column
from shortlist.errors import BadInputError
from shortlist.features.arrays import Bools

SPARE_ROWS = 1024  # so that most new items do not resize the masks
LONGEST_NUMBER_LIST = 32  # A longer one is a vector, and comparing all of its numbers would take gigabytes.


class Catalogue:
    """The table stays on disk. An attribute comes into memory when a filter or a cap first names it."""

    def __init__(self, file: Path) -> None:
        self.table = pl.scan_ipc(file, glob=False)
        self.built_types = self.table.collect_schema()
        self.names = dict.fromkeys(self.built_types)
        self.available: Bools = self.table.select("available").collect().to_series().to_numpy(writable=True)
        self.changed: dict[int, Attributes] = {}
        self.columns: dict[str, Column] = {}
        self.stale: dict[str, set[int]] = {}  # the rows that each column has yet to take from `changed`
        self.revision = 0  # moves whenever masks made earlier may be wrong

    def make_room(self, size: int) -> None:
        if size > len(self.available):
            self.available = np.pad(self.available, (0, size + SPARE_ROWS - len(self.available)))
            self.revision += 1

    def update(self, items: Mapping[int, Attributes]) -> None:
        """Take the full attributes of some rows, `item_id` and `available` among them."""
        self.make_room(max(items) + 1)
        for row, attributes in items.items():
            self.available[row] = attributes["available"]
            self.names.update((name, None) for name, value in attributes.items() if value is not None)
        self.changed.update(items)
        for rows in self.stale.values():
            rows.update(items)
        self.revision += 1

    def column(self, name: str, place: str) -> Column:
        """`place` says where the request or the scenario names the attribute, for messages."""
        if name not in self.columns:
            self.columns[name], self.stale[name] = Column(self.built_values(name, place)), set(self.changed)
        if stale := self.stale[name]:
            self.columns[name].update({row: self.changed[row].get(name) for row in stale})
            stale.clear()
        return self.columns[name]

    def built_values(self, name: str, place: str) -> pl.Series:
        """What the version holds. For a newer attribute that is nothing, of the type that its values have."""
        if name not in self.names:
            raise BadInputError(f"{place}: no item has this attribute. The attributes are {', '.join(self.names)}.")
        if name not in self.built_types:
            return table_of({"value": item.get(name)} for item in self.changed.values()).to_series().clear()
        values = self.table.select(pl.nth(self.built_types.names().index(name)))
        if self.built_types[name] == pl.List(pl.Float32):
            sample = values.drop_nulls().head(100).collect().to_series()
            if (sample.list.len() > LONGEST_NUMBER_LIST).any():
                raise BadInputError(f"{place}: this attribute is a vector, which cannot be compared.")
        return values.collect().to_series()
