"""A YOLO folder as labelled photos, split so that no photo is both trained on and scored."""

import csv
import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import yaml

from softgrip.errors import InputError
from softgrip.formats.files import read_bytes, read_text
from softgrip.formats.yolo import read_boxes
from softgrip_vision.boxes import Detections, from_centres
from softgrip_vision.images import Rgb, decode_rgb

_SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff"}
_SPLITS = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}
_MATURITY_NAMES = (
    ("immature", "unripe", "green"),
    ("semimature", "semiripe", "halfripe", "turning"),
    ("mature", "ripe", "red", "blue"),
)


@dataclass(frozen=True)
class Photo:
    pixels: Callable[[], Rgb]  # decoded on demand, so that a large set needs little memory
    truth: Detections
    fingerprint: str = ""
    fully_labelled: bool = False  # true of rendered scenes only


def load_splits(folder: Path) -> dict[str, list[Photo]]:
    """Photos by split: from manifest.csv, else from folder names, else the last fifth is val."""
    paths = sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in _SUFFIXES
        and not path.name.startswith(".")
        and "images" in path.relative_to(folder).parts
    )
    if not paths:
        raise InputError(f"{folder} is not a YOLO folder: it has no pictures under images/")
    maturity_of = _maturity_of_labels(folder)
    splits: dict[str, list[Photo]] = {"train": [], "val": [], "test": []}
    for path, split in zip(paths, _assign_splits(folder, paths), strict=True):
        splits[split].append(_load_photo(folder, path, maturity_of))
    if not any(len(photo.truth) for photos in splits.values() for photo in photos):
        raise InputError(f"{folder} has no boxes: each images/X.jpg needs a labels/X.txt")
    return splits


def _assign_splits(folder: Path, paths: list[Path]) -> list[str]:
    if (manifest := folder / "manifest.csv").is_file():
        rows = csv.DictReader(read_text(manifest).lower().splitlines())
        listed = {row.get("image"): _SPLITS.get(row.get("split", "")) for row in rows}
        if missing := [path.name for path in paths if not listed.get(path.name.lower())]:
            raise InputError(
                f"{manifest} gives no split for {missing[0]}: it needs the comma-separated "
                "columns image and split (train, val or test)"
            )
        return [str(listed[path.name.lower()]) for path in paths]
    named = [
        next((_SPLITS[p] for p in map(str.lower, path.relative_to(folder).parts) if p in _SPLITS), "train")
        for path in paths
    ]
    if set(named) != {"train"}:
        return named
    # A block, not every fifth: neighbours by name are often the same cluster shot twice.
    return ["train" if i < 0.8 * len(paths) else "val" for i in range(len(paths))]


def _maturity_of_labels(folder: Path) -> list[int]:
    """Class numbers differ between data sets, so their names decide."""
    if (path := folder / "classes.txt").is_file():
        names = [line for line in read_text(path).splitlines() if line.strip()]
    elif (path := folder / "data.yaml").is_file():
        try:
            given = yaml.safe_load(read_text(path))["names"]
            names = [str(given[label]) for label in range(len(given))]
        except (yaml.YAMLError, KeyError, TypeError) as error:
            raise InputError(f"{path} must list the classes under 'names'") from error
    else:
        return [0, 1, 2]
    known = {name: maturity for maturity, group in enumerate(_MATURITY_NAMES) for name in group}
    keys = ["".join(filter(str.isalpha, name.lower())) for name in names]
    for name, key in zip(names, keys, strict=True):
        if key not in known:
            raise InputError(f"{path}: rename class {name!r} to immature, semi-mature or mature")
    return [known[key] for key in keys]


def _load_photo(folder: Path, path: Path, maturity_of: list[int]) -> Photo:
    parts = ["labels" if part == "images" else part for part in path.relative_to(folder).parts]
    labels = folder.joinpath(*parts).with_suffix(".txt")
    # By YOLO's convention, a picture without a label file shows no fruit.
    rows = np.reshape(read_boxes(labels, len(maturity_of)) if labels.is_file() else [], (-1, 6))
    data = read_bytes(path)
    height_px, width_px, _ = decode_rgb(data, str(path)).shape
    truth = Detections(
        from_centres(rows[:, 1:5], width_px, height_px),
        np.take(maturity_of, rows[:, 0].astype(int)),
        np.ones(len(rows)),
    )
    fingerprint = hashlib.sha256(data).hexdigest()[:12]
    return Photo(lambda: decode_rgb(read_bytes(path), str(path)), truth, fingerprint)
