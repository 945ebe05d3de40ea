"""An on-board robot's copy of the models and crops that its fleet has in use."""

import asyncio
import contextlib
import logging
import shutil
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import grpc

from softgrip.crops import DEFAULT_CROP
from softgrip.errors import SoftgripError, UnavailableError
from softgrip.loops import WarnOnce
from softgrip.models.assignments import KIND as ASSIGNMENTS
from softgrip.models.crops import KIND as CROP
from softgrip.models.crops import CropStore
from softgrip.models.store import Model, ModelStore, verify_model
from softgrip.names import require_name
from softgrip.rpc.channel import calling
from softgrip.v1.fleet_pb2 import DownloadVersionRequest, ListInUseRequest, ListInUseResponse
from softgrip.v1.fleet_pb2_grpc import FleetServiceStub

log = logging.getLogger(__name__)

MIRRORED = ("vision", "hardness", "relaxation", ASSIGNMENTS, CROP)  # each after those that it names
_FIRST_RETRY_S, _RETRY_S, _START_S = 0.5, 5.0, 3.0
_POLL_S = 60.0  # a change is announced sooner, but a store that has failed is not
_LIST_S, _DOWNLOAD_S = 15.0, 900.0


class Ref(NamedTuple):
    kind: str
    name: str
    version: str

    @classmethod
    def parse(cls, ref: str) -> "Ref":
        kind, _, rest = ref.partition("/")
        return cls(*(require_name("a model's reference", part) for part in (kind, *rest.partition("@")[::2])))


class Mirror:
    """Owns a store of its own. It fetches and verifies every change, and then switches between picks."""

    def __init__(self, store: ModelStore, fleet: grpc.aio.Channel, picking: Callable[[], bool]) -> None:
        self._store, self._stub, self._picking = store, FleetServiceStub(fleet), picking
        self._listed: ListInUseResponse | None = None
        self._tried, self._behind = asyncio.Event(), asyncio.Event()

    def notice(self, digest: str) -> None:
        """Of what the fleet has in use now."""
        if digest and self._listed and digest != self._listed.digest:
            self._behind.set()

    async def tried(self) -> None:
        """Wait briefly for the first fetch, so that a robot in contact starts with the latest."""
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._tried.wait(), _START_S)

    async def follow(self) -> None:
        """Runs until cancelled."""
        outage = WarnOnce(log, "the fleet's models and crops cannot be fetched for now: %s", SoftgripError)
        while True:
            with outage.tolerated(), calling("the fleet"):
                await self._pull()
            self._tried.set()
            self._behind.clear()
            if outage.ongoing:
                await asyncio.sleep(_RETRY_S if self._listed else _FIRST_RETRY_S)
                continue
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._behind.wait(), _POLL_S)

    async def _pull(self) -> None:
        listed = await self._stub.ListInUse(ListInUseRequest(), timeout=_LIST_S)
        if listed == self._listed:
            return
        for ref in (*listed.pinned, *listed.refs):
            if not await asyncio.to_thread(self._has, Ref.parse(ref)):
                await asyncio.to_thread(self._store.add, await self._download(ref))
                log.info("fetched %s", ref)
        while self._picking():
            await asyncio.sleep(0.05)
        # With no await, so that no grip begins meanwhile.
        self._switch(list(map(Ref.parse, listed.refs)), list(map(Ref.parse, listed.pinned)))
        self._listed = listed

    def _has(self, ref: Ref) -> bool:
        try:
            return bool(self._store.load(ref.kind, f"{ref.name}@{ref.version}"))
        except SoftgripError:  # a damaged copy is fetched again
            return False

    async def _download(self, ref: str) -> Model:
        files: defaultdict[str, bytearray] = defaultdict(bytearray)
        async for piece in self._stub.DownloadVersion(DownloadVersionRequest(ref=ref), timeout=_DOWNLOAD_S):
            files[piece.file] += piece.data
        return verify_model(*Ref.parse(ref), lambda file: bytes(files[file]))

    def _switch(self, refs: list[Ref], pinned: list[Ref]) -> None:
        blobs, root = self._store.blobs, Path(self._store.blobs.root)
        for ref in refs:
            if blobs.get(f"{ref.kind}/{ref.name}/ACTIVE") != f"{ref.version}\n".encode():
                self._store.in_use.write(ref.kind, ref.name, [ref.version])
        wanted = {root.joinpath(*ref[:depth]) for ref in (*refs, *pinned) for depth in (2, 3)}
        for folder in [
            path for kind in MIRRORED for pattern in ("*/*/", "*/") for path in (root / kind).glob(pattern)
        ]:
            if folder not in wanted:
                shutil.rmtree(folder, ignore_errors=True)


class MirroredCrops(CropStore):
    """Refuses to plan until the first copy is whole: the shipped models may allow more than the fleet's."""

    def version(self, name: str) -> Model:
        if not self.store.history(CROP, DEFAULT_CROP):  # which every fleet has
            raise UnavailableError("this robot has not fetched its fleet's models and crops yet")
        return super().version(name)
