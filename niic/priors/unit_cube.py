"""`prior_transform`: the user's own map from the unit cube to all of theta, as nested samplers take it."""

import functools
import math
import types
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from niic.compile.fingerprint import undecorated
from niic.errors import InputError
from niic.priors.joint import Map
from niic.state import Vector

EDGE = 2.0**-53  # quantile functions are infinite on the cube's faces
HALVINGS = 54  # of the unit interval, which then holds one double
MISS = 1e-9  # of a parameter's spread: an inverse that comes no nearer is not one


class PriorTransform(NamedTuple):
    function: Any
    names: Any


def either(priors: Any, function: Any, names: Any) -> Any:
    """Return the priors from whichever of the two ways of giving them was used."""
    if callable(priors):
        raise InputError(
            "The priors are a function. Pass a map from the unit cube as prior_transform=, with names=."
        )
    if function is None and names is not None:
        raise InputError(
            "names= goes with prior_transform=. The keys of the priors already name the parameters."
        )
    if function is not None and priors is not None:
        raise InputError("Give priors or prior_transform, not both.")
    return priors if function is None else PriorTransform(function, names)


def unit_map(function: Callable[..., Any]) -> Map:
    plain = undecorated(function)

    def compilable(values: Vector, _: None) -> None:
        theta = plain(np.minimum(np.maximum(values, EDGE), 1.0 - EDGE))
        for k in range(values.size):
            values[k] = theta[k]

    def forward(values: Vector, _: None) -> None:
        values[:] = _apply(function, values)

    def backward(values: Vector, _: None) -> None:
        values[:] = _invert(functools.partial(_apply, function), values.copy())

    twin = Map(compilable, backward, None) if isinstance(plain, types.FunctionType) else None
    return Map(forward, backward, None, twin, function)


def _apply(function: Callable[..., Any], units: Vector) -> Vector:
    given = function(np.minimum(np.maximum(units, EDGE), 1.0 - EDGE))
    theta = np.asarray(given)
    if theta.dtype.kind not in "biuf":
        raise InputError(
            f"returned {given!r:.80}. It must return the parameters as an array of real numbers."
        )
    if theta.size != units.size or theta.ndim > 1:
        raise InputError(f"returned an array of shape {theta.shape}, but there are {units.size} names.")
    return theta.astype(float).reshape(-1)


def _invert(transform: Callable[[Vector], Vector], theta: Vector) -> Vector:
    """Return a point of the cube that gives theta, or NaN."""
    low, high = (transform(np.full(theta.size, unit)) for unit in (0.25, 0.75))
    scale = np.abs(high - low) + (high == low) + 1e-6 * np.abs(theta)

    def miss(units: Vector) -> Vector:
        return np.nan_to_num((transform(units) - theta) / scale, nan=1e6, posinf=1e6, neginf=-1e6)

    def edge(is_past: Callable[[Vector, float], Any]) -> Vector:
        units = np.full(theta.size, 0.5)
        for halving in range(2, HALVINGS):
            units += np.where(is_past(miss(units) * np.where(high < low, -1, 1), 0.0), -1, 1) * 0.5**halving
        return units

    if not np.isfinite(theta).all():
        return np.full(theta.size, math.nan)
    # Bisection settles parameters that have a coordinate each, and finds both ends of a whole number's step.
    units = edge(np.greater_equal)
    if (theta % 1 == 0).any():
        units = 0.5 * (units + edge(np.greater))
    if np.abs(miss(units)).max() > MISS:
        from scipy.optimize import least_squares

        start = np.clip(units, 0.01, 0.99)
        units = least_squares(miss, start, bounds=(0.0, 1.0), xtol=1e-15, ftol=1e-15, gtol=None).x
    return units if np.abs(miss(units)).max() <= MISS else np.full(theta.size, math.nan)
