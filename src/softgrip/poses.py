"""Rigid poses without NumPy: 4 × 4 matrices in metres for a program, and `Pose` messages for the wire."""

import math
from collections.abc import Sequence
from typing import Any

from softgrip.errors import InputError
from softgrip.v1.vision_pb2 import Pose

Vector = tuple[float, ...]
Matrix = tuple[Vector, ...]

IDENTITY: Matrix = ((1.0, 0.0, 0.0, 0.0), (0.0, 1.0, 0.0, 0.0), (0.0, 0.0, 1.0, 0.0), (0.0, 0.0, 0.0, 1.0))
_SQUARE_WITHIN = 0.01  # a matrix that was typed with three decimals passes


def numbers_in(name: str, given: Any, *shapes: tuple[int, ...]) -> Vector:
    """The finite numbers of an array or of nested sequences, row by row, if it has one of the shapes."""
    wanted = " or ".join(map(_spelt, shapes))
    try:
        shape, numbers = _flatten(given.tolist() if hasattr(given, "tolist") else given)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be {wanted}; this {type(given).__name__} is not") from None
    if shape not in shapes:
        raise InputError(f"{name} must be {wanted}, not {_spelt(shape)}")
    if not all(map(math.isfinite, numbers)):
        raise InputError(f"{name} must be finite")
    return numbers


def millimetres(name: str, lengths_m: Vector, most_m: float = 100) -> Vector:
    if (longest_m := max(map(abs, lengths_m))) > most_m:
        raise InputError(
            f"{name} is in metres, up to {most_m:g}, but it holds {longest_m:g}: is that millimetres?"
        )
    return tuple(1000 * length_m for length_m in lengths_m)


def pose_of(name: str, matrix_m: Any, most_m: float = 100) -> Pose:
    """A program's matrix, checked."""
    numbers = numbers_in(name, matrix_m, (4, 4))
    if math.dist(numbers[12:], IDENTITY[3]) > 1e-6:
        raise InputError(f"the last row of {name} must be 0, 0, 0, 1: is it transposed?")
    x, y, z, origin_m = (numbers[column:12:4] for column in range(4))
    errors = dot(x, x) - 1, dot(y, y) - 1, dot(x, y), math.dist(cross(x, y), z)
    if max(map(abs, errors)) > _SQUARE_WITHIN:
        raise InputError(f"the upper left 3 × 3 of {name} must be a rotation, with no scale and no mirror")
    return Pose(position_mm=millimetres(name, origin_m, most_m), orientation_xyzw=quaternion_of(x, y, z))


def matrix_of(pose: Pose) -> Matrix:
    finite = all(map(math.isfinite, pose.position_mm))
    if len(pose.position_mm) != 3 or len(pose.orientation_xyzw) != 4 or not finite:
        raise InputError("a pose needs three finite numbers for its position and four for its orientation")
    length = math.hypot(*pose.orientation_xyzw)
    if not abs(length - 1) < _SQUARE_WITHIN:
        raise InputError(f"a pose's orientation must be a unit quaternion, but its length is {length:g}")
    x, y, z, w = (part / length for part in pose.orientation_xyzw)
    x_m, y_m, z_m = (part_mm / 1000 for part_mm in pose.position_mm)
    return (
        (1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w), x_m),
        (2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w), y_m),
        (2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y), z_m),
        IDENTITY[3],
    )


def quaternion_of(x: Sequence[float], y: Sequence[float], z: Sequence[float]) -> Vector:
    """x, y, z, w of the rotation that has these axes."""
    # Each row is the quaternion times one of its own parts; the longest row is the most exact.
    rows = [
        (1 + x[0] - y[1] - z[2], x[1] + y[0], x[2] + z[0], y[2] - z[1]),
        (x[1] + y[0], 1 - x[0] + y[1] - z[2], y[2] + z[1], z[0] - x[2]),
        (x[2] + z[0], y[2] + z[1], 1 - x[0] - y[1] + z[2], x[1] - y[0]),
        (y[2] - z[1], z[0] - x[2], x[1] - y[0], 1 + x[0] + y[1] + z[2]),
    ]
    row = max(rows, key=lambda each: math.hypot(*each))
    length = math.hypot(*row)
    return tuple(part / length for part in row)


def compose(outer: Matrix, inner: Matrix) -> Matrix:
    columns = list(zip(*inner, strict=True))
    return tuple(tuple(dot(row, column) for column in columns) for row in outer)


def shift_of(shift_mm: Sequence[float]) -> Matrix:
    rows = [(*row[:3], each_mm / 1000) for row, each_mm in zip(IDENTITY[:3], shift_mm, strict=True)]
    return (*rows, IDENTITY[3])


def turn_of(axis: Sequence[float], angle_deg: float) -> Matrix:
    """About a unit vector."""
    half = math.radians(angle_deg) / 2
    turn = [*(each * math.sin(half) for each in axis), math.cos(half)]
    return matrix_of(Pose(position_mm=(0, 0, 0), orientation_xyzw=turn))


def angle_deg(first: Matrix, second: Matrix) -> float:
    """Of the least turn that takes one to the other."""
    trace = sum(dot(one[:3], other[:3]) for one, other in zip(first[:3], second[:3], strict=True))
    return math.degrees(math.acos(min(1.0, max(-1.0, (trace - 1) / 2))))


def turned(pose_m: Matrix, direction: Sequence[float]) -> Vector:
    return tuple(dot(row[:3], direction) for row in pose_m[:3])


def placed_m(pose_m: Matrix, point_mm: Sequence[float]) -> Vector:
    return tuple(dot(row[:3], point_mm) / 1000 + row[3] for row in pose_m[:3])


def dot(first: Sequence[float], second: Sequence[float]) -> float:
    return sum(a * b for a, b in zip(first, second, strict=True))


def cross(first: Sequence[float], second: Sequence[float]) -> Vector:
    a, b, c = first
    x, y, z = second
    return b * z - c * y, c * x - a * z, a * y - b * x


def _spelt(shape: tuple[int, ...]) -> str:
    return f"{' × '.join(map(str, shape))} numbers" if shape else "a number"


def _flatten(given: Any) -> tuple[tuple[int, ...], Vector]:
    if isinstance(given, str | bytes):
        raise TypeError
    if not isinstance(given, Sequence) and not getattr(given, "ndim", 0):
        return (), (float(given),)
    parts = [_flatten(part) for part in given]
    (inner,) = {shape for shape, _ in parts} or {()}
    return (len(parts), *inner), tuple(number for _, numbers in parts for number in numbers)
