"""One reader for each format."""

import csv
import io
import json
import re
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

import fastexcel
import orjson
import polars as pl

from shortlist.data import grid
from shortlist.data.names import could_be
from shortlist.data.options import ReadOptions
from shortlist.data.table import MAX_CELL, MAX_LINE, MAX_WHOLE, MIB, PLACE, Table, check_width, new_file
from shortlist.data.text import blocks, encoding_of
from shortlist.errors import BadInputError

SEPARATORS = {"::": "::", "\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "spaces"}
# Numbers stay as they are written, so that the id 1.10 does not become 1.1.
DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False)


def read_parquet(path: Path, name: str) -> Table:
    rows = pl.scan_parquet(path, glob=False, hive_partitioning=False).with_row_index(PLACE, 1)
    return Table(name, rows.cast({PLACE: pl.Int64}), "Parquet", "row")


def read_workbook(path: Path, name: str, options: ReadOptions, scratch: Path) -> list[Table]:
    try:
        with zipfile.ZipFile(path) as archive:
            check_whole(name, sum(part.file_size for part in archive.infolist()), "CSV")
        book = fastexcel.read_excel(path.read_bytes())
        sheets = [book.load_sheet(title, header_row=None, skip_rows=0, dtypes="string") for title in book.sheet_names]
    except (zipfile.BadZipFile, fastexcel.FastExcelError):
        raise BadInputError(f"{name} is a damaged workbook or a zip archive. Save it again, or unpack it.") from None
    tables = []
    for sheet in sheets:
        # A cell with only a date, or only a time of day, comes with the other half filled in.
        cells = sheet.to_polars().select(
            pl.all().str.replace(r"^1899-12-3[01] ([\d:.]+)$|^([\d-]{10}) 00:00:00$", "$1$2").fill_null("")
        )
        cells = cells.select(pl.all().str.replace_all(f"[{grid.CELL_END}{grid.ROW_END}]", " "))
        table = Table(f"{name}, sheet {sheet.name}", pl.LazyFrame(), "a workbook", "row")
        tables.append(grid.fill(table, enumerate(map(list, cells.iter_rows()), 1), options, scratch))
    return tables


def check_whole(name: str, size: int, better: str) -> None:
    if size > MAX_WHOLE:
        raise BadInputError(f"{name} holds more than the limit of {MAX_WHOLE // MIB:,} MiB. Export it as {better}.")


def read_text(path: Path, name: str, options: ReadOptions, scratch: Path) -> Table:
    encoding = encoding_of(path, name)
    with path.open(encoding=encoding, errors="replace") as file:
        head = file.read(MIB).removeprefix("\ufeff")
    if head.count("\0") > len(head) / 500 + 8:
        raise BadInputError(f"{name} is not CSV, JSON, Parquet or xlsx. Export it as one of those.")
    if "".join(head[:1000].split()).startswith(("{", "[{", "[]")):
        return read_json(path, name, encoding, options, scratch)

    separator = max(SEPARATORS, key=lambda separator: fit(head, separator, options))
    form = f"{encoding.replace('_', '-').upper()} text separated by {SEPARATORS[separator]}"
    table = Table(name, pl.LazyFrame(), form, decimal_comma=separator == ";")
    try:
        return grid.fill(table, split(table, blocks(path, name, encoding), separator, quoted=True), options, scratch)
    except BadInputError:
        if separator in ",;" or head.startswith('"'):
            raise
    # Files with tabs, bars or colons often know no quoting, and then a title may start with a quote mark.
    return grid.fill(table, split(table, blocks(path, name, encoding), separator, quoted=False), options, scratch)


def fit(head: str, separator: str, options: ReadOptions) -> tuple[int, bool, int, int]:
    """The right separator uncovers a header and gives even rows. `csv.Sniffer` is misled by titles and by `a|b`."""
    rows: list[list[str]] = []
    with suppress(BadInputError):
        found = split(Table("", pl.LazyFrame(), ""), [head], separator, quoted=True)
        rows.extend(islice((cells for _, cells in found if cells), grid.HEAD))
    widths = [len(cells) for cells in rows if len(cells) > 1]
    width = max(widths, key=widths.count, default=0)
    likeness = max((grid.likeness(cells, options) for cells in rows if len(cells) == max(width, 1)), default=0)
    if separator == " ":  # Words have spaces between them too, so any other even split is better.
        return 0, False, widths.count(width), width
    return likeness, widths.count(width) > len(rows) / 2, widths.count(width), width or separator == ","


def split(table: Table, text: Iterable[str], separator: str, quoted: bool) -> Iterator[grid.Row]:
    pieces = (block.replace(grid.CELL_END, " ").replace(grid.ROW_END, " ") for block in text)
    if separator == "::":  # The csv module takes one character.
        pieces, separator = (block.replace("::", grid.CELL_END) for block in pieces), grid.CELL_END
    csv.field_size_limit(MAX_CELL)
    lines = chain.from_iterable(map(io.StringIO, pieces))
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    reader = csv.reader(lines, delimiter=separator, quoting=quoting, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        if "limit" in str(error):
            raise table.fault(line, f"a cell is past the limit of {MAX_CELL:,} characters. Is a quote open?") from None
        raise table.fault(line, 'a quote is not closed, or text follows it. Write " inside quotes as "".') from None


def read_json(path: Path, name: str, encoding: str, options: ReadOptions, scratch: Path) -> Table:
    table = Table(name, pl.LazyFrame(), "JSON Lines")
    with path.open(encoding=encoding, errors="surrogateescape") as file:
        head = file.read(MAX_LINE).removeprefix("\ufeff")
        if re.match(r"\s*\{.*\}[ \t]*\n\s*\{", head):
            lines = enumerate(chain.from_iterable(map(io.StringIO, blocks(path, name, encoding))), 1)
            records: Iterable[tuple[int, Any]] = ((at, decode(table, line, at)) for at, line in lines if line.strip())
        else:
            check_whole(name, path.stat().st_size, "JSON Lines")
            document = decode(table, head + file.read(), 1)
            records = enumerate(records_in(document, options), 1)
            table.form, table.unit = "JSON", "record"

    keys: set[str] = set()
    with (staged := new_file(scratch)).open("wb") as out:
        for place, record in records:
            try:
                record[PLACE] = place
                out.write(orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE))
            except TypeError:
                raise table.fault(place, "expected an object of named fields, in valid UTF-8.") from None
            keys.update(record)
            check_width(name, len(keys) - 1)
    if keys:
        schema = pl.scan_ndjson(staged, infer_schema_length=None).collect_schema()
        table.rows = pl.scan_ndjson(staged, schema=schema)
    return table


def decode(table: Table, text: str, line: int) -> Any:
    try:
        return DECODER.decode(text.rstrip())
    except json.JSONDecodeError as error:
        raise table.fault(line + error.lineno - 1, f"not valid JSON ({error.msg}). Export the file again.") from None
    except RecursionError:
        raise table.fault(line, "the JSON is nested too deeply. Export flatter records.") from None


def records_in(document: Any, options: ReadOptions) -> list[Any]:
    """The records of `[…]`, of an envelope such as `{"orders": […]}`, or of one lone object."""
    if isinstance(document, list):
        return document
    if could_be("user", [key for key, value in document.items() if isinstance(value, str)], options):
        return [document]
    lists = [value for value in document.values() if isinstance(value, list) and value and isinstance(value[0], dict)]
    return max(lists, key=len, default=[document])
