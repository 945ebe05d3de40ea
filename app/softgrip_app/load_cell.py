"""Load-cell readings for a gripper's calibration, from a table."""

from pathlib import Path

import numpy as np

from softgrip.errors import InputError
from softgrip.formats.tables.columns import Table
from softgrip.formats.tables.units import UNITS


def read_readings(path: Path) -> list[tuple[float, float]]:
    """Pairs of percent and newtons, from columns such as `setting_percent` and `Force (gf)`."""
    table = Table.read(path, ["setting", "force"])
    if (factor := UNITS["n"].get(table.unit("force"))) is None:
        raise InputError(f"{path}: the force column needs a unit, such as force_n or Force (gf)")
    forces_n = np.abs(table.numbers("force")) * factor  # a load cell may read compression as negative
    return list(zip(table.numbers("setting").tolist(), forces_n.tolist(), strict=True))
