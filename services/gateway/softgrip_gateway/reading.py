"""How the gateway reads a gripper."""

import contextlib

from softgrip.grippers import Gripper, GripperError, Reading

TICK_S = 0.02
_READ_RETRIES = 2


async def read(gripper: Gripper) -> Reading:
    """A lost answer is no fault yet: buses lose some, and a read can be repeated without harm."""
    for _ in range(_READ_RETRIES):
        with contextlib.suppress(GripperError):
            return await gripper.read()
    return await gripper.read()
