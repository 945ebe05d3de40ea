"""`softgrip models ...`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from softgrip.errors import RefusedError
from softgrip.settings import load_settings
from softgrip.v1.tuner_pb2 import ExportOptions, JobSpec
from softgrip_app import tables
from softgrip_app.cli.output import Json, model_store, show
from softgrip_app.cli.reading import Columns, Sheet, Skip, mapping, table_options
from softgrip_app.cli.relaxation import Specimen

if TYPE_CHECKING:
    from softgrip.models.store import ModelStore

app = typer.Typer(help="The versions of each model, and which is in use.", no_args_is_help=True)

Ref = Annotated[str, typer.Argument(help="KIND/NAME, or KIND/NAME@VERSION.")]


@app.command("list")
def list_models(as_json: Json = False) -> None:
    """Every version, oldest first."""
    from softgrip.models.store import KINDS

    store = model_store()
    rows = [
        {"kind": kind, "name": name, "version": version, "active": version == active}
        for kind in KINDS
        for name, versions in sorted(store.versions(kind).items())
        for active in [store.resolve(kind, name)[1]]
        for version in versions
    ]
    listed = [
        {"ref": "{kind}/{name}@{version}".format(**row), "use": "in use" if row["active"] else ""}
        for row in rows
    ]
    show({"models": rows}, as_json, tables.section("", listed, ("Model", "ref", ""), ("", "use", "")))


@app.command("show")
def show_model(ref: Ref, as_json: Json = False) -> None:
    """A version's card."""
    store = model_store()
    model = store.load(*_split(store, ref))
    result = {
        "model": model.ref,
        "active": store.is_active(model),
        **model.manifest.model_dump(),
        "card": model.card,
    }
    show(result, as_json, f"{model.ref}{', in use' * store.is_active(model)}\n", model.card)


@app.command()
def promote(
    ref: Ref,
    data: Annotated[Path, typer.Argument(help="A table or folder of the kind that the model learns from.")],
    columns: Columns = None,
    sheet: Sheet = "",
    skip_bad_rows: Skip = False,
    specimen: Specimen = "",
    as_json: Json = False,
) -> None:
    """Put a version (default: the newest) to use, unless it is less safe or less accurate on DATA."""
    from softgrip.models.learning import Task
    from softgrip_app.training.catalogue import CATALOGUE
    from softgrip_tuner.promotion import review

    store = model_store()
    kind, name = _split(store, ref)
    if "@" not in name:
        name = f"{store.resolve(kind, name)[0]}@{store.versions(kind)[name][-1]}"
    candidate = store.load(kind, name)
    spec = JobSpec(
        table=table_options("", columns, "", skip_bad_rows, sheet),
        exports=ExportOptions(specimen=specimen, columns=mapping(columns), sheet=sheet),
    )
    verdict = review(
        Task(spec, data, store, load_settings().home), candidate, CATALOGUE.judge, promote=True
    ).note
    if not store.is_active(candidate):
        raise RefusedError(verdict)
    show({"model": candidate.ref, "note": verdict}, as_json, verdict)


@app.command()
def rollback(ref: Annotated[str, typer.Argument(help="KIND/NAME.")], as_json: Json = False) -> None:
    """Go back to the version that was in use before."""
    store = model_store()
    kind, name = _split(store, ref)
    model = store.roll_back(kind, name.partition("@")[0])
    show({"model": model.ref}, as_json, f"{model.ref} is in use again.")


def _split(store: "ModelStore", ref: str) -> tuple[str, str]:
    """The kind can be left out where the name leaves no doubt."""
    from softgrip.models.store import KINDS, split_ref

    kinds = [] if "/" in ref else [each for each in KINDS if ref.partition("@")[0] in store.names(each)]
    return (kinds[0], ref) if len(kinds) == 1 else split_ref(ref)
