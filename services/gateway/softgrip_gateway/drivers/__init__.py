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
from softgrip_gateway.drivers.calibration import Calibrations
from softgrip_gateway.drivers.commissioning import Commissioned, suits

SERVICE_SETTINGS, SERVICE_HOME = Path("/etc/softgrip"), Path("/var/lib/softgrip")  # the systemd units'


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
    def calibration_paths(self) -> list[Path]:
        """A table belongs to one unit, so to one address. It is saved at the first of these.

        On a machine that is set up for a systemd unit that is in the unit's home, unless
        SOFTGRIP_HOME names another.
        """
        where = f"{self.host}:{self.port}{self.device}#{self.options.get('unit', '')}"
        name = f"{self.profile}-{hashlib.sha256(where.encode()).hexdigest()[:8]}.json"
        shared = SERVICE_SETTINGS.is_dir() and not os.environ.get("SOFTGRIP_HOME")
        return [home / "grippers" / name for home in ([SERVICE_HOME] if shared else []) + [self.home]]

    @property
    def calibration_path(self) -> Path:
        """Where the table in force is."""
        paths = self.calibration_paths
        return next(filter(os.path.exists, paths), paths[0])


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
    """With what commissioning measured on it."""
    return commission(open_bare_driver(url, home), parse_address(url, home))


def commission(driver: Gripper, address: Address, *, with_pads: bool = True) -> Gripper:
    stored = Calibrations(address.calibration_paths)
    table, pads = stored.table(), stored.pads() if with_pads else None
    table = table if table and suits(table, driver) else None
    return Commissioned(driver, table, pads) if table or pads else driver


def open_bare_driver(url: str, home: Path) -> Gripper:
    address, drivers = parse_address(url, home), entry_points(group="softgrip.grippers")
    if address.profile not in drivers.names:
        raise InputError(
            f"{url!r} is not PROFILE://HOST:PORT or PROFILE:///DEVICE with one of the profiles "
            f"{', '.join(sorted(drivers.names))}; sim:PROFILE and mujoco:PROFILE simulate one for picking"
        )
    gripper: Gripper = drivers[address.profile].load()(address)
    return gripper
