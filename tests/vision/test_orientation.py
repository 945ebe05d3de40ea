"""However a camera was held, a fruit has the same size and the same place in the camera's frame."""

import io
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from softgrip.errors import InputError
from softgrip.models.store import ModelStore
from softgrip.v1 import vision_pb2 as pb
from softgrip_sim.scene import Berry, render
from softgrip_vision.pipeline import VisionPipeline
from softgrip_vision.training.dataset import load_splits

CENTRE_MM = [-18, 14, 120.0]


def encoded(pixels, tag=1, kind="PNG"):
    exif, data = Image.Exif(), io.BytesIO()
    exif[0x0112] = tag
    Image.fromarray(pixels).save(data, kind, exif=exif)
    return data.getvalue()


def upright(pixels, tag):
    return np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(encoded(pixels, tag)))))


def extent(mask):
    rows, columns = np.nonzero(mask)
    return np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])


def sensor(width_px=400):
    """Colour, depth and calibration as the sensor lies. The principal point is well off the middle."""
    berry = Berry(np.array(CENTRE_MM), np.array([0, 0, -1.0]), 17, 12, 2)
    scene = render(np.random.default_rng(0), [berry])
    window = np.s_[100:400, 100 : 100 + width_px]
    camera = pb.Camera(width_px=width_px, height_px=300, fx_px=600, fy_px=600, cx_px=219.5, cy_px=139.5)
    return scene.rgb[window], np.rint(10 * scene.depth_mm[window]).astype(np.uint16), camera


def measured(home, colour, depth, camera, mask):
    frame = pb.Frame(image=pb.Image(encoded=colour), camera=camera)
    frame.depth.image.encoded, frame.depth.scale_mm = depth, 0.1
    low, high = extent(mask).reshape(2, 2) / mask.shape[::-1]
    (x, y), (width, height) = (low + high) / 2, high - low
    frame.boxes.boxes.add(maturity=pb.MATURITY_MATURE, centre_x=x, centre_y=y, width=width, height=height)
    (fruit,) = VisionPipeline(ModelStore(home)).measure(frame).fruits
    return fruit


@pytest.mark.parametrize("tag", range(1, 9))
@pytest.mark.parametrize(
    ("width_px", "kind", "depth_is_tagged"), [(400, "JPEG", False), (300, "TIFF", False), (400, "PNG", True)]
)
def test_depth_and_calibration_turn_with_the_colour(home, tag, width_px, kind, depth_is_tagged):
    rgb, counts, camera = sensor(width_px)
    mask = upright(counts, tag) < 1500
    depth = encoded(counts, tag if depth_is_tagged else 1)
    fruit = measured(home, encoded(rgb, tag, kind), depth, camera, mask)
    assert fruit.size.diameter_mm == pytest.approx(17, abs=0.4)
    assert list(fruit.centre_mm) == pytest.approx(CENTRE_MM, abs=0.7)
    assert list(fruit.box_px) == pytest.approx(extent(mask))


@pytest.mark.parametrize("tag", [2, 3, 4])
def test_depth_that_was_already_turned_is_refused(home, tag):
    rgb, counts, camera = sensor()
    counts = upright(counts, tag)
    with pytest.raises(InputError, match="EXIF"):
        measured(home, encoded(rgb, tag), encoded(counts), camera, counts < 1500)


@pytest.mark.parametrize("tag", [5, 6, 7, 8])
@pytest.mark.parametrize("tool_turned_it", [True, False])
def test_coco_boxes_follow_the_size_that_the_tool_saw(tag, tool_turned_it):
    rgb, counts, _ = sensor()
    mask = upright(counts, tag) < 1500
    shown = mask if tool_turned_it else counts < 1500
    x0, y0, x1, y1 = extent(shown).tolist()
    Path("a.jpg").write_bytes(encoded(rgb, tag, "JPEG"))
    coco = {
        "images": [{"id": 1, "file_name": "a.jpg", "width": shown.shape[1], "height": shown.shape[0]}],
        "categories": [{"id": 1, "name": "ripe"}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": [x0, y0, x1 - x0, y1 - y0]}],
    }
    Path("labels.json").write_text(json.dumps(coco))
    assert load_splits(Path())["train"][0].truth.boxes_px[0] == pytest.approx(extent(mask))
