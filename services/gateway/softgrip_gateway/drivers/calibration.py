"""What a percent-driven gripper's settings are in newtons, from load-cell readings of that unit."""

import itertools
import statistics
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ValidationError

from softgrip.errors import InputError, SoftgripError, require_between
from softgrip.v1.command_pb2 import GripperProfile

_MIN_SETTINGS = 3
_MIN_REPEATS = 3
_MIN_TOLERANCE, _UNREPEATED_TOLERANCE, _MAX_TOLERANCE = 0.1, 0.25, 0.5


class ForceTable(BaseModel):
    format_version: Literal[1] = 1
    rows: list[tuple[int, float]]  # percent and newtons per contact, both rising
    tolerance: float

    @classmethod
    def from_readings(cls, readings: Iterable[tuple[float, float]]) -> Self:
        """The tolerance is three standard deviations of the repeats, if there are enough of them."""
        by_percent = defaultdict(list)
        for percent, force_n in readings:
            if require_between("a setting in percent", percent, 20, 100) % 1:
                raise InputError(f"a setting is a whole percentage, not {percent:g}")
            by_percent[int(percent)].append(require_between("a reading in N", force_n, 0.05, 500))
        rows = [(percent, statistics.fmean(forces_n)) for percent, forces_n in sorted(by_percent.items())]
        if len(rows) < _MIN_SETTINGS:
            raise InputError(f"a calibration needs readings at {_MIN_SETTINGS} or more settings")
        for (low, low_n), (high, high_n) in itertools.pairwise(rows):
            if high_n <= low_n:
                raise InputError(f"{high} % reads no more than {low} %; measure both again")
        spread = max(
            3 * statistics.stdev(f) / statistics.fmean(f) if f[1:] else 0 for f in by_percent.values()
        )
        repeated = min(map(len, by_percent.values())) >= _MIN_REPEATS
        tolerance = max(spread, _MIN_TOLERANCE if repeated else _UNREPEATED_TOLERANCE)
        if tolerance > _MAX_TOLERANCE:
            raise InputError(f"repeats differ by ±{tolerance:.0%}; check the load cell's seating")
        return cls(rows=rows, tolerance=tolerance)

    @classmethod
    def load(cls, path: Path) -> Self | None:
        try:
            return cls.model_validate_json(path.read_bytes()) if path.exists() else None
        except ValidationError as error:
            raise SoftgripError(f"{path} is damaged or from a newer softgrip") from error

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        partial.write_text(self.model_dump_json(indent=2))
        partial.replace(path)

    def apply_to(self, profile: GripperProfile) -> None:
        """Only the measured range is used."""
        profile.floor_n, profile.max_n = self.rows[0][1], self.rows[-1][1]
        profile.tolerance, profile.calibrated = self.tolerance, True

    def percent_for(self, force_n: float) -> int:
        """The highest setting that gives no more than `force_n`, or the lowest measured."""
        for (low, low_n), (high, high_n) in itertools.pairwise(self.rows):
            if force_n < high_n:
                return max(low, int(low + (high - low) * (force_n - low_n) / (high_n - low_n)))
        return self.rows[-1][0]
