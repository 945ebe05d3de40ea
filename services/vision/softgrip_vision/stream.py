"""One camera's stream, from frames to fruit with identities and grasps."""

import copy
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from softgrip.errors import InputError
from softgrip.v1 import vision_pb2 as pb
from softgrip_vision.colour.cielab import to_lch
from softgrip_vision.frames.boxes import Sightings
from softgrip_vision.frames.images import memory_for
from softgrip_vision.pipeline import DetectedFrame, MeasuredFrame, VisionPipeline
from softgrip_vision.tracking.track import Track
from softgrip_vision.tracking.tracker import Recognised, Tracker

MEASURED = 16  # known fruit in each frame: the next in turn, and then the longest unmeasured
NEXT_TURNS = 8
_LEAST_OFFERS = 5  # with fewer in view no ripe fruit waits, so that the offers do not run out while one does
_LATE_NS = 5 * 10**9  # any further back, and the clock was set or a recording began again


class TrackedView(NamedTuple):
    view: MeasuredFrame
    tracks: list[Track | None]  # for each of its fruit


class TrackedCamera:
    """Owns one stream's tracker, and checks that its frames belong together."""

    def __init__(self, pipeline: VisionPipeline) -> None:
        self._pipeline = pipeline
        self._tracker = Tracker()
        self._crop: str | None = None
        self._time_ns = 0

    def track(self, request: pb.TrackRequest) -> pb.TrackResponse:
        response = pb.TrackResponse()
        passed_over = set(request.passed_over)
        tough = set(request.tough)
        self._tracker.forget(set(request.gone))
        with memory_for(request.frame.image):
            detected = self._pipeline.detect(request.frame)
            far = self._far_fruit(detected, request)
            far_tracks = [each.track for each in far]
            view = detected.measured(without=[each.box for each in far])
            alone = copy.deepcopy(view.fruits)
            tracks = self._follow(
                view,
                request.capture,
                admit=not request.holding,
                unripe_too=request.grasp_unripe,
                unmeasured=far_tracks,
            )
            tracks += far_tracks
            view.fruits.extend(_unmeasured_fruit(far, detected.found))
            for fused, track, measured in itertools.zip_longest(view.fruits, tracks, alone):
                response.tracked.add(
                    fused=fused,
                    alone=measured,
                    last_closing=track.closing if track else None,
                    passed_over=fused.track_id in passed_over,
                    tough=fused.track_id in tough,
                )
            response.findings.CopyFrom(view.plan_grasps(request, response.tracked))
        for fruit, track in zip(view.fruits, tracks, strict=True):
            if track and fruit.HasField("grasp"):
                track.closing = fruit.grasp.closing[:]
        response.fruits.extend(fruit for fruit in view.fruits if fruit.track_id)
        response.model = view.model
        return response

    def see(self, frame: pb.Frame, capture: pb.Capture) -> TrackedView:
        """Every fruit measured, with its fused size and ripeness, and no grasps."""
        view = self._pipeline.detect(frame).measured()
        return TrackedView(view, self._follow(view, capture))

    def _far_fruit(self, detected: DetectedFrame, request: pb.TrackRequest) -> list[Recognised]:
        """The known fruit that need not be measured in this frame, because their turn is far off."""
        lens = detected.view.scale.lens
        if not lens or len(detected.found) <= MEASURED:
            return []
        pose = request.capture.pose if request.capture.HasField("pose") else None
        known = self._tracker.recognise(detected.found.boxes_px, lens, pose)
        in_view = {each.track.id for each in known}
        next_ids = [track_id for track_id in request.offered if track_id in in_view][:NEXT_TURNS]
        known.sort(key=lambda each: (each.track.id not in next_ids, -each.track.unmeasured_frames))
        far = sorted(known[MEASURED:], key=lambda each: each.box)
        if len(next_ids) >= _LEAST_OFFERS:
            return far
        return [] if request.grasp_unripe else [f for f in far if f.track.maturity != pb.MATURITY_MATURE]

    def _follow(
        self,
        view: MeasuredFrame,
        capture: pb.Capture,
        *,
        admit: bool = True,
        unripe_too: bool = False,
        unmeasured: Sequence[Track] = (),
    ) -> list[Track | None]:
        """Adds each measured fruit to its track, and gives it the size and ripeness of all its views."""
        time_ns = capture.time.ToNanoseconds()
        if 0 < self._time_ns - time_ns < _LATE_NS:
            raise InputError("the frame was taken before the one that came before it")
        if self._crop not in (None, view.crop.name):
            raise InputError(f"this stream follows {self._crop}; open another for {view.crop.name}")
        lens = view.scale.lens
        has_depth = view.scale.depth_mm is not None
        located = (lens, capture.pose) if lens and has_depth and capture.HasField("pose") else None
        tracks = self._tracker.update(view.fruits, view.rgb, located, admit=admit, unmeasured=unmeasured)
        self._crop = view.crop.name
        self._time_ns = time_ns
        for fruit, track in zip(view.fruits, tracks, strict=True):
            if not track:
                continue
            if (unripe_too or track.maturity == pb.MATURITY_MATURE) and track.is_best_view(fruit):
                view.look_again([fruit])
                track.note_second_look(fruit)
            track.describe(fruit)
        return tracks


def _unmeasured_fruit(far: Sequence[Recognised], found: Sightings) -> list[pb.Fruit]:
    """Each has its box in this frame, and all else from its track."""
    fruits = []
    colours_lch = to_lch(np.reshape([each.track.lab for each in far], (-1, 3))).tolist()
    for (box, track, centre_mm, axis), lch in zip(far, colours_lch, strict=True):
        left, top, right, bottom = box_px = found.boxes_px[box].tolist()
        width_px = right - left
        height_px = bottom - top
        outline = pb.Ellipse(
            centre_x_px=left + width_px / 2,
            centre_y_px=top + height_px / 2,
            major_px=max(width_px, height_px),
            minor_px=min(width_px, height_px),
            angle_deg=0 if width_px >= height_px else 90,
        )
        fruit = pb.Fruit(
            box_px=box_px,
            score=found.scores[box],
            outline=outline,
            lab=track.lab.tolist(),
            lch=lch,
            visible_share=track.visible_share,
            size=track.size,
            centre_mm=centre_mm.tolist(),
            axis=None if axis is None else axis.tolist(),
        )
        track.describe(fruit)
        fruits.append(fruit)
    return fruits
