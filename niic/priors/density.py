"""The prior in compiled code: its density, its quantiles, and the map from coordinates to theta.

`coordinates` fills in the arrays. A distribution with no formula here is tabulated: theta is warped
onto the whole real line, where singular bounds and heavy tails become straight lines, and the log
density is linear between knots. That has an exact quantile function, so draws and density agree.
"""

import math
from typing import Any

import numpy as np

from niic.compile.jit import inline
from niic.state import Matrix, Prior, Vector
from niic.stats.normal import log_normal_cdf, normal_quantile

# Columns of `Prior.kind`: the density of a coordinate, and how theta follows from the coordinate.
DENSITY, MAP = 0, 1
FLAT, RECIPROCAL, BELL, TABULATED = range(4)
LINEAR, EXPONENTIAL, SCORE, ROUNDED, ROUNDED_SCORE = range(5)

# Columns of `Prior.constants`.
LOG_HEIGHT = 0  # the density's constant factor
OFFSET, GAIN, LEAST, MOST = 1, 2, 3, 4  # the map, and the limits of theta, just inside the bounds
MEAN, SD, LOG_MASS, BELOW, ABOVE = 5, 6, 7, 8, 9  # a bell; the mass cut off is relative to the mass kept
LOW, HIGH, CENTRE, SPREAD = 10, 11, 12, 13  # the warp, of which there is none if SPREAD is 0
FIRST, COUNT = 14, 15  # a table's knots; their mirror image follows, to keep the upper tail as precise
N_CONSTANTS = 16

# Rows of `Prior.table`, which is None if nothing is tabulated, so that none of that code is compiled.
KNOT, LOG_DENSITY, SLOPE, LOG_CUMULATIVE = range(4)
FLOOR = -1e5  # a tabulated log density this low stands for zero


@inline
def log_prior(prior: Prior, x: Vector) -> float:
    """Return the normalised log density at the coordinates `x`, or -inf outside the bounds."""
    total = 0.0
    for i in range(prior.lower.size):
        total += log_prior_of(prior, i, x[i])
    return total


@inline
def log_prior_of(prior: Prior, i: int, value: float) -> float:
    if not prior.lower[i] <= value <= prior.upper[i]:
        return -math.inf
    kind = prior.kind[i, DENSITY]
    height = prior.constants[i, LOG_HEIGHT]
    if kind == FLAT:
        return height
    if kind == RECIPROCAL:
        return height - math.log(value)
    if kind == BELL:
        score = (value - prior.constants[i, MEAN]) / prior.constants[i, SD]
        return height - 0.5 * score * score
    return _tabulated_density(prior.table, prior.constants, i, value)


@inline
def to_theta(prior: Prior, x: Vector, theta: Vector) -> None:
    """Fill all of `theta`, fixed values included, from the coordinates `x`, up to any `Prior.transform`."""
    constants = prior.constants
    if prior.template.size > prior.slot.size:
        for j in range(prior.template.size):
            theta[j] = prior.template[j]
    for i in range(prior.slot.size):
        value = constants[i, OFFSET] + constants[i, GAIN] * x[i]
        mapping = prior.kind[i, MAP]
        if mapping == EXPONENTIAL:
            value = math.exp(value)
        elif mapping != LINEAR:
            if mapping != ROUNDED:
                value = tabulated_score(prior.table, constants, i, value)
            if mapping != SCORE:
                value = np.floor(value + 0.5)
        theta[prior.slot[i]] = _clip(value, constants[i, LEAST], constants[i, MOST])


@inline
def quantile(prior: Prior, i: int, u: float) -> float:
    """Return coordinate `i` at the prior probability `u`, which lies strictly between 0 and 1."""
    lower, upper = prior.lower[i], prior.upper[i]
    kind = prior.kind[i, DENSITY]
    if kind == FLAT:
        value = lower + u * (upper - lower)
    elif kind == RECIPROCAL:
        value = math.exp((1.0 - u) * math.log(lower) + u * math.log(upper))
    elif kind == BELL:
        value = _bell_quantile(prior.constants, i, u)
    else:
        value = _tabulated_quantile(prior.table, prior.constants, i, u)
    return _clip(value, lower, upper)


