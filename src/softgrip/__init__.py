"""The softgrip client, and the parts that every service shares. docs/python.md is its reference.

Each name is imported when it is first used, so that a command which only stops a robot starts at once.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from softgrip.api.captures import capture_at as capture_at
    from softgrip.api.client import Client as Client
    from softgrip.api.enums import DetachMethod as DetachMethod
    from softgrip.api.enums import ForceSource as ForceSource
    from softgrip.api.enums import HoldEventKind as HoldEventKind
    from softgrip.api.enums import Maturity as Maturity
    from softgrip.api.enums import Outcome as Outcome
    from softgrip.api.enums import Policy as Policy
    from softgrip.api.enums import Reason as Reason
    from softgrip.api.enums import Sight as Sight
    from softgrip.api.follower import Follower as Follower
    from softgrip.api.frame import Frame as Frame
    from softgrip.api.hands import Body as Body
    from softgrip.api.hands import Cutter as Cutter
    from softgrip.api.hands import Hand as Hand
    from softgrip.api.harvesting.arm import Arm as Arm
    from softgrip.api.holding import Holding as Holding
    from softgrip.api.lease import Lease as Lease
    from softgrip.api.obstacles import Obstacle as Obstacle
    from softgrip.api.reach import Reach as Reach
    from softgrip.api.results import Detach as Detach
    from softgrip.api.results import Fruit as Fruit
    from softgrip.api.results import GatewayStatus as GatewayStatus
    from softgrip.api.results import Grasp as Grasp
    from softgrip.api.results import HoldEvent as HoldEvent
    from softgrip.api.results import Pick as Pick
    from softgrip.api.results import View as View
    from softgrip.errors import ForbiddenError as ForbiddenError
    from softgrip.errors import InputError as InputError
    from softgrip.errors import RefusedError as RefusedError
    from softgrip.errors import RobotError as RobotError
    from softgrip.errors import SoftgripError as SoftgripError
    from softgrip.errors import UnavailableError as UnavailableError
    from softgrip.formats.frames import load_frame as load_frame
    from softgrip.v1.vision_pb2 import Fingers as Fingers
    from softgrip.v1.vision_pb2 import Pose as Pose

__version__ = "0.1.0"

_EXPORTS = {
    "api.captures": "capture_at",
    "api.client": "Client",
    "api.enums": "DetachMethod ForceSource HoldEventKind Maturity Outcome Policy Reason Sight",
    "errors": "ForbiddenError InputError RefusedError RobotError SoftgripError UnavailableError",
    "api.follower": "Follower",
    "formats.frames": "load_frame",
    "api.frame": "Frame",
    "api.hands": "Body Cutter Hand",
    "api.holding": "Holding",
    "api.lease": "Lease",
    "api.obstacles": "Obstacle",
    "api.harvesting.arm": "Arm",
    "api.reach": "Reach",
    "api.results": "Detach Fruit GatewayStatus Grasp HoldEvent Pick View",
    "v1.vision_pb2": "Fingers Pose",
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names.split()}

if not TYPE_CHECKING:  # or a type checker would accept any name
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'softgrip' has no attribute {name!r}")
        return getattr(importlib.import_module(f"softgrip.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return [*globals(), *_MODULES]
