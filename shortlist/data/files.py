"""Files, folders and globs to flat tables."""

import glob
import gzip
import logging
import re
import zlib
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from shortlist.data.delimited import read_delimited
from shortlist.data.names import Role, could_be
from shortlist.data.nested import continue_rows, flatten
from shortlist.data.options import ReadOptions
from shortlist.data.records import read_json
from shortlist.data.table import MIB, PLACE, Table, blaming, check_width, in_words, new_file
from shortlist.data.text import encoding_of, head_of
from shortlist.data.workbook import read_workbook
from shortlist.errors import BadInputError

log = logging.getLogger(__name__)

DATA_FILE = (
    r"(?!readme|license)[^.]*|(?!readme|license).*\.(csv|tsv|tab|txt|dat|data|inter|(nd)?jsonl?|parquet|pq|xlsx|gz)"
)
MAX_GROWTH, ANY_GROWTH = 200, 256 * MIB  # A gzip file may unpack to this many times its size, or to this size.


def expand(given: str) -> list[Path]:
    """The files that a name stands for, with `part-2` before `part-10`."""
    paths = [Path(given)] if Path(given).exists() else [Path(path) for path in glob.glob(given, recursive=True)]  # noqa: PTH207
    files = [path for path in paths if not path.is_dir()]
    for folder in filter(Path.is_dir, paths):
        inside = [path for path in folder.rglob("*") if path.is_file()]
        inside = [path for path in inside if not any(part[0] in "._~" for part in path.relative_to(folder).parts)]
        if others := [path.name for path in inside if not re.fullmatch(DATA_FILE, path.name.lower())]:
            log.info("Left out of %s, as not data: %s.", folder, in_words(others, 5))
        files += [path for path in inside if re.fullmatch(DATA_FILE, path.name.lower())]
    if not files:
        raise BadInputError(f"No data files in {given}." if paths else f"No such file: {given}. Check the path.")
    return sorted(files, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path)))


def unpack(path: Path, name: str, scratch: Path) -> Path:
    limit = max(MAX_GROWTH * path.stat().st_size, ANY_GROWTH)
    try:
        with gzip.open(path) as packed, (unpacked := new_file(scratch)).open("wb") as out:
            while out.write(packed.read(MIB)):
                if out.tell() > limit:
                    raise BadInputError(
                        f"{name} unpacks to more than the limit of {MAX_GROWTH} times its size. Unpack it yourself."
                    )
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise BadInputError(f"{name} is a damaged or incomplete gzip file. Copy or export it again.") from None
    return unpacked


def signature(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4)


def read_file(path: Path, options: ReadOptions, scratch: Path) -> list[Table]:
    """The format is told by the content, as names often lie."""
    name = str(path)
    if not path.is_file():
        raise BadInputError(f"{name} is a pipe or a device. Save its content to a file first.")
    if signature(path).startswith(b"\x1f\x8b"):
        path = unpack(path, name, scratch)
    if signature(path) == b"PAR1":
        rows = pl.scan_parquet(path, glob=False, hive_partitioning=False).with_row_index(PLACE, 1)
        return [Table(name, rows.cast({PLACE: pl.Int64}), "Parquet", "row")]
    if signature(path) == b"PK\x03\x04":
        return read_workbook(path, name, options, scratch)
    encoding = encoding_of(path, name)
    head = head_of(path, name, encoding)
    if re.match(r"\s*(\{|\[\s*([][{]|\d+\s*,))", head):
        return [read_json(path, name, encoding, options, scratch)]
    return [read_delimited(path, name, encoding, head, options, scratch)]


def best_sheets(sheets: list[Table], wanted: set[Role], options: ReadOptions) -> list[Table]:
    """The sheet whose columns fit best, and all that continue it."""

    def fit(sheet: Table) -> tuple[int, int, int]:
        names = sheet.rows.collect_schema().names()
        roles: list[Role] = ["user", "item"]
        found = {role for role in roles if could_be(role, names, options)}
        return len(found & wanted), -len(found - wanted), len(names)

    columns = max(sheets, key=fit).rows.collect_schema()
    return [sheet for sheet in sheets if sheet.rows.collect_schema() == columns]


def open_tables(given: Sequence[str], wanted: set[Role], options: ReadOptions, scratch: Path) -> list[Table]:
    """The tables that have rows, in order."""
    tables = []
    for path in {path.resolve(): path for name in given for path in expand(str(name))}.values():
        with blaming(str(path)):
            sheets = read_file(path, options, scratch)
            chosen = best_sheets(sheets, wanted, options) if len(sheets) > 1 else sheets
            if others := [sheet.name for sheet in sheets if not any(sheet is kept for kept in chosen)]:
                log.info("Left out, as the columns differ: %s.", "; ".join(others))
            for table in chosen:
                # Polars would take a name such as `*` for a pattern.
                table.rows = flatten(table.rows).rename(lambda name: re.sub(r"^(\*|\^.*\$)$", r"(\1)", name))
                check_width(table.name, len(table.rows.collect_schema()) - 1)
                if table.rows.head(1).collect().height:
                    table.rows = continue_rows(table.rows)
                    tables.append(table)
    if not tables:
        raise BadInputError(f"No rows in {in_words(map(str, given))}: it is empty, or has only a header.")
    return tables
