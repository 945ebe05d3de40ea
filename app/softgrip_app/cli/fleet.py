"""`softgrip fleet ...`: robots, through a picker."""

from typing import Annotated

import typer

from softgrip import Client
from softgrip.errors import SoftgripError
from softgrip.rpc.channel import calling, open_channel
from softgrip.settings import load_settings
from softgrip.v1.fleet_pb2 import ConfigurePermitRequest
from softgrip.v1.fleet_pb2_grpc import FleetServiceStub
from softgrip.v1.vision_pb2 import Frame
from softgrip_app import tables
from softgrip_app.cli.output import Json, Report, show
from softgrip_app.harvest import describe_pick

app = typer.Typer(
    help="Stop and reset robots, and read their records, through a picker.", no_args_is_help=True
)

Picker = Annotated[str | None, typer.Option(metavar="HOST:PORT")]


@app.command()
def stop(
    robots: Annotated[list[str] | None, typer.Argument(help="Default: all of them.")] = None,
    picker: Picker = None,
    wait_s: float = 5.0,
    as_json: Json = False,
) -> None:
    """Stop robots. Exits 1 if one has not confirmed; its stop is repeated until it does."""
    stopped: list[str] = []
    unconfirmed: list[str] = []
    for robot_id in robots or []:
        with Client(robot_id, picker) as robot:
            try:
                robot.stop()
                stopped.append(robot_id)
            except SoftgripError:
                unconfirmed.append(robot_id)
    if not robots:
        with Client(address=picker) as anyone:
            answer = anyone.stop_fleet(wait_s)
        stopped, unconfirmed = list(answer.stopped), list(answer.unconfirmed)
    lines = [f"Stopped: {', '.join(stopped) or 'none'}.", *(f"NOT CONFIRMED: {name}" for name in unconfirmed)]
    show({"stopped": stopped, "unconfirmed": unconfirmed}, as_json, *lines)
    raise typer.Exit(1 if unconfirmed else 0)


@app.command()
def reset(robots: list[str], picker: Picker = None, as_json: Json = False) -> None:
    """Clear the stop of each named robot."""
    for robot_id in robots:
        with Client(robot_id, picker) as robot:
            robot.reset(robot.status().stop_id)
    show({"reset": robots}, as_json, f"Reset: {', '.join(robots)}.")


@app.command()
def permit(
    minutes: Annotated[float | None, typer.Argument(help="Default: only show it.")] = None,
    picker: Picker = None,
    as_json: Json = False,
) -> None:
    """How long an on-board robot goes on picking out of contact, and so how late a stop can reach it."""
    settings = load_settings()
    address = picker or settings.picker_address
    request = ConfigurePermitRequest(duration_s=None if minutes is None else 60 * minutes)
    with open_channel(address, settings) as channel, calling(f"the picker at {address}"):
        duration_s = FleetServiceStub(channel).ConfigurePermit(request, timeout=10).duration_s
    show(
        {"permit_s": duration_s},
        as_json,
        f"A permit lasts {duration_s / 60:g} min from a robot's last contact.",
    )


@app.command()
def record(pick_id: str, picker: Picker = None, report: Report = None, as_json: Json = False) -> None:
    """The record of one pick. Its report has the force curve, and the picture while that is kept."""
    with Client(address=picker) as anyone:
        found = anyone.get_record(pick_id, with_image=bool(report))
    row, robot_id = describe_pick(found.pick), found.pick.robot_id
    summary = (
        f"Pick {pick_id} of {robot_id}{', simulated' if found.pick.simulated else ''}. {row['detail'] or ''}"
    )
    if report:
        from softgrip_app.reports.picks import write_picks

        write_picks(
            report, Frame(image=found.image) if found.HasField("image") else None, [found.pick], summary
        )
    show({"robot_id": robot_id, **row}, as_json, tables.picks([row]), summary)
