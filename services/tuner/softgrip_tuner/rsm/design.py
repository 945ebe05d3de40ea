"""Central composite designs, in coded units."""

import numpy as np

from softgrip_tuner.rsm.space import Floats

# Walsh functions of which no four or fewer multiply to a constant, so that any first few give
# resolution V: no main effect or two-factor interaction is aliased with another.
_RESOLUTION_V = (1, 2, 4, 8, 15, 16, 32, 51, 64, 85, 106)
# Odd weight gives resolution IV, and the rest resolution III: main effects stay apart.
_SCREENING = (1, 2, 4, 7, 3, 5, 6, 8, 11, 13, 14)
_FULL_UP_TO = 5


def central_composite(factors: int, centres: int | None = None, *, fractional: bool | None = None) -> Floats:
    """Face-centred: corners, star points, then centres. Five factors give the paper's 50 runs."""
    fractional = factors > _FULL_UP_TO if fractional is None else fractional
    corners = _corners(_RESOLUTION_V[:factors] if fractional else [2**i for i in reversed(range(factors))])
    centres = min(8, 2 * factors) if centres is None else centres
    return np.vstack([corners, _stars(factors), np.zeros((centres, factors))])


def inscribed(factors: int) -> Floats:
    """A small composite with its corners drawn in, for a first round: far corners tend to diverge."""
    return np.vstack([np.zeros((1, factors)), 0.6 * _corners(_SCREENING[:factors]), 0.95 * _stars(factors)])


def _corners(columns: tuple[int, ...] | list[int]) -> Floats:
    runs = np.arange(2 ** max(columns).bit_length())
    return np.asarray(2.0 * (np.bitwise_count(runs[:, None] & columns) % 2) - 1)


def _stars(factors: int) -> Floats:
    return np.kron(np.eye(factors), [[-1.0], [1.0]]).astype(float)
