"""Bytes to text."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

from charset_normalizer import from_bytes

from shortlist.data.table import MAX_LINE, MIB
from shortlist.errors import BadInputError

# With the head start that each has. Valid UTF-8 is never an accident, and a few accents fit many code pages.
ENCODINGS = {"utf_8": 10.0, "cp1252": 0.05}
ENCODINGS |= dict.fromkeys(["utf_16", "utf_32", "cp1250", "cp1251", "cp932", "cp949", "gb18030"], 0.0)


def not_text(name: str) -> BadInputError:
    return BadInputError(f"{name} is not CSV, JSON, Parquet or xlsx. Export it as one of those.")


def encoding_of(path: Path, name: str) -> str:
    with path.open("rb") as file:
        # Only lines that are not plain ASCII tell encodings apart, and the first may come late in a large file.
        lines = iter(partial(file.readline, 4 * MAX_LINE), b"")
        sample = b"".join(islice((line for line in lines if not line.isascii() or 0 in line), 500))
    matches = from_bytes(sample + b"\n" * (len(sample) % 2), cp_isolation=list(ENCODINGS), threshold=10)
    if not matches:
        raise not_text(name)
    mess = {encoding: match.chaos for match in matches for encoding in match.could_be_from_charset}
    return min(mess, key=lambda encoding: mess[encoding] - ENCODINGS[encoding])


def head_of(path: Path, name: str, encoding: str) -> str:
    with path.open(encoding=encoding, errors="replace") as file:
        head = file.read(MIB).removeprefix("\ufeff")
    if head.count("\0") > len(head) / 500 + 8:
        raise not_text(name)
    return head


def blocks(path: Path, name: str, encoding: str) -> Iterator[str]:
    """The text in pieces of whole lines, each ending in a plain newline."""
    line = 1
    with path.open(encoding=encoding, errors="surrogateescape") as file:
        while block := file.read(MIB) + (rest := file.readline(MAX_LINE)):
            if len(rest) == MAX_LINE:
                line += block.count("\n")
                raise BadInputError(f"{name}, line {line}: longer than the limit of {MAX_LINE:,} characters.")
            yield block.removeprefix("\ufeff")
            line += block.count("\n")
