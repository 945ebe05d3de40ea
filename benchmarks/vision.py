"""From a 640 px frame's bytes to a force plan, against decoding plus the bare ONNX call."""

import io
import time

import common

import numpy as np
import psutil
from PIL import Image

from softgrip import Client
from softgrip.models.store import ModelStore
from softgrip.v1 import vision_pb2 as pb
from softgrip_sim.scene import random_scene
from softgrip_vision.detector import Detector
from tests.support import Daemon


def jpeg(rgb):
    Image.fromarray(rgb).save(data := io.BytesIO(), "JPEG", quality=90)
    return data.getvalue()


def measure(options):
    rng = np.random.default_rng(0)
    scenes = [random_scene(rng, clusters=4, size_px=(640, 640)) for _ in range(15 if options.quick else 60)]
    frames = [pb.Frame(image=pb.Image(encoded=jpeg(scene.rgb)), mm_per_px=0.23) for scene in scenes]
    session = Detector(ModelStore(options.home).load("vision", "blueberry").files["detector.onnx"]).session
    blank = np.zeros((1, 3, *[416] * 2), np.float32)

    def bare(frame):
        np.asarray(Image.open(io.BytesIO(frame.image.encoded)))
        session.run(None, {"rgb": blank})

    daemon = Daemon(options.home / "log", "serve", "--port", 0)
    try:
        with Client("robot-1", daemon.wait().address) as robot:
            process, times_s, fruit = psutil.Process(daemon.process.pid), [], 0
            robot.plan(frames[0])
            for frame in frames:  # in turns, so that both see the same machine
                started_s = time.perf_counter()
                bare(frame)
                between_s = time.perf_counter()
                fruit += len(robot.plan(frame))
                times_s.append((between_s - started_s, time.perf_counter() - between_s))
            memory_mb = {"640_px": process.memory_info().rss / 1e6}
            large = np.asarray(Image.fromarray(scenes[0].rgb).resize((4000, 3000)))
            started_s = time.perf_counter()
            robot.plan(pb.Frame(image=pb.Image(encoded=jpeg(large)), mm_per_px=0.04))
            large_s = time.perf_counter() - started_s
            memory_mb["12_megapixels"] = process.memory_info().rss / 1e6
    finally:
        daemon.kill()
    bare_ms, plan_ms = 1000 * np.median(times_s, axis=0)
    return {
        "fruit_per_frame": fruit / len(frames),
        "decode_and_onnx_ms": bare_ms,
        "plan_over_grpc_ms": plan_ms,
        "plan_vs_bare": plan_ms / bare_ms,
        "frames_per_second": 1000 / plan_ms,
        "12_megapixels_s": large_s,
        "memory_mb_with_all_services": memory_mb,
    }


if __name__ == "__main__":
    common.run(measure)
