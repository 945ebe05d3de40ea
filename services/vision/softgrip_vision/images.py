"""Bytes to pixels, within stated limits."""

import io
import warnings

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from softgrip.errors import InputError

Rgb = NDArray[np.uint8]

MAX_PIXELS = 52_000_000  # a 50-megapixel phone photo fits
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF")


def require_size(what: str, width_px: int, height_px: int) -> None:
    if min(width_px, height_px) < 8 or width_px * height_px > MAX_PIXELS:
        raise InputError(
            f"{what} is {width_px} × {height_px} px; it must be at least 8 px a side "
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
    if image.mode in ("I", "I;16", "I;16B", "F"):
        raise InputError(f"{what} has one 16- or 32-bit channel: a depth image, not a photo")
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
