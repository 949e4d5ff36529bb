"""From theta back to the coordinates: the inverse of `density.to_theta`, for many rows at once."""

import math

import numpy as np

from niic.priors import density as kernel
from niic.priors.tabulate import log_segment_mass
from niic.state import Matrix, Prior, Vector
from niic.stats.normal import normal_score


def to_coordinates(prior: Prior, bounds: Matrix, thetas: Matrix) -> Matrix:
    """Return the coordinates of `thetas`, with NaN for each value that its prior rules out."""
    points = np.empty((len(thetas), prior.slot.size))
    with np.errstate(all="ignore"):
        for i, slot in enumerate(prior.slot):
            value, (lower, upper), constants = thetas[:, slot], bounds[slot], prior.constants[i]
            if prior.periodic[i]:
                value = np.minimum(lower + (value - lower) % (upper - lower), upper)
            inside = np.isfinite(value) & (lower <= value) & (value <= upper)
            mapping, kept = prior.kind[i, kernel.MAP], np.clip(value, *constants[[kernel.LEAST, kernel.MOST]])
            if mapping in (kernel.ROUNDED, kernel.ROUNDED_SCORE):
                inside &= np.floor(kept) == value
            value = kept[inside]
            if mapping == kernel.EXPONENTIAL:
                value = np.log(value)
            elif mapping in (kernel.SCORE, kernel.ROUNDED_SCORE):
                assert prior.table is not None
                value = tabulated_scores(prior.table, constants, value)
            x = (value - constants[kernel.OFFSET]) / constants[kernel.GAIN]
            points[:, i] = math.nan
            points[inside, i] = np.clip(x, prior.lower[i], prior.upper[i])
    return points


def tabulated_scores(table: Matrix, constants: Vector, values: Vector) -> Vector:
    """Return the unit normals that have the same probabilities below them as these tabulated values."""
    low, high, centre, spread = constants[[kernel.LOW, kernel.HIGH, kernel.CENTRE, kernel.SPREAD]]
    t, _ = kernel.warp(low, high, centre, spread, values)
    first, count = int(constants[kernel.FIRST]), int(constants[kernel.COUNT])
    below = _log_mass_below(table[:, first : first + count], t)
    above = _log_mass_below(table[:, first + count : first + 2 * count], -t)
    return np.array(list(map(normal_score, below.tolist(), above.tolist())))


def _log_mass_below(table: Matrix, t: Vector) -> Vector:
    """Return NaN where the density is zero."""
    j = np.clip(np.searchsorted(table[kernel.KNOT], t) - 1, 0, table.shape[1] - 2)
    step, start = t - table[kernel.KNOT, j], table[kernel.LOG_DENSITY, j]
    end = start + table[kernel.SLOPE, j] * step
    mass = np.logaddexp(table[kernel.LOG_CUMULATIVE, j], log_segment_mass(start, end, step))
    return np.where(end > kernel.FLOOR, mass, math.nan)
