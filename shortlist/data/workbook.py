"""Spreadsheets to tables."""

import re
import zipfile
import zlib
from pathlib import Path

import fastexcel
import polars as pl

from shortlist.data import grid
from shortlist.data.options import ReadOptions
from shortlist.data.table import (
    MAX_SHEET,
    Table,
    check_whole,
)
from shortlist.errors import BadInputError


def read_workbook(path: Path, name: str, options: ReadOptions, scratch: Path) -> list[Table]:
    try:
        with zipfile.ZipFile(path) as archive:
            check_workbook(name, archive)
        book = fastexcel.read_excel(path.read_bytes())
        sheets = [book.load_sheet(title, header_row=None, skip_rows=0, dtypes="string") for title in book.sheet_names]
    except (zipfile.BadZipFile, zlib.error, RuntimeError, fastexcel.FastExcelError):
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


def check_workbook(name: str, archive: zipfile.ZipFile) -> None:
    """A sheet is held as a full rectangle, so one stray cell in a far corner could take all memory."""
    check_whole(name, sum(part.file_size for part in archive.infolist()), "CSV")
    for part in archive.namelist():
        with archive.open(part) as sheet:
            corner = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', sheet.read(4096))
        if corner:
            columns = sum((letter - ord("@")) * 26**place for place, letter in enumerate(reversed(corner[1])))
            if columns * int(corner[2]) > MAX_SHEET:
                raise BadInputError(
                    f"{name} has a sheet that reaches to {(corner[1] + corner[2]).decode()}, past the limit of "
                    f"{MAX_SHEET:,} cells. Delete the unused rows and columns, or export it as CSV."
                )
