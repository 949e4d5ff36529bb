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
MOST_STEPS = 40  # of least squares, each of which takes a call for every parameter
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


def unit_map(function: Callable[..., Any], size: int) -> Map:
    plain, inverse = undecorated(function), functools.cache(lambda: _Inverse(function, size))

    def compilable(values: Vector, _: None) -> None:
        theta = plain(np.minimum(np.maximum(values, EDGE), 1.0 - EDGE))
        for k in range(values.size):
            values[k] = theta[k]

    def forward(values: Vector, _: None) -> None:
        values[:] = _apply(function, values)

    def backward(values: Vector, _: None) -> None:
        values[:] = inverse()(values.copy())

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


class _Inverse:
    """Finds a point of the cube that gives theta, or NaN. A transform may be slow, so calls are few."""

    def __init__(self, function: Callable[..., Any], size: int) -> None:
        self.transform = functools.partial(_apply, function)
        first, low, high, last = (self.transform(np.full(size, unit)) for unit in (0.0, 0.25, 0.75, 1.0))
        self.scale = np.where(last < first, -1.0, 1.0) * (np.abs(high - low) + (high == low))
        # Where each value has a coordinate to itself and is monotonic in it, the corners give its range.
        units = np.random.default_rng(0).random(size)
        theta, alone = self.transform(units), np.diag([self.transform(np.full(size, each)) for each in units])
        steps = np.sign(self.scale) * np.diff([first, low, high, last], axis=0)
        self.separable = np.array_equal(theta, alone) and bool((steps >= 0).all())
        self.least, self.most = np.minimum(first, last), np.maximum(first, last)

    def __call__(self, theta: Vector) -> Vector:
        def miss(units: Vector) -> Vector:
            found = (self.transform(units) - theta) / (self.scale * (1.0 + 1e-6 * np.abs(theta / self.scale)))
            return np.nan_to_num(found, nan=1e6, posinf=1e6, neginf=-1e6)

        outside = self.separable and not ((self.least <= theta) & (theta <= self.most)).all()
        if outside or not np.isfinite(theta).all():
            return np.full(theta.size, math.nan)
        if (theta % 1 == 0).any():  # the two ends of a whole number's step
            units = np.mean(
                [_bisect(miss, past, theta.size) for past in (np.greater_equal, np.greater)], axis=0
            )
        else:
            units = _secant(miss, theta.size)
        if not self.separable and np.abs(miss(units)).max() > MISS:
            from scipy.optimize import least_squares

            limits: Any = {
                "bounds": (0, 1),
                "xtol": 1e-15,
                "ftol": 1e-6,
                "gtol": None,
                "max_nfev": MOST_STEPS,
            }
            units = least_squares(miss, np.clip(units, 0.01, 0.99), **limits).x
        return units if np.abs(miss(units)).max() <= MISS else np.full(theta.size, math.nan)


def _bisect(miss: Callable[[Vector], Vector], is_past: np.ufunc, size: int) -> Vector:
    units = np.full(size, 0.5)
    for halving in range(2, HALVINGS):
        units += np.where(is_past(miss(units), 0.0), -1, 1) * 0.5**halving
    return units


def _secant(miss: Callable[[Vector], Vector], size: int) -> Vector:
    """Solve for every coordinate at once, and halve its bracket where a secant step would leave it."""
    low, high, units = np.zeros(size), np.ones(size), np.full(size, 0.5)
    before = missed = np.full(size, math.nan)
    for _ in range(HALVINGS):
        misses = miss(units)
        if (done := np.abs(misses) <= MISS / 100).all():
            break
        low, high = np.where(misses < 0, units, low), np.where(misses > 0, units, high)
        step = units - misses * (units - before) / (misses - missed)
        before, missed = units, misses
        units = np.where(done, units, np.where((low < step) & (step < high), step, 0.5 * (low + high)))
    return units
