"""The grammar of filters: JSON in, a tree of conditions out."""

import sys
from collections.abc import Iterator
from typing import Literal, NamedTuple

from shortlist.errors import BadInputError
from shortlist.lists import MAX_IDS

MAX_DEPTH, MAX_COMPARISONS = 16, 256
ORDERINGS = ("lt", "lte", "gt", "gte")
Scalar = str | float | bool | None


class Comparison(NamedTuple):
    """`operator` is `in` or one of the orderings. `place` says where the filter has it, for messages."""

    attribute: str
    operator: str
    values: list[Scalar]
    place: str


class Group(NamedTuple):
    """`not` holds where none of its parts does."""

    operator: Literal["and", "or", "not"]
    parts: list["Comparison | Group"]


Condition = Comparison | Group


def parse_filter(written: object, place: str = "filter") -> Condition:
    condition = parse_group(written, place, 1)
    if sum(1 for _ in comparisons(condition)) > MAX_COMPARISONS:
        raise BadInputError(f"{place}: a filter holds at most {MAX_COMPARISONS} conditions. Join values with `in`.")
    return condition


def comparisons(condition: Condition) -> Iterator[Comparison]:
    if isinstance(condition, Comparison):
        yield condition
    else:
        for part in condition.parts:
            yield from comparisons(part)


def parse_group(written: object, place: str, depth: int) -> Condition:
    if depth > MAX_DEPTH:
        raise BadInputError(f"{place}: a filter nests at most {MAX_DEPTH} deep.")
    if not isinstance(written, dict) or (depth > 1 and not written):
        raise BadInputError(f'{place}: expected conditions, such as {{"brand": "acme"}}.')
    parts: list[Condition] = []
    for name, value in written.items():
        here = f"{place}.{name}"
        if name in ("and", "or"):
            if not isinstance(value, list) or len(value) > MAX_COMPARISONS:
                raise BadInputError(f"{here}: expected a list of at most {MAX_COMPARISONS} filters.")
            parts.append(Group(name, [parse_group(part, f"{here}.{n}", depth + 1) for n, part in enumerate(value)]))
        elif name == "not":
            parts.append(Group("not", [parse_group(value, here, depth + 1)]))
        elif not isinstance(value, dict):
            parts.append(parse_comparison(name, "in" if isinstance(value, list) else "eq", value, here))
        elif value:
            parts += [parse_comparison(name, operator, operand, here) for operator, operand in value.items()]
        else:
            raise BadInputError(f'{here}: expected a value, or a comparison such as {{"lte": 20}}.')
    return parts[0] if len(parts) == 1 else Group("and", parts)


def parse_comparison(attribute: str, operator: str, operand: object, place: str) -> Condition:
    if operator in ("in", "not_in"):
        if not isinstance(operand, list) or len(operand) > MAX_IDS:
            raise BadInputError(f"{place}: `{operator}` takes a list of at most {MAX_IDS:,} values.")
        values = [scalar(value, place) for value in operand]
    elif operator in ("eq", "ne", *ORDERINGS):
        values = [scalar(operand, place)]
    else:
        known = ", ".join(("eq", "ne", "in", "not_in", *ORDERINGS))
        raise BadInputError(f"{place}: there is no operator {operator!r}. Use one of {known}.")
    if operator in ORDERINGS:
        if operand is None:
            raise BadInputError(f"{place}: `{operator}` takes a number or a date, not null.")
        return Comparison(attribute, operator, values, place)
    among = Comparison(attribute, "in", values, place)
    return Group("not", [among]) if operator in ("ne", "not_in") else among


def scalar(value: object, place: str) -> Scalar:
    if value is None or isinstance(value, str) or (isinstance(value, int | float) and abs(value) <= sys.float_info.max):
        return value
    raise BadInputError(f"{place}: a value must be text, a finite number, a boolean or null.")
