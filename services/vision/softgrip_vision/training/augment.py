"""Training samples that look like other farms: other distances, angles, lights and clusters."""

from collections.abc import Sequence
from itertools import pairwise

import cv2
import numpy as np

from softgrip.formats.classes import STEM
from softgrip_vision.boxes import Detections, area
from softgrip_vision.detector import Decoding
from softgrip_vision.images import Rgb
from softgrip_vision.training import pasting
from softgrip_vision.training.lighting import other_cultivar, relight
from softgrip_vision.training.photo import SAMPLE_PX, Photo, Sample

_FRUIT_PX = (17, 100)  # the usual size in a sample, unless the set's own is larger
_LARGEST_PX = 140
_CACHE_BYTES = 3 * 2**30
_CUTOUT_PHOTOS = 1000


class Augmenter:
    """Owns one crop's decoded photos, and draws samples from them. `other_crops` serve as background."""

    def __init__(
        self,
        photos: Sequence[Photo],
        decoding: Decoding,
        rendered: Sequence[Photo] = (),
        other_crops: Sequence[Photo] = (),
    ) -> None:
        self._photos, self._rendered = photos, rendered
        self.has_stems = any(len(photo.stems_px) for photo in photos)
        self._backgrounds = [_as_background(photo) for photo in other_crops]
        self._cache: dict[tuple[int, int], Rgb] = {}
        self._cached_bytes = 0
        sizes_px, self._cutouts = [], []
        for photo in photos[:: 1 + len(photos) // _CUTOUT_PHOTOS]:
            rgb = self._pixels(photo)
            sizes_px.append(np.sqrt(area(photo.truth.boxes_px)) * decoding.finest_zoom(max(rgb.shape)))
            self._cutouts += pasting.cutouts(rgb, photo.truth)
        for photo in rendered[: len(photos) // 6]:
            self._cutouts += pasting.cutouts(self._pixels(photo), photo.truth)
        self._native_px = float(np.clip(np.median(np.concatenate(sizes_px)), _FRUIT_PX[0], _LARGEST_PX))

    def sample(self, rng: np.random.Generator) -> Sample:
        if rng.random() < 0.28:  # as the detector will meet this set's own photos
            sample = self._mosaic(rng, self._native_px * rng.uniform(0.65, 1.3))
            sample.rgb = relight(rng, sample.rgb, strength=0.4)
            return sample
        fruit_px = float(np.exp(rng.uniform(*np.log(_FRUIT_PX))))
        on_bench = rng.random() < 0.06
        sample = pasting.empty_bench(rng) if on_bench else self._mosaic(rng, fruit_px)
        if self._cutouts and (on_bench or (fruit_px < 70 and rng.random() < 0.6)):
            for _ in range(rng.integers(1, 4) + 3 * on_bench):
                count = int(rng.integers(1, 3 if on_bench else 11 if fruit_px < 45 else 6))
                pasting.paste_cluster(rng, sample, self._cutouts, fruit_px, count)
        if rng.random() < 0.6:
            sample.rgb = other_cultivar(rng, sample)
        if not on_bench and rng.random() < 0.7:
            pasting.paste_leaves(rng, sample, fruit_px)
        if not on_bench and rng.random() < 0.35:
            pasting.paste_twigs(rng, sample, fruit_px)
        if rng.random() < (0.8 if on_bench else 0.05):
            pasting.paste_furniture(rng, sample, fruit_px)
        sample.rgb = relight(rng, sample.rgb, strength=1.0)
        return sample

    def _pixels(self, photo: Photo, halvings: int = 0) -> Rgb:
        if (rgb := self._cache.get((id(photo), halvings))) is None:
            if halvings:
                larger = self._pixels(photo, halvings - 1)
                rgb = np.asarray(cv2.resize(larger, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
            else:
                rgb = photo.pixels()
            # A 12-megapixel photo is only ever sampled at a fraction of its size.
            if self._cached_bytes < _CACHE_BYTES and rgb.nbytes < 2**24:
                self._cache[id(photo), halvings] = rgb
                self._cached_bytes += rgb.nbytes
        return rgb

    def _mosaic(self, rng: np.random.Generator, fruit_px: float) -> Sample:
        """One photo, or several where the fruit is so small that one would not fill the sample."""
        across = 3 if fruit_px < 22 else 2 if fruit_px < rng.uniform(35, 60) else 1
        inner = (np.arange(1, across) + rng.uniform(-0.2, 0.2, (2, across - 1))) * SAMPLE_PX / across
        cuts = [[0, *map(int, row), SAMPLE_PX] for row in inner]
        rgb = np.zeros((SAMPLE_PX, SAMPLE_PX, 3), np.uint8)
        fully_labelled = np.zeros(rgb.shape[:2], bool)
        parts = []
        for x0, x1 in pairwise(cuts[0]):
            for y0, y1 in pairwise(cuts[1]):
                draw = rng.random()
                pool = (
                    self._rendered if draw < 0.1 else self._backgrounds if draw < 0.17 else ()
                ) or self._photos
                photo = pool[int(rng.integers(len(pool)))]
                rgb[y0:y1, x0:x1], truth = self._view(rng, photo, fruit_px, (x1 - x0, y1 - y0))
                fully_labelled[y0:y1, x0:x1] = photo.fully_labelled
                truth.boxes_px[:] += [x0, y0, x0, y0]
                parts.append(truth)
        return Sample(rgb, Detections.join(parts), fully_labelled)

    def _view(
        self, rng: np.random.Generator, photo: Photo, fruit_px: float, size_px: tuple[int, int]
    ) -> tuple[Rgb, Detections]:
        """A window on `photo`, turned and scaled so that its fruit is about `fruit_px` wide."""
        boxes = photo.truth.boxes_px
        typical = np.median(boxes[:, 2:] - boxes[:, :2], axis=0) if len(boxes) else np.full(2, 70.0)
        # Some photos are stretched. Undo that half of the time.
        scale = fruit_px / (typical if rng.random() < 0.5 else np.full(2, np.sqrt(typical.prod())))
        scale = np.minimum(scale, 2.5) * np.exp(rng.normal(0, 0.07, 2))
        halvings = max(0, int(np.ceil(np.log2(0.6 / scale.max()))))  # or the warp would alias
        rgb = self._pixels(photo, halvings)
        extent = np.array(rgb.shape[1::-1], float) * 2**halvings
        turn = np.diag(rng.choice([-1, 1], 2))[:: rng.choice([-1, 1])]
        half = np.minimum(np.abs(turn) @ size_px / scale, extent) / 2
        centre = rng.random(2) * extent
        if len(boxes) and rng.random() < 0.8:
            centre = rng.choice(boxes).reshape(2, 2).mean(axis=0) + rng.uniform(-0.7, 0.7, 2) * half
        linear = turn * scale
        shift = np.divide(size_px, 2) - linear @ centre.clip(half, extent - half)
        source = linear * 2**halvings
        warp = np.column_stack([source, shift + source.sum(axis=1) / 2 - 0.5])
        border = [int(rng.choice([0, int(rng.integers(256))]))] * 3
        view = cv2.warpAffine(rgb, warp, size_px, borderValue=border)

        stems = Detections(photo.stems_px, np.full(len(photo.stems_px), STEM), np.ones(len(photo.stems_px)))
        truth = Detections.join([photo.truth, stems])
        whole = np.sort(truth.boxes_px.reshape(-1, 2, 2) @ linear.T + shift, axis=1).reshape(-1, 4)
        inside = whole.clip(0, np.tile(size_px, 2))
        share = area(inside) / area(whole)
        counts = truth.scores * (share > 0.35) * (area(inside) > 64)
        return np.asarray(view), Detections(inside, truth.maturity, counts)[share > 0.05]


def _as_background(photo: Photo) -> Photo:
    """Unripe fruit looks much alike in all crops, so it counts neither way."""
    unripe = photo.truth[photo.truth.maturity == 0]
    return Photo(photo.pixels, Detections(unripe.boxes_px, unripe.maturity, np.zeros(len(unripe))))
