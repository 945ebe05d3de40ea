"""Load-cell readings for a gripper's calibration, from a table."""

from collections.abc import Mapping
from pathlib import Path

from softgrip.formats.tables.columns import Table
from softgrip.formats.tables.quantities import FORCE


def read_readings(
    path: Path, columns: Mapping[str, str] | None = None, sheet: str = ""
) -> list[tuple[float, float]]:
    """Pairs of percent and newtons, from columns such as `setting_percent` and `Force (gf)`."""
    rows = Table.read(path, ["setting", FORCE], columns=columns, sheet=sheet).matrix(["setting", FORCE])
    # A load cell may read compression as negative.
    return [(setting, abs(force_n)) for setting, force_n in rows.tolist()]
