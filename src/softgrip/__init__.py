"""The softgrip client and the parts that every service shares."""

from softgrip.client import Client, Lease
from softgrip.formats.frames import load_frame

__all__ = ["Client", "Lease", "load_frame"]
