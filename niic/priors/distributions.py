"""The prior of one parameter, as users write it."""

import math
import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np

from niic.errors import InputError
from niic.priors import tabulate


@dataclass(frozen=True)
class Uniform:
    """Flat between the bounds. If `periodic`, the upper bound is the same point as the lower."""

    lower: float
    upper: float
    periodic: bool = False


@dataclass(frozen=True)
class LogUniform:
    """A density proportional to 1/x between two positive bounds."""

    lower: float
    upper: float


@dataclass(frozen=True)
class Normal:
    """A Gaussian, cut off and renormalised at any bounds given."""

    mean: float
    sd: float
    lower: float = -math.inf
    upper: float = math.inf


Distribution = Uniform | LogUniform | Normal | tabulate.Tabulated


def checked(name: str, value: Any) -> Distribution:
    try:
        return _checked(value)
    except InputError as error:
        raise InputError(f"The prior of {name} {error}") from None


def _checked(value: Any) -> Distribution:
    """Return a checked distribution that holds only floats. A fixed value becomes a Uniform of no width."""
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, numbers.Real):
        if not math.isfinite(value):
            raise InputError(f"fixes it at {value}. Give a finite number.")
        return Uniform(_number(value), _number(value))
    if isinstance(value, tuple | list) and len(value) == 2:
        value = Uniform(*value)
    if not isinstance(value, Uniform | LogUniform | Normal):
        return _from_scipy(value)
    lower, upper = _number(value.lower), _number(value.upper)
    if lower > upper:
        raise InputError(f"has its minimum, {lower:.15g}, above its maximum, {upper:.15g}. Exchange them.")
    if lower == upper:
        return _checked(lower)
    if isinstance(value, Normal):
        mean, sd = _number(value.mean), _number(value.sd)
        if not (math.isfinite(mean) and 0.0 < sd < math.inf):
            raise InputError(
                f"has mean {mean:g} and sd {sd:g}. Both must be finite, and sd above 0; "
                "to fix the parameter, give a bare number."
            )
        if max(lower - mean, mean - upper) > 1e4 * sd:
            raise InputError("has its range over 10,000 sd from its mean. The order is mean, sd, min, max.")
        return Normal(mean, sd, lower, upper)
    if math.isinf(upper - lower):
        raise InputError(
            f"runs from {lower:g} to {upper:g}, so it cannot be normalised. Bound it, or use Normal."
        )
    if isinstance(value, Uniform):
        if value.periodic not in (True, False):
            raise InputError(f"has periodic={value.periodic!r}. Give True or False.")
        return Uniform(lower, upper, bool(value.periodic))
    if lower <= 0.0:
        raise InputError(
            f"is log-uniform from {lower:g}, where the logarithm is not finite. Raise the minimum above 0."
        )
    return LogUniform(lower, upper)


def _from_scipy(value: Any) -> Distribution:
    frozen = tabulate.standardise(value)
    loc, scale = frozen.loc, frozen.scale
    lower, upper = loc + scale * frozen.low, loc + scale * frozen.high
    if frozen.family == "uniform":
        return _checked(Uniform(lower, upper))
    if frozen.family in ("norm", "halfnorm", "truncnorm"):
        return _checked(Normal(loc, scale, lower, upper))
    if frozen.family in ("loguniform", "reciprocal") and loc == 0.0:
        return _checked(LogUniform(lower, upper))
    return tabulate.Tabulated(frozen)


def _number(value: Any) -> float:
    if not isinstance(value, numbers.Real) or isinstance(value, bool) or math.isnan(value):
        raise InputError(f"holds {value!r:.80} where a number belongs.")
    return float(value)


def wraps(prior: Distribution) -> bool:
    return isinstance(prior, Uniform) and prior.periodic


def describe(prior: Distribution) -> dict[str, Any]:
    fixed = prior.lower == prior.upper
    own: dict[str, Any]
    if isinstance(prior, tabulate.Tabulated):
        own = {"kind": "scipy", **prior.description}
    elif isinstance(prior, Normal):
        own = {"kind": "normal", "mean": prior.mean, "sd": prior.sd}
    else:
        own = {"kind": "fixed" if fixed else "uniform" if isinstance(prior, Uniform) else "log-uniform"}
    lower, upper = (bound if math.isfinite(bound) else None for bound in (prior.lower, prior.upper))
    return {**own, "fixed": fixed, "lower": lower, "upper": upper, "periodic": wraps(prior)}
