"""The names that users give to robots, crops and models."""

import re

from softgrip.errors import InputError

NAME = "[A-Za-z0-9][A-Za-z0-9_.-]{0,63}"


def is_name(name: str) -> bool:
    """Whether it is safe as a folder name and as part of a Redis key."""
    return bool(re.fullmatch(NAME, name))


def require_name(what: str, name: str) -> str:
    if not is_name(name):
        raise InputError(
            f"{what} {name[:80]!r} must be 1 to 64 letters, digits, '.', '_' or '-', "
            "starting with a letter or digit"
        )
    return name
