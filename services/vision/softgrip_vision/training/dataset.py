"""A folder as labelled photos, split so that no photo is both trained on and scored."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from softgrip.errors import InputError
from softgrip.formats.classes import IGNORE, STEM, ClassMap
from softgrip.formats.files import read_bytes
from softgrip.models.learning import fingerprint
from softgrip_vision.frames.boxes import Detections, Floats, area
from softgrip_vision.frames.images import Picture, decode
from softgrip_vision.training.labels import read_labels
from softgrip_vision.training.labels.folder import Folder, Labels, corners_of
from softgrip_vision.training.photo import Photo
from softgrip_vision.training.splits import assign_splits

log = logging.getLogger(__name__)


def load_splits(root: Path, *meanings: Mapping[str, str]) -> dict[str, list[Photo]]:
    """Photos by split. `meanings` say what the data set's own class names stand for."""
    folder = Folder(root)
    classes = ClassMap(*meanings)
    labelled = read_labels(folder)
    names = sorted({box.name for labels in labelled.values() for box in labels.boxes})
    unnamed = all(map(str.isdecimal, names))
    classes.require(names, f"{root} has no classes.txt or YAML file that names them" if unnamed else root)
    splits: dict[str, list[Photo]] = {"train": [], "val": [], "test": []}
    assigned = assign_splits(folder, labelled)
    photos = {path: _load_photo(path, labelled[path], classes) for path in labelled if path in assigned}
    held_out = {
        key for path, photo in photos.items() if assigned[path] != "train" for key in _keys(path, photo)
    }
    for path, photo in photos.items():
        if assigned[path] != "train" or held_out.isdisjoint(_keys(path, photo)):
            splits[assigned[path]].append(photo)
    return splits


def require_labels(root: Path, **splits: Sequence[Photo]) -> None:
    for name, photos in splits.items():
        if not any(len(photo.truth) for photo in photos):
            raise InputError(f"{root} needs labelled photos of its own in the {name} split")


def _keys(path: Path, photo: Photo) -> list[str]:
    """What copies of a photo share. Roboflow names its altered copies ORIGINAL.rf.HASH.jpg."""
    original, altered, _ = path.name.partition(".rf.")
    return [photo.fingerprint, original] if altered else [photo.fingerprint]


def _load_photo(path: Path, labels: Labels, classes: ClassMap) -> Photo:
    data = read_bytes(path)
    boxes_px = _upright_px(labels, decode(data, str(path)), path)
    meanings = np.array([classes[box.name] for box in labels.boxes], int)
    truth = Detections(boxes_px, meanings, np.array([box.counts for box in labels.boxes], float))
    if not area(boxes_px).all():
        log.warning(
            "%s: left out a box with no area in %s, as a stray click makes.", labels.source, path.name
        )
    truth = truth[area(boxes_px) > 0]
    return Photo(
        lambda: decode(read_bytes(path), str(path)).rgb,
        truth[~np.isin(truth.maturity, (STEM, IGNORE))],
        fingerprint(data),
        stems_px=truth.boxes_px[truth.maturity == STEM],
    )


def _upright_px(labels: Labels, picture: Picture, path: Path) -> Floats:
    """Labels are for the upright photo, unless the size that they state shows that the tool ignored EXIF."""
    upright_px = np.array(picture.rgb.shape[1::-1], float)
    stated_px = upright_px if labels.size_px is None else np.array(labels.size_px)
    corners = corners_of(labels.boxes).reshape(-1, 2, 2)
    sideways = not _same_shape(stated_px, upright_px)
    if sideways and not (picture.orientation.swaps and _same_shape(stated_px[::-1], upright_px)):
        sizes = (" × ".join(f"{side:g}" for side in size_px) for size_px in (stated_px, upright_px))
        raise InputError(f"{labels.source} is for {next(sizes)} px, but {path} is {next(sizes)} px")
    if sideways and (labels.upright or (corners > 1.05 * stated_px).any()):
        stated_px = stated_px[::-1]
        sideways = False
    shares = corners if labels.relative else corners / stated_px
    if not (np.abs(shares - 0.5) < 1).all():
        raise InputError(f"{labels.source}: a box lies outside {path.name}")
    shares = shares.clip(0, 1)
    if sideways:
        shares = np.sort(picture.orientation.upright_points(shares, (1, 1)), axis=1)
    return np.asarray(shares * upright_px).reshape(-1, 4)


def _same_shape(first_px: Floats, second_px: Floats) -> bool:
    across, down = first_px / second_px
    return bool(abs(across / down - 1) <= 0.02)
