"""Frames from a ROS 2 bag. It needs no ROS."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore

from softgrip.errors import InputError
from softgrip.formats.ros import FramePairer
from softgrip_app.tracking.sources import Shot, Source, frame_template

_IMAGE, _COMPRESSED = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
_TYPES = {
    "colour": (_IMAGE, _COMPRESSED),
    "depth": (_IMAGE,),
    "info": ("sensor_msgs/msg/CameraInfo",),
    "pose": ("geometry_msgs/msg/PoseStamped",),
}


def from_bag(path: Path, named: Mapping[str, str], options: dict[str, Any]) -> Source:
    """`named` gives topics by kind: colour, depth, info or pose. A pose topic is never guessed."""
    path.stat()  # names a missing file as such
    template = frame_template(options)
    with _reading(path) as bag:
        types = {connection.topic: connection.msgtype for connection in bag.connections}
        topics = _choose(types, named, has_scale=bool(template.WhichOneof("scale")))
        count, seconds = bag.topics[topics["colour"]].msgcount, bag.duration / 1e9
    kinds = {topic: kind for kind, topic in topics.items()}
    pairer = FramePairer(template, depth="depth" in topics, pose="pose" in topics)

    def shots() -> Iterator[Shot]:
        number = 0
        with _reading(path) as bag:
            for connection, _, data in bag.messages(
                [each for each in bag.connections if each.topic in kinds]
            ):
                message = bag.deserialize(data, connection.msgtype)
                for frame, capture in pairer.add(kinds[connection.topic], message):
                    yield Shot(f"{path}, frame {number}", frame, capture)
                    number += 1
        if not number:
            raise InputError(f"{path} has no whole frame: it lacks {pairer.lacking}")

    return Source(shots(), count, min(60, max(1, count / max(seconds, 1e-3))))


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[AnyReader]:
    try:
        with AnyReader([path], default_typestore=get_typestore(Stores.ROS2_JAZZY)) as bag:
            yield bag
    except InputError:
        raise
    except Exception as error:  # each storage and codec beneath rosbags has errors of its own
        raise InputError(f"{path} is cut short, or is not a ROS 2 bag: {error}") from error


def _choose(types: Mapping[str, str], named: Mapping[str, str], *, has_scale: bool) -> dict[str, str]:
    def only(kind: str, *words: str, without: tuple[str, ...] = ()) -> str:
        fitting = sorted(topic for topic, name in types.items() if name in _TYPES[kind])
        if topic := named.get(kind):
            if topic not in fitting:
                raise InputError(
                    f"the bag has no {kind} topic {topic}; it has {', '.join(fitting) or 'none'}"
                )
            return topic
        found = [t for t in fitting if all(w in t for w in words) and not any(w in t for w in without)]
        if len(found) > 1:
            raise InputError(f"choose one of {', '.join(found)} with --{kind}-topic")
        return found[0] if found else ""

    if not (colour := only("colour", without=("depth", "infra"))):
        raise InputError("the bag has no colour images")
    depth = "" if has_scale and not named.get("depth") else only("depth", "aligned_depth")
    info = only("info", colour.removesuffix("/compressed").rpartition("/")[0] + "/camera_info")
    pose = named.get("pose") and only("pose")
    if depth and not info:
        raise InputError("depth needs the colour camera's info too; name it with --info-topic")
    if pose and not depth:
        raise InputError(
            "poses are used only with depth that is aligned to colour; name it with --depth-topic"
        )
    topics = {"colour": colour, "depth": depth, "info": info, "pose": pose}
    return {kind: topic for kind, topic in topics.items() if topic}
