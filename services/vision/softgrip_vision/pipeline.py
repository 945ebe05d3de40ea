"""The whole of vision for one frame, with no transport around it."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from softgrip.crops import Crop
from softgrip.errors import InputError, NotFoundError, require_between
from softgrip.formats.frames import MATURITIES
from softgrip.models.crops import CropStore
from softgrip.models.loaded import LoadedModels
from softgrip.models.onnx_session import ONE_CORE, Runtime
from softgrip.models.store import ModelStore
from softgrip.v1 import vision_pb2 as pb
from softgrip_vision.colour.light import NEUTRAL, light_of
from softgrip_vision.detecting.detector import DEFAULT_MIN_SCORE, MAX_FRUIT, Detector
from softgrip_vision.frames.boxes import Detections, Floats, Sightings, from_centres
from softgrip_vision.frames.images import Rgb, colour_of, memory_for
from softgrip_vision.frames.scale import Scale, scale_of
from softgrip_vision.grasping.planning import GraspPlanner
from softgrip_vision.measuring.measure import measure
from softgrip_vision.soundness.head import Head
from softgrip_vision.tracking.places import places_of

_BLANK_LEVELS = 10  # a frame that varies less shows nothing, in colour or not
_FIRST_SIGHT = pb.TrackedFruit(alone=pb.Fruit())  # measured in this frame, with no earlier grasp


class MeasuredFrame(NamedTuple):
    """A decoded frame and the fruit in it."""

    rgb: Rgb
    scale: Scale
    crop: Crop
    fruits: list[pb.Fruit]
    model: str
    head: Head | None = None  # a user's own boxes are trusted, and get no second look

    def look_again(self, fruits: Sequence[pb.Fruit]) -> None:
        if self.head:
            self.head.judge(self.rgb, fruits)

    def plan_grasps(
        self, request: pb.MeasureRequest | pb.TrackRequest, tracked: Sequence[pb.TrackedFruit] = ()
    ) -> pb.Findings:
        """Only depth shows what is in the way. A stream's frame has one of `tracked` for each fruit."""
        planner = GraspPlanner(request.frame, request.capture, request.grasping, self.crop)
        wanted = {
            i: tracked[i] if tracked else _FIRST_SIGHT
            for i, fruit in enumerate(self.fruits)
            if fruit.centre_mm
            and (request.grasp_unripe or fruit.maturity == pb.MATURITY_MATURE)
            and not (tracked and tracked[i].passed_over)
        }
        if not self.scale.lens or self.scale.depth_mm is None:
            return pb.Findings()
        questions = request.questions if isinstance(request, pb.TrackRequest) else pb.Questions()
        return planner.plan(self.fruits, (self.rgb, self.scale.depth_mm, self.scale.lens), wanted, questions)


class DetectedFrame(NamedTuple):
    """A decoded frame whose fruit have been found, and not yet measured."""

    view: MeasuredFrame  # with no fruit
    found: Sightings
    recoloured: Crop  # with the colours that its detector has learnt
    light: Floats

    def measured(self, without: Sequence[int] = ()) -> MeasuredFrame:
        """In the order in which they were found, `without` the detections of those numbers."""
        chosen = self.found[np.delete(np.arange(len(self.found)), list(without))]
        fruits = measure(self.view.rgb, chosen, self.recoloured, self.view.scale, self.light)
        return self.view._replace(fruits=fruits)


