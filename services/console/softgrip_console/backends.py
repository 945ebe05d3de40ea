"""What the console calls. It has no authority of its own: each call carries the user's token."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Protocol, TypeVar

import grpc
from fastapi import Depends, Request
from google.protobuf.message import Message

from softgrip.auth.access import on_behalf
from softgrip.rpc import MAX_DEADLINE_S
from softgrip.rpc.channel import calling
from softgrip.rpc.workers import Workers
from softgrip.v1.picker_pb2_grpc import PickerServiceStub
from softgrip.v1.records_pb2_grpc import RecordServiceStub
from softgrip.v1.tuner_pb2_grpc import TunerServiceStub
from softgrip.v1.vision_pb2 import Fruit, Image

if TYPE_CHECKING:
    from softgrip.v1.picker_pb2_grpc import PickerServiceAsyncStub
    from softgrip.v1.records_pb2_grpc import RecordServiceAsyncStub
    from softgrip.v1.tuner_pb2_grpc import TunerServiceAsyncStub

Sent = TypeVar("Sent", bound=Message)
Answer = TypeVar("Answer")


class Examine(Protocol):
    def __call__(
        self, export: Path, units: Mapping[str, str], diameter_mm: float | None, crop: str, /
    ) -> list[dict[str, Any]]:
        """Each test in an instrument's export, with its fits and forecast."""


@dataclass(frozen=True)
class Lab:
    """Other services' science that no call offers. The app supplies it, and it runs in this process."""

    annotated_jpeg: Callable[[Image, Sequence[Fruit]], bytes]
    examine: Examine
    crops: Callable[[], list[str]]
    drawing: Workers = field(default_factory=lambda: Workers("drawing", 4))
    reading: Workers = field(default_factory=lambda: Workers("reading files", 2))


class Backends:
    def __init__(self, picker: grpc.aio.Channel, tuner: grpc.aio.Channel, lab: Lab) -> None:
        self.picker: PickerServiceAsyncStub = PickerServiceStub(picker)
        self.records: RecordServiceAsyncStub = RecordServiceStub(picker)
        self.tuner: TunerServiceAsyncStub = TunerServiceStub(tuner)
        self.lab = lab


async def ask(method: "grpc.aio.UnaryUnaryMultiCallable[Sent, Answer]", request: Sent) -> Answer:
    with calling(f"the {Path(request.DESCRIPTOR.file.name).stem} service"):
        return await method(request, timeout=MAX_DEADLINE_S, metadata=on_behalf())


async def _backends(request: Request) -> Backends:
    backends: Backends = request.app.state.backends
    return backends


BackendsDep = Annotated[Backends, Depends(_backends)]
