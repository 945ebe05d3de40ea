"""The serving side: health, reflection, metrics and a graceful end."""

import contextlib
import logging
from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Protocol

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection
from prometheus_client import start_http_server

from softgrip.errors import InputError
from softgrip.rpc import MAX_DEADLINE_S, MAX_MESSAGE_BYTES
from softgrip.rpc.interceptor import Supervisor
from softgrip.settings import LOOPBACK

log = logging.getLogger(__name__)


class Service(Protocol):
    full_name: str

    def add_to(self, server: grpc.aio.Server) -> None: ...


class Server:
    """Binds at once, so that `address` is known before the services that call it are built."""

    def __init__(self, host: str = LOOPBACK, port: int = 0, max_deadline_s: float = MAX_DEADLINE_S) -> None:
        self._server = grpc.aio.server(
            interceptors=[Supervisor(max_deadline_s)],
            options=[
                ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
                ("grpc.so_reuseport", 0),  # or a second server would silently share the port
            ],
        )
        name = f"[{host}]" if ":" in host else host
        try:
            self.address = f"{name}:{self._server.add_insecure_port(f'{name}:{port}')}"
        except RuntimeError as error:
            raise InputError(f"cannot listen on {name}:{port}; is the port in use?") from error
        if host not in (LOOPBACK, "::1", "localhost"):
            log.warning("%s has no TLS or authentication: keep it on a closed network", name)

    @contextlib.asynccontextmanager
    async def serving(self, services: Sequence[Service], grace_s: float = 10.0) -> AsyncIterator[None]:
        names = [service.full_name for service in services]
        status = health.aio.HealthServicer()
        health_pb2_grpc.add_HealthServicer_to_server(status, self._server)
        for service in services:
            service.add_to(self._server)
            await status.set(service.full_name, health_pb2.HealthCheckResponse.SERVING)
        reflection.enable_server_reflection(
            [*names, health.SERVICE_NAME, reflection.SERVICE_NAME], self._server
        )
        await self._server.start()
        try:
            yield
        finally:
            await status.enter_graceful_shutdown()
            await self._server.stop(grace_s)


@contextlib.contextmanager
def serving_metrics(host: str, port: int) -> Iterator[int]:
    """Serve Prometheus metrics over HTTP, and give the port."""
    try:
        server, _ = start_http_server(port, host)
    except OSError as error:
        raise InputError(f"cannot serve metrics on {host}:{port}: {error.strerror}") from error
    try:
        yield server.server_port
    finally:
        server.shutdown()
        server.server_close()