class VisionPipeline:
    """Keeps the loaded detectors, and turns a frame into measured fruit."""

    def __init__(self, store: ModelStore, home: Path | None = None, runtime: Runtime = ONE_CORE) -> None:
        runtime.provider_list()  # a wrong one fails at the start, not at the first frame
        self._crops = CropStore(store, home)
        self._detectors = LoadedModels(store, "vision", lambda m: Detector.of(m.files, runtime))

    def measure(self, frame: pb.Frame) -> pb.MeasureResponse:
        return self.answer(pb.MeasureRequest(frame=frame))

    def answer(self, request: pb.MeasureRequest) -> pb.MeasureResponse:
        with memory_for(request.frame.image):
            view = self.see(request.frame, unripe_too=request.grasp_unripe)
            view.plan_grasps(request)
        places = places_of(view.fruits, request.capture, request.earlier)
        return pb.MeasureResponse(fruits=view.fruits, model=view.model, places=places)

    def see(self, frame: pb.Frame, *, unripe_too: bool = False) -> MeasuredFrame:
        """Only fruit that might be picked is worth the second look."""
        view = self.detect(frame).measured()
        view.look_again(
            [fruit for fruit in view.fruits if unripe_too or fruit.maturity == pb.MATURITY_MATURE]
        )
        return view

    def detect(self, frame: pb.Frame) -> DetectedFrame:
        crop = self._crops.get(frame.crop)
        min_score = frame.min_score if frame.HasField("min_score") else None
        require_between("the least score", min_score or 0, 0, 1)
        picture = colour_of(frame.image)
        rgb = picture.rgb
        view = MeasuredFrame(rgb, scale_of(frame, picture), crop, fruits=[], model="")
        if frame.HasField("boxes"):
            given = _given(frame.boxes, rgb)
            found = Sightings.plain(given[given.scores >= (min_score or 0)])
            return DetectedFrame(view, found, crop, NEUTRAL)
        model, detector = self.detector(frame.detector, crop)
        found = detector.detect(rgb, DEFAULT_MIN_SCORE if min_score is None else min_score)
        if _is_grey(rgb) and (len(found) or rgb[::4, ::4].std() > _BLANK_LEVELS):
            raise InputError("the image has no colour, so ripeness cannot be judged")
        recoloured = detector.decoding.recoloured(crop)
        view = view._replace(model=model, head=detector.head_for(crop))
        return DetectedFrame(view, found, recoloured, light_of(rgb, found))

    def detector(self, name: str, crop: Crop) -> tuple[str, Detector]:
        """The named detector, or else the crop's own, and its version."""
        try:
            model, detector = self._detectors.get(name or crop.detector)
        except NotFoundError as error:
            if name:
                raise
            advice = f"train one with `softgrip vision train PHOTOS --crop {crop.name}`, or give --boxes"
            raise NotFoundError(f"{crop.name} has no detector yet: {advice}") from error
        trained_for = model.manifest.config["crop"]
        borrowed = model.name == crop.detector.partition("@")[0] and "detector" in crop.borrowed
        if trained_for != crop.name and not borrowed:
            raise InputError(f"detector {name or crop.detector!r} finds {trained_for}, not {crop.name}")
        return model.ref, detector


def _is_grey(rgb: Rgb) -> bool:
    red, green, blue = rgb[::4, ::4].transpose(2, 0, 1)
    return np.array_equal(red, green) and np.array_equal(green, blue)


def _given(boxes: pb.Boxes, rgb: Rgb) -> Detections:
    if len(boxes.boxes) > MAX_FRUIT:
        raise InputError(f"{len(boxes.boxes)} boxes are too many: the limit is {MAX_FRUIT}")
    rows = np.reshape(
        [
            (b.centre_x, b.centre_y, b.width, b.height, b.score if b.HasField("score") else 1)
            for b in boxes.boxes
        ],
        (-1, 5),
    ).astype(float)
    for number, (box, row) in enumerate(zip(boxes.boxes, rows, strict=True), start=1):
        if box.maturity not in MATURITIES or not ((row >= 0) & (row <= 1)).all():
            raise InputError(f"box {number} needs a maturity, and numbers from 0 to 1")
        if (row[2:4] * rgb.shape[1::-1]).min() < 1:
            raise InputError(f"box {number} is less than a pixel across")
    maturity = np.array([MATURITIES.index(box.maturity) for box in boxes.boxes], int)
    return Detections(from_centres(rows[:, :4], *rgb.shape[1::-1]), maturity, rows[:, 4])
