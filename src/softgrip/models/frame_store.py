"""Keeps the picture behind each plan, for a while. Picking never waits for it."""

import asyncio
import contextlib
import logging
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

from softgrip.errors import UnavailableError
from softgrip.models.blobs import Blobs
from softgrip.v1.vision_pb2 import Image

log = logging.getLogger(__name__)

_KEPT, _UNSENT = "frames/v1", "frames/unsent-v1"  # each is a softgrip.v1.Image
_MAX_WRITES = 8
_PRUNE_S = 60.0
_SPARE_BYTES = 20e6
_RESERVE_BYTES, _RESERVE_SHARE = 10**9, 0.2  # the lesser is left free for records


class FrameStore:
    """Owns the frames in a store: their age, their size and, on board, which the fleet has."""

    def __init__(self, blobs: Blobs, hours: float, megabytes: float, *, on_board: bool = False) -> None:
        self._blobs, self._age, self._max_bytes = blobs, timedelta(hours=hours), megabytes * 1e6
        self._on_board = on_board
        self._writes: set[asyncio.Task[None]] = set()

    def keep(self, frame_id: str, image: Image) -> None:
        if len(self._writes) < _MAX_WRITES:
            write = asyncio.create_task(asyncio.to_thread(self._try_put, frame_id, image))
            self._writes.add(write)
            write.add_done_callback(self._writes.discard)

    def put(self, frame_id: str, image: Image) -> None:
        if self._age and self._max_bytes:
            self.give_way()
            if self._lacking_bytes() <= 0:
                self._blobs.put(
                    f"{_UNSENT if self._on_board else _KEPT}/{frame_id}", image.SerializeToString()
                )

    def find(self, frame_id: str) -> Image | None:
        for folder in (_UNSENT, _KEPT) if self._on_board else (_KEPT,):
            if frame_id and (data := self._blobs.get(f"{folder}/{frame_id}")):
                return Image.FromString(data)
        return None

    def unsent(self) -> list[str]:
        """Newest first."""
        return [blob.key.rpartition("/")[2] for blob in reversed(self._blobs.listing(_UNSENT))]

    def mark_sent(self, frame_id: str) -> None:
        with contextlib.suppress(OSError):  # given up meanwhile
            (kept := Path(self._blobs.root, _KEPT)).mkdir(exist_ok=True)
            Path(self._blobs.root, _UNSENT, frame_id).rename(kept / frame_id)

    def give_way(self) -> None:
        """If the disk is short, delete more than enough, so that the next frame need not."""
        if (lacking := self._lacking_bytes()) > 0:
            self.prune(lacking + _SPARE_BYTES)

    def prune(self, at_least_bytes: float = 0) -> None:
        """The newest stay, within the age and the size."""
        with contextlib.suppress(UnavailableError):
            blobs, oldest = self._blobs.listing("frames"), datetime.now(UTC) - self._age
            excess = max(sum(blob.size for blob in blobs) - self._max_bytes, at_least_bytes)
            for blob in blobs:
                if excess > 0 or blob.written_at < oldest:
                    self._blobs.delete(blob.key)
                    excess -= blob.size

    async def keep_pruned(self) -> None:
        """Runs until cancelled."""
        while True:
            await asyncio.to_thread(self.prune)
            await asyncio.sleep(_PRUNE_S)

    def _lacking_bytes(self) -> float:
        if not Path(self._blobs.root).is_dir():
            return 0
        disk = shutil.disk_usage(self._blobs.root)
        return min(_RESERVE_BYTES, _RESERVE_SHARE * disk.total) - disk.free

    def _try_put(self, frame_id: str, image: Image) -> None:
        try:
            self.put(frame_id, image)
        except UnavailableError as error:
            log.warning("frame %s was not kept: %s", frame_id, error)
