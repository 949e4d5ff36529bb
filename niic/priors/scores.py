"""Exact maps from independent unit normals, called scores, to the values of a prior, and back.

The maps work in place on an array. They run in the interpreter or are compiled with a model, and the
numbers of a prior may change from call to call. Numbers that make no distribution give NaN.
"""

import math
from typing import Any

import numpy as np

from niic.state import Vector
from niic.stats.normal import is_flat, log_normal_cdf, log_normal_mass, normal_score

UNIFORM, LOG_UNIFORM, NORMAL, INTEGER = range(4)
TINY = 1e-300
STEP = 2.0**-52  # relative to a double, at least the gap to its neighbour

# (lower, upper, kind, mean, sd, ordered), where each of the four numbers may be an array
Numbers = tuple[Any, ...]


def uniform(lower: Any, upper: Any, periodic: bool = False) -> Numbers:
    return lower + 0.0, upper + 0.0, UNIFORM, 0.0, 1.0, False


def log_uniform(lower: Any, upper: Any) -> Numbers:
    return lower + 0.0, upper + 0.0, LOG_UNIFORM, 0.0, 1.0, False


def normal(mean: Any, sd: Any, lower: Any = -math.inf, upper: Any = math.inf) -> Numbers:
    return lower + 0.0, upper + 0.0, NORMAL, mean + 0.0, sd + 0.0, False


def integer(low: Any, high: Any) -> Numbers:
    return low + 0.0, high + 0.0, INTEGER, 0.0, 1.0, False


def vector(prior: Numbers, n: int) -> Numbers:
    """A bare pair of bounds is completed as a uniform prior."""
    return (prior + (UNIFORM, 0.0, 1.0, False))[:6]  # noqa: RUF005


def ordered(prior: Numbers, n: int) -> Numbers:
    return vector(prior, n)[:5] + (True,)  # noqa: RUF005


def from_scores(values: Vector, prior: Numbers) -> None:
    lower, upper, kind, mean, sd, in_order = vector(prior, values.size)
    if in_order:
        order(values)
    for k in range(values.size):
        values[k] = _value(values[k], lower, upper, kind, mean, sd)


def from_scores_with_arrays(values: Vector, prior: Numbers) -> None:
    """Do the same where some of the numbers are arrays, which takes longer to compile and to run."""
    lower, upper, kind, mean, sd, _ = vector(prior, values.size)
    lower, upper = np.broadcast_to(lower, values.shape), np.broadcast_to(upper, values.shape)
    mean, sd = np.broadcast_to(mean, values.shape), np.broadcast_to(sd, values.shape)
    for k in range(values.size):
        values[k] = _value(values[k], lower[k], upper[k], kind, mean[k], sd[k])


def to_scores(values: Vector, prior: Numbers) -> None:
    lower, upper, kind, mean, sd, in_order = prior
    if kind == INTEGER:
        values[:] = within_steps(values, in_order)
        lower, upper, kind = lower - 0.5, upper + 0.5, UNIFORM
    values[:] = [_score(*each) for each in np.broadcast(values, lower, upper, kind, mean, sd)]
    if in_order:
        unorder(values)


def within_steps(values: Vector, in_order: bool) -> Vector:
    """Return NaN for what is not a whole number, and space the ties of an ordered vector over their step."""
    before = np.tril(values[:, None] == values, -1).sum(axis=1) if in_order else 0
    after = np.triu(values[:, None] == values, 1).sum(axis=1) if in_order else 0
    return np.where(values % 1 == 0, values + 0.5 * (before - after) / (before + after + 2), math.nan)


def _value(z: float, lower: float, upper: float, kind: int, mean: float, sd: float) -> float:
    if not _is_valid(lower, upper, kind, sd):
        return math.nan
    if kind == NORMAL:
        if sd == 0.0 or lower == upper or (lower == -math.inf and upper == math.inf):
            return min(max(mean + sd * z, lower), upper)
        a, b = (lower - mean) / sd, (upper - mean) / sd
        if not is_flat(a, b):
            log_mass = log_normal_mass(a, b)
            below = np.logaddexp(log_normal_cdf(a), log_mass + log_normal_cdf(z))
            above = np.logaddexp(log_normal_cdf(-b), log_mass + log_normal_cdf(-z))
            return _inside(mean + sd * normal_score(below, above), lower, upper)
    tail = math.exp(log_normal_cdf(-abs(z)))
    if kind == INTEGER:
        steps = np.floor(tail * (upper - lower + 1.0))
        return float(lower + steps if z < 0.0 else upper - steps)
    if kind == LOG_UNIFORM:
        factor = math.exp(tail * (math.log(upper) - math.log(lower)))
        return _inside(lower * factor if z < 0.0 else upper / factor, lower, upper)
    gap = tail * (upper - lower)
    return _inside(lower + gap if z < 0.0 else upper - gap, lower, upper)


def _is_valid(lower: float, upper: float, kind: int, sd: float) -> bool:
    if kind == NORMAL:
        return lower <= upper and 0.0 <= sd < math.inf
    if kind == INTEGER and not (lower == np.floor(lower) and upper == np.floor(upper)):
        return False
    return 0.0 <= upper - lower < math.inf and (kind != LOG_UNIFORM or lower > 0.0)


def _inside(value: float, lower: float, upper: float) -> float:
    """Keep a value off the bounds, where a likelihood is often singular."""
    least = lower + STEP * abs(lower) + TINY if lower > -math.inf else lower
    most = upper - STEP * abs(upper) - TINY if upper < math.inf else upper
    return min(max(value, least), most) if least <= most else lower


def _score(value: float, lower: float, upper: float, kind: int, mean: float, sd: float) -> float:
    if not (_is_valid(lower, upper, kind, sd) and lower <= value <= upper):
        return math.nan
    if lower == upper or sd == 0.0:
        return 0.0 if value == _value(0.0, lower, upper, kind, mean, sd) else math.nan
    if kind == NORMAL:
        a, z, b = (lower - mean) / sd, (value - mean) / sd, (upper - mean) / sd
        if a == -math.inf and b == math.inf:
            return z
        if not is_flat(a, b):
            log_mass = log_normal_mass(a, b)
            return normal_score(log_normal_mass(a, z) - log_mass, log_normal_mass(z, b) - log_mass)
    if kind == LOG_UNIFORM:
        value, lower, upper = math.log(value), math.log(lower), math.log(upper)
    return normal_score(np.log((value - lower) / (upper - lower)), np.log((upper - value) / (upper - lower)))


def order(values: Vector) -> None:
    """Turn n scores into a sorted sample of n scores.

    Each is the least of those that are left, so the probability above it shrinks by a root of a uniform.
    """
    log_above, least = 0.0, -math.inf
    for k in range(values.size):
        log_above += _log_above(values[k]) / (values.size - k)
        log_below = math.log(max(-math.expm1(log_above), TINY))
        least = values[k] = max(normal_score(log_below, log_above), least)


def unorder(values: Vector) -> None:
    """Scores that are out of order give NaN."""
    drops = np.diff([0.0, *map(_log_above, values)]) * np.arange(values.size, 0, -1)
    values[:] = [normal_score(np.log(-np.expm1(drop)), drop) for drop in drops]


def _log_above(z: float) -> float:
    return log_normal_cdf(-z) if z > 0.0 else math.log1p(-math.exp(log_normal_cdf(z)))
