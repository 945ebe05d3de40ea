"""The versions of each model, and going back to an earlier one. Promotion is a job."""

from typing import Literal

from fastapi import APIRouter
from markdown_it import MarkdownIt

from softgrip.v1 import tuner_pb2 as pb
from softgrip_console.backends import BackendsDep, ask
from softgrip_console.messages import Name, Ref, RequestModel, View

router = APIRouter(tags=["Models"])

# A card quotes users' text, so it gets no links, pictures or HTML.
_CARDS = MarkdownIt("zero").enable(["heading", "table", "list", "backticks"])


class Versions(View):
    kind: str
    name: str
    versions: list[str]
    """Oldest first."""
    active_version: str
    previous_version: str
    """What a rollback would put to use; empty if there is none."""


class Models(View):
    models: list[Versions]


class Card(View):
    model: str
    active: bool
    card: str
    """In Markdown."""
    card_html: str


class Version(RequestModel):
    model: Ref


@router.get("/models")
async def list_models(backends: BackendsDep) -> Models:
    return Models.of(await ask(backends.tuner.ListModels, pb.ListModelsRequest()))


@router.get("/models/{kind}/{name}/{version}")
async def get_model(
    backends: BackendsDep,
    kind: Literal["vision", "hardness", "relaxation", "colour"],
    name: Name,
    version: Name,
) -> Card:
    found = await ask(backends.tuner.GetModel, pb.GetModelRequest(model=f"{kind}/{name}@{version}"))
    return Card.of(found, card_html=_CARDS.render(found.card))


@router.post("/models/rollback")
async def roll_back_model(backends: BackendsDep, active: Version) -> Version:
    """Name the version in use, so that a repeated request cannot go back twice. Gives its successor."""
    return Version(
        model=(await ask(backends.tuner.RollBackModel, pb.RollBackModelRequest(model=active.model))).model
    )
