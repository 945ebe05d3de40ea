"""`softgrip ros`."""

import importlib.util
from typing import Annotated

import typer

from softgrip import Client
from softgrip.errors import InputError
from softgrip_app.cli.picking import Robot

app = typer.Typer()


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def ros(
    context: typer.Context,
    picker: Annotated[str | None, typer.Option(help="Default: the bundle's.", metavar="HOST:PORT")] = None,
    robot_id: Robot = None,
) -> None:
    """Run as a ROS 2 node, for Jazzy and later. Parameters follow --ros-args, as for any node."""
    if not importlib.util.find_spec("rclpy"):
        raise InputError(
            "this command needs rclpy: source ROS 2's setup.bash (Jazzy or later), "
            "and install softgrip for the same Python"
        )
    from softgrip_ros.node import run

    with Client(robot_id, picker) as robot:
        run(robot, context.args)
