"""The hands as they really are. A hand's frame has z along the approach and x along the closing axis."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from softgrip.api.hands import D405, Body, Hand
from softgrip_sim.bodies import Pose
from softgrip_sim.physics.poses import pose_of, rotation_by

# A RealSense D405, above the hand and pitched down at the fingertips.
CAMERA_MOUNT = pose_of((0, -0.055, -0.11), rotation_by((-np.radians(15), 0, 0)))
CAMERA_BRACKET = Body((20, 60, 4), (0, -30, -133))


class Disc(Body):
    """The cylinder along x that fills the box."""


@dataclass(frozen=True)
class HandModel:
    """A finger's shapes are those of the one at +x, from the middle of its pad's face."""

    name: str
    gripper: str
    site: str  # in an arm's MJCF
    mount: Pose  # the hand's frame, in that site's
    fingertip: Body
    finger: tuple[Body, ...]
    palm: tuple[Body, ...]
    rgba: str
    neck: tuple[Body, ...] = ()  # behind the fingertip and before the sensor, so what presses on it is felt
    advance: float = 0  # how far a pad moves forward for each millimetre that it closes
    # Where one jaw is fixed: the gap at which the other is parallel to it, and how far back its hinge is.
    hinge_mm: tuple[float, float] | None = None
    camera: Body | None = D405
    has_cutter: bool = True


RG2_FT = HandModel(
    name="rg2-ft",
    gripper="rg2-ft",
    site="attachment_site",
    mount=pose_of((0, 0, 0.22)),
    fingertip=Disc((18.5, 30, 30), (9.25, 0, 0)),
    finger=(Body((10, 18, 30), (13, 0, -30)),),
    palm=(*Hand.named("rg2-ft").palm, Body((60, 60, 31), (0, 0, -204.5))),  # and the tool changer
    rgba=".72 .74 .77 1",
    advance=0.27,  # on its 55 mm links, between gaps of 35 and 15 mm
)
RG2_FT_SLIM = dataclasses.replace(
    RG2_FT,
    name="rg2-ft-slim",
    mount=pose_of((0, 0, 0.26)),
    fingertip=Body((5, 14, 14), (2.5, 0, 0)),
    neck=(Body((4, 14, 16), (3, 0, -15)),),
    finger=(Disc((20.5, 34, 34), (11.25, 0, -40)), Body((10, 18, 30), (16, 0, -70))),
    palm=(*Hand.named("rg2-ft-slim").palm[-2:], Body((60, 60, 31), (0, 0, -244.5))),
)
SO_101 = HandModel(
    name="so-101",
    gripper="so-101",
    site="gripperframe",
    mount=pose_of(rotation=[[0, 0, 1], [0, -1, 0], [1, 0, 0]]),
    fingertip=Body((10, 13, 16.3), (5, 0, -1.85)),
    neck=(Body((15, 16, 20), (9.5, 0, -20)),),
    finger=(Body((21, 21, 30), (14.5, 0, -45)),),
    palm=(Body((67, 52, 40), (5.5, 0, -80)),),
    rgba="1 .82 .12 1",
    hinge_mm=(15.6, 75),
)
HANDS = (RG2_FT, RG2_FT_SLIM, SO_101)
