"""The long-running processes: `softgrip serve` and `softgrip gateway`."""

import asyncio
import gc
import logging
import signal
from typing import NamedTuple
from urllib.parse import urlsplit

from softgrip.errors import InputError
from softgrip.rpc.probes import Probes, serving_probes
from softgrip.rpc.server import Server, Service
from softgrip.settings import LOOPBACK, PORTS, Settings
from softgrip_app.wiring import MODEL_SERVICES, SERVICES, Assembly, assembling, open_gripper

log = logging.getLogger(__name__)

_HTTP_PORTS = {part: port - 41000 for part, port in PORTS.items()} | {"console": 9057}
_OWN_CONSOLE_PORT = 8443


class Listen(NamedTuple):
    host: str
    port: int | None
    http_port: int | None
    metrics_port: int | None = None

    def grpc(self, part: str) -> int:
        return PORTS[part] if self.port is None else self.port

    def web(self, given: int | None, usual: int) -> int:
        """A process moved off its usual gRPC port takes any free one for HTTP, unless told which."""
        return given if given is not None else usual if self.port is None else 0


async def serve(
    settings: Settings,
    name: str | None,
    listen: Listen,
    redis_url: str | None,
    broker_url: str | None,
    robot_id: str,
    gripper: str,
) -> None:
    """One service, or all of them. All of them without Redis also run one robot's gateway."""
    if name not in (None, *SERVICES):
        raise InputError(f"there is no service {name!r}; choose from {', '.join(SERVICES)}")
    if name == "picker" and not redis_url:
        raise InputError("a picker on its own reaches gateways through Redis: give --redis URL")
    if name is None and settings.tls_cert and not redis_url:
        raise InputError("a server with TLS serves robots that have gateways of their own: give --redis URL")
    if broker_url and redis_url and _place(broker_url) == _place(redis_url):
        raise InputError("jobs need a Redis of their own, so that they can never hold up a stop")
    if name == "console" and listen.port is not None:
        raise InputError("the console has no gRPC port; give --http-port")
    async with assembling(settings) as parts:
        if name == "console":
            peers = settings.picker_address, settings.tuner_address or settings.picker_address
            await _run(parts, listen, name, None, peers)
            return
        server = parts.server(listen.host, listen.grpc(name or "picker"))
        here = server.address.replace("0.0.0.0", LOOPBACK)
        if name is None:
            link = await parts.link(redis_url)
            services = [
                *map(parts.model_service, MODEL_SERVICES),
                parts.picker(link, here, here, resident=None if redis_url else robot_id),
                parts.records(),
                parts.tuner(broker_url),
            ]
            if not redis_url:
                # On a port of its own, which stays on loopback whatever the host.
                local = Server(port=PORTS["gateway"] if listen.port is None else 0)
                service = await parts.gateway(link, robot_id, open_gripper(gripper, settings.home), here)
                await parts.stack.enter_async_context(local.serving([service]))
                log.info(
                    "robot %s has the gripper %s; its gateway is at %s", robot_id, gripper, local.address
                )
        elif name == "tuner":
            services = [parts.tuner(broker_url)]
        elif name == "picker":
            link = await parts.link(redis_url)
            services = [
                parts.picker(link, settings.vision_address, settings.hardness_address),
                parts.records(),
            ]
        else:
            services = [parts.model_service(name)]
        await _run(parts, listen, name or "picker", (server, services), None if name else (here, here))


async def gateway(
    settings: Settings, listen: Listen, redis_url: str | None, robot_id: str, gripper: str
) -> None:
    if not redis_url:
        raise InputError("a gateway takes its commands from Redis: give --redis URL")
    async with assembling(settings) as parts:
        driver, link = open_gripper(gripper, settings.home), await parts.link(redis_url, wait=True)
        server = Server(listen.host, listen.grpc("gateway"))
        service = await parts.gateway(link, robot_id, driver, settings.relaxation_address)
        log.info("robot %s has the gripper %s", robot_id, gripper)
        await _run(parts, listen, "gateway", (server, [service]))


def _place(url: str) -> str:
    return urlsplit(url).netloc.rpartition("@")[2]


async def _run(
    parts: Assembly,
    listen: Listen,
    part: str,
    grpc: tuple[Server, list[Service]] | None,
    console_of: tuple[str, str] | None = None,
) -> None:
    """`console_of` is the picker and the tuner that this process's console calls, if it has one."""
    done, probes, serving = asyncio.Event(), Probes(), []
    for ending in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(ending, done.set)
    # A console with TLS faces users, so metrics and probes keep a plain port of their own beside it.
    shared = console_of and not parts.settings.tls and listen.metrics_port is None
    if not shared:
        given = listen.metrics_port if console_of or listen.http_port is None else listen.http_port
        port = parts.stack.enter_context(
            serving_probes(listen.host, listen.web(given, _HTTP_PORTS[part]), probes)
        )
        metrics = f"http://{listen.host}:{port}"
    if grpc:
        await parts.stack.enter_async_context(grpc[0].serving(grpc[1]))
        serving.append(f"gRPC on {grpc[0].address}")
    if console_of:
        port = listen.web(listen.http_port, _HTTP_PORTS[part] if shared else _OWN_CONSOLE_PORT)
        url = await parts.console(listen.host, port, *console_of, probes if shared else None)
        serving.insert(0, f"the console on {url}")
    # Sweeping what the imports made would pause a hold, and frequent sweeps slow every stream.
    gc.freeze()
    gc.set_threshold(20_000)
    log.info("serving %s, metrics on %s/metrics", ", ".join(serving), url if shared else metrics)
    probes.ready = True
    await parts.until(done, probes.beat)
    probes.ready = False
    log.info("finishing the calls in progress")
