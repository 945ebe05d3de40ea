"""The long-running processes: `softgrip serve` and `softgrip gateway`."""

import logging
import re
from urllib.parse import urlsplit

from softgrip.errors import InputError, UnavailableError
from softgrip.rpc.server import Server
from softgrip.settings import LOOPBACK, Settings, is_loopback
from softgrip_app.process import Listen, run_until_ended
from softgrip_app.robot import open_journal, start_gateway, start_uploader
from softgrip_app.wiring import MODEL_SERVICES, SERVICES, Assembly, assembling, drive_gripper
from softgrip_gateway.gateway import Gateway
from softgrip_gateway.servicer import GatewayServicer
from softgrip_picker.placement import NoPlans, OneRobot

log = logging.getLogger(__name__)


async def serve(
    settings: Settings,
    name: str | None,
    listen: Listen,
    redis_url: str | None,
    broker_url: str | None,
    robot_id: str,
    gripper_url: str,
) -> None:
    """One service, or all of them. All of them without Redis also run one robot's gateway."""
    from softgrip_app import placement

    if name not in (None, *SERVICES):
        raise InputError(f"there is no service {name!r}; choose from {', '.join(SERVICES)}")
    if name == "picker" and not redis_url:
        raise InputError("a picker on its own reaches gateways through Redis: give --redis URL")
    if broker_url and redis_url and _place(broker_url) == _place(redis_url):
        raise InputError("jobs need a Redis of their own, so that they can never hold up a stop")
    if name == "console" and listen.port is not None:
        raise InputError("the console has no gRPC port; give --http-port")
    async with assembling(settings) as parts:
        if name == "console":
            backends = settings.picker_address, settings.tuner_address or settings.picker_address
            await run_until_ended(parts, listen, name, None, backends)
            return
        server = parts.server(listen.host, listen.grpc(name or "picker"))
        here = server.address.replace("0.0.0.0", LOOPBACK)
        if name in MODEL_SERVICES or name == "tuner":
            service = parts.tuner(broker_url) if name == "tuner" else parts.model_service(name)
            await run_until_ended(parts, listen, name, (server, [service]))
            return
        link, frames, gateway = await parts.link(redis_url), placement.frame_store(parts), None
        services = [] if name else list(map(parts.model_service, MODEL_SERVICES))
        if not (redis_url or settings.tls):  # with TLS, every robot has credentials and a gateway of its own
            gripper = parts.stack.enter_context(drive_gripper(gripper_url, settings.home))
            journal = open_journal(parts, robot_id, make_room=frames.give_way)
            gateway = await start_gateway(
                parts, link, robot_id, gripper, journal, relaxation=parts.channel(here)
            )
            await _serve_gateway(parts, listen, gateway, gripper_url)
        try:
            resident = robot_id if gateway else None
            services += placement.in_cluster(
                parts, link, frames, here, models_here=not name, resident=resident
            )
        except UnavailableError as error:
            if not (gateway and ((status := gateway.status()).active_pick_id or status.stopped)):
                raise
            log.error("serving only stop and release: %s", error)
            services.append(
                placement.picker(parts, link, NoPlans(str(error)), OneRobot(link, robot_id), frames, here)
            )
            await run_until_ended(parts, listen, "picker", (server, services), ready=lambda: False)
            return
        services += [] if name else [parts.tuner(broker_url)]
        await run_until_ended(
            parts,
            listen,
            "picker",
            (server, services),
            None if name else (here, here),
            ready=lambda: not (gateway and gateway.status().fault),
            started=lambda: gateway and start_uploader(parts, robot_id, gateway.journal, here),
        )


async def serve_on_board(
    settings: Settings, listen: Listen, fleet: str, robot_id: str, gripper_url: str
) -> None:
    from softgrip_app import placement

    if not is_loopback(listen.host):
        raise InputError("on board, the picker serves only its own machine; leave --host out")
    if not re.search(r":\d+$", fleet):
        raise InputError(f"the fleet's address looks like HOST:PORT, not {fleet!r}")
    async with assembling(placement.on_board_settings(settings)) as parts:
        server = parts.server(listen.host, listen.grpc("picker"))
        gateway, services = await placement.on_board(
            parts, server.address, fleet, settings, robot_id, gripper_url
        )
        await _serve_gateway(parts, listen, gateway, gripper_url)
        await run_until_ended(
            parts, listen, "picker", (server, services), ready=lambda: not gateway.status().fault
        )


async def serve_gateway(
    settings: Settings, listen: Listen, redis_url: str | None, robot_id: str, gripper_url: str
) -> None:
    """A thin robot."""
    if not redis_url:
        raise InputError("a gateway takes its commands from Redis: give --redis URL")
    async with assembling(settings) as parts:
        gripper = parts.stack.enter_context(drive_gripper(gripper_url, settings.home))
        link, server = await parts.link(redis_url, wait=True), Server(listen.host, listen.grpc("gateway"))
        journal = open_journal(parts, robot_id)
        uploader = start_uploader(parts, robot_id, journal, settings.picker_address)
        told = "picker_address" in settings.model_fields_set
        gateway = await start_gateway(
            parts,
            link,
            robot_id,
            gripper,
            journal,
            relaxation=parts.channel(settings.relaxation_address),
            on_picker=(lambda address: None) if told else uploader.try_instead,
        )
        _log_gripper(gateway, gripper_url, server.address)
        await run_until_ended(
            parts,
            listen,
            "gateway",
            (server, [GatewayServicer(gateway)]),
            ready=lambda: not gateway.status().fault,
        )


async def _serve_gateway(parts: Assembly, listen: Listen, gateway: Gateway, gripper_url: str) -> None:
    """On a port of its own, which stays on loopback whatever the host."""
    settings = parts.settings
    named = listen.port is None or "gateway_address" in settings.model_fields_set
    local = Server(port=int(settings.gateway_address.rpartition(":")[2]) if named else 0)
    await parts.stack.enter_async_context(local.serving([GatewayServicer(gateway)]))
    _log_gripper(gateway, gripper_url, local.address)


def _log_gripper(gateway: Gateway, url: str, address: str) -> None:
    log.info("robot %s has the gripper %s; its gateway is at %s", gateway.robot_id, url, address)
    if gateway.status().gripper.simulated:
        log.warning("the gripper is simulated, and no real one will move; give --gripper URL for yours")


def _place(url: str) -> str:
    return urlsplit(url).netloc.rpartition("@")[2]
