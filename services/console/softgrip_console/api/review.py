"""Teach a detector: label the frames that are worth it, and train on them."""

import contextlib
import io
from typing import Annotated, Literal

import PIL.Image
from fastapi import APIRouter, Response, UploadFile
from pydantic import Field

from softgrip.auth.access import caller, require_role
from softgrip.crops.looks import DAMAGED_FROM
from softgrip.errors import InputError, NotFoundError
from softgrip.formats.files import read_bytes
from softgrip.formats.frames import MATURITIES
from softgrip.models.learning import fingerprint
from softgrip.storage.label_store import LEAST_FRAMES, LEAST_SHARE
from softgrip.v1 import labels_pb2 as pb
from softgrip.v1.picker_pb2 import PlanRequest, PreviewRequest
from softgrip.v1.tuner_pb2 import JobSpec
from softgrip.v1.vision_pb2 import Frame, Fruit, Image
from softgrip_console.api.jobs import Job, submit
from softgrip_console.backends import Backends, BackendsDep, ask
from softgrip_console.inputs import Name, RequestModel, Text
from softgrip_console.uploads import MULTIPART, scratch
from softgrip_console.views import View, with_fields

router = APIRouter(prefix="/review/{crop}", tags=["Review"])

Meaning = Literal["immature", "semi-mature", "mature", "damaged"]
Share = Annotated[float, Field(ge=LEAST_SHARE, le=1)]

_BY_MATURITY: dict[int, Meaning] = dict(zip(MATURITIES, ("immature", "semi-mature", "mature"), strict=True))
_DRAFT_FROM_SCORE = 0.25  # a wrong box is quicker to remove than a missing one is to draw
_ANY_GRIPPER = "rg2-ft"
_THUMBNAIL_PX = 320
_KEPT_PX = 4096


class Label(RequestModel):
    """In shares of the picture."""

    meaning: Meaning
    centre_x: Share
    centre_y: Share
    width: Share
    height: Share


class Labelling(RequestModel):
    labels: list[Label] = Field(max_length=1000, description="Every fruit in the frame.")
    replacing: Text | None = Field(None, description="Save only while the frame's labels have this revision.")


class Photos(RequestModel):
    photos: list[UploadFile] = Field(max_length=200)


class Lesson(RequestModel):
    steps: int = Field(0, ge=0, le=10**6, description="Default: those of `softgrip vision train`.")
    damage_only: bool = Field(False, description="Teach only which fruit is damaged, which takes seconds.")


@with_fields(pb.ListFramesResponse)
class Frames(View):
    least_to_train: int


class Boxes(View):
    labels: list[Label]
    drafted: bool
    """Whether they are the detector's, because nobody has labelled the frame yet."""
    kept: bool
    revision: str
    """It changes with the saved labels, and is empty while there are none."""


class Kept(View):
    frame_ids: list[str]


class Saved(Kept):
    revision: str


@router.get("")
async def list_frames(backends: BackendsDep, crop: Name) -> Frames:
    """The frames worth labelling, and then those that have been."""
    found = await ask(backends.labels.ListFrames, pb.ListFramesRequest(crop=crop))
    return Frames.of(found, least_to_train=LEAST_FRAMES)


@router.post("/photos")
async def upload_photos(backends: BackendsDep, crop: Name, form: Annotated[Photos, MULTIPART]) -> Kept:
    """Keeps them to be labelled. If one cannot be read, none is kept."""
    require_role(caller.get(), "LabelService/KeepFrame")
    jpegs = {}
    async with scratch() as files:
        for photo in form.photos:
            path = await files.keep(photo)
            try:
                jpeg = await _jpeg(backends, Image(encoded=read_bytes(path)), _KEPT_PX)
            except InputError as error:
                raise InputError(f"{path.name}: {error}") from error
            jpegs[fingerprint(jpeg)] = jpeg
    for frame_id, jpeg in jpegs.items():
        await ask(backends.labels.KeepFrame, pb.KeepFrameRequest(crop=crop, frame_id=frame_id, jpeg=jpeg))
    return Kept(frame_ids=list(jpegs))


@router.get("/frames/{frame_id}")
async def get_labels(backends: BackendsDep, crop: Name, frame_id: Name) -> Boxes:
    found = await _fetch(backends, crop, frame_id)
    if found.HasField("labels"):
        labels = [Label.model_validate(label, from_attributes=True) for label in found.labels.labels]
    else:
        labels = await _draft(backends, crop, found.image)
    drafted = not found.HasField("labels")
    return Boxes(labels=labels, drafted=drafted, kept=found.kept, revision=found.revision)


