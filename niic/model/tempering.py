"""What `logll_beta` does with its beta. niic always passes 1, and tempers the result itself."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np

from niic.errors import InputError
from niic.model.checked import Routine
from niic.state import Matrix, Vector


def check(
    path: Path, routine: Routine, at: Callable[[Vector, float], float | None], points: Matrix, values: Vector
) -> None:
    """Refuse a function that returns L ** beta, and note one that is not beta ln L."""
    telling = np.flatnonzero(np.isfinite(values) & (values != 1.0))
    if not len(telling):
        return
    theta, whole = points[telling[0]], values[telling[0]]
    with np.errstate(all="ignore"):
        none, half = at(theta, 0.0), at(theta, 0.5)
    if half is None or not routine.repeatable:
        return
    # L may have underflowed to 0, but any power of 0 is 1.
    if none == 1.0 and whole >= 0.0 and (whole < 1e-300 or math.isclose(half * half, whole, rel_tol=1e-6)):
        raise InputError(
            f"{path}: logll_beta returns likelihood ** beta_one, but must return its logarithm. Take the "
            "logarithm: return beta_one * log(likelihood). A sum of logarithms cannot underflow."
        )
    if math.isclose(half, 0.5 * whole, rel_tol=1e-6, abs_tol=1e-12):
        return
    if math.isclose(half, whole, rel_tol=1e-12):
        routine.notes.append(
            "logll_beta does not use beta_one. That is harmless, since niic applies β itself."
        )
    else:
        routine.notes.append(
            "logll_beta is not proportional to beta_one. niic calls it with 1 and applies β itself, to the "
            "whole value. A term that must not be tempered belongs in log_prior_factor."
        )
