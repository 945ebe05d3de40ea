"""A lab's table of fruit: finds the header, converts units, and names each bad row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from softgrip.errors import InputError
from softgrip.formats.tables.grid import Grid, read_grids
from softgrip.formats.tables.header import OVERFLOW, Header, candidates
from softgrip.formats.tables.numbers import decimal_marks, is_number, to_numbers
from softgrip.formats.tables.units import UNITS, Heading, parse_heading, slug

TARGET = "hardness_n"
SIZES = ("diameter_mm", "thickness_mm")
MAX_ROWS = 100_000

# The quantities that softgrip knows, all positive, and the names that they go by.
_ALIASES = {
    "diameter_mm": ("diameter", "dia", "diam", "equatorial_diameter", "transverse_diameter"),
    "thickness_mm": ("thickness", "height", "polar_diameter", "longitudinal_diameter"),
    "weight_g": ("weight", "mass"),
    TARGET: ("hardness", "rupture_force", "rupture", "burst_force", "peak_force"),
}
_SUMMARIES = {"mean", "average", "avg", "median", "total", "sum", "std", "stdev", "sd", "min", "max"}


@dataclass(frozen=True)
class FruitTable:
    path: Path
    lines: NDArray[np.int64]
    columns: dict[str, NDArray[np.float64]]  # by softgrip's name for each, in its unit
    groups: NDArray[np.str_] | None
    problems: dict[int, str]  # by line

    def without_problems(self) -> "FruitTable":
        keep = ~np.isin(self.lines, list(self.problems))
        columns = {name: values[keep] for name, values in self.columns.items()}
        groups = None if self.groups is None else self.groups[keep]
        return FruitTable(self.path, self.lines[keep], columns, groups, {})


class _Column(NamedTuple):
    name: str
    position: int
    factor: float


class _Missing(InputError):
    """This row does not name the column, so perhaps it is not the header."""


def read_fruit(
    path: Path, wanted: Sequence[str], mapping: Mapping[str, str] | None = None, group: str = ""
) -> FruitTable:
    """`mapping` takes a name, with the column's unit, to its header: {"hardness_gf": "Fmax"}."""
    mapping = mapping or {}
    for key in mapping:
        if not any(_same_quantity(name, parse_heading(key)) for name in wanted):
            raise InputError(f"--column {key}: the columns in use are {', '.join(wanted)}")
    tables, missing = [], []
    for grid in read_grids(path):
        try:
            tables.append(_read(grid, wanted, mapping, group))
        except _Missing as error:
            missing.append(error)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
    if len(tables) > 1:
        raise InputError(f"{path} has such a table on {len(tables)} sheets; keep one")
    if not tables:
        raise InputError(f"{path}: {missing[0]}")
    return tables[0]


def _read(grid: Grid, wanted: Sequence[str], mapping: Mapping[str, str], group: str) -> FruitTable:
    header = _header(grid, wanted, mapping)
    found, start = [_find(name, header.titles, header.headings, mapping) for name in wanted], header.start
    if len({column.position for column in found}) < len(found):
        raise InputError("one column is used twice; the hardness cannot be its own feature")
    rows, lines = grid.rows[start:], grid.lines[start:]
    if not 0 < len(rows) <= MAX_ROWS:
        raise InputError(f"it has {len(rows):,} rows under its header; from 1 to {MAX_ROWS:,} work")
    cells = {column: grid.column(column.position, start) for column in found}
    marks = decimal_marks(cell for column in cells.values() for cell in column)
    marks = marks or decimal_marks(cell for row in rows[:200] for cell in row)
    columns, problems = {}, {}
    for column, texts in cells.items():
        values = columns[column.name] = to_numbers(texts, marks, lines) * column.factor
        for i in np.flatnonzero(np.isnan(values) | ((values <= 0) & (column.name in _ALIASES))):
            what = f"{texts[i][:30]!r}, not a {'' if np.isnan(values[i]) else 'positive '}number"
            problems[lines[i]] = f"{column.name} is {what if texts[i] else 'empty'}"
    for line, row in zip(lines, rows, strict=True):
        if slug(next(cell for cell in row if cell.strip())) in _SUMMARIES:
            problems[line] = "it is a summary, not a fruit"
        elif header.overflows(row):
            problems[line] = f"it has {OVERFLOW}"
    groups = None
    if group:
        groups = np.char.lower(grid.column(_position(group, header.titles), start))
        problems |= {lines[i]: f"{group} is empty" for i in np.flatnonzero(groups == "")}
    return FruitTable(grid.path, np.array(lines), columns, groups, dict(sorted(problems.items())))


