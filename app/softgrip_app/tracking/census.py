"""Follows the fruit through recorded frames, and lists each once."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from softgrip.errors import InputError
from softgrip.formats.frames import MATURITIES
from softgrip.v1.vision_pb2 import Maturity
from softgrip_app.harvest import numbers_of
from softgrip_app.tracking.sources import Shot
from softgrip_vision.pipeline import View, VisionPipeline
from softgrip_vision.tracking.camera import TrackedCamera
from softgrip_vision.tracking.track import Track


def take_census(
    pipeline: VisionPipeline, shots: Iterable[Shot], on_view: Callable[[View], None] = lambda view: None
) -> dict[str, Any]:
    camera, frames = TrackedCamera(pipeline), 0
    sightings: dict[Track, list[dict[str, Any]]] = defaultdict(list)
    for shot in shots:
        try:
            view, tracks = camera.see(shot.frame, shot.capture)
        except InputError as error:
            raise InputError(f"{shot.name}: {error}") from error
        for fruit, track in zip(view.fruits, tracks, strict=True):
            if track:
                sightings[track].append({"frame": frames, "box_px": list(fruit.box_px)})
        on_view(view)
        frames += 1
    if frames == 1:  # nothing could have confirmed a doubtful one
        for number, track in enumerate(sightings, start=1):
            track.id = number
    fruits = [
        _describe(track, sightings[track]) for track in sorted(sightings, key=lambda t: t.id) if track.id
    ]
    counts = {name: sum(f["maturity"] == name for f in fruits) for name in map(_name, MATURITIES)}
    return {"frames": frames, "counts": counts, "fruits": fruits}


def _describe(track: Track, sightings: list[dict[str, Any]]) -> dict[str, Any]:
    score, score_sd = track.maturity_score
    return {
        "id": track.id,
        "maturity": _name(track.maturity),
        "maturity_score": score,
        "maturity_score_sd": score_sd,
        **(numbers_of(size) if (size := track.size) else {}),
        **({"position_mm": track.place.tolist()} if len(track.place) == 3 else {}),
        "sightings": sightings,
    }


def _name(maturity: Maturity.ValueType) -> str:
    return Maturity.Name(maturity).removeprefix("MATURITY_").lower()
