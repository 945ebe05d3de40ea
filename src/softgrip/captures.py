"""When and from where a frame was taken."""

import time

from softgrip.v1.vision_pb2 import Capture, Pose


def capture_at(time_s: float | None = None, frame_name: str = "", pose: Pose | None = None) -> Capture:
    """`time_s` is on any one clock; the default is now."""
    capture = Capture(frame_name=frame_name, pose=pose)
    capture.time.FromNanoseconds(time.time_ns() if time_s is None else round(time_s * 1e9))
    return capture
