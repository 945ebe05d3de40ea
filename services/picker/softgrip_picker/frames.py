"""Keeps the picture behind each plan, for a while. Picking never waits for it."""

import asyncio
import contextlib
import logging
from datetime import UTC, datetime, timedelta

from softgrip.errors import UnavailableError
from softgrip.models.blobs import Blobs
from softgrip.v1.vision_pb2 import Image

log = logging.getLogger(__name__)

_FOLDER = "frames/v1"  # each is a softgrip.v1.Image
_MAX_WRITES = 8
_PRUNE_S = 60.0


class Frames:
    def __init__(self, blobs: Blobs, hours: float, megabytes: float) -> None:
        self._blobs, self._age, self._max_bytes = blobs, timedelta(hours=hours), megabytes * 1e6
        self._writes: set[asyncio.Task[None]] = set()

    def keep(self, frame_id: str, image: Image) -> None:
        if self._age and self._max_bytes and len(self._writes) < _MAX_WRITES:
            write = asyncio.create_task(asyncio.to_thread(self._put, frame_id, image.SerializeToString()))
            self._writes.add(write)
            write.add_done_callback(self._writes.discard)

    async def find(self, frame_id: str) -> Image | None:
        data = await asyncio.to_thread(self._blobs.get, f"{_FOLDER}/{frame_id}")
        return Image.FromString(data) if data else None

    def prune(self) -> None:
        """The newest stay, within the age and the size."""
        total, oldest = 0, datetime.now(UTC) - self._age
        for blob in reversed(self._blobs.listing(_FOLDER)):
            total += blob.size
            if total > self._max_bytes or blob.written_at < oldest:
                self._blobs.delete(blob.key)

    async def keep_pruned(self) -> None:
        """Runs until cancelled."""
        while True:
            with contextlib.suppress(UnavailableError):
                await asyncio.to_thread(self.prune)
            await asyncio.sleep(_PRUNE_S)

    def _put(self, frame_id: str, data: bytes) -> None:
        try:
            self._blobs.put(f"{_FOLDER}/{frame_id}", data)
        except UnavailableError as error:
            log.warning("frame %s was not kept: %s", frame_id, error)
