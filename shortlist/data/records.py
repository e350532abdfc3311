"""JSON and JSON Lines to tables."""

import io
import json
import re
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any

import orjson
import polars as pl

from shortlist.data.names import could_be
from shortlist.data.options import ReadOptions
from shortlist.data.table import (
    MAX_LINE,
    PLACE,
    Table,
    check_whole,
    check_width,
    new_file,
)
from shortlist.data.text import blocks

# Numbers stay as they are written, so that the id 1.10 does not become 1.1.
DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False)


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


def is_by_column(values: list[Any]) -> bool:
    """Whether these are lists of one length, or objects with the same row labels, as pandas writes by default."""
    if all(isinstance(value, list) and not any(isinstance(cell, dict) for cell in value[:1]) for value in values):
        return len(set(map(len, values))) == 1
    return all(isinstance(value, dict) and list(value) == list(values[0]) and "id" not in value for value in values)


def records_in(document: Any, options: ReadOptions) -> list[Any]:
    """The records of `[…]`, of an envelope such as `{"orders": […]}`, of whole columns, or of one object."""
    if isinstance(document, list):
        return document
    if could_be("user", [key for key, value in document.items() if isinstance(value, str)], options):
        return [document]
    if could_be("item", list(document), options) and is_by_column(list(document.values())):
        columns = [column.values() if isinstance(column, dict) else column for column in document.values()]
        return [dict(zip(document, row, strict=True)) for row in zip(*columns, strict=True)]
    lists = [value for value in document.values() if isinstance(value, list) and value and isinstance(value[0], dict)]
    return max(lists, key=len, default=[document])
