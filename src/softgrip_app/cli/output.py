"""Results go to standard output, as a table or as one JSON object. All else goes to standard error."""

import contextlib
import json
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

import typer
from rich import box
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Table

from softgrip.errors import InputError
from softgrip.settings import load_settings
from softgrip.store import ModelStore
from softgrip_app.tables import Section

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
Report = Annotated[Path | None, typer.Option(help="Also write an HTML report here.", dir_okay=False)]


def console(*, stderr: bool = False) -> Console:
    # Without markup, a user's text stays text.
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def show(result: dict[str, Any], as_json: bool, *parts: Section | str) -> None:
    if as_json:
        print(json.dumps(result, allow_nan=False))
        return
    out = console()
    for part in parts:
        if isinstance(part, str):
            out.print(part, soft_wrap=True)
            continue
        table = Table(
            title=part.title, box=box.SIMPLE_HEAD, title_justify="left", pad_edge=False, padding=(0, 1, 0, 0)
        )
        for header, numeric in zip(part.headers, part.numeric, strict=True):
            table.add_column(header, justify="right" if numeric else "left", overflow="fold")
        for row in part.cells:
            table.add_row(*row)
        out.print(table)


def note(text: str) -> None:
    console(stderr=True).print(text, soft_wrap=True)


@contextlib.contextmanager
def progress(title: str, total: int) -> Iterator[Callable[[int, float], None]]:
    """Gives a function to call with each step and its loss. A log file gets a line now and then."""
    terminal = console(stderr=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=terminal, disable=not terminal.is_terminal, transient=True) as bar:
        task = bar.add_task(title, total=total)

        def report(step: int, loss: float) -> None:
            bar.update(task, completed=step, description=f"{title}, loss {loss:.3f}")
            if not terminal.is_terminal and step % math.ceil(total / 20) == 0:
                note(f"{title}: step {step} of {total}, loss {loss:.3f}")

        yield report


def numbers(option: str, text: str, count: int | None = None) -> list[float]:
    """A comma-separated option."""
    try:
        values = [float(part) for part in text.split(",")]
    except ValueError:
        values = []
    if not values or len(values) != (count or len(values)):
        raise InputError(f"{option} takes {count or 'some'} numbers with commas between, not {text!r}")
    return values


def model_store() -> ModelStore:
    return ModelStore(load_settings().models)
