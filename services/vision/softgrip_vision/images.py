"""Bytes to pixels, within stated limits."""

import io
import warnings
from typing import Any, TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from softgrip.errors import InputError, require_between
from softgrip.v1 import vision_pb2 as pb

Rgb = NDArray[np.uint8]
T = TypeVar("T", np.uint8, np.float32)

MAX_PIXELS = 52_000_000  # a 50-megapixel phone photo fits
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF")
_DEEP_MODES = ("I", "I;16", "I;16B", "F")


def require_size(what: str, width_px: int, height_px: int) -> None:
    if not (8 <= width_px <= 32_000 and 8 <= height_px <= 32_000) or width_px * height_px > MAX_PIXELS:
        raise InputError(
            f"{what} is {width_px} × {height_px} px; it must be 8 to 32,000 px a side "
            f"and at most {MAX_PIXELS // 10**6} megapixels"
        )


def open_image(data: bytes, what: str) -> Image.Image:
    """Decode, and turn upright by the EXIF tag. The size is checked before any pixel is read."""
    if not data:
        raise InputError(f"{what} is empty")
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(io.BytesIO(data), formats=_FORMATS)
        require_size(what, *image.size)
        ImageOps.exif_transpose(image, in_place=True)
        image.load()
    except Image.DecompressionBombError as error:
        raise InputError(f"{what} is over {MAX_PIXELS // 10**6} megapixels") from error
    except (OSError, SyntaxError) as error:
        raise InputError(f"{what} is cut short, or is not one of {', '.join(_FORMATS)}") from error
    return image


def decode_rgb(data: bytes, what: str = "the image") -> Rgb:
    image = open_image(data, what)
    if image.mode in _DEEP_MODES:
        raise InputError(f"{what} has one 16- or 32-bit channel: a depth image, not a photo")
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def colour_of(image: pb.Image) -> Rgb:
    if not image.HasField("raw"):
        return decode_rgb(image.encoded)
    pixels = _unpack(image.raw, {"rgb8": ("u1", 3), "bgr8": ("u1", 3)}, "the image")
    return np.ascontiguousarray(pixels[..., ::-1] if image.raw.encoding == "bgr8" else pixels)


def depth_of(depth: pb.Depth, shape: tuple[int, ...]) -> NDArray[np.float32]:
    """Millimetres, with NaN in the holes."""
    require_between("the depth scale in mm", depth.scale_mm, 0.001, 1000)
    if depth.image.HasField("raw"):
        formats = {"16UC1": ("u2", 1), "mono16": ("u2", 1), "32FC1": ("f4", 1)}
        counts = _unpack(depth.image.raw, formats, "the depth image")[..., 0]
    else:
        image = open_image(depth.image.encoded, "the depth image")
        if image.mode not in _DEEP_MODES:
            raise InputError("the depth image must have one 16-bit or float channel, not 8-bit ones")
        counts = np.asarray(image)
    if counts.shape != shape[:2]:
        raise InputError(
            f"the depth image is {counts.shape[1]} × {counts.shape[0]} px and the colour image "
            f"{shape[1]} × {shape[0]} px; align depth to colour first"
        )
    with np.errstate(over="ignore", invalid="ignore"):
        depth_mm = counts.astype(np.float32) * np.float32(depth.scale_mm)
    depth_mm[~((depth_mm > 0) & (depth_mm < 1e7))] = np.nan
    return depth_mm


def sample(image: NDArray[T], points_px: NDArray[np.float64], method: int = cv2.INTER_LINEAR) -> NDArray[T]:
    """The image at points given in pixel edges, with the fruit as their first axis."""
    grid = (points_px - 0.5).astype(np.float32).reshape(len(points_px), -1, 2)
    values = cv2.remap(image, grid, None, method, borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(values, image.dtype).reshape(*points_px.shape[:-1], *image.shape[2:])


def _unpack(raw: pb.RawImage, formats: dict[str, tuple[str, int]], what: str) -> NDArray[Any]:
    if raw.encoding not in formats:
        raise InputError(f"{what}'s encoding must be {' or '.join(formats)}, not {raw.encoding[:20]!r}")
    require_size(what, raw.width_px, raw.height_px)
    code, channels = formats[raw.encoding]
    dtype = np.dtype((">" if raw.is_bigendian else "<") + code)
    pixel_bytes, data = channels * dtype.itemsize, raw.data
    step = raw.step_bytes or raw.width_px * pixel_bytes
    if step < raw.width_px * pixel_bytes or len(data) != step * raw.height_px:
        raise InputError(f"{what} has {len(data)} bytes, which does not fit its size and step")
    shape = raw.height_px, raw.width_px, channels
    return np.ndarray(shape, dtype, data, strides=(step, pixel_bytes, dtype.itemsize))
