"""Cells as numbers, whichever decimal mark the table uses."""

import math
import re
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from softgrip.errors import InputError

_CLEAN = str.maketrans(
    {"\u2212": "-", "\uff0e": ".", "\xa0": None, "\u202f": None, "\u2019": None, "'": None}
)
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([., ])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?")
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")  # 1,234: a thousand, or one and a bit


def is_number(cell: str) -> bool:
    cell = cell.strip().translate(_CLEAN)
    return bool(_NUMBER.fullmatch(cell) or _GROUPED.fullmatch(cell))


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The marks that these cells prove to be decimal."""
    cells, marks = list(cells), set[str]()
    present = set(".,").intersection("".join(cells).translate(_CLEAN))
    for cell in cells:
        if marks == present:
            break
        cell = cell.strip().translate(_CLEAN)
        if is_number(cell) and not _EITHER.fullmatch(cell):
            marks |= {mark for mark in re.findall("[.,]", cell)[-1:] if cell.count(mark) == 1}
    return marks


def to_numbers(cells: Sequence[str], marks: set[str], lines: Sequence[int]) -> NDArray[np.float64]:
    """NaN where a cell is not a number. `marks` settles 1,234; if it cannot, that is an error."""
    joined = "\n".join(cells)
    if marks == {","} and "." not in joined:
        joined = joined.replace(",", ".")
    elif "," in marks or "," in joined:
        joined = "?"
    if not re.search(r"[^\d.eE+\n-]", joined):  # the plain case, a million rows at a time
        try:
            values = np.array([cell or "nan" for cell in joined.split("\n")], float)
        except ValueError:
            pass  # such as a dash for a missing value
        else:
            if len(values) == len(cells):
                return np.where(np.isfinite(values), values, np.nan)
    return np.array([_number(c, marks, line) for c, line in zip(cells, lines, strict=True)], float)


def _number(cell: str, marks: set[str], line: int) -> float:
    cell = cell.translate(_CLEAN)
    if either := _EITHER.fullmatch(cell):
        known = marks or ({"."} if either[1] == "." else set())
        if len(known) != 1:
            raise InputError(
                f"line {line}: {cell!r} could be a decimal or thousands; "
                "save the table with one decimal mark and no thousands separators"
            )
        cell = cell if either[1] in known else cell.replace(either[1], "")
    elif grouped := _GROUPED.fullmatch(cell):
        cell = cell.replace(grouped[1], "")
    value = float(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else math.nan
    return value if math.isfinite(value) else math.nan
