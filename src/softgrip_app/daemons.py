"""The long-running processes: `softgrip serve` and `softgrip gateway`."""

import asyncio
import gc
import logging
import signal
from typing import NamedTuple
from urllib.parse import urlsplit

from softgrip.errors import InputError
from softgrip.rpc.probes import serving_probes
from softgrip.rpc.server import Server, Service
from softgrip.settings import LOOPBACK, PORTS, Settings
from softgrip_app.wiring import MODEL_SERVICES, SERVICES, Assembly, assembling, open_gripper

log = logging.getLogger(__name__)

_METRICS_OFFSET = -41000  # gRPC on 50051, metrics on 9051


class Listen(NamedTuple):
    host: str
    port: int | None
    http_port: int | None

    def ports(self, part: str) -> tuple[int, int]:
        """A process moved off its usual port takes any free one for metrics, unless told which."""
        usual = PORTS[part] + _METRICS_OFFSET if self.port is None else 0
        return (
            PORTS[part] if self.port is None else self.port,
            usual if self.http_port is None else self.http_port,
        )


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
    port, http_port = listen.ports(name or "picker")
    async with assembling(settings) as parts:
        server = parts.server(listen.host, port)
        if name is None:
            link, here = await parts.link(redis_url), server.address.replace("0.0.0.0", LOOPBACK)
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
        await _run(parts, server, services, listen.host, http_port)


async def gateway(
    settings: Settings, listen: Listen, redis_url: str | None, robot_id: str, gripper: str
) -> None:
    if not redis_url:
        raise InputError("a gateway takes its commands from Redis: give --redis URL")
    port, http_port = listen.ports("gateway")
    async with assembling(settings) as parts:
        driver, link = open_gripper(gripper, settings.home), await parts.link(redis_url, wait=True)
        server = Server(listen.host, port)
        service = await parts.gateway(link, robot_id, driver, settings.relaxation_address)
        log.info("robot %s has the gripper %s", robot_id, gripper)
        await _run(parts, server, [service], listen.host, http_port)


def _place(url: str) -> str:
    return urlsplit(url).netloc.rpartition("@")[2]


async def _run(parts: Assembly, server: Server, services: list[Service], host: str, http_port: int) -> None:
    done = asyncio.Event()
    for ending in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(ending, done.set)
    # Sweeping what the imports made would pause a hold, and frequent sweeps slow every stream.
    gc.freeze()
    gc.set_threshold(20_000)
    with serving_probes(host, http_port) as probes:
        async with server.serving(services):
            log.info("serving gRPC on %s, metrics on http://%s:%d/metrics", server.address, host, probes.port)
            probes.ready = True
            await parts.until(done, probes.beat)
            probes.ready = False
            log.info("finishing the calls in progress")
