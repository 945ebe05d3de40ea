"""Try a photo or an instrument's export. Nothing moves, and nothing is stored."""

import asyncio
import base64
from typing import Annotated, Literal

from fastapi import APIRouter, UploadFile
from pydantic import Field

from softgrip.crops import DEFAULT_CROP
from softgrip.formats.frames import load_frame
from softgrip.v1 import picker_pb2 as pb
from softgrip_console.backends import BackendsDep, ask
from softgrip_console.explain import Step, explain
from softgrip_console.messages import Name, RequestModel, Text, View, fields
from softgrip_console.uploads import MAX_TABLE_BYTES, MULTIPART, scratch

router = APIRouter(prefix="/try", tags=["Try it"])


class Photo(RequestModel):
    """The scales are those of `softgrip measure`. Give at most one."""

    photo: UploadFile
    crop: Name = DEFAULT_CROP
    gripper: Name = "rg2-ft"
    policy: Literal["gentle", "firm"] = "gentle"
    hardness_model: Text = Field("", description="NAME or NAME@VERSION. Default: the crop's.")
    mm_per_px: float | None = None
    marker_mm: float | None = None
    distance_mm: float | None = None
    depth_scale_mm: float | None = None
    camera: UploadFile | None = None
    depth: UploadFile | None = None
    boxes: UploadFile | None = None


class Plan(View):
    outcome: str
    """Planned, or refused."""
    reason: str | None
    detail: str
    maturity: str | None
    why: list[Step]


class Planned(View):
    fruits: list[Plan]
    """In the order of their numbers in the picture."""
    models: list[str]
    annotated_jpeg_base64: str


class Export(RequestModel):
    export: UploadFile
    crop: Name = Field("tomato", description="Gives Poisson's ratio.")
    diameter_mm: float | None = Field(None, description="To turn force into stress.")
    time_unit: Text = Field("", description="For a file that does not say.")
    force_unit: Text = ""
    travel_unit: Text = ""


class Curve(View):
    time_s: list[float]
    force_n: list[float]


class Band(Curve):
    low_n: list[float]
    high_n: list[float]


class Fit(View):
    model: str
    parameters: dict[str, float]
    sd: dict[str, float | None]
    rmse_n: float
    curve: Curve


class Examined(View):
    name: str
    measured: Curve
    """Thinned for drawing."""
    peak_force_n: float
    hold_start_s: float | None
    """None if the probe never stays still under load."""
    hold_s: float | None
    fits: list[Fit]
    forecast: Band | None
    """From the last row, with its 90 % interval. None if nothing is being pressed there."""


class Tests(View):
    tests: list[Examined]


@router.post("/photo")
async def try_photo(backends: BackendsDep, form: Annotated[Photo, MULTIPART]) -> Planned:
    """What a robot with this gripper would be told."""
    async with scratch() as files:
        options = form.model_dump(include={"crop", "mm_per_px", "marker_mm", "distance_mm", "depth_scale_mm"})
        for name in ("camera", "depth", "boxes"):
            if upload := getattr(form, name):
                options[name] = await files.keep(upload)
        frame = await asyncio.to_thread(load_frame, await files.keep(form.photo), **options)
    policy = pb.POLICY_FIRM if form.policy == "firm" else pb.POLICY_GENTLE
    plan = pb.PlanRequest(frame=frame, policy=policy, hardness_model=form.hardness_model)
    picks = (await ask(backends.picker.Preview, pb.PreviewRequest(plan=plan, gripper=form.gripper))).picks
    jpeg = await backends.lab.drawing.run(
        lambda: backends.lab.annotated_jpeg(frame.image, [p.fruit for p in picks])
    )
    return Planned(
        fruits=[Plan.of(p.fruit, p.result, outcome=fields(p.result)["state"], why=explain(p)) for p in picks],
        models=sorted({model for pick in picks for model in pick.models}),
        annotated_jpeg_base64=base64.b64encode(jpeg).decode(),
    )


@router.post("/export")
async def try_export(backends: BackendsDep, form: Annotated[Export, MULTIPART]) -> Tests:
    """Maxwell and Caputo fits to each test's hold, and the force ahead of its last row."""
    units = {"time": form.time_unit, "force": form.force_unit, "travel": form.travel_unit}
    async with scratch() as files:
        path = await files.keep(form.export, MAX_TABLE_BYTES)
        tests = await backends.lab.reading.run(
            lambda: backends.lab.examine(path, units, form.diameter_mm, form.crop)
        )
    return Tests(tests=list(map(Examined.model_validate, tests)))
