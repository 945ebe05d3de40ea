"""What is known of one fruit, fused over its views."""

import math
from collections.abc import Sequence
from statistics import median

import numpy as np

from softgrip.v1 import vision_pb2 as pb
from softgrip_vision.frames.boxes import Floats
from softgrip_vision.soundness.features import SQUARE_PX

_KEPT_VIEWS = 12
_SHARED = 0.7  # of a view's variance: the camera's scale and the fruit's shape, which no view averages out
_CONFIRMED_AT = 0.75  # the sum of its scores: one sure sighting, or two or three doubtful ones
_MEMORY = 0.97  # of earlier views' votes on ripeness, at each new one
_PLAIN_VIEW = 0.9
_PART = 0.82
_BETTER_VIEW = 1.2
_COLOUR_SD = 0.05  # of the ripeness score, from the light alone


class Track:
    """Owns one fruit's identity, its last known place, and its best measurements so far."""

    def __init__(self, place: Floats, diameter: float) -> None:
        self.id = 0  # until it is confirmed
        self.views = 0
        self.unseen_frames = 0
        self.unmeasured_frames = 0  # in which it was in view, and only recognised
        self.place = place  # in the world or in the picture
        self.diameter = diameter
        self.drift = 0.0  # in diameters: how far off its place may have gone while it was unseen
        self.distance_mm = 0.0  # along the optical axis, if its latest view gave one
        self.visible_share = 0.0  # in its latest view
        self.axis: Floats | None = None  # a long fruit's latest: in the world, or else the camera's frame
        self.lab = np.zeros(3)
        self.size: pb.Size | None = None
        self.closing: Sequence[float] = ()  # of its latest grasp, which the next keeps if it fits
        self._evidence = 0.0
        self._warned = 0.0
        self._votes: dict[pb.Maturity.ValueType, float] = {}
        self._colour = np.zeros(3)  # weighted sums of 1, the ripeness score and its square
        self._skin = np.zeros(2)  # weighted sums of its ripe share, and of the damage that the detector saw
        self._judged_px = 0.0  # how much of it showed in the view that had the second look
        self._judged_damage = 0.0
        self._sizes: list[pb.Size] = []

    @property
    def credible(self) -> bool:
        return self._evidence >= _CONFIRMED_AT

    @property
    def maturity(self) -> pb.Maturity.ValueType:
        return max(sorted(self._votes), key=self._votes.__getitem__)  # a tie goes to the less ripe

    @property
    def maturity_score(self) -> tuple[float, float]:
        """With its standard deviation."""
        _, mean, square = (self._colour / self._colour[0]).tolist()
        return mean, math.sqrt(_COLOUR_SD**2 + max(0, square - mean**2) / min(self.views, 3))

    def add(self, fruit: pb.Fruit, evidence: float) -> None:
        self.views += 1
        self.unseen_frames = 0
        self.unmeasured_frames = 0
        self.drift = 0.0
        self.distance_mm = fruit.centre_mm[2] if fruit.centre_mm else 0.0
        self.visible_share = fruit.visible_share
        self._evidence += evidence
        weight = max(1e-3, fruit.score * fruit.visible_share**2)
        self._votes = {maturity: _MEMORY * votes for maturity, votes in self._votes.items()}
        self._votes[fruit.maturity] = self._votes.get(fruit.maturity, 0) + weight
        self._warned = _MEMORY * self._warned + weight * bool(fruit.warning)
        self._colour = _MEMORY * self._colour + weight * fruit.maturity_score ** np.arange(3)
        self._skin = _MEMORY * self._skin + weight * np.array([fruit.ripe_share, fruit.damage])
        self.lab += (np.array(fruit.lab) - self.lab) * max(0.3, 1 / self.views)
        if fruit.HasField("size"):
            size = pb.Size()
            size.CopyFrom(fruit.size)
            if (
                fruit.visible_share > _PLAIN_VIEW
            ):  # what a leaf left of it may have passed for a smaller fruit
                self._sizes = [each for each in self._sizes if each.diameter_mm > _PART * size.diameter_mm]
            self._sizes = sorted([size, *self._sizes], key=lambda s: s.diameter_sd_mm / s.diameter_mm)
            del self._sizes[_KEPT_VIEWS:]
            self.size = _fused_size(self._sizes)

    def is_best_view(self, fruit: pb.Fruit) -> bool:
        """Whether this view is worth a second look, as the first is, and any that shows clearly more."""
        return _shown_px(fruit) > _BETTER_VIEW * self._judged_px

    def note_second_look(self, fruit: pb.Fruit) -> None:
        self._judged_px = _shown_px(fruit)
        self._judged_damage = fruit.damage

    def describe(self, fruit: pb.Fruit) -> None:
        """Replace what one view says of the fruit with what all of them say."""
        fruit.track_id = self.id
        fruit.views = self.views
        fruit.maturity = self.maturity
        fruit.maturity_score, fruit.maturity_score_sd = self.maturity_score
        fruit.ripe_share, damage = (self._skin / self._colour[0]).tolist()
        fruit.damage = max(damage, self._judged_damage)
        if self._warned < self._colour[0] / 2:
            fruit.warning = ""
        elif not fruit.warning:
            fruit.warning = "in most views its class and its colour contradict each other"
        if self.size and fruit.HasField("size"):
            fruit.size.CopyFrom(self.size)


def _shown_px(fruit: pb.Fruit) -> float:
    """The side of a square with as many pixels as are seen of it, up to what the second look can use."""
    left, top, right, bottom = fruit.box_px
    side_px = min(math.sqrt((right - left) * (bottom - top)), SQUARE_PX)
    return side_px * math.sqrt(fruit.visible_share)


def _fused_size(sizes: Sequence[pb.Size]) -> pb.Size:
    size = pb.Size()
    size.diameter_mm, size.diameter_sd_mm = fuse([(s.diameter_mm, s.diameter_sd_mm) for s in sizes])
    size.thickness_mm, size.thickness_sd_mm = fuse([(s.thickness_mm, s.thickness_sd_mm) for s in sizes])
    if sizes[0].HasField("length_mm"):
        size.length_mm = size.thickness_mm
    return size


def fuse(views: Sequence[tuple[float, float]]) -> tuple[float, float]:
    """One value and its standard deviation from several, of which a few may be wild."""
    if len(views) == 1:
        return views[0]
    middle = median(value for value, _ in views)
    reach = max(1.5 * median(abs(value - middle) for value, _ in views), 1e-3 * middle)
    weights = [1 / sd**2 / (1 + ((value - middle) / (2 * reach)) ** 2) for value, sd in views]
    total = sum(weights)
    mean = sum(w * value for w, (value, _) in zip(weights, views, strict=True)) / total
    stated = sum(w * sd**2 for w, (_, sd) in zip(weights, views, strict=True)) / total
    scatter = sum(w * (value - mean) ** 2 for w, (value, _) in zip(weights, views, strict=True)) / total
    count = total**2 / sum(w**2 for w in weights)
    return mean, math.sqrt(_SHARED * stated + max((1 - _SHARED) * stated, scatter) / count)
