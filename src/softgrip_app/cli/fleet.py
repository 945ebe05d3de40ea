"""`softgrip fleet ...`: robots, through a picker."""

from typing import Annotated

import typer

from softgrip import Client
from softgrip.errors import SoftgripError
from softgrip_app.cli.output import Json, show

app = typer.Typer(help="Stop and reset robots through a picker.", no_args_is_help=True)

Picker = Annotated[str | None, typer.Option(metavar="HOST:PORT")]


@app.command()
def stop(
    robots: Annotated[list[str] | None, typer.Argument(help="Default: all of them.")] = None,
    picker: Picker = None,
    wait_s: float = 5.0,
    as_json: Json = False,
) -> None:
    """Stop robots. Exits 1 if one has not confirmed; a stop of all is repeated until it does."""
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
        with Client("", picker) as anyone:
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
