"""A file as rows of text cells. Empty rows are left out, and each row knows its line."""

import csv
import io
import re
import zipfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import ParseError

import openpyxl

from softgrip.errors import InputError
from softgrip.formats.files import read_bytes, read_text

MAX_BYTES = 128 * 2**20
MAX_ROWS = 2_000_000
_SEPARATORS = "\t;|,"  # the comma last: beside any other, it is a decimal mark
# Where a cell may start: a spreadsheet that expects semicolons splits ours at them.
_FORMULA = re.compile(r"""(?:^|(?<=[;\t\r\n]))(?=[\s"]*[=+@-])""")


@dataclass(frozen=True)
class Grid:
    path: Path
    lines: list[int]
    rows: list[list[str]]

    def column(self, index: int, start: int = 0, stop: int | None = None) -> list[str]:
        return [row[index].strip() if index < len(row) else "" for row in self.rows[start:stop]]


def read_grids(path: Path) -> list[Grid]:
    """One grid for a text file; one for each sheet of a workbook that holds anything."""
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise InputError(f"{path}: save it as xlsx or CSV")
    grids = _workbook(path) if path.suffix.lower() in (".xlsx", ".xlsm") else [_text(path)]
    if not any(grid.rows for grid in grids):
        raise InputError(f"{path} is empty")
    return [grid for grid in grids if grid.rows]


def csv_text(rows: Iterable[Sequence[object]]) -> str:
    """Text that a spreadsheet would run as a formula is written as text."""
    csv.writer(text := io.StringIO()).writerows(
        [_FORMULA.sub("'", cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    return text.getvalue()


def write_csv(path: Path, rows: Iterable[Sequence[object]]) -> None:
    path.write_text(csv_text(rows), encoding="utf-8", newline="")


def _text(path: Path) -> Grid:
    text = read_text(path, MAX_BYTES)
    source = io.StringIO(text, newline=None)
    reader = csv.reader(source, delimiter=_separator(text), skipinitialspace=True)
    try:
        return _gather(path, ((reader.line_num, row) for row in reader))
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}") from error


def _separator(text: str) -> str:
    """The first that splits most of the lines that any does."""
    lines = [line for line in text[:50_000].splitlines() if line.strip()]
    splits = {s: sum(len(next(csv.reader([line], delimiter=s))) > 1 for line in lines) for s in _SEPARATORS}
    best = max(splits.values())
    return next(s for s in _SEPARATORS if splits[s] >= 0.6 * best) if best else " "


def _workbook(path: Path) -> list[Grid]:
    data = io.BytesIO(read_bytes(path, MAX_BYTES))
    try:
        with zipfile.ZipFile(data) as archive:
            if sum(member.file_size for member in archive.infolist()) > 4 * MAX_BYTES:
                raise InputError(f"{path} unpacks to over {4 * MAX_BYTES // 2**20} MiB")
        grids = []
        for sheet in openpyxl.load_workbook(data, read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()  # some programs state them wrongly
            rows = (["" if v is None else str(v) for v in row] for row in sheet.values)
            grids.append(_gather(path, enumerate(rows, start=1)))
        return grids
    except (zipfile.BadZipFile, KeyError, ParseError, OSError) as error:
        raise InputError(f"{path} is not an xlsx workbook") from error


def _gather(path: Path, numbered: Iterable[tuple[int, list[str]]]) -> Grid:
    grid = Grid(path, [], [])
    for line, row in numbered:
        if line > MAX_ROWS:
            raise InputError(f"{path} has over {MAX_ROWS:,} rows")
        if "".join(row).strip():
            grid.lines.append(line)
            grid.rows.append(row)
    return grid
