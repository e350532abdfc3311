"""What other systems call the columns, and which column of a file plays which role."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

import polars as pl

from shortlist.data.options import ReadOptions
from shortlist.data.table import in_words
from shortlist.errors import BadInputError

Role = Literal["user", "item", "time", "event", "value"]
NO_COLUMN = "none"  # As a flag's value, this says that the file has no such column.


def ids(things: str) -> str:
    return rf"(?:{things})(?:id|ids|uuid|key|code|no|nr|num|number|ref|idx)|id(?:{things})"


PEOPLE = "user|customer|cust|client|member|buyer|shopper|household|reviewer|reader|viewer|listener|player|subscriber"
THINGS = "item|product|prod|article|stock|movie|film|book|song|track|video|content|news|post|game|course|recipe"
ANONYMOUS = "userpseudoid|anonymousid"
RATINGS = "ratings?|stars|overall|(?:user|book|movie|review|star)(?:rating|score)"
QUANTITIES = "(?:item|product|lineitem|order)?(?:quantity|qty)(?:ordered|sold|purchased)?|units|menge"

# The names of each role, the surest first. Two columns that match the same line could both be meant.
NAMES: dict[Role, list[str]] = {
    "user": [
        "userid",
        ids(PEOPLE) + "|uid|customeruniqueid|kundennummer",
        ids("visitor|account|person|profile|contact") + "|fullvisitorid|distinctid",
        f"{PEOPLE}|visitor|username",
        "(?:customer|user|buyer|contact)?email(?:address)?",
        ANONYMOUS,
        "customername|profilename",
        "sessionid|session|usersession",
    ],
    "item": [
        "itemid",
        ids(THINGS) + "|iid|artikelnummer",
        "(?:item|product|lineitem|variant)?sku(?:id|code)?|asin|isbn",
        ids("variant|app|listing|business|venue|offer|job|anime|artist|goods|doc|document") + "|parentasin|aid",
        "(?:item|product|article|movie|film|book|song|track|video|game)(?:s|sid)?",
        "ean|upc|gtin|barcode|handle",
        "(?:item|product|lineitem)(?:name|title|description)",
    ],
    "time": [
        "timestamp",
        "(?:event|click|interaction|unix)(?:timestamp|datetime|time|ts)|datetime|ts|(?:timestamp|ts|time)(?:ms|utc)"
        "|unixreviewtime|occurredat|epoch",
        "(?:event|invoice|order|purchase|transaction|review|rating|visit|view)(?:date|datetime|time|timestamp)"
        "|createdat|created|createdon|(?:date|time)created|(?:ordered|purchased|viewed|clicked|rated)at|tdat",
        "time",
        "date|datum|when",
    ],
    "event": [
        "event|eventtype",
        "eventname|feedbacktype|(?:interaction|action|behaviou?r|activity)(?:type|name)?",
        "type|feedback",
    ],
    "value": ["value|eventvalue", RATINGS, QUANTITIES, "watchtime|playtime|playcount|plays|count|weight|score"],
}


def plain(name: str) -> str:
    """`User ID`, `user_id:token` and `userId (hashed)` are all `userid`."""
    return re.sub(r":(token|float)(_seq)?$|\(.*\)|[\W_]", "", name.casefold())


def is_named(name: str, pattern: str) -> bool:
    """A nested field such as `ecommerce.items.item_id` also answers to its last parts."""
    parts = name.split(".")
    return any(re.fullmatch(pattern, plain("".join(parts[start:]))) for start in range(len(parts)))


def has_word(name: str, pattern: str) -> bool:
    """Whether a word of the name matches: `UnitPrice` and `unit_price` both have `price`."""
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name.partition(":")[0])
    return any(re.fullmatch(pattern, word.lower()) for word in words)


def find(choices: Sequence[str], names: Sequence[str]) -> str | None:
    """The column that the first fitting choice names: exactly, in another spelling, or by number if it has no name."""
    for choice in choices:
        for name in sorted(names, key=lambda name: name != choice):
            if name == choice or plain(name) in {plain(choice) or None, f"column{choice}"}:
                return name
    return None


@lru_cache(maxsize=4096)
def rank(name: str, role: Role) -> tuple[int, int] | None:
    """Lower is surer. None if the name does not suggest the role."""
    places = (place for place, pattern in enumerate(NAMES[role]) if is_named(name, pattern))
    return next(((place, name.count(".")) for place in places), None)


def sureness(role: Role, names: Sequence[str], options: ReadOptions) -> int:
    """How surely the best of these columns has the role. Zero if none suggests it."""
    if find(options.choices(f"{role}_column"), names):
        return len(NAMES[role]) + 1
    return max((len(NAMES[role]) - place[0] for name in names if (place := rank(name, role))), default=0)


def could_be(role: Role, names: Sequence[str], options: ReadOptions) -> bool:
    return sureness(role, names, options) > 0


def candidates(role: Role, sample: pl.DataFrame) -> list[str]:
    """The columns whose names suggest the role, the surest first and the empty ones last."""
    ranks = {name: place for name in sample.columns if (place := rank(name, role))}
    return sorted(ranks, key=lambda name: (sample[name].count() == 0, ranks[name]))


def choose(role: Role, found: Sequence[str], sample: pl.DataFrame, file: str) -> str | None:
    """The first of the columns found, unless a different one is as likely."""
    if not found:
        return None
    best = sample[found[0]]
    rivals = [name for name in found[1:] if rank(name, role) == rank(best.name, role)]
    if rivals := [name for name in rivals if sample[name].count() and not sample[name].equals(best)]:
        raise BadInputError(
            f"The {role} column of {file} is ambiguous: {in_words([best.name, *rivals])} could each be meant. "
            f"Choose one, as in --{role}-column {best.name!r}."
        )
    return best.name


def no_column(role: Role, file: str, names: Sequence[str], asked: str | None = None) -> BadInputError:
    what = f"column {asked!r}" if asked else f"{role} column"
    return BadInputError(f"No {what} in {file}. Its columns are {in_words(names)}. Name one with --{role}-column.")
