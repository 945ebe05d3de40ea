"""Columns picked by name from a plain table, in whatever units they have."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from softgrip.errors import InputError
from softgrip.tables.grid import Grid, read_grids
from softgrip.tables.numbers import decimal_marks, is_number, to_numbers
from softgrip.tables.units import parse_heading, slug

_HEADER_WITHIN = 50


@dataclass(frozen=True)
class Table:
    """A name matches a header in any letter case, with or without the header's unit."""

    grid: Grid
    top: int

    @classmethod
    def read(cls, path: Path, names: Sequence[str]) -> Self:
        """The header is the row, of any sheet, that holds the most of `names`."""
        tables = [
            cls(grid, top) for grid in read_grids(path) for top in range(min(_HEADER_WITHIN, len(grid.rows)))
        ]
        table = max(tables, key=lambda each: (sum(map(each.has, names)), each._titles))
        for name in names:
            table._position(name)
        width = max(i for i, cell in enumerate(table.grid.rows[table.top]) if cell.strip()) + 1
        for line, row in zip(table.lines, table.grid.rows[table.top + 1 :], strict=True):
            if any(map(is_number, row[width:])):
                raise InputError(
                    f"{path}, line {line}: more numbers than the header has names; is a comma a decimal?"
                )
        if not table.lines:
            raise InputError(f"{path} has no rows under its header")
        return table

    @property
    def header(self) -> list[str]:
        return [cell.strip() for cell in self.grid.rows[self.top] if cell.strip()]

    @property
    def lines(self) -> list[int]:
        return self.grid.lines[self.top + 1 :]

    def has(self, name: str) -> bool:
        return bool(self._matches(name))

    def title(self, name: str) -> str:
        return self.grid.rows[self.top][self._position(name)].strip()

    def text(self, name: str) -> list[str]:
        return self.grid.column(self._position(name), self.top + 1)

    def numbers(self, name: str) -> NDArray[np.float64]:
        cells = [cell.removesuffix("%").strip() for cell in self.text(name)]
        try:
            values = to_numbers(cells, decimal_marks(cells) or self._marks, self.lines)
        except InputError as error:
            raise InputError(f"{self.grid.path}, {error}") from error
        if (bad := np.flatnonzero(np.isnan(values))).size:
            what = f"{cells[bad[0]][:30]!r}, not a number" if cells[bad[0]] else "empty"
            raise InputError(f"{self.grid.path}, line {self.lines[bad[0]]}: {name} is {what}")
        return values

    @cached_property
    def _marks(self) -> set[str]:
        return decimal_marks(cell for row in self.grid.rows[self.top + 1 : self.top + 300] for cell in row)

    @property
    def _titles(self) -> int:
        return sum(not is_number(cell) for cell in self.header)

    def _matches(self, name: str) -> list[int]:
        row = self.grid.rows[self.top]
        exact = [i for i, cell in enumerate(row) if slug(cell) == slug(name)]
        return exact or [i for i, cell in enumerate(row) if parse_heading(cell).name == slug(name)]

    def _position(self, name: str) -> int:
        if len(matches := self._matches(name)) != 1:
            problem = f"{len(matches)} columns" if matches else "no column"
            raise InputError(
                f"{self.grid.path} has {problem} named {name!r}; its header is {', '.join(self.header[:30])}"
            )
        return matches[0]
