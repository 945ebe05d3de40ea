"""Serves the console on the event loop that is running already."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp

from softgrip.errors import InputError
from softgrip.settings import is_loopback

_GRACE_S = 5


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # they belong to the process, which has more to end than this


@contextlib.asynccontextmanager
async def serving(app: ASGIApp, host: str, port: int, tls: tuple[Path, Path] | None) -> AsyncIterator[str]:
    """Gives its URL. `tls` is a certificate and its key."""
    if not (tls or is_loopback(host)):
        raise InputError(
            f"off loopback the console needs TLS and credentials: set SOFTGRIP_TLS_CERT and "
            f"SOFTGRIP_TLS_KEY to serve on {host}"
        )
    cert, key = tls or (None, None)
    config = uvicorn.Config(
        app,
        ssl_certfile=cert,
        ssl_keyfile=key,
        lifespan="off",
        ws="none",
        log_config=None,
        proxy_headers=False,  # a header must not pass for TLS
        server_header=False,
        timeout_graceful_shutdown=_GRACE_S,
    )
    name, family = (f"[{host}]", socket.AF_INET6) if ":" in host else (host, socket.AF_INET)
    try:
        config.load()
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(f"cannot serve the console on {name}:{port}: {error.strerror}") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    server = _Server(config)
    running = asyncio.create_task(server.serve([listener]))
    try:
        yield f"{'https' if tls else 'http'}://{name}:{listener.getsockname()[1]}"
    finally:
        server.should_exit = True
        await running
