"""The photos of a folder with their boxes, as labelling tools export them: YOLO text or COCO."""

import json
from collections import defaultdict
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from softgrip.errors import InputError
from softgrip.formats import classes
from softgrip.formats.files import read_bytes
from softgrip.formats.yolo import read_boxes
from softgrip_vision.boxes import Floats, from_centres

_PHOTOS = {".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff"}
_MAX_JSON_BYTES = 2**28


class Labels(NamedTuple):
    names: list[str]  # each box's class
    boxes: Floats  # x0, y0, x1, y1, as shares of the image
    source: Path | None  # the file that they are from
    size_px: tuple[int, int] | None = None  # of the image, as the labelling tool saw it
    crowds: tuple[int, ...] = ()  # the boxes that hold many fruit each


class Folder:
    """Owns the listing of a data set's files, and finds them by paths written on another machine."""

    def __init__(self, root: Path) -> None:
        if not root.is_dir():
            raise InputError(f"{root} is not a folder: give the one that holds the photos and their labels")
        self.root = root
        self.files = [
            path
            for path in sorted(root.rglob("*"))
            if path.is_file() and not any(p.startswith((".", "__MACOSX")) for p in self.parts(path))
        ]
        self.photos = [path for path in self.files if path.suffix.lower() in _PHOTOS]
        self.descriptions = {
            path: described
            for path in self.files
            if path.suffix.lower() in (".yaml", ".yml")
            and {"names", "train", "val"} & set(described := classes.read_description(path))
        }
        self._by_parts = {self.parts(each): each for path in self.files for each in self._lineage(path)}
        self._by_name = defaultdict(list)
        for path in self.photos:
            self._by_name[path.name.lower()].append(path)

    def parts(self, path: Path) -> tuple[str, ...]:
        return tuple(part.lower() for part in path.relative_to(self.root).parts)

    def at(self, parts: tuple[str, ...]) -> Path | None:
        return self._by_parts.get(parts)

    def find(self, written: str, beside: Path) -> Path | None:
        """The longest tail of a written path that exists, from `beside`'s folder or from the top."""
        parts = PurePosixPath(written.strip().replace("\\", "/").lower()).parts
        tails = [parts[start:] for start in range(len(parts))] or [()]
        bases = self.parts(beside.parent), ()
        return next((found for tail in tails for base in bases if (found := self.at(base + tail))), None)

    def find_photo(self, written: str, beside: Path) -> Path:
        if (path := self.find(written, beside)) and path.suffix.lower() in _PHOTOS:
            return path
        named = self._by_name.get(PurePosixPath(written.strip().replace("\\", "/")).name.lower(), [])
        if len(named) > 1:  # images/val2017/1.jpg belongs to instances_val2017.json
            named = [path for path in named if path.parent.name.lower() in beside.stem.lower()] or named
        if len(named) != 1:
            raise InputError(f"{beside} names {written!r}, but {self.root} has {len(named)} such photos")
        return named[0]

    def _lineage(self, path: Path) -> list[Path]:
        return [path, *path.parents[: len(self.parts(path))]]


def read_labels(folder: Folder) -> dict[Path, Labels]:
    labelled = _read_yolo(folder) or _read_coco(folder)
    if not any(labels.names for labels in labelled.values()):
        raise InputError(
            f"{folder.root} has no labelled photos. It needs YOLO text (images/X.jpg with labels/X.txt, "
            "or X.jpg with X.txt) or a COCO .json file"
        )
    return labelled


def _read_yolo(folder: Folder) -> dict[Path, Labels]:
    photos = [path for path in folder.photos if "images" in folder.parts(path)] or folder.photos
    sources = {photo: _label_file(folder, photo) for photo in photos}
    if not any(sources.values()):
        return {}
    if any("kpt_shape" in described for described in folder.descriptions.values()):
        raise InputError(f"{folder.root} has keypoint labels; export boxes or polygons")
    names, labelled = _class_names(folder), {}
    for photo, source in sources.items():
        # By YOLO's convention, a photo without a label file shows no fruit.
        boxes = read_boxes(source, names or None) if source else []
        shares = from_centres(np.reshape([box[1:5] for box in boxes], (-1, 4)), 1, 1)
        labelled[photo] = Labels([names.get(box.label, str(box.label)) for box in boxes], shares, source)
    return labelled


def _label_file(folder: Folder, photo: Path) -> Path | None:
    *parents, name = folder.parts(photo.with_suffix(".txt"))
    mirrored = ["labels" if part == "images" else part for part in parents]
    places = mirrored, ["labels", *parents], parents
    return next((found for place in places if (found := folder.at((*place, name)))), None)


def _class_names(folder: Folder) -> dict[int, str]:
    lists = {path: classes.read_class_list(path) for path in folder.files if classes.is_class_list(path)}
    for path, described in folder.descriptions.items():
        if "names" in described:
            lists[path] = classes.described_names(described, path)
    names: dict[int, str] = {}
    origins: dict[int, Path] = {}
    for path, listed in lists.items():
        for number, name in listed.items():
            origins.setdefault(number, path)
            if not classes.same_class(names.setdefault(number, name), name):
                raise InputError(
                    f"class {number} is {names[number]!r} in {origins[number]} but {name!r} in {path}; "
                    "remove the file that is out of date"
                )
    return names


def _read_coco(folder: Folder) -> dict[Path, Labels]:
    labelled: dict[Path, Labels] = {}
    for path in (path for path in folder.files if path.suffix.lower() == ".json"):
        try:
            document = json.loads(read_bytes(path, _MAX_JSON_BYTES))
            if not (isinstance(document, dict) and "annotations" in document and "images" in document):
                continue
            for written, labels in _coco_labels(document, path):
                if (photo := folder.find_photo(written, path)) in labelled:
                    raise InputError(f"{photo} is labelled in both {labelled[photo].source} and {path}")
                labelled[photo] = labels
        except KeyError as error:
            raise InputError(f"{path} is not COCO: it has no field or id {error}") from error
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise InputError(f"{path} is not COCO: {error}") from error
    return dict(sorted(labelled.items()))


def _coco_labels(document: dict[str, Any], path: Path) -> list[tuple[str, Labels]]:
    names = {category["id"]: str(category["name"]) for category in document["categories"]}
    annotations: dict[object, list[Any]] = {image["id"]: [] for image in document["images"]}
    for annotation in document["annotations"]:
        annotations[annotation["image_id"]].append(annotation)
    labelled = []
    for image in document["images"]:
        own, size_px = annotations[image["id"]], (int(image["width"]), int(image["height"]))
        if min(size_px) < 1:
            raise ValueError(f"{image['file_name']} has no size")
        boxes = np.reshape([_coco_box(each) for each in own], (-1, 4)) / np.tile(size_px, 2)
        if not (np.abs(boxes - 0.5) < 1).all():
            raise ValueError(f"a box lies outside {image['file_name']}")
        crowds = tuple(i for i, each in enumerate(own) if each.get("iscrowd") and not each.get("attributes"))
        labels = Labels([names[each["category_id"]] for each in own], boxes, path, size_px, crowds)
        labelled.append((str(image["file_name"]), labels))
    return labelled


def _coco_box(annotation: dict[str, Any]) -> list[float]:
    if annotation.get("bbox"):
        x, y, width, height = map(float, annotation["bbox"])
        return [x, y, x + width, y + height]
    corners = np.concatenate(annotation["segmentation"]).reshape(-1, 2).astype(float)
    return [*corners.min(axis=0), *corners.max(axis=0)]
