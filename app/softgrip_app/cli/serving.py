"""`softgrip serve` and `softgrip gateway`, and the commands for a person at the robot."""

import asyncio
import logging
from typing import Annotated

import typer
from google.protobuf.json_format import MessageToDict

from softgrip.errors import RefusedError
from softgrip.rpc.channel import calling, open_channel
from softgrip.settings import LOOPBACK, PORTS, Settings, load_settings, reveal
from softgrip.v1.command_pb2 import Command, GatewayStatus, Signal
from softgrip.v1.gateway_pb2 import OverrideRequest
from softgrip.v1.gateway_pb2_grpc import GatewayServiceStub
from softgrip_app.cli.output import Json, show
from softgrip_app.cli.picking import Redis, Robot

app = typer.Typer()

Port = Annotated[int | None, typer.Option(min=0, max=65535, help="For gRPC; 0 takes any free one.")]
HttpPort = Annotated[int | None, typer.Option(min=0, max=65535, help="For Prometheus metrics.")]
Gripper = Annotated[str, typer.Option(metavar="URL")]
Address = Annotated[str, typer.Option("--gateway", metavar="HOST:PORT")]

_GATEWAY = f"{LOOPBACK}:{PORTS['gateway']}"
_AT_THE_ROBOT = "At the robot, without a network"


@app.command()
def serve(
    service: Annotated[
        str | None, typer.Argument(help="vision, hardness, relaxation, picker, tuner or console.")
    ] = None,
    host: str = LOOPBACK,
    port: Port = None,
    http_port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="For the console, metrics and probes.")
    ] = None,
    metrics_port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="For metrics and probes, beside a console with TLS.")
    ] = None,
    redis: Redis = None,
    broker: Annotated[
        str | None, typer.Option(help="Queue jobs for workers on this Redis.", metavar="URL")
    ] = None,
    robot_id: Robot = None,
    gripper: Gripper = "sim:rg2-ft",
) -> None:
    """Serve one service, or all of them with the console. All without Redis include a robot's gateway."""
    from softgrip_app import daemons

    settings, listen = _start_logging(), daemons.Listen(host, port, http_port, metrics_port)
    asyncio.run(
        daemons.serve(
            settings,
            service,
            listen,
            redis or reveal(settings.redis_url),
            broker or reveal(settings.broker_url),
            robot_id or settings.robot,
            gripper,
        )
    )


@app.command()
def gateway(
    robot_id: Robot = None,
    gripper: Gripper = "sim:rg2-ft",
    redis: Redis = None,
    port: Port = None,
    http_port: HttpPort = None,
) -> None:
    """Drive one robot's gripper. Its own port is always on loopback."""
    from softgrip_app import daemons

    settings, listen = _start_logging(), daemons.Listen(LOOPBACK, port, http_port)
    asyncio.run(
        daemons.gateway(
            settings, listen, redis or reveal(settings.redis_url), robot_id or settings.robot, gripper
        )
    )


@app.command(rich_help_panel=_AT_THE_ROBOT)
def status(address: Address = _GATEWAY, as_json: Json = False) -> None:
    """Say how the gateway is."""
    _show(_override(address, Command(status=Signal())), as_json)


@app.command(rich_help_panel=_AT_THE_ROBOT)
def stop(address: Address = _GATEWAY, as_json: Json = False) -> None:
    """Halt the fingers, and refuse grips until `softgrip reset`."""
    _show(_override(address, Command(stop=Signal())), as_json)


@app.command(rich_help_panel=_AT_THE_ROBOT)
def reset(address: Address = _GATEWAY, as_json: Json = False) -> None:
    """Clear a stop."""
    stop_id = _override(address, Command(status=Signal())).stop_id
    _show(_override(address, Command(reset_stop_id=stop_id)), as_json)


@app.command(rich_help_panel=_AT_THE_ROBOT)
def release(address: Address = _GATEWAY, as_json: Json = False) -> None:
    """Let go of the fruit, even while stopped."""
    _show(_override(address, Command(release=Signal())), as_json)


def _override(address: str, command: Command) -> GatewayStatus:
    with open_channel(address) as channel, calling(f"the gateway at {address}"):
        reply = GatewayServiceStub(channel).Override(OverrideRequest(command=command), timeout=20).reply
    if reply.refusal:
        raise RefusedError(reply.detail)
    return reply.status


def _show(state: GatewayStatus, as_json: bool) -> None:
    result = MessageToDict(state, always_print_fields_with_no_presence=True, preserving_proto_field_name=True)
    fingers = (
        f"pick {state.active_pick_id} is not released" if state.active_pick_id else "the fingers are free"
    )
    alarm = [f"Alarm: {state.alarm}"] if state.alarm else []
    show(result, as_json, f"{'Stopped' if state.stopped else 'Running'}; {fingers}.", *alarm)


def _start_logging() -> Settings:
    for package in ("softgrip", "softgrip_app", "softgrip_gateway", "softgrip_picker", "softgrip_relaxation"):
        logging.getLogger(package).setLevel(logging.INFO)
    return load_settings()
