"""`softgrip serve` and `softgrip gateway`."""

import asyncio
import logging
from typing import Annotated

import typer

from softgrip.errors import InputError
from softgrip.settings import LOOPBACK, Settings, load_settings, reveal
from softgrip_app.cli.picking import Redis, Robot
from softgrip_app.process import Listen

app = typer.Typer()

Port = Annotated[int | None, typer.Option(min=0, max=65535, help="For gRPC; 0 takes any free one.")]
HttpPort = Annotated[int | None, typer.Option(min=0, max=65535, help="For Prometheus metrics.")]
Gripper = Annotated[
    str, typer.Option(metavar="URL", help="Such as rg2-ft://HOST:502, or sim:rg2-ft to simulate.")
]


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
    fleet: Annotated[
        str | None, typer.Option(help="Pick on board, for the fleet with this picker.", metavar="HOST:PORT")
    ] = None,
) -> None:
    """Serve one service, or all of them with the console. All without Redis include a robot's gateway."""
    from softgrip_app import daemons

    settings, listen = _start_logging(), Listen(host, port, http_port, metrics_port)
    if fleet and (service or redis or broker):
        raise InputError("--fleet runs one whole robot; it takes no service, --redis or --broker")
    if not service and (fleet := fleet or settings.fleet_address):
        asyncio.run(daemons.serve_on_board(settings, listen, fleet, robot_id or settings.robot, gripper))
        return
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
    gripper: Gripper,
    robot_id: Robot = None,
    redis: Redis = None,
    port: Port = None,
    http_port: HttpPort = None,
) -> None:
    """Drive a thin robot's gripper. Its own port is always on loopback."""
    from softgrip_app import daemons

    settings, listen = _start_logging(), Listen(LOOPBACK, port, http_port)
    asyncio.run(
        daemons.serve_gateway(
            settings, listen, redis or reveal(settings.redis_url), robot_id or settings.robot, gripper
        )
    )


def _start_logging() -> Settings:
    for part in ("", "_app", "_gateway", "_picker", "_records", "_relaxation"):
        logging.getLogger(f"softgrip{part}").setLevel(logging.INFO)
    return load_settings()
