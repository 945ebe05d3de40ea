"""The softgrip client and the parts that every service shares."""

from softgrip.captures import capture_at
from softgrip.client import Client
from softgrip.follower import Follower
from softgrip.formats.frames import load_frame
from softgrip.lease import Lease

__all__ = ["Client", "Follower", "Lease", "capture_at", "load_frame"]
