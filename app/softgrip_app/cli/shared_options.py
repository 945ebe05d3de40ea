"""Lets many commands take one set of options, and get one value built from them."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

Command = Callable[..., None]


def with_options(
    command: Command, shared: Mapping[str, inspect.Parameter], build: Callable[..., Any]
) -> Command:
    """Show Typer the `shared` options in place of the command's first parameter, which gets `build`'s."""
    own = list(inspect.signature(command).parameters.values())[1:]
    parameters = sorted([*shared.values(), *own], key=lambda each: each.default is not each.empty)

    @functools.wraps(command)
    def run(**options: Any) -> None:
        command(build(**{name: options.pop(name) for name in shared}), **options)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
