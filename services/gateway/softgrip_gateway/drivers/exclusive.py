"""One driver for each gripper on a machine, whatever its user, home or spelling of the address."""

import contextlib
import fcntl
import hashlib
import socket
import sys
from collections.abc import Iterator
from pathlib import Path

from softgrip.errors import InputError
from softgrip.grippers import Gripper
from softgrip_gateway.drivers import commission, open_bare_driver, parse_address


@contextlib.contextmanager
def exclusive_driver(url: str, home: Path, *, bare: bool = False) -> Iterator[Gripper]:
    """For whatever moves a real gripper. The claim ends with the process, however that ends.

    A `bare` driver is without what commissioning measured.
    """
    with contextlib.ExitStack() as stack:
        gripper, address = open_bare_driver(url, home), parse_address(url, home)
        endpoint = getattr(gripper, "endpoint", None) or address.endpoint
        name = f"softgrip-gripper-{hashlib.sha256(endpoint.encode()).hexdigest()[:32]}"
        try:
            if sys.platform == "linux":  # not a file, which systemd's private /tmp would hide
                stack.enter_context(socket.socket(socket.AF_UNIX)).bind(f"\0{name}")
            else:
                fcntl.flock(stack.enter_context(Path("/tmp", name).open("a")), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            gripper.close()
            raise InputError(
                f"another softgrip process on this machine drives {url}; use that one, or end it first"
            ) from None
        stack.callback(gripper.close)
        yield gripper if bare else commission(gripper, address)
