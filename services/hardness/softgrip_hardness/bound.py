"""A lower bound on rupture force, from the errors that a model made on fruit it had not seen."""

from typing import Literal, NamedTuple

import numpy as np
from scipy import stats

from softgrip_hardness.chimp import Floats

DEFAULT_RISK = 0.01
_CONFIDENCE = 0.9


class Bound(NamedTuple):
    factor: float  # the true force is under factor × prediction at most at the stated risk
    method: Literal["conformal", "student_t"]


def lower_bound(log_residuals: Floats, risk: float) -> Bound:
    """`log_residuals` are log(true / predicted), cross-validated, one for each row."""
    ordered, count = np.sort(log_residuals), len(log_residuals)
    if (count + 1) * risk >= 1:
        # The k-th smallest residual is undercut k / (n + 1) of the time, on average over tables.
        # A lab has one table, so go further out until the risk holds for nine tables in ten.
        rank = max(1, int(stats.binom.ppf(1 - _CONFIDENCE, count, risk)))
        return Bound(float(np.exp(ordered[rank - 1])), "conformal")
    spread = ordered.std(ddof=1) * np.sqrt(1 + 1 / count)
    student = ordered.mean() + stats.t.ppf(risk, count - 1) * spread
    # Never above a fruit that has been seen to burst.
    return Bound(float(np.exp(min(student, ordered[0]))), "student_t")
