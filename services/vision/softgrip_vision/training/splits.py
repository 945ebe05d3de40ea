"""Which photos are trained on, and which are held out."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from softgrip.errors import InputError
from softgrip.formats.files import read_text
from softgrip.formats.tables.columns import Table
from softgrip.storage.datasets import TRAINED_SHARE
from softgrip_vision.training.labels.folder import Folder, Labels

_SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_SPLITS |= dict.fromkeys(("val", "valid", "validation"), "val")
_MAX_LIST_BYTES = 2**25


def assign_splits(folder: Folder, labelled: Mapping[Path, Labels]) -> dict[Path, str]:
    """As the data set states it, else by the names of its folders. Photos that it leaves out stay out."""
    photos = list(labelled)
    stated = {path: _described(folder, photos, path, each) for path, each in folder.descriptions.items()}
    if manifest := folder.at(("manifest.csv",)):
        stated = {manifest: _from_manifest(folder, photos, manifest), **stated}
    if not any(stated.values()):  # CVAT and Darknet write train.txt and its like, with no YAML
        lists = [path for path in folder.files if path.suffix == ".txt" and path.stem.lower() in _SPLITS]
        places = (), ("imagesets", "main")  # the second is Pascal VOC's
        entries = {
            path.stem.lower(): "/".join(folder.parts(path))
            for path in lists
            if folder.parts(path.parent) in places
        }
        stated = {folder.root: _described(folder, photos, folder.root / "train.txt", entries)}
    splits = _agreed(stated) or {photo: _by_name(folder, photo, labelled[photo].source) for photo in photos}
    if "val" in splits.values():
        return splits
    # A block, not every fifth: neighbours by name are often the same cluster shot twice.
    train = [photo for photo in photos if splits.get(photo) == "train"]
    return splits | {photo: "val" for i, photo in enumerate(train) if i >= TRAINED_SHARE * len(train)}


def _agreed(stated: dict[Path, dict[Path, str]]) -> dict[Path, str]:
    # A source that calls everything train says nothing of what is held out.
    telling = {source: each for source, each in stated.items() if set(each.values()) - {"train"}}
    splits: dict[Path, str] = {}
    for each in (telling or stated).values():
        for photo, split in each.items():
            if splits.setdefault(photo, split) != split:
                sources = " and ".join(map(str, telling))
                raise InputError(f"{sources} disagree: {photo.name} is both {splits[photo]} and {split}")
    return splits


def _described(folder: Folder, photos: list[Path], path: Path, described: dict[str, Any]) -> dict[Path, str]:
    """From `train:`, `val:` and `test:`, each one or more folders or text files that list photos."""
    entries = {_SPLITS[key]: value for key, value in described.items() if key in _SPLITS and value}
    splits: dict[Path, str] = {}
    for split in ("train", "test", "val"):  # so that a photo in two is held out
        written = entries.get(split, "null")
        if written in ("null", "~", "None") or (split != "train" and written == entries.get("train")):
            continue
        for entry in map(str, written if isinstance(written, list) else [written]):
            found = folder.find(f"{described.get('path') or '.'}/{entry}", path) or folder.find(entry, path)
            if not (members := _members(folder, photos, found) if found else []) and split != "test":
                raise InputError(f"{path}: {split}: {entry} has no photos inside {folder.root}")
            if split != "test" or not set(members) >= set(
                splits
            ):  # exports name a test folder that they lack
                splits |= dict.fromkeys(members, split)
    if "train" in entries and splits and "train" not in splits.values():
        raise InputError(f"{path}: no photos are left to train on, because val or test names them all")
    if "train" not in entries and splits:
        return dict.fromkeys(photos, "train") | splits
    return {} if set(splits.values()) == {"train"} and len(splits) == len(photos) else splits


def _members(folder: Folder, photos: list[Path], entry: Path) -> list[Path]:
    if entry.is_dir():
        return [photo for photo in photos if photo.is_relative_to(entry)]
    lines = filter(str.strip, read_text(entry, _MAX_LIST_BYTES).splitlines())
    listed = {folder.find_photo(line, entry) for line in lines}
    return [photo for photo in photos if photo in listed]


def _from_manifest(folder: Folder, photos: list[Path], manifest: Path) -> dict[Path, str]:
    table = Table.read(manifest, ["image"], optional=["split", "group"])
    if table.has("split"):
        stated = [_SPLITS.get(split.lower()) for split in table.text("split")]
    elif table.has("group"):
        stated = _last_groups_held_out(table.text("group"))
    else:
        return {}
    images = (name.replace("\\", "/").lower() for name in table.text("image"))
    listed = dict(zip(images, stated, strict=True))
    splits = {}
    for photo in photos:
        parts = folder.parts(photo)
        names = ("/".join(parts[start:]) for start in range(len(parts)))
        if not (split := next((listed[name] for name in names if name in listed), None)):
            raise InputError(f"{manifest} gives no split (train, val or test) for {photo.name}")
        splits[photo] = split
    return splits


def _last_groups_held_out(groups: list[str]) -> list[str | None]:
    """The last groups by name that make up a fifth of the photos, if that leaves any."""
    first_held_out = sorted(groups)[int(TRAINED_SHARE * len(groups))]
    if first_held_out == min(groups):
        return ["train" if group == first_held_out else "val" for group in groups]
    return ["train" if group < first_held_out else "val" for group in groups]


def _by_name(folder: Folder, photo: Path, source: Path | None) -> str:
    """A word of a folder's name, as in val2017 and obj_valid_data, or of a COCO file's."""
    names = [
        *folder.parts(photo.parent),
        *(folder.parts(source) if source and source.suffix == ".json" else ()),
    ]
    words = re.findall("[a-z]+", " ".join(names))
    return next((_SPLITS[word] for word in words if word in _SPLITS), "train")