def _header(grid: Grid, wanted: Sequence[str], mapping: Mapping[str, str]) -> Header:
    """The row that names the most of the wanted columns, or else the most of any."""
    mapped = set(map(slug, mapping.values()))

    def names_in(header: Header) -> tuple[int, int]:
        known = sum(
            slug(title) in mapped or any(_same_quantity(name, heading) for name in wanted)
            for title, heading in zip(header.titles, header.headings, strict=True)
        )
        return known, sum(bool(title) and not is_number(title) for title in header.titles)

    return max(candidates(grid), key=names_in)


def _same_quantity(wanted: str, heading: Heading) -> bool:
    name = heading.name.removeprefix("fruit_").removeprefix("berry_")
    stem = parse_heading(wanted).name
    return name in _ALIASES.get(wanted, (stem,)) or slug(wanted) == str(heading)


def _find(wanted: str, header: list[str], headings: list[Heading], mapping: Mapping[str, str]) -> _Column:
    stem, unit = parse_heading(wanted)
    stated = ""
    if key := next((key for key in mapping if _same_quantity(wanted, parse_heading(key))), None):
        position, stated = _position(mapping[key], header), parse_heading(key).unit
    else:
        matches = [i for i, heading in enumerate(headings) if _same_quantity(wanted, heading)]
        matches = [i for i in matches if headings[i].name == stem] or matches
        if not matches:
            raise _Missing(
                f"no column for {wanted} among {_listed(header)}; name it with --column '{wanted}=HEADER'"
            )
        if len(matches) > 1:
            raise InputError(
                f"{_listed([header[i] for i in matches])} could each be {wanted}; "
                f"choose with --column '{wanted}=HEADER'"
            )
        (position,) = matches
    title, stated = header[position].strip(), headings[position].unit or stated
    if not unit:  # the model keeps the header's unit in the name, and asks for it again later
        return _Column(str(Heading(stem, stated)), position, 1.0)
    factors = UNITS.get(unit) or next((u for u in UNITS.values() if unit in u), {unit: 1})
    if stated not in factors:
        problem = f"is in {stated!r}" if stated else "has no unit, and none is guessed"
        raise InputError(
            f"column {title!r} {problem}. Write one of {', '.join(factors)} in the header, "
            f"or state it with --column '{stem}_{unit}={title}'"
        )
    return _Column(slug(wanted), position, factors[stated] / factors[unit])


def _position(title: str, header: list[str]) -> int:
    matches = [i for i, cell in enumerate(header) if slug(cell) == slug(title)]
    matches = matches or [i for i, cell in enumerate(header) if parse_heading(cell).name == slug(title)]
    if len(matches) != 1:
        raise _Missing(f"{len(matches)} columns are named {title!r} among {_listed(header)}")
    return matches[0]


def _listed(header: list[str]) -> str:
    return ", ".join(repr(cell.strip()[:40]) for cell in header[:20] if cell.strip())


def canonical(feature: str) -> str:
    """`weight` and `Mass (kg)` both mean weight_g."""
    heading = parse_heading(feature)
    return next((name for name in _ALIASES if _same_quantity(name, heading)), str(heading))
