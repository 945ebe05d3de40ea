"""The softgrip client and the parts that every service shares."""

from softgrip.client import Client
from softgrip.formats.frames import load_frame
from softgrip.lease import Lease

__all__ = ["Client", "Lease", "load_frame"]
