"""The calling side: channels, and gRPC's status codes as softgrip's errors."""

import contextlib
from collections.abc import Iterator
from typing import Any

import grpc

from softgrip.errors import (
    ForbiddenError,
    InputError,
    NotFoundError,
    RefusedError,
    SoftgripError,
    UnauthenticatedError,
    UnavailableError,
)
from softgrip.rpc import MAX_MESSAGE_BYTES
from softgrip.settings import Settings, reveal

_OPTIONS: list[tuple[str, Any]] = [
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    # The default backs off to two minutes, long after a restarted service is up.
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.enable_http_proxy", 0),
    # Use every replica that a name resolves to, and notice one that has vanished without a word.
    ("grpc.lb_policy_name", "round_robin"),
    ("grpc.dns_min_time_between_resolutions_ms", 2000),
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 10_000),
]


def open_channel(address: str, settings: Settings | None = None) -> grpc.Channel:
    """With a token or an authority in `settings` it speaks TLS; a token never travels in the clear."""
    if secure := _secure(settings):
        return grpc.secure_channel(address, *secure)
    return grpc.insecure_channel(address, _OPTIONS)


def open_async_channel(address: str, settings: Settings | None = None) -> grpc.aio.Channel:
    if secure := _secure(settings):
        return grpc.aio.secure_channel(address, *secure)
    return grpc.aio.insecure_channel(address, _OPTIONS)


def _secure(settings: Settings | None) -> tuple[grpc.ChannelCredentials, list[tuple[str, Any]]] | None:
    if not settings or not settings.calls_over_tls:
        return None
    credentials = grpc.ssl_channel_credentials(settings.trusted_pem.encode() or None)
    if token := reveal(settings.token):
        credentials = grpc.composite_channel_credentials(
            credentials, grpc.access_token_call_credentials(token)
        )
    named = [("grpc.ssl_target_name_override", settings.tls_name)] if settings.tls_name else []
    return credentials, _OPTIONS + named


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
            case grpc.StatusCode.NOT_FOUND:
                raise NotFoundError(details) from None
            case grpc.StatusCode.UNAUTHENTICATED:
                raise UnauthenticatedError(details) from None
            case grpc.StatusCode.PERMISSION_DENIED:
                raise ForbiddenError(details) from None
            case grpc.StatusCode.UNIMPLEMENTED:
                raise UnavailableError(f"{peer} is not what answers at its address, or is older") from None
            case grpc.StatusCode.DEADLINE_EXCEEDED:
                raise UnavailableError(f"{peer} did not answer in time") from None
            case grpc.StatusCode.UNAVAILABLE | grpc.StatusCode.RESOURCE_EXHAUSTED:
                raise UnavailableError(f"{peer} cannot serve the call: {details}") from None
        raise SoftgripError(f"{peer} failed: {details}") from None
