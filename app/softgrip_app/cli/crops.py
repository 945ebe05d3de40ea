"""`softgrip crops ...`."""

from pathlib import Path
from typing import Annotated

import typer

from softgrip_app import tables
from softgrip_app.cli.output import Json, crop_store, model_store, show

app = typer.Typer(help="Crops, and the version of each that is in use.", no_args_is_help=True)


@app.command("list")
def list_crops(as_json: Json = False) -> None:
    """Each crop with its version, and the file that overrides the store, if one does."""
    crops = crop_store()
    files = {name: str(path) for name, path in crops.own_files().items()}
    rows = [{"name": n, "version": crops.version(n).version, "file": files.get(n)} for n in crops.names()]
    columns = ("Crop", "name", ""), ("Version", "version", ""), ("File", "file", "")
    show({"crops": rows}, as_json, tables.section("", rows, *columns))


@app.command("show")
def show_crop(name: str) -> None:
    """Print the crop file in use."""
    print(crop_store().version(name).card, end="")


@app.command()
def publish(
    file: Annotated[Path, typer.Argument(help="A crop file, or /dev/stdin.")],
    name: Annotated[str, typer.Option(help="Default: the file's name.")] = "",
    as_json: Json = False,
) -> None:
    """Store a crop file as a new version, for every service and robot of the fleet."""
    version = crop_store().publish(name or file.stem, file)
    show({"crop": version.ref}, as_json, _in_use(version.name, version.version))


@app.command()
def rollback(name: str, as_json: Json = False) -> None:
    """Go back to the version that was published before."""
    from softgrip.models.crops import KIND

    version = model_store().roll_back(KIND, name.lower())
    show({"crop": version.ref}, as_json, _in_use(version.name, version.version))


def _in_use(name: str, version: str) -> str:
    crops = crop_store()
    if crops.version(name).version == version:
        return f"{name} {version} is in use."
    return f"{name} {version} is stored, but {crops.own_files()[name]} overrides it on this machine."
