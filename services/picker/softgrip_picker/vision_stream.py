"""The picker's end of one tracking stream."""

import asyncio
from typing import Any

import grpc

from softgrip.auth.access import on_behalf
from softgrip.errors import InputError, OverloadedError, UnavailableError
from softgrip.rpc.channel import calling
from softgrip.v1.vision_pb2 import TrackRequest, TrackResponse
from softgrip.v1.vision_pb2_grpc import VisionServiceStub

_PEER = "the vision service"


class VisionStream:
    """Owns the call to the one replica of vision that holds this camera's tracks."""

    def __init__(self, vision: VisionServiceStub, timeout_s: float) -> None:
        self._call: Any = vision.Track(metadata=on_behalf())  # type: ignore[call-arg]
        self._timeout_s = timeout_s
        self.broken = False  # and so the tracks are lost

    async def send(self, request: TrackRequest) -> TrackResponse:
        self.broken = True
        try:
            async with asyncio.timeout(self._timeout_s):
                with calling(_PEER):
                    await self._call.write(request)
                    response = await self._call.read()
        except (TimeoutError, asyncio.InvalidStateError):
            response = grpc.aio.EOF
        if not isinstance(response, TrackResponse):
            raise UnavailableError(f"{_PEER} has stopped answering, and its tracks are lost")
        self.broken = False
        if response.bad_input:
            raise InputError(response.bad_input)
        if response.unavailable:
            raise OverloadedError(response.unavailable)
        return response

    async def aclose(self) -> None:
        self._call.cancel()
