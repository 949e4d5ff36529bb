"""Keeping a coordinate inside its range."""

import numpy as np

from niic.compile.jit import inline


@inline
def wrap(x: float, lower: float, upper: float) -> float:
    """Bring a periodic coordinate into [lower, upper)."""
    x -= (upper - lower) * np.floor((x - lower) / (upper - lower))
    return x if lower <= x < upper else lower


@inline
def reflect(x: float, lower: float, upper: float) -> float:
    """Fold a coordinate that has left its range back into it. One bound may be infinite.

    Mirroring as often as needed keeps a step along one axis symmetric at any scale. A correlated step
    loses its symmetry and must be rejected instead.
    """
    x = 2.0 * lower - x if x < lower else 2.0 * upper - x
    if lower <= x <= upper:
        return x
    offset = wrap(x - lower, 0.0, 2.0 * (upper - lower))
    return lower + min(offset, 2.0 * (upper - lower) - offset)