@inline
def _clip(value: float, least: float, most: float) -> float:
    value = value if value > least else least
    return value if value < most else most


def _bell_quantile(constants: Matrix, i: int, u: float) -> float:
    # Working from the nearer tail, in logarithms, keeps a range that lies far from the mean exact.
    below, above = constants[i, BELOW] + u, constants[i, ABOVE] + (1.0 - u)
    z = normal_quantile(constants[i, LOG_MASS] + math.log(below if below < above else above))
    return constants[i, MEAN] + constants[i, SD] * (z if below < above else -z)


def warp(low: float, high: float, centre: float, spread: float, x: Any) -> tuple[Any, Any]:
    """Map a number or an array from (low, high) onto the real line. Return t and ln(dt/dx)."""
    if spread == 0.0:
        return x, 0.0 * x
    if low > -math.inf and high < math.inf:
        left, right = np.log(x - low), np.log(high - x)
        return left - right, math.log(high - low) - left - right
    if low > -math.inf:
        left = np.log(x - low)
        return left - math.log(spread), -left
    if high < math.inf:
        right = np.log(high - x)
        return math.log(spread) - right, -right
    return np.arcsinh((x - centre) / spread), -np.log(np.hypot(x - centre, spread))


def unwarp(low: float, high: float, centre: float, spread: float, t: Any) -> Any:
    if spread == 0.0:
        return t
    if low > -math.inf and high < math.inf:
        odds = np.exp(-np.abs(t))
        gap = (high - low) * odds / (1.0 + odds)
        return (t < 0.0) * (low + gap) + (t >= 0.0) * (high - gap)
    if low > -math.inf:
        return low + spread * np.exp(t)
    if high < math.inf:
        return high - spread * np.exp(-t)
    return centre + spread * np.sinh(t)


def _segment(table: Matrix, row: int, first: int, count: int, value: float) -> int:
    """Return the last of `count` knots whose entry is at most `value`, or the first; never the final one."""
    size = count - 1
    while size > 1:
        half = size >> 1
        first += half if table[row, first + half] <= value else 0
        size -= half
    return first


def _tabulated_density(table: Matrix | None, constants: Matrix, i: int, value: float) -> float:
    if table is None:
        return math.nan
    value = _clip(value, constants[i, LEAST], constants[i, MOST])
    t, stretch = warp(
        constants[i, LOW], constants[i, HIGH], constants[i, CENTRE], constants[i, SPREAD], value
    )
    j = _segment(table, KNOT, int(constants[i, FIRST]), int(constants[i, COUNT]), t)
    height = table[LOG_DENSITY, j] + table[SLOPE, j] * (t - table[KNOT, j])
    return height + stretch if height > FLOOR else -math.inf


def tabulated_score(table: Matrix | None, constants: Matrix, i: int, z: float) -> float:
    if table is None:
        return math.nan
    return _tail_quantile(table, constants, i, log_normal_cdf(-abs(z)), z > 0.0)


def _tabulated_quantile(table: Matrix | None, constants: Matrix, i: int, u: float) -> float:
    if table is None:
        return math.nan
    return _tail_quantile(table, constants, i, math.log(1.0 - u if u > 0.5 else u), u > 0.5)


def _tail_quantile(table: Matrix, constants: Matrix, i: int, log_p: float, upper: bool) -> float:
    """Return the theta beyond which the lower or the upper tail holds the probability exp(log_p)."""
    count = int(constants[i, COUNT])
    j = _segment(table, LOG_CUMULATIVE, int(constants[i, FIRST]) + (count if upper else 0), count, log_p)
    height, slope = table[LOG_DENSITY, j], table[SLOPE, j]
    if log_p - height > 600.0:
        step = (log_p - height + np.log(slope)) / slope
    else:
        step = math.exp(log_p - height) - math.exp(table[LOG_CUMULATIVE, j] - height)
        if slope != 0.0:
            step = np.log1p(slope * step) / slope
    t = _clip(table[KNOT, j] + step, table[KNOT, j], table[KNOT, j + 1])
    t = -t if upper else t
    value = unwarp(constants[i, LOW], constants[i, HIGH], constants[i, CENTRE], constants[i, SPREAD], t)
    return _clip(value, constants[i, LEAST], constants[i, MOST])
