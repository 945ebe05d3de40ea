"""YOLO label text: `class cx cy w h`, with an optional confidence, one fruit a line."""

from pathlib import Path
from typing import NamedTuple

from softgrip.errors import InputError
from softgrip.formats.files import read_text


class YoloBox(NamedTuple):
    label: int
    centre_x: float
    centre_y: float
    width: float
    height: float
    score: float = 1.0


def read_boxes(path: Path, classes: int = 3) -> list[YoloBox]:
    boxes = []
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        try:
            boxes.append(_parse(line, classes))
        except ValueError as error:
            raise InputError(f"{path}, line {number}: {error}") from error
    return boxes


def _parse(line: str, classes: int) -> YoloBox:
    fields = line.replace(";", " ").replace(", ", " ").split()
    # With another separator between the fields, a comma can only be a decimal mark.
    fields = [f.replace(",", ".") for f in fields] if len(fields) > 1 else fields[0].split(",")
    if len(fields) not in (5, 6):
        raise ValueError(f"expected 'class cx cy w h', found {len(fields)} values")
    label, *shares = map(float, fields)
    if label not in range(classes):
        raise ValueError(f"the class must be from 0 to {classes - 1}, not {fields[0]}")
    if not all(0 <= share <= 1 for share in shares) or 0 in shares[2:4]:
        raise ValueError("cx, cy, w and h must be shares of the image from 0 to 1, not pixels")
    return YoloBox(int(label), *shares)
