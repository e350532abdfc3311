"""Filters as masks over the catalogue's rows."""

import numpy as np

from shortlist.conditions import Comparison, Condition, parse_filter
from shortlist.engine.catalogue import Catalogue
from shortlist.engine.columns import BOOLEAN, DATE, NUMBER, TEXT, Column
from shortlist.errors import BadInputError
from shortlist.features.arrays import Bools
from shortlist.lists import Filter

ORDERINGS = {"lt": np.less, "lte": np.less_equal, "gt": np.greater, "gte": np.greater_equal}
OPERAND_TYPES = {TEXT: (str,), DATE: (str,), NUMBER: (int, float), BOOLEAN: (bool,)}
KEPT_MASKS, KEPT_BYTES = 256, 32 << 20


class Filters:
    """Keeps recent masks until the catalogue changes, since a site sends the same few filters all day."""

    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self.masks: dict[str, Bools] = {}
        self.revision = catalogue.revision

    def allowed(self, written: Filter | None, place: str = "filter") -> Bools:
        """The available items that match. The mask is shared: do not write to it."""
        available = self.catalogue.available
        if not written:
            return available
        if self.revision != self.catalogue.revision:
            self.masks, self.revision = {}, self.catalogue.revision
        key = repr(written)
        mask = self.masks.pop(key, None)
        if mask is None:
            mask = self.matching(parse_filter(written, place)) & available
            if len(self.masks) >= min(KEPT_MASKS, 1 + KEPT_BYTES // (len(mask) + 1)):
                del self.masks[next(iter(self.masks))]
        if len(key) < KEPT_BYTES // KEPT_MASKS:
            self.masks[key] = mask
        return mask

    def matching(self, condition: Condition) -> Bools:
        size = len(self.catalogue.available)
        if isinstance(condition, Comparison):
            return compare(self.catalogue.column(condition.attribute, condition.place), condition, size)
        join = np.logical_and if condition.operator == "and" else np.logical_or
        mask = np.full(size, condition.operator == "and")
        for part in condition.parts:
            join(mask, self.matching(part), out=mask)
        return ~mask if condition.operator == "not" else mask


def compare(column: Column, comparison: Comparison, size: int) -> Bools:
    """A list matches if one of its elements does. A missing value equals null and nothing else."""
    codes = column.encode([operand(column, comparison, value) for value in comparison.values if value is not None])
    if comparison.operator == "in":
        mask = column.among(codes, size)
        return mask | ~column.mask(np.ones(len(column.rows), np.bool_), size) if None in comparison.values else mask
    if column.kind not in (NUMBER, DATE):
        raise BadInputError(f"{comparison.place}: holds {column.kind}, and only numbers and dates have an order.")
    return column.mask(ORDERINGS[comparison.operator](column.codes, codes[0]), size)


def operand(column: Column, comparison: Comparison, value: object) -> str | float:
    if type(value) not in OPERAND_TYPES[column.kind] and not (type(value) is int and column.has_numerals):
        raise BadInputError(f"{comparison.place}: holds {column.kind}, so it cannot be compared with {value!r}.")
    try:
        return column.plain(value)
    except ValueError:
        raise BadInputError(f"{comparison.place}: holds dates. Write one like 2024-03-01T09:30:00Z.") from None
