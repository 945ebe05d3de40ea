"""The chimp optimiser (ChOA): a seeded minimiser that scores its whole population at once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

_LEADERS = 4  # attacker, barrier, chaser and driver


class Hunt(NamedTuple):
    position: Floats
    cost: float
    history: Floats  # the best cost at the start and after each iteration


def minimise(
    costs_of: Callable[[Floats], ArrayLike],
    low: ArrayLike,
    high: ArrayLike,
    *,
    chimps: int = 50,
    iterations: int = 300,
    seed: int | None = 0,
) -> Hunt:
    """`costs_of` takes one candidate a row. A cost that is NaN counts as the worst."""
    low, high = np.asarray(low, float), np.asarray(high, float)
    if chimps < _LEADERS or iterations < 0 or low.ndim != 1 or not np.all(low <= high):
        raise ValueError(f"ChOA needs {_LEADERS} chimps or more, and bounds with low <= high")
    rng = np.random.default_rng(seed)
    # The published steps scale with the distance from zero, so the hunt runs in a box from -1 to 1.
    middle, half = (high + low) / 2, (high - low) / 2
    troop = rng.uniform(-1, 1, (chimps, len(low)))
    chaos = rng.uniform(0.01, 0.99, troop.shape)
    leaders, leader_costs, history = troop[:0], np.empty(0), []
    for iteration in range(iterations + 1):
        costs = np.concatenate([leader_costs, costs_of(middle + half * troop)])
        best = np.argsort(costs, kind="stable")[:_LEADERS]  # NaN sorts last
        leaders, leader_costs = np.vstack([leaders, troop])[best], costs[best]
        history.append(leader_costs[0])

        f = 2.5 * (1 - (iteration + 1) / max(1, iterations))
        chaos = (4 * chaos * (1 - chaos)).clip(1e-9, 1 - 1e-9)  # logistic; 0 would trap it
        r1, r2 = rng.random((2, _LEADERS, *troop.shape))
        a, c = f * (2 * r1 - 1), 2 * r2
        guides = np.where(np.abs(a) > 1, troop[rng.integers(chimps, size=chimps)], leaders[:, None])
        hunting = (guides - a * np.abs(c * guides - chaos * troop)).mean(axis=0)
        troop = np.where(rng.random((chimps, 1)) < 0.5, hunting, 2 * chaos - 1).clip(-1, 1)
    return Hunt(middle + half * leaders[0], float(leader_costs[0]), np.array(history))
