"""Frames that people label. They never expire.

labels/v1/CROP/FRAME.jpg      the upright picture
labels/v1/CROP/FRAME.txt      once it is labelled: YOLO text, with the classes numbered as in `MEANINGS`
labels/v1/CROP/FRAME.removed  empty; a robot's frame that is not to be listed again
"""

import hashlib
import math
import tempfile
import zipfile
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from softgrip.errors import InputError, RefusedError
from softgrip.formats.classes import MATURE, MEANINGS
from softgrip.formats.yolo import YoloBox, format_boxes, parse_boxes
from softgrip.names import require_name
from softgrip.storage import datasets
from softgrip.storage.blobs import Blobs
from softgrip.storage.room import require_room

LEAST_FRAMES = 5  # so that one can be held out
LEAST_SHARE = 0.0001  # of a picture, for each number of a label: under half a pixel of the largest


class KeptFrame(NamedTuple):
    frame_id: str
    kept_at: datetime
    labelled: bool


class Labelled(NamedTuple):
    boxes: list[YoloBox]
    revision: str


class LabelStore:
    """Owns one crop's frames."""

    def __init__(self, blobs: Blobs, crop: str) -> None:
        self._blobs = blobs
        self._crop = crop
        self._folder = f"labels/v1/{require_name('the crop', crop)}"

    def frames(self) -> list[KeptFrame]:
        """Oldest first."""
        files = {PurePosixPath(blob.key): blob.written_at for blob in self._blobs.listing(self._folder)}
        pictures = (path for path in files if path.suffix == ".jpg")
        return [KeptFrame(path.stem, files[path], path.with_suffix(".txt") in files) for path in pictures]

    def removed(self) -> set[str]:
        paths = (PurePosixPath(blob.key) for blob in self._blobs.listing(self._folder))
        return {path.stem for path in paths if path.suffix == ".removed"}

    def is_removed(self, frame_id: str) -> bool:
        return self._blobs.exists(self._key(frame_id, "removed"))

    def jpeg(self, frame_id: str) -> bytes | None:
        return self._blobs.get(self._key(frame_id, "jpg"))

    def labels(self, frame_id: str) -> Labelled | None:
        text = self._blobs.get(self._key(frame_id, "txt"))
        if text is None:
            return None
        return Labelled(parse_boxes(text.decode(), frame_id, range(len(MEANINGS))), _revision_of(text))

    def keep(self, frame_id: str, jpeg: bytes) -> None:
        """A kept picture never changes, because detectors know what they have learned from by its bytes."""
        if self._blobs.exists(self._key(frame_id, "jpg")):
            return
        if not jpeg.startswith(b"\xff\xd8"):
            raise InputError("a frame that is not kept yet needs its picture, as a JPEG")
        self._blobs.put(self._key(frame_id, "jpg"), jpeg)

    def label(self, frame_id: str, boxes: Sequence[YoloBox], replacing: str | None) -> str:
        """Gives their revision. With `replacing`, only labels of that revision give way."""
        key = self._key(frame_id, "txt")
        text = format_boxes(boxes).encode()
        if replacing is None:
            self._blobs.put(key, text)
            return _revision_of(text)
        stored = self._blobs.get(key)
        # They are the same if the answer to the last try was lost.
        may_replace = stored == text or _revision_of(stored) == replacing
        if not (may_replace and self._blobs.swap(key, stored, text)):
            raise RefusedError("somebody else has saved this frame since you opened it")
        return _revision_of(text)

    def remove(self, frame_id: str, *, is_a_robots: bool) -> None:
        if is_a_robots:
            self._blobs.put(self._key(frame_id, "removed"), b"")
        for suffix in ("txt", "jpg"):
            self._blobs.delete(self._key(frame_id, suffix))

    def pack(self) -> tuple[str, int]:
        """A dataset's id, and its number of frames. They are named by age, so the newest are held out."""
        labelled = [frame.frame_id for frame in self.frames() if frame.labelled]
        self._require_a_lesson(labelled)
        top = f"{self._crop}-frames"
        with tempfile.NamedTemporaryFile(suffix=".zip") as archive:
            with zipfile.ZipFile(archive.name, "w") as packed:
                packed.writestr(zipfile.ZipInfo(f"{top}/classes.txt"), "\n".join(MEANINGS))
                for number, frame_id in enumerate(labelled):
                    for suffix in ("jpg", "txt"):
                        data = self._blobs.get(self._key(frame_id, suffix))
                        if data is None:  # removed meanwhile
                            break
                        require_room(Path(archive.name), len(data), self._blobs.root)
                        packed.writestr(zipfile.ZipInfo(f"{top}/{number:06}-{frame_id}.{suffix}"), data)
            return datasets.put(self._blobs, Path(archive.name)), len(labelled)

    def _require_a_lesson(self, frame_ids: Sequence[str]) -> None:
        """Otherwise a training would run to its end, and then have nothing to be compared on."""
        if len(frame_ids) < LEAST_FRAMES:
            raise InputError(f"label {LEAST_FRAMES} frames or more first; {self._crop} has {len(frame_ids)}")
        trained = math.ceil(datasets.TRAINED_SHARE * len(frame_ids))
        for part, members in ("older", frame_ids[:trained]), ("newest", frame_ids[trained:]):
            if not any(map(self._shows_ripe_fruit, members)):
                frames = f"the {part} {len(members)} of the {len(frame_ids)} labelled frames"
                reason = "The older ones teach and the newest are held out, so both need some"
                raise InputError(f"no ripe fruit is boxed in {frames}. {reason}")

    def _shows_ripe_fruit(self, frame_id: str) -> bool:
        labelled = self.labels(frame_id)
        return bool(labelled and any(box.label == MATURE for box in labelled.boxes))

    def _key(self, frame_id: str, suffix: str) -> str:
        return f"{self._folder}/{require_name('frame_id', frame_id)}.{suffix}"


def _revision_of(text: bytes | None) -> str:
    return "" if text is None else hashlib.sha256(text).hexdigest()
