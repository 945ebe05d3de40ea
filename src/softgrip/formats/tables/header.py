"""A header row, with the row of units that may lie under it."""

from dataclasses import dataclass
from functools import cached_property

from softgrip.formats.tables.grid import Grid
from softgrip.formats.tables.numbers import is_number
from softgrip.formats.tables.units import Heading, is_unit, parse_heading, slug

HEADER_WITHIN = 200  # rows
OVERFLOW = "more numbers than the header has names; is a comma a decimal?"


@dataclass(frozen=True)
class Header:
    grid: Grid
    top: int

    @property
    def titles(self) -> list[str]:
        return [cell.strip() for cell in self.grid.rows[self.top]]

    @property
    def start(self) -> int:
        """The first row of data."""
        return self.top + 1 + bool(self._units)

    @cached_property
    def headings(self) -> list[Heading]:
        headings = list(map(parse_heading, self.titles))
        units = self._units + [""] * len(headings)
        return [Heading(name, unit or below) for (name, unit), below in zip(headings, units, strict=False)]

    def overflows(self, row: list[str]) -> bool:
        return any(map(is_number, row[self._width :]))

    @cached_property
    def _width(self) -> int:
        return max(i for i, title in enumerate(self.titles) if title) + 1

    @cached_property
    def _units(self) -> list[str]:
        below = self.grid.rows[self.top + 1] if self.top + 1 < len(self.grid.rows) else []
        marked = any(is_unit(cell) or cell.strip()[:1] in ("(", "[") for cell in below)
        blank = not any(map(slug, below))  # dashes, for "no unit"
        return list(map(slug, below)) if (marked or blank) and not any(map(is_number, below)) else []


def candidates(grid: Grid) -> list[Header]:
    """Every row that could be the header."""
    return [Header(grid, top) for top in range(min(HEADER_WITHIN, len(grid.rows)))]
