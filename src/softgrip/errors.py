"""Errors whose message is meant for the user. The class says whether retrying can help."""

import contextlib
import math
from collections.abc import Iterator, Sequence

from softgrip.v1.common_pb2 import REASON_UNSPECIFIED, Reason

_LISTED = 20


class SoftgripError(Exception):
    """The base of every error that softgrip raises on purpose."""


class InputError(SoftgripError, ValueError):
    """The request is wrong, and will be wrong again."""


class NotFoundError(InputError):
    """No record has that id."""


class UnavailableError(SoftgripError):
    """A part did not answer. Retrying may help."""


class OverloadedError(UnavailableError):
    """A service is there, but has no room for the request just now."""


class DamagedError(UnavailableError):
    """Something that softgrip stored cannot be read until a person repairs it. The message says how."""


class RefusedError(SoftgripError):
    """The gateway declined a command in its present state."""

    def __init__(self, message: str, reason: Reason.ValueType = REASON_UNSPECIFIED) -> None:
        super().__init__(message)
        self.reason = reason


class RobotError(SoftgripError):
    """The arm, the camera or the cutter needs a person, so the harvest has ended. The message says which."""


class ForbiddenError(SoftgripError):
    """The caller's credentials do not allow this."""


class UnauthenticatedError(ForbiddenError):
    """The caller's credentials are missing, wrong or revoked."""


def require_between(name: str, value: float, low: float, high: float) -> float:
    """Return `value` if it is a number from `low` to `high`."""
    if not (math.isfinite(value) and low <= value <= high):
        raise InputError(f"{name} must be between {low:g} and {high:g}, not {value:g}")
    return value


@contextlib.contextmanager
def naming(source: object) -> Iterator[None]:
    """Put the name of a file in front of the errors of its input, unless they have it already."""
    try:
        yield
    except InputError as error:
        raise InputError(str(error) if str(source) in str(error) else f"{source}: {error}") from error


def refuse_lines(heading: str, problems: Sequence[tuple[int, str]], *advice: str) -> None:
    """If a file has problems, raise one error that names each by its line."""
    if problems:
        listed = [f"line {line}: {problem}" for line, problem in problems[:_LISTED]]
        more = [f"and {len(problems) - _LISTED} more"] if len(problems) > _LISTED else []
        raise InputError("\n".join([heading, *listed, *more, *advice]))
