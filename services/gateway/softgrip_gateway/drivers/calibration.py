"""What commissioning measured on one gripper: the force of its settings, and its pads."""

import itertools
import os
import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, Field, ValidationError

from softgrip.errors import InputError, SoftgripError, require_between
from softgrip.rules.limits import LEAST_TOLERANCE
from softgrip.storage.durable import write_durably
from softgrip.v1.command_pb2 import GripperProfile

SettingUnit = Literal["percent", "n"]
SYMBOLS = {"percent": "%", "n": "N"}

_MIN_SETTINGS = 3
_MIN_REPEATS = 3
_UNREPEATED_TOLERANCE = 0.25
_MAX_TOLERANCE = 0.5


class _Stored(BaseModel):
    @classmethod
    def load(cls, path: Path) -> Self | None:
        try:
            return cls.model_validate_json(path.read_bytes()) if path.exists() else None
        except ValidationError as error:
            raise SoftgripError(f"{path} is damaged or from a newer softgrip; measure it again") from error

    def save(self, path: Path) -> None:
        write_durably(path, self.model_dump_json(indent=2).encode())


class ForceTable(_Stored):
    """What a gripper's settings are in newtons, from load-cell readings of that unit."""

    format_version: Literal[1, 2] = 2  # the first had only rows in percent, and their tolerance
    rows: list[tuple[int | float, float]] = Field(min_length=2)  # a setting and its force, both rising
    tolerance: float
    unit: SettingUnit = "percent"
    build: str = ""  # what else the forces depend on, such as a linkage

    @classmethod
    def from_readings(cls, readings: Iterable[tuple[float, float]], unit: SettingUnit = "percent") -> Self:
        """The tolerance is three standard deviations of the repeats, if there are enough of them."""
        by_setting = defaultdict(list)
        symbol = SYMBOLS[unit]
        for setting, force_n in readings:
            require_between(
                f"a setting in {symbol}", setting, *((1, 100) if unit == "percent" else (0.1, 500))
            )
            if unit == "percent" and setting % 1:
                raise InputError(f"a setting is a whole percentage, not {setting:g}")
            key = setting if setting % 1 else int(setting)
            by_setting[key].append(require_between("a reading in N", force_n, 0.05, 500))
        rows = [(setting, statistics.fmean(forces_n)) for setting, forces_n in sorted(by_setting.items())]
        if len(rows) < _MIN_SETTINGS:
            raise InputError(f"a calibration needs readings at {_MIN_SETTINGS} or more settings")
        for (low, low_n), (high, high_n) in itertools.pairwise(rows):
            if high_n <= low_n:
                raise InputError(f"{high} {symbol} reads no more than {low} {symbol}; measure both again")
        spread = max(
            3 * statistics.stdev(f) / statistics.fmean(f) if f[1:] else 0 for f in by_setting.values()
        )
        repeated = min(map(len, by_setting.values())) >= _MIN_REPEATS
        tolerance = max(spread, LEAST_TOLERANCE if repeated else _UNREPEATED_TOLERANCE)
        if tolerance > _MAX_TOLERANCE:
            raise InputError(f"repeats differ by ±{tolerance:.0%}; check the load cell's seating")
        return cls(rows=rows, tolerance=tolerance, unit=unit)

    def apply_to(self, profile: GripperProfile) -> None:
        """Only the measured range is used."""
        profile.floor_n = self.rows[0][1]
        profile.max_n = self.rows[-1][1]
        profile.tolerance = self.tolerance
        profile.calibrated = True

    def setting_for(self, force_n: float) -> float:
        """The highest setting that gives no more than `force_n`, or the lowest measured."""
        for (low, low_n), (high, high_n) in itertools.pairwise(self.rows):
            if force_n < high_n:
                return max(low, low + (high - low) * (force_n - low_n) / (high_n - low_n))
        return self.rows[-1][0]


class Stall(BaseModel):
    """On a rigid gauge, by the fingers' own sensors."""

    floor_n: float  # its setting; a calibration that moves the floor voids it
    highest_n: float


class Pads(_Stored):
    """How the gap between the pads differs from the width that the gripper reports."""

    format_version: Literal[1, 2] = 2  # the first had no stall
    offset_mm: float  # the gap without load, less the reported width
    pads_mm_n: float = Field(ge=0)  # how far both together give
    stall: Stall | None = None


class Calibrations:
    """One gripper's files. They are read from the first of `paths` that has them, and saved at the first."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._tables = paths
        self._pads = [path.with_suffix(".pads.json") for path in paths]

    def table(self) -> ForceTable | None:
        return next(filter(None, map(ForceTable.load, self._tables)), None)

    def pads(self) -> Pads | None:
        return next(filter(None, map(Pads.load, self._pads)), None)

    def require_writable(self) -> None:
        """Before the measuring, so that none of it is lost."""
        folder = self._tables[0].parent
        if not os.access(next(each for each in (folder, *folder.parents) if each.exists()), os.W_OK):
            raise InputError(
                f"the gateway reads calibrations from {folder}; run this with sudo to write there"
            )

    def save(self, measured: ForceTable | Pads) -> Path:
        path = self._pads[0] if isinstance(measured, Pads) else self._tables[0]
        measured.save(path)
        return path
