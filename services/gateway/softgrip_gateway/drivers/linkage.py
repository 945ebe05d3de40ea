"""How a servo's turning opens a particular pair of fingers. Its builder writes it down as TOML."""

import bisect
import tomllib
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from softgrip.errors import InputError
from softgrip.formats.files import read_text

# Power-up folds a position back into one turn, so the whole stroke must lie inside one.
Position = Annotated[int, Field(ge=0, le=4095)]
Width = Annotated[float, Field(ge=0, le=500)]


class Point(BaseModel):
    model_config = ConfigDict(extra="forbid")

    position: Position
    width_mm: Width


class Linkage(BaseModel):
    """Widths measured at two or more positions, with straight lines between them."""

    model_config = ConfigDict(extra="forbid")

    format_version: Literal[1]
    max_current_ma: float = Field(gt=0, le=5000)
    points: list[Point] = Field(min_length=2)

    @field_validator("points")
    @classmethod
    def _one_way(cls, points: list[Point]) -> list[Point]:
        points = sorted(points, key=lambda point: point.width_mm)
        slopes = [(b.position - a.position) * (b.width_mm - a.width_mm) for a, b in pairwise(points)]
        if not (min(slopes) > 0 or max(slopes) < 0):
            raise ValueError("the width must only rise, or only fall, with the position")
        return points

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.model_validate(tomllib.loads(read_text(path)))
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"{path}: {error}") from error
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(f"{path}: {'.'.join(map(str, first['loc']))}: {first['msg']}") from error

    @property
    def stroke_mm(self) -> float:
        return self.points[-1].width_mm

    def width_mm(self, position: float) -> float:
        return _along(sorted((point.position, point.width_mm) for point in self.points), position)

    def position(self, width_mm: float) -> int:
        """Never beyond the measured ends, because the servo ignores its own limits in this mode."""
        width_mm = min(max(width_mm, self.points[0].width_mm), self.stroke_mm)
        return round(_along([(point.width_mm, point.position) for point in self.points], width_mm))


def _along(points: list[tuple[float, float]], x: float) -> float:
    n = bisect.bisect(points, x, 1, len(points) - 1, key=lambda point: point[0])
    (x0, y0), (x1, y1) = points[n - 1], points[n]
    return y0 + (y1 - y0) * (x - x0) / (x1 - x0)
