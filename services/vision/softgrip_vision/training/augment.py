"""Training crops that look like other farms: other distances, lights, cameras and clusters."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from softgrip_vision.boxes import Detections, Floats, area, intersection
from softgrip_vision.detector import finest_zoom
from softgrip_vision.images import Rgb
from softgrip_vision.training.dataset import Photo

CROP_PX = 256
_FRUIT_PX = (14, 135)  # the sizes that the network learns
_CACHE_BYTES = 3 * 2**30


@dataclass
class Crop:
    rgb: Rgb
    truth: Detections  # a score of 0 marks fruit too hidden to count either way
    fully_labelled: NDArray[np.bool_]  # for each pixel


class Augmenter:
    def __init__(self, photos: Sequence[Photo], rendered: Sequence[Photo]) -> None:
        self._photos, self._rendered = photos, rendered
        self._cache: dict[int, Rgb] = {}
        self._cached_bytes = 0
        sizes_px = [
            np.sqrt(area(photo.truth.boxes_px)) * finest_zoom(max(self._pixels(photo).shape))
            for photo in photos
        ]
        self._native_px = float(np.clip(np.median(np.concatenate(sizes_px)), *_FRUIT_PX))
        self._lone_fruit = [
            (photo, int(i))
            for photo in [*photos, *rendered[: len(photos) // 6]]
            for i in _unobstructed(photo.truth)
        ]

    def crop(self, rng: np.random.Generator) -> Crop:
        fruit_px = float(np.exp(rng.uniform(*np.log(_FRUIT_PX))))
        if rng.random() < 0.4:  # as the detector will meet this set's own photos
            crop = self._mosaic(rng, self._native_px * rng.uniform(0.75, 1.3))
            crop.rgb = _relight(rng, crop.rgb, strength=0.4)
            return crop
        crop = self._mosaic(rng, fruit_px)
        if self._lone_fruit and fruit_px < 60 and rng.random() < 0.6:
            for _ in range(rng.integers(1, 4 if fruit_px < 40 else 2)):
                self._paste_cluster(rng, crop, fruit_px)
        if rng.random() < 0.5:
            crop.rgb = _other_cultivar(rng, crop)
        crop.rgb = _relight(rng, crop.rgb, strength=1.0)
        return crop

    def _pixels(self, photo: Photo) -> Rgb:
        if (rgb := self._cache.get(id(photo))) is None:
            rgb = photo.pixels()
            if self._cached_bytes < _CACHE_BYTES:
                self._cache[id(photo)] = rgb
                self._cached_bytes += rgb.nbytes
        return rgb

    def _mosaic(self, rng: np.random.Generator, fruit_px: float) -> Crop:
        """One photo, or four where the fruit is so small that one would not fill the crop."""
        cuts = [[0, CROP_PX], [0, CROP_PX]]
        if fruit_px < rng.uniform(25, 50):
            cuts = [[0, int(cut), CROP_PX] for cut in rng.uniform(0.35, 0.65, 2) * CROP_PX]
        rgb = np.zeros((CROP_PX, CROP_PX, 3), np.uint8)
        fully_labelled = np.zeros(rgb.shape[:2], bool)
        parts = []
        for x0, x1 in zip(cuts[0], cuts[0][1:], strict=False):
            for y0, y1 in zip(cuts[1], cuts[1][1:], strict=False):
                pool = self._rendered if self._rendered and rng.random() < 0.14 else self._photos
                photo = pool[int(rng.integers(len(pool)))]
                rgb[y0:y1, x0:x1], truth = self._view(rng, photo, fruit_px, (x1 - x0, y1 - y0))
                fully_labelled[y0:y1, x0:x1] = photo.fully_labelled
                truth.boxes_px[:] += [x0, y0, x0, y0]
                parts.append(truth)
        return Crop(rgb, Detections.join(parts), fully_labelled)

    def _view(
        self, rng: np.random.Generator, photo: Photo, fruit_px: float, size_px: tuple[int, int]
    ) -> tuple[Rgb, Detections]:
        """A window on `photo`, turned and scaled so that its fruit is about `fruit_px` wide."""
        rgb, boxes = self._pixels(photo), photo.truth.boxes_px
        extent = np.array(rgb.shape[1::-1], float)
        typical = np.median(boxes[:, 2:] - boxes[:, :2], axis=0) if len(boxes) else extent / 10
        # Some photos are stretched. Undo that half of the time.
        scale = fruit_px / (typical if rng.random() < 0.5 else np.full(2, np.sqrt(typical.prod())))
        scale = np.minimum(scale, 2.5) * np.exp(rng.normal(0, 0.07, 2))
        turn = np.diag(rng.choice([-1, 1], 2))[:: rng.choice([-1, 1])]
        half = np.minimum(np.abs(turn) @ size_px / scale, extent) / 2
        centre = rng.random(2) * extent
        if len(boxes) and rng.random() < 0.75:
            centre = rng.choice(boxes).reshape(2, 2).mean(axis=0) + rng.uniform(-0.7, 0.7, 2) * half
        centre = centre.clip(half, extent - half)
        linear = turn * scale
        shift = np.divide(size_px, 2) - linear @ centre
        source = linear
        while np.abs(source).max() < 0.6:  # halve first, or the warp would alias
            rgb = np.asarray(cv2.resize(rgb, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
            source = source * 2
        warp = np.column_stack([source, shift + source.sum(axis=1) / 2 - 0.5])
        border = [int(rng.choice([0, int(rng.integers(256))]))] * 3
        view = cv2.warpAffine(rgb, warp, size_px, borderValue=border)
        whole = np.sort(boxes.reshape(-1, 2, 2) @ linear.T + shift, axis=1).reshape(-1, 4)
        inside = whole.clip(0, np.tile(size_px, 2))
        share = area(inside) / area(whole)
        counts = photo.truth.scores * (share > 0.35) * (area(inside) > 64)
        return np.asarray(view), Detections(inside, photo.truth.maturity, counts)[share > 0.05]

    def _paste_cluster(self, rng: np.random.Generator, crop: Crop, fruit_px: float) -> None:
        middle = rng.random(2) * CROP_PX
        count = int(rng.integers(2, 11 if fruit_px < 45 else 5))
        for _ in range(count):
            photo, i = self._lone_fruit[rng.integers(len(self._lone_fruit))]
            size = np.maximum(10, fruit_px * rng.uniform(0.8, 1.2) * rng.uniform(0.92, 1.08, 2))
            corner = middle + rng.normal(0, 0.4 * fruit_px * np.sqrt(count), 2) - size / 2
            x0, y0, x1, y1 = box = np.concatenate([corner, corner + size]).astype(int)
            covered = intersection(crop.truth.boxes_px, box[None])[:, 0] / area(crop.truth.boxes_px)
            if box.min() < 0 or box.max() > CROP_PX or covered.max(initial=0) > 0.4:
                continue
            left, top, right, bottom = photo.truth.boxes_px[i].clip(0).astype(int)
            fruit = np.rot90(self._pixels(photo)[top:bottom, left:right], int(rng.integers(4)))
            cut = cv2.resize(fruit, (x1 - x0, y1 - y0), interpolation=cv2.INTER_AREA)
            y, x = np.ogrid[-1 : 1 : (y1 - y0) * 1j, -1 : 1 : (x1 - x0) * 1j]
            alpha = np.clip((0.97 - np.hypot(x, y)) * size.min() / 3, 0, 1)[..., None]
            patch = crop.rgb[y0:y1, x0:x1]
            patch[:] = alpha * (cut * rng.uniform(0.6, 1.2)).clip(0, 255) + (1 - alpha) * patch
            pasted = Detections(box[None].astype(float), photo.truth.maturity[[i]], np.ones(1))
            crop.truth = Detections.join([crop.truth, pasted])


def _unobstructed(truth: Detections) -> NDArray[np.int64]:
    boxes = truth.boxes_px
    overlap = intersection(boxes, boxes).sum(axis=1) / area(boxes) - 1
    width, height = (boxes[:, 2:] - boxes[:, :2]).T
    round_enough = (width > 0.62 * height) & (height > 0.8 * width)
    return np.flatnonzero((overlap < 0.2) & round_enough & (width > 24) & (truth.scores > 0))


def _other_cultivar(rng: np.random.Generator, crop: Crop) -> Rgb:
    """Leaves range from green to blue-grey, and unripe skins from green to blushed cream."""
    image = crop.rgb.astype(np.float32)
    green = np.maximum(0, image[..., 1:2] - image[..., 2:])
    unripe = np.zeros(image.shape[:2], np.float32)
    for x0, y0, x1, y1 in crop.truth.boxes_px[crop.truth.maturity == 0]:
        cv2.ellipse(unripe, (((x0 + x1) / 2, (y0 + y1) / 2), (x1 - x0, y1 - y0), 0), [1], -1)
    skin = cv2.GaussianBlur(unripe, (0, 0), 1)[..., None]
    on_leaves = np.array([-0.3, 0, 0.95], np.float32) * rng.random()
    on_skin = np.array([rng.uniform(0, 0.25), -rng.uniform(0, 0.3), rng.uniform(0.2, 0.6)], np.float32)
    shifted: Rgb = (image + green * (on_leaves + skin * (on_skin - on_leaves))).clip(0, 255).astype(np.uint8)
    return shifted


def _relight(rng: np.random.Generator, rgb: Rgb, strength: float) -> Rgb:
    """The light's colour changes for the whole crop, so that foliage can serve as a grey card."""

    def factor(mean: float, sd: float) -> float:
        return float(np.exp(strength * rng.normal(mean, sd)))

    saturation, skylight, tint = factor(0.05, 0.25), factor(0.07, 0.11), factor(0, 0.035)
    mix: Floats = saturation * np.eye(3) + (1 - saturation) * np.array([0.3, 0.59, 0.11])
    mix *= factor(0.05, 0.25) * np.array([[skylight**-0.6], [tint], [skylight]])
    out: NDArray[Any] = cv2.transform(rgb.astype(np.float32) / 255, mix)
    if rng.random() < 0.5 * strength:  # patches of sun and shade
        cells = int(rng.integers(3, 12))
        patches = np.exp(rng.normal(0, 0.3, (cells, cells))).astype(np.float32)
        out *= cv2.resize(patches, (CROP_PX, CROP_PX), interpolation=cv2.INTER_CUBIC)[..., None]
    out = cv2.pow(out.clip(1e-4, 1), factor(-0.05, 0.2))
    if strength < 1:
        return (out * 255).astype(np.uint8)
    if rng.random() < 0.3:  # lens flare, which is bluish
        veil = np.array([0.92, 0.97, 1.0], np.float32) ** rng.uniform(0, 3) * rng.uniform(0.5, 1)
        out = out + rng.uniform(0, 0.45) * (veil - out)
    if rng.random() < 0.4:  # defocus, or a phone's sharpening
        blurred = cv2.GaussianBlur(out, (0, 0), rng.uniform(0.5, 1.5))
        out = cv2.addWeighted(out, sharp := rng.choice([0.0, 2.0]), blurred, 1 - sharp, 0)
    if rng.random() < 0.25:
        out = out + rng.uniform(0, 0.03) * rng.standard_normal(out.shape, dtype=np.float32)
    result = (out.clip(0, 1) * 255).astype(np.uint8)
    if rng.random() < 0.3:
        _, jpeg = cv2.imencode(".jpg", result, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(35, 90))])
        return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))
    return np.asarray(result)
