"""A file as rows of text cells. Empty rows are left out, and each row knows its line."""

import csv
import io
import re
import struct
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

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
    sheet: str = ""
    dividers: list[int] = field(default_factory=list)  # the lines between a Mach-1's ramps or cycles

    def column(self, index: int, start: int = 0, stop: int | None = None) -> list[str]:
        return [row[index].strip() if index < len(row) else "" for row in self.rows[start:stop]]


def read_grids(path: Path, sheet: str = "") -> list[Grid]:
    """One grid for a text file; one for each sheet of a workbook that holds anything, or just `sheet`."""
    suffix = path.suffix.lower()
    if suffix in (".ods", ".numbers"):
        raise InputError(f"{path}: save it as xlsx or CSV")
    read = {".xlsx": _workbook, ".xlsm": _workbook, ".xls": _old_workbook}.get(suffix, _text)
    if not (grids := [block for grid in read(path) if grid.rows for block in _mach1_blocks(grid)]):
        raise InputError(f"{path} is empty")
    if not sheet or not grids[0].sheet:
        return grids
    if not (chosen := [grid for grid in grids if grid.sheet.strip().lower() == sheet.strip().lower()]):
        raise InputError(f"{path} has no sheet {sheet!r}; it has {', '.join(repr(g.sheet) for g in grids)}")
    return chosen


def csv_text(rows: Iterable[Sequence[object]]) -> str:
    """Text that a spreadsheet would run as a formula is written as text."""
    rows = list(rows)
    # Most cells repeat and few are formulas, so each text is searched once.
    texts = {cell for row in rows for cell in row if isinstance(cell, str)}
    if any(map(_FORMULA.search, texts)):
        rows = [[_FORMULA.sub("'", cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue()


def records_csv(records: Sequence[Mapping[str, object]]) -> str:
    """A column for each key that any record fills, with numbers to six digits."""
    keys = list(dict.fromkeys(key for record in records for key in record))
    keys = [key for key in keys if any(record.get(key) is not None for record in records)]
    rows = ([float(f"{v:.6g}") if isinstance(v, float) else v for v in map(r.get, keys)] for r in records)
    return csv_text([keys, *rows])


def write_csv(path: Path, rows: Iterable[Sequence[object]]) -> None:
    path.write_text(csv_text(rows), encoding="utf-8", newline="")


def _text(path: Path) -> list[Grid]:
    text = read_text(path, MAX_BYTES)
    source = io.StringIO(text, newline=None)
    reader = csv.reader(source, delimiter=_separator(text), skipinitialspace=True)
    try:
        return [_gather(path, ((reader.line_num, row) for row in reader))]
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}") from error


def _separator(text: str) -> str:
    """The first that splits most of the lines that any does."""
    lines = [line for line in text[:50_000].splitlines() if line.strip()]
    splits = {s: sum(len(next(csv.reader([line], delimiter=s))) > 1 for line in lines) for s in _SEPARATORS}
    best = max(splits.values())
    return next(s for s in _SEPARATORS if splits[s] >= 0.6 * best) if best else " "


def _workbook(path: Path) -> list[Grid]:
    import openpyxl  # a robot has no workbook library, and reads only text

    data = io.BytesIO(read_bytes(path, MAX_BYTES))
    try:
        with zipfile.ZipFile(data) as archive:
            if sum(member.file_size for member in archive.infolist()) > 4 * MAX_BYTES:
                raise InputError(f"{path} unpacks to over {4 * MAX_BYTES // 2**20} MiB")
        grids = []
        for sheet in openpyxl.load_workbook(data, read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()  # some programs state them wrongly
            rows = (["" if v is None else str(v) for v in row] for row in sheet.values)
            grids.append(_gather(path, enumerate(rows, start=1), sheet.title))
        return grids
    except (zipfile.BadZipFile, KeyError, ParseError, OSError) as error:
        raise InputError(f"{path} is not an xlsx workbook") from error


def _old_workbook(path: Path) -> list[Grid]:
    import xlrd
    from xlrd.biffh import XLRDError
    from xlrd.compdoc import CompDocError

    def text(cell: Any) -> str:
        if cell.ctype == xlrd.XL_CELL_ERROR:  # its value is a code, which would pass for a number
            return str(xlrd.error_text_from_code[cell.value])
        if cell.ctype == xlrd.XL_CELL_DATE:
            return str(xlrd.xldate_as_datetime(cell.value, book.datemode))
        return str(cell.value).removesuffix(".0") if cell.ctype == xlrd.XL_CELL_NUMBER else str(cell.value)

    data = read_bytes(path, MAX_BYTES)
    if (kind := xlrd.inspect_format(content=data)) != "xls":  # instruments give this suffix to text, too
        return _workbook(path) if kind else _text(path)
    try:
        book = xlrd.open_workbook(file_contents=data, logfile=io.StringIO())
        return [
            _gather(path, enumerate(([*map(text, row)] for row in sheet.get_rows()), start=1), sheet.name)
            for sheet in book.sheets()
        ]
    except (XLRDError, CompDocError, struct.error, LookupError, AssertionError) as error:
        raise InputError(f"{path} is not a whole xls workbook, or has a password") from error


def _mach1_blocks(grid: Grid) -> list[Grid]:
    """A Mach-1 logs each step of its sequence as <Its Name>, settings, <DATA>, rows and <END DATA>."""
    if grid.rows[0][0].strip().lower() not in ("<mach-1 file>", "<info>"):
        return [grid]
    blocks: list[Grid] = []
    step, inside = "", False
    for line, row in zip(grid.lines, grid.rows, strict=True):
        if not (tag := re.fullmatch("<(.*)>", row[0].strip())):
            if inside:
                blocks[-1].lines.append(line)
                blocks[-1].rows.append(row)
        elif tag[1].lower() == "data":
            blocks.append(Grid(grid.path, [], [], f"{len(blocks) + 1} {step}".strip()))
            inside = True
        elif tag[1].lower() == "divider" and inside:
            blocks[-1].dividers.append(line)
        else:
            step, inside = tag[1], False
    return [block for block in blocks if block.rows]


def _gather(path: Path, numbered: Iterable[tuple[int, list[str]]], sheet: str = "") -> Grid:
    grid = Grid(path, [], [], sheet)
    for line, row in numbered:
        if line > MAX_ROWS:
            raise InputError(f"{path} has over {MAX_ROWS:,} rows")
        if "".join(row).strip():
            grid.lines.append(line)
            grid.rows.append(row)
    return grid
