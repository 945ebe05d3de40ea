"""Errors whose message is meant for the user. The class says whether retrying can help."""

import math


class SoftgripError(Exception):
    """The base of every error that softgrip raises on purpose."""


class InputError(SoftgripError, ValueError):
    """The request is wrong, and will be wrong again."""


class UnavailableError(SoftgripError):
    """A part did not answer. Retrying may help."""


class OverloadedError(UnavailableError):
    """A service has no room for the request just now."""


class RefusedError(SoftgripError):
    """The gateway declined a command in its present state."""


class ForbiddenError(SoftgripError):
    """The caller's credentials do not allow this."""


class UnauthenticatedError(ForbiddenError):
    """The caller's credentials are missing, wrong or revoked."""


def require_between(name: str, value: float, low: float, high: float) -> float:
    """Return `value` if it is a number from `low` to `high`."""
    if not (math.isfinite(value) and low <= value <= high):
        raise InputError(f"{name} must be between {low:g} and {high:g}, not {value:g}")
    return value
