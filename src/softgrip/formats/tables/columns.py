"""Columns picked by name from a plain table, in whatever units they have."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from softgrip.errors import InputError
from softgrip.formats.tables.grid import read_grids
from softgrip.formats.tables.header import OVERFLOW, Header, candidates
from softgrip.formats.tables.numbers import decimal_marks, is_number, to_numbers
from softgrip.formats.tables.units import slug


@dataclass(frozen=True)
class Table(Header):
    """A name matches a header in any letter case, with or without the header's unit."""

    @classmethod
    def read(cls, path: Path, names: Sequence[str]) -> Self:
        """The header is the row, of any sheet, that holds the most of `names`."""
        tables = [cls(grid, each.top) for grid in read_grids(path) for each in candidates(grid)]
        table = max(tables, key=lambda t: (sum(map(t.has, names)), sum(not is_number(n) for n in t.names)))
        for name in names:
            table._position(name)
        for line, row in zip(table.lines, table.grid.rows[table.start :], strict=True):
            if table.overflows(row):
                raise InputError(f"{path}, line {line}: {OVERFLOW}")
        if not table.lines:
            raise InputError(f"{path} has no rows under its header")
        return table

    @property
    def names(self) -> list[str]:
        return list(filter(None, self.titles))

    @property
    def lines(self) -> list[int]:
        return self.grid.lines[self.start :]

    def unit(self, name: str) -> str:
        return self.headings[self._position(name)].unit

    def has(self, name: str) -> bool:
        return bool(self._matches(name))

    def title(self, name: str) -> str:
        return self.titles[self._position(name)]

    def text(self, name: str) -> list[str]:
        return self.grid.column(self._position(name), self.start)

    def numbers(self, name: str, unsaid: Collection[str] = ()) -> NDArray[np.float64]:
        """A cell that is among `unsaid`, in any letter case, gives NaN. Any other must be a number."""
        cells = [cell.removesuffix("%").strip() for cell in self.text(name)]
        try:
            values = to_numbers(cells, decimal_marks(cells) or self._marks, self.lines)
        except InputError as error:
            raise InputError(f"{self.grid.path}, {error}") from error
        if bad := [i for i in np.flatnonzero(np.isnan(values)) if cells[i].lower() not in unsaid]:
            what = f"{cells[bad[0]][:30]!r}, not a number" if cells[bad[0]] else "empty"
            raise InputError(f"{self.grid.path}, line {self.lines[bad[0]]}: {name} is {what}")
        return values

    @cached_property
    def _marks(self) -> set[str]:
        return decimal_marks(cell for row in self.grid.rows[self.start : self.start + 300] for cell in row)

    def _matches(self, name: str) -> list[int]:
        wanted, columns = slug(name), list(enumerate(zip(self.titles, self.headings, strict=True)))
        exact = [i for i, (title, heading) in columns if wanted in (slug(title), str(heading))]
        return exact or [i for i, (_, heading) in columns if heading.name == wanted]

    def _position(self, name: str) -> int:
        if len(matches := self._matches(name)) != 1:
            problem = f"{len(matches)} columns" if matches else "no column"
            raise InputError(
                f"{self.grid.path} has {problem} named {name!r}; its header is {', '.join(self.names[:30])}"
            )
        return matches[0]