@router.get(
    "/frames/{frame_id}/picture", response_class=Response, responses={200: {"content": {"image/jpeg": {}}}}
)
async def get_picture(backends: BackendsDep, crop: Name, frame_id: Name, small: bool = False) -> Response:
    found = await _fetch(backends, crop, frame_id)
    jpeg = await _jpeg(backends, found.image, _THUMBNAIL_PX if small else _KEPT_PX)
    return Response(jpeg, media_type="image/jpeg")


@router.post("/frames/{frame_id}")
async def save_labels(backends: BackendsDep, crop: Name, frame_id: Name, labelling: Labelling) -> Saved:
    """From now on the frame is kept, however long frames otherwise are."""
    found = await _fetch(backends, crop, frame_id)
    jpeg = b"" if found.kept else await _jpeg(backends, found.image, _KEPT_PX)
    labels = pb.Labels(labels=[pb.Label(**label.model_dump()) for label in labelling.labels])
    request = pb.KeepFrameRequest(
        crop=crop, frame_id=frame_id, jpeg=jpeg, labels=labels, replacing=labelling.replacing
    )
    saved = await ask(backends.labels.KeepFrame, request)
    return Saved(frame_ids=[frame_id], revision=saved.revision)


@router.delete("/frames/{frame_id}", status_code=204)
async def remove_frame(backends: BackendsDep, crop: Name, frame_id: Name) -> None:
    """Forgets a kept picture and its labels. A robot's frame is listed no more, but stays with its picks."""
    await ask(backends.labels.RemoveFrame, pb.RemoveFrameRequest(crop=crop, frame_id=frame_id))


@router.post("/train")
async def teach(backends: BackendsDep, crop: Name, lesson: Lesson | None = None) -> Job:
    """Starts a job. Its detector is compared on the newest fifth of the frames, and waits to be promoted."""
    packed = await ask(backends.labels.PackFrames, pb.PackFramesRequest(crop=crop))
    spec = JobSpec(
        kind="vision",
        name=packed.detector,
        crop=crop,
        dataset_id=packed.dataset_id,
        data_name=f"{packed.frames} labelled frames",
        credit="The frames were labelled in the console, from the detector's drafts.",
        steps=lesson.steps if lesson else 0,
        damage_only=bool(lesson and lesson.damage_only),
        compare_only=True,
    )
    return await submit(backends, spec)


async def _fetch(backends: Backends, crop: str, frame_id: str) -> pb.GetFrameResponse:
    return await ask(backends.labels.GetFrame, pb.GetFrameRequest(crop=crop, frame_id=frame_id))


async def _jpeg(backends: Backends, image: Image, side_px: int) -> bytes:
    return await backends.lab.drawing.run(lambda: backends.lab.upright_jpeg(image, side_px))


async def _draft(backends: Backends, crop: str, image: Image) -> list[Label]:
    """A new crop has no detector to draft with, and a picture without colour gets no draft either."""
    jpeg = await _jpeg(backends, image, _KEPT_PX)
    size_px = PIL.Image.open(io.BytesIO(jpeg)).size
    plan = PlanRequest(frame=Frame(image=Image(encoded=jpeg), crop=crop, min_score=_DRAFT_FROM_SCORE))
    with contextlib.suppress(NotFoundError, InputError):
        seen = await ask(backends.picker.Preview, PreviewRequest(plan=plan, gripper=_ANY_GRIPPER))
        return [_label_of(pick.fruit, *size_px) for pick in seen.picks]
    return []


def _label_of(fruit: Fruit, width_px: int, height_px: int) -> Label:
    x0, y0, x1, y1 = fruit.box_px
    shares = {
        "centre_x": (x0 + x1) / 2 / width_px,
        "centre_y": (y0 + y1) / 2 / height_px,
        "width": (x1 - x0) / width_px,
        "height": (y1 - y0) / height_px,
    }
    return Label(
        meaning="damaged" if fruit.damage >= DAMAGED_FROM else _BY_MATURITY[fruit.maturity],
        **{name: min(1.0, max(LEAST_SHARE, share)) for name, share in shares.items()},
    )
