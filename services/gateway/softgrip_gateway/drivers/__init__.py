"""Drivers for real grippers. None has met real hardware; each is tested against a mock.

A driver is found by its URL scheme in the entry-point group `softgrip.grippers`. The entry is
called with an `Address`, and returns a `softgrip.grippers.Gripper`.
"""

import hashlib
import os
import socket
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from softgrip.errors import InputError
from softgrip.grippers import Gripper


@dataclass(frozen=True)
class Address:
    """PROFILE://HOST:PORT or PROFILE:///DEVICE, with ?NAME=VALUE options."""

    profile: str
    host: str
    port: int | None
    device: str
    options: dict[str, str]
    home: Path

    def numbers(self, **defaults: int) -> list[int]:
        """Whole-number options. Any other option is a mistake."""
        unknown = self.options.keys() - defaults.keys()
        if unknown or not all(value.isdecimal() for value in self.options.values()):
            raise InputError(f"{self.profile} takes only the whole-number options {', '.join(defaults)}")
        return [int(self.options.get(name, default)) for name, default in defaults.items()]

    @property
    def endpoint(self) -> str:
        """The same for every spelling of one address. A driver may set a finer `endpoint` of its own."""
        return host_endpoint(self.host, self.port) if self.host else os.path.realpath(self.device)

    @property
    def calibration_path(self) -> Path:
        """A table belongs to one unit, so to one address."""
        where = f"{self.host}:{self.port}{self.device}#{self.options.get('unit', '')}"
        return (
            self.home / "grippers" / f"{self.profile}-{hashlib.sha256(where.encode()).hexdigest()[:8]}.json"
        )


def host_endpoint(host: str, port: int | None) -> str:
    try:
        return f"{socket.gethostbyname(host)}:{port}"
    except (OSError, UnicodeError):  # the driver will say that it cannot reach it
        return f"{host}:{port}"


def parse_address(url: str, home: Path) -> Address:
    try:
        parts = urlsplit(url)
        return Address(
            parts.scheme, parts.hostname or "", parts.port, parts.path, dict(parse_qsl(parts.query)), home
        )
    except ValueError as error:
        raise InputError(f"{url!r} is not a gripper URL: {error}") from error


def open_driver(url: str, home: Path) -> Gripper:
    address, drivers = parse_address(url, home), entry_points(group="softgrip.grippers")
    if address.profile not in drivers.names:
        raise InputError(
            f"{url!r} is not sim:PROFILE, PROFILE://HOST:PORT or PROFILE:///DEVICE "
            f"with one of the profiles {', '.join(sorted(drivers.names))}"
        )
    gripper: Gripper = drivers[address.profile].load()(address)
    return gripper
