"""The calling side: channels, and gRPC's status codes as softgrip's errors."""

import contextlib
from collections.abc import Iterator
from typing import Any

import grpc

from softgrip.errors import InputError, RefusedError, SoftgripError, UnavailableError
from softgrip.rpc import MAX_MESSAGE_BYTES

_OPTIONS: list[tuple[str, Any]] = [
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    # The default backs off to two minutes, long after a restarted service is up.
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.enable_http_proxy", 0),
]


def open_channel(address: str) -> grpc.Channel:
    return grpc.insecure_channel(address, _OPTIONS)


def open_async_channel(address: str) -> grpc.aio.Channel:
    return grpc.aio.insecure_channel(address, _OPTIONS)


@contextlib.contextmanager
def calling(peer: str) -> Iterator[None]:
    """Raise softgrip's errors for failed calls to `peer`."""
    try:
        yield
    except grpc.RpcError as error:
        details = error.details() or ""
        match error.code():
            case grpc.StatusCode.INVALID_ARGUMENT:
                raise InputError(details) from None
            case grpc.StatusCode.FAILED_PRECONDITION:
                raise RefusedError(details) from None
            case grpc.StatusCode.DEADLINE_EXCEEDED:
                raise UnavailableError(f"{peer} did not answer in time") from None
            case grpc.StatusCode.UNAVAILABLE | grpc.StatusCode.RESOURCE_EXHAUSTED:
                raise UnavailableError(f"{peer} cannot serve the call: {details}") from None
        raise SoftgripError(f"{peer} failed: {details}") from None
