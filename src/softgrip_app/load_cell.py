"""Load-cell readings for a gripper's calibration, from a table."""

from pathlib import Path

import numpy as np

from softgrip.errors import InputError
from softgrip.tables.grid import read_grids
from softgrip.tables.numbers import decimal_marks, to_numbers
from softgrip.tables.units import UNITS, parse_heading


def read_readings(path: Path) -> list[tuple[float, float]]:
    """Pairs of percent and newtons, from columns such as `setting_percent` and `Force (gf)`."""
    grid = read_grids(path)[0]
    for top in range(min(50, len(grid.rows))):
        headings = list(map(parse_heading, grid.rows[top]))
        settings = [i for i, h in enumerate(headings) if h.name.startswith(("setting", "percent"))]
        forces = [i for i, h in enumerate(headings) if h.name in ("force", "load")]
        if len(settings) == len(forces) == 1:
            break
    else:
        raise InputError(f"{path} needs one column setting_percent and one force_n")
    if (factor := UNITS["n"].get(headings[forces[0]].unit)) is None:
        raise InputError(f"{path}: the force column needs a unit, such as force_n or Force (gf)")
    cells = [[cell.rstrip(" %") for cell in grid.column(i, top + 1)] for i in (*settings, *forces)]
    marks, lines = decimal_marks(cells[1]), grid.lines[top + 1 :]
    percent, force = (to_numbers(column, marks, lines) for column in cells)
    if (bad := np.flatnonzero(np.isnan(percent + force))).size:
        raise InputError(f"{path}, line {lines[bad[0]]}: the setting or the force is not a number")
    return list(zip(percent.tolist(), (np.abs(force) * factor).tolist(), strict=True))
