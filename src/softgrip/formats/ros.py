"""Frames from ROS 2 messages, whether rclpy or rosbags made them."""

import math
from collections import deque
from collections.abc import Sequence
from typing import Any

from softgrip.errors import InputError
from softgrip.v1 import vision_pb2 as pb

_DEPTH_SCALES_MM = {"16UC1": 1.0, "mono16": 1.0, "32FC1": 1000.0}  # REP 118
_SAME_MOMENT_NS = 20 * 10**6
_POSE_GAP_NS = 500 * 10**6
_IMAGES_KEPT, _POSES_KEPT = 30, 2000


def stamp_ns(message: Any) -> int:
    return int(message.header.stamp.sec) * 10**9 + int(message.header.stamp.nanosec)


class FramePairer:
    """Owns the recent messages of one camera, and joins those of one moment into a frame."""

    def __init__(self, options: pb.Frame, *, depth: bool, pose: bool) -> None:
        """`options` gives the crop, the detector and the like. The flags say what a frame must wait for."""
        self._options, self._needs_depth, self._needs_pose = options, depth, pose
        self._colours: deque[Any] = deque(maxlen=_IMAGES_KEPT)
        self._depths: deque[Any] = deque(maxlen=_IMAGES_KEPT)
        self._poses: deque[Any] = deque(maxlen=_POSES_KEPT)
        self._info: Any = None
        self.lacking = "colour"  # what the last image that gave no frame was without

    def add(self, kind: str, message: Any) -> list[tuple[pb.Frame, pb.Capture]]:
        """`kind` is colour, depth, info or pose. Gives the frames that the message completes."""
        if kind == "info":
            self._info = message
        else:
            queue = {"colour": self._colours, "depth": self._depths, "pose": self._poses}[kind]
            if queue and stamp_ns(message) < stamp_ns(queue[-1]):  # a recording has begun again
                queue.clear()
            queue.append(message)
        frames = []
        while self._colours:
            colour = self._colours[0]
            time_ns = stamp_ns(colour)
            if late := self._late(time_ns):
                self.lacking = late
                break
            self._colours.popleft()
            depth = min(self._depths, key=lambda each: abs(stamp_ns(each) - time_ns), default=None)
            pose = self._pose_at(time_ns)
            if self._needs_depth and abs(stamp_ns(depth) - time_ns) > _SAME_MOMENT_NS:
                self.lacking = "depth with the colour image's stamp"
            elif self._needs_pose and pose is None:
                self.lacking = "poses on both sides of the colour image's stamp"
            else:
                capture = pb.Capture(frame_name=colour.header.frame_id, pose=pose)
                capture.time.FromNanoseconds(time_ns)
                frames.append((self._frame(colour, depth), capture))
                self.lacking = "colour"
        return frames

    def _late(self, time_ns: int) -> str:
        if self._needs_depth and self._info is None:
            return "camera info"
        if self._needs_depth and not (self._depths and stamp_ns(self._depths[-1]) >= time_ns - 10**6):
            return "depth"
        return (
            "a pose"
            if self._needs_pose and not (self._poses and stamp_ns(self._poses[-1]) >= time_ns)
            else ""
        )

    def _frame(self, colour: Any, depth: Any) -> pb.Frame:
        frame = pb.Frame(image=_image(colour), camera=None if self._info is None else _camera(self._info))
        frame.MergeFrom(self._options)
        if depth is not None:
            if depth.header.frame_id != colour.header.frame_id:
                raise InputError(
                    f"the depth is in frame {depth.header.frame_id!r} and the colour in "
                    f"{colour.header.frame_id!r}; use depth that is aligned to colour"
                )
            if (encoding := getattr(depth, "encoding", "compressed")) not in _DEPTH_SCALES_MM:
                raise InputError(f"the depth must be 16UC1 or 32FC1, not {encoding}")
            frame.depth.CopyFrom(pb.Depth(image=_image(depth), scale_mm=_DEPTH_SCALES_MM[encoding]))
        return frame

    def _pose_at(self, time_ns: int) -> pb.Pose | None:
        after = None
        for before in reversed(self._poses):
            if (before_ns := stamp_ns(before)) == time_ns:
                return _between(before.pose, before.pose, 0)
            if before_ns < time_ns:
                if after is None or (gap_ns := stamp_ns(after) - before_ns) > _POSE_GAP_NS:
                    return None
                return _between(before.pose, after.pose, (time_ns - before_ns) / gap_ns)
            after = before
        return None


def _image(message: Any) -> pb.Image:
    data = bytes(memoryview(message.data))
    if hasattr(message, "format"):  # a CompressedImage
        return pb.Image(encoded=data)
    return pb.Image(
        raw=pb.RawImage(
            width_px=message.width,
            height_px=message.height,
            encoding=message.encoding,
            step_bytes=message.step,
            is_bigendian=bool(message.is_bigendian),
            data=data,
        )
    )


def _camera(info: Any) -> pb.Camera:
    fx_px, _, cx_px, _, fy_px, cy_px = map(float, info.k[:6])
    return pb.Camera(
        width_px=info.width,
        height_px=info.height,
        fx_px=fx_px,
        fy_px=fy_px,
        cx_px=cx_px,
        cy_px=cy_px,
        distortion_model=info.distortion_model,
        distortion=map(float, info.d),
    )


def _between(first: Any, second: Any, share: float) -> pb.Pose:
    def mix(old: Sequence[float], new: Sequence[float]) -> list[float]:
        return [a + share * (b - a) for a, b in zip(old, new, strict=True)]

    places_mm = ([1000 * getattr(pose.position, axis) for axis in "xyz"] for pose in (first, second))
    old, new = ([getattr(pose.orientation, axis) for axis in "xyzw"] for pose in (first, second))
    if sum(a * b for a, b in zip(old, new, strict=True)) < 0:  # q and -q are one rotation
        new = [-each for each in new]
    length = math.hypot(*(turn := mix(old, new))) or 1
    return pb.Pose(position_mm=mix(*places_mm), orientation_xyzw=[each / length for each in turn])
