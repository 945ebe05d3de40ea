"""Gives each fruit of each frame its track."""

from collections.abc import Container, Sequence
from typing import NamedTuple

import numpy as np

from softgrip.errors import InputError
from softgrip.v1 import vision_pb2 as pb
from softgrip_vision.frames.boxes import Floats, iou, middles
from softgrip_vision.frames.images import Rgb
from softgrip_vision.frames.lens import Lens
from softgrip_vision.grasping.vectors import transform_of
from softgrip_vision.tracking.matching import Candidates, match, same_view
from softgrip_vision.tracking.spaces import PictureMotion, PictureSpace, TrackSpace, WorldSpace
from softgrip_vision.tracking.track import Track

MAX_TRACKS = 2000  # beyond this, the longest unseen are forgotten
_DOUBTFUL_FRAMES = 8  # that an unconfirmed track waits for its next sighting
_GATE = 0.7  # in diameters
_MAX_DRIFT = 0.8  # in diameters
_SAME_BOX = 0.6  # the overlap at which two boxes are one fruit
_ACROSS = 0.25  # and at which they may be
# A box alone identifies a fruit only if its place and its size are this near to what was expected.
_EXPECTED_WITHIN_RADII = 0.5
_EXPECTED_SIZE_SHARE = 0.25


class Recognised(NamedTuple):
    """A known fruit that was found by its box alone."""

    box: int  # among the frame's detections
    track: Track
    centre_mm: Floats  # the track's place, in the camera's frame
    axis: Floats | None  # a long fruit's, likewise


class Tracker:
    """Owns the tracks of one camera. Give it the frames in the order in which they were taken."""

    def __init__(self) -> None:
        self._tracks: list[Track] = []
        self._motion = PictureMotion()
        self._in_world: bool | None = None
        self._last_id = 0

    def forget(self, track_ids: Container[int]) -> None:
        """So that a fruit which hung behind one of them, or swings into its place, is not taken for it."""
        self._tracks = [each for each in self._tracks if each.id not in track_ids]

    def recognise(self, boxes_px: Floats, lens: Lens, pose: pb.Pose | None) -> list[Recognised]:
        """The last frame's fruit that are where they should be. With no pose the camera is taken as still."""
        tracks = [each for each in self._tracks if each.id and each.distance_mm and not each.unseen_frames]
        if not (tracks and len(boxes_px)):
            return []
        places = np.array([track.place for track in tracks])
        radii = np.array([track.diameter / 2 for track in tracks])
        if not self._in_world:
            turn = np.eye(3)
            distances_mm = np.array([[track.distance_mm] for track in tracks])
            centres_mm = np.insert(lens.directions(places), 2, 1, axis=1) * distances_mm
            radii *= distances_mm[:, 0] / lens.focal_px
        elif pose:
            turn, origin_mm = transform_of(pose)
            centres_mm = (places - origin_mm) @ turn
        else:
            return []
        axes = [None if track.axis is None else track.axis @ turn for track in tracks]
        # Both are compared on the camera's plane z = 1.
        expected = np.column_stack([centres_mm[:, :2], radii]) / np.maximum(centres_mm[:, 2:], 1)
        sides_px = (boxes_px[:, 2:] - boxes_px[:, :2]).max(axis=1)
        found = np.column_stack([lens.directions(middles(boxes_px)), sides_px / 2 / lens.focal_px])
        return [
            Recognised(box, tracks[i], centres_mm[i], axes[i])
            for box, i in same_view(found, expected, _EXPECTED_WITHIN_RADII).items()
            if abs(found[box, 2] / expected[i, 2] - 1) < _EXPECTED_SIZE_SHARE
        ]

    def update(
        self,
        fruits: Sequence[pb.Fruit],
        rgb: Rgb,
        located: tuple[Lens, pb.Pose] | None = None,
        *,
        admit: bool = True,
        unmeasured: Sequence[Track] = (),
    ) -> list[Track | None]:
        """`located` is for a frame with depth. Without `admit`, an unknown fruit gets no track.

        The `unmeasured` tracks have been recognised in the frame already, and stay where they are.
        """
        found_already = set(unmeasured)
        sought = [each for each in self._tracks if each not in found_already]
        space = self._space(sought, fruits, rgb, located)
        pairs = match(_candidates(space, fruits), space.shift_cost)
        space.settle(pairs)
        for each in sought:
            each.unseen_frames += 1
        for each in unmeasured:
            each.unmeasured_frames += 1
        known = {fruit: space.tracks[track] for track, fruit in pairs}
        boxes_px = np.array([fruit.box_px for fruit in fruits]).reshape(-1, 4)
        overlaps = iou(boxes_px, boxes_px)
        established = [i for i, track in known.items() if track.id]
        for i in range(len(fruits) if admit else 0):
            if (
                i not in known
                and not any(j in known for j in np.flatnonzero(overlaps[i] >= _SAME_BOX).tolist())
                and (found := space.place(i))
            ):
                known[i] = Track(*found)
                self._tracks.append(known[i])
        turn = transform_of(located[1])[0] if located else np.eye(3)
        for i, track in sorted(known.items()):
            # A doubtful box across a known fruit is more often a second box on it than a fruit behind it.
            across = not track.id and bool(established) and overlaps[i, established].max() > _ACROSS
            track.add(fruits[i], evidence=fruits[i].score ** (4 if across else 1))
            track.axis = turn @ fruits[i].axis[:] if fruits[i].axis else None
            if track.credible and not track.id:
                self._last_id += 1
                track.id = self._last_id
        self._tracks = [each for each in self._tracks if each.id or each.unseen_frames < _DOUBTFUL_FRAMES]
        if len(self._tracks) > MAX_TRACKS:
            self._tracks = sorted(self._tracks, key=lambda each: each.unseen_frames)[:MAX_TRACKS]
        return [known.get(i) for i in range(len(fruits))]

    def _space(
        self, tracks: list[Track], fruits: Sequence[pb.Fruit], rgb: Rgb, located: tuple[Lens, pb.Pose] | None
    ) -> TrackSpace:
        if self._tracks and self._in_world != bool(located):
            raise InputError("either every frame of a stream has both depth and a pose, or none has")
        self._in_world = bool(located)
        if located:
            return WorldSpace(tracks, fruits, *located)
        return PictureSpace(tracks, fruits, rgb, self._motion.to(rgb, has_fruit=bool(fruits)))


def _candidates(space: TrackSpace, fruits: Sequence[pb.Fruit]) -> Candidates:
    tracks = space.tracks
    diameters = np.array([track.diameter for track in tracks])
    drifts = np.array([track.drift for track in tracks])
    hidden = 1 - np.array([fruit.visible_share for fruit in fruits])
    labs = np.array([fruit.lab for fruit in fruits]).reshape(-1, 3)
    known_labs = np.array([track.lab for track in tracks]).reshape(-1, 3)
    # Lightness changes with the exposure, so it counts for less than hue.
    colour = np.linalg.norm((labs - known_labs[:, None]) / [70, 35, 35], axis=-1)
    size = np.log(np.maximum(space.diameters, 1e-6) / diameters[:, None]) / 0.6
    unlike = np.hypot(colour, size) * (1 - 0.6 * hidden)
    gates = _GATE + np.minimum(drifts, _MAX_DRIFT)[:, None] + 0.3 * hidden
    doubts = np.array([0.4 / track.views + 0.1 * bool(track.unseen_frames) for track in tracks])
    return Candidates(space.offsets, diameters, space.travels, gates, doubts, unlike)
