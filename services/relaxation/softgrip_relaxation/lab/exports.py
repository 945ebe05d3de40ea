"""Reads texture-analyser exports: TA.XT Exponent, Instron, Zwick, Mecmesin, and plain tables."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from softgrip.errors import InputError
from softgrip.formats.tables.grid import Grid, read_grids
from softgrip.formats.tables.header import OVERFLOW, candidates
from softgrip.formats.tables.numbers import decimal_marks, to_numbers
from softgrip.formats.tables.units import UNITS, Heading, slug
from softgrip_relaxation.lab.recording import Floats, Recording, tidy

# For each role, its unit and the names that it goes by, the most trusted first.
_ROLES = {
    "time": ("s", ("time", "test_time", "elapsed_time", "total_time", "t", "zeit", "prüfzeit")),
    "force": (
        "n",
        (
            "force",
            "load",
            "standard_force",
            "compressive_load",
            "compressive_force",
            "f",
            "kraft",
            "standardkraft",
        ),
    ),
    "travel": (
        "mm",
        (
            *("distance", "displacement", "standard_travel", "extension", "travel", "deformation"),
            *("compressive_extension", "compressive_displacement", "position", "width", "depth"),
            *("tool_separation", "weg", "standardweg"),
        ),
    ),
}
# Zwick's testXpert names its columns so, and states no units.
_ZWICK = {"test_time": "s", "standard_force": "n", "standard_travel": "mm", "tool_separation": "mm"}


class _Column(NamedTuple):
    position: int
    heading: Heading


def read_export(
    path: Path, units: Mapping[str, str] | None = None, *, tare: bool | None = None
) -> list[Recording]:
    """Each test in the file. `units` gives time, force or travel's unit where the file does not."""
    recordings = []
    for grid in read_grids(path):
        try:
            recordings += _read(grid, units or {}, tare)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
    if not recordings:
        raise InputError(f"{path} has no header that names a time column and a force or load column")
    return recordings


def _read(grid: Grid, units: Mapping[str, str], tare: bool | None) -> list[Recording]:
    found = ((header, tests) for header in candidates(grid) if (tests := _tests(header.headings)))
    if (first := next(found, None)) is None:
        return []
    (header, tests), top, start = first, first[0].top, first[0].start
    sampled = grid.rows[start : start + 300] + grid.rows[start:][-300:]
    if any(map(header.overflows, sampled[:300])):
        raise InputError(f"its rows have {OVERFLOW}")
    marks = decimal_marks(cell for row in sampled for cell in row)
    recordings = []
    for number, test in enumerate(tests, start=1):
        factors = {role: _factor(role, column.heading, test, units) for role, column in test.items()}
        values = _values(grid, start, test, marks)
        name = grid.path.stem
        if len(tests) > 1:  # Exponent names each test above its columns
            above = grid.column(test["force"].position, top - 1, top) if top else []
            name = f"{name}: {''.join(above) or number}"
        columns = {role: values[role] * factor for role, factor in factors.items()}
        recordings.append(tidy(name, columns["time"], columns["force"], columns.get("travel"), tare))
    return recordings


def _tests(headings: list[Heading]) -> list[dict[str, _Column]]:
    """Columns by role. A name that comes again starts the next test, which may share a time."""
    groups: list[dict[str, _Column]] = [{}]
    for position, (title, unit) in enumerate(headings):
        heading = Heading(re.sub(r"_?\d+$", "", title), unit)  # "Force 2"
        if any(heading.name in names for _, names in _ROLES.values()):
            if heading.name in groups[-1]:
                groups.append({})
            groups[-1][heading.name] = _Column(position, heading)
    tests: list[dict[str, _Column]] = []
    for group in groups:
        test = {
            role: group[name]
            for role, (_, names) in _ROLES.items()
            if (name := next((name for name in names if name in group), None))
        }
        if "force" in test and ("time" in test or tests):
            tests.append(test if "time" in test else tests[-1] | test)
    return tests


def _factor(role: str, heading: Heading, test: dict[str, _Column], units: Mapping[str, str]) -> float:
    zwick = all(column.heading.name in _ZWICK for column in test.values())
    factors, given = UNITS[_ROLES[role][0]], slug(units.get(role, ""))
    unit = heading.unit or given or (_ZWICK[heading.name] if zwick else "")
    if unit not in factors:
        problem = f"is in {unit!r}" if unit else "has no unit, and none is guessed"
        raise InputError(f"column {heading.name!r} {problem}; --{role}-unit takes {', '.join(factors)}")
    if given and factors.get(given) != factors[unit]:
        raise InputError(f"column {heading.name!r} says {unit}, but --{role}-unit says {given}")
    return factors[unit]


def _values(grid: Grid, start: int, test: dict[str, _Column], marks: set[str]) -> dict[str, Floats]:
    """A footer, or the blank end of a shorter test, is not data. A hole in the middle is an error."""
    lines = grid.lines[start:]
    values = {role: to_numbers(grid.column(c.position, start), marks, lines) for role, c in test.items()}
    complete = np.isfinite(sum(values.values(), np.zeros(len(lines))))
    if complete.sum() < 3:
        raise InputError("it has fewer than three rows in which time and force are plain numbers")
    end = np.flatnonzero(complete)[-1] + 1
    if not complete[:end].all():
        row = int(np.argmin(complete))
        role = next(role for role, column in values.items() if np.isnan(column[row]))
        cell = grid.column(test[role].position, start + row, start + row + 1)[0]
        raise InputError(f"line {lines[row]}: the {role} is {cell[:30]!r}, not a number")
    if (back := np.flatnonzero(np.diff(values["time"][:end]) < 0)).size:
        raise InputError(f"line {lines[back[0] + 1]}: time goes back; keep one test to a set of columns")
    return {role: column[:end] for role, column in values.items()}
