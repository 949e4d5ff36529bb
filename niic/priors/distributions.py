"""The priors that users write, and the checks of their numbers."""

import math
import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np

from niic.errors import InputError
from niic.limits import LARGEST_WHOLE, MAX_PARAMETERS
from niic.priors import tabulate
from niic.priors.discrete import Discrete, is_discrete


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


@dataclass(frozen=True)
class Integer:
    """A whole number, equally likely to be any from `low` to `high`, both included."""

    low: float
    high: float

    @property
    def lower(self) -> float:
        return self.low

    @property
    def upper(self) -> float:
        return self.high


@dataclass(frozen=True)
class Vector:
    """`n` independent values under one name. A number in a niic prior may be an array, with one for each."""

    prior: Any
    n: int


@dataclass(frozen=True)
class Ordered:
    """`n` values under one name, distributed as `n` independent draws from `prior` in increasing order."""

    prior: Any
    n: int


Distribution = Uniform | LogUniform | Normal | Integer | tabulate.Tabulated

KINDS = (
    "(min, max), a number, Uniform, LogUniform, Normal, Integer, Vector, Ordered, or a frozen scipy.stats "
    "distribution: one of a single variable, such as gamma(2, scale=3), a multivariate_normal or a dirichlet."
)


def length(vector: Vector | Ordered) -> int:
    n = vector.n
    if not (isinstance(n, numbers.Real) and float(n).is_integer() and 1 <= float(n) <= MAX_PARAMETERS):
        raise InputError(
            f"has the length {n!r:.80}. Write {type(vector).__name__}(prior, n), with a whole n from 1 to "
            f"{MAX_PARAMETERS:,}."
        )
    return int(n)


def checked(value: Any) -> Distribution:
    """Return a distribution that holds only floats. A fixed value becomes a Uniform of no width.

    The message of a refusal goes on from "The prior of NAME".
    """
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, numbers.Real):
        if not math.isfinite(value):
            raise InputError(f"fixes it at {value}. Give a finite number.")
        return Uniform(_number(value), _number(value))
    if isinstance(value, tuple | list) and len(value) == 2:
        value = Uniform(*value)
    if not isinstance(value, Uniform | LogUniform | Normal | Integer):
        return _from_scipy(value)
    lower, upper = _number(value.lower), _number(value.upper)
    if lower > upper:
        raise InputError(f"has its minimum, {lower:.15g}, above its maximum, {upper:.15g}. Exchange them.")
    if isinstance(value, Integer):
        if not all(end.is_integer() and abs(end) <= LARGEST_WHOLE for end in (lower, upper)):
            raise InputError(
                f"runs from {lower:.15g} to {upper:.15g}. Give whole numbers of up to 15 digits."
            )
        return Integer(lower, upper)
    if lower == upper:
        return checked(lower)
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
    if isinstance(value, type):
        raise InputError(f"is the class {value.__name__}. Call it with its numbers: {value.__name__}(...).")
    if is_discrete(value):
        if getattr(getattr(value, "dist", None), "name", None) == "randint":
            return checked(Integer(*tabulate.support(value, single=True)))
        return Discrete(value)
    if not all(hasattr(value, method) for method in ("logpdf", "support")):
        raise InputError(f"is {value!r:.80}. Give {KINDS}")
    frozen = tabulate.standardise(value)
    loc, scale = frozen.loc, frozen.scale
    lower, upper = loc + scale * frozen.low, loc + scale * frozen.high
    if frozen.family == "uniform":
        return checked(Uniform(lower, upper))
    if frozen.family in ("norm", "halfnorm", "truncnorm"):
        return checked(Normal(loc, scale, lower, upper))
    if frozen.family in ("loguniform", "reciprocal") and loc == 0.0:
        return checked(LogUniform(lower, upper))
    return tabulate.Tabulated(frozen)


def _number(value: Any) -> float:
    if not isinstance(value, numbers.Real) or isinstance(value, bool) or math.isnan(value):
        raise InputError(f"holds {value!r:.80} where a number belongs.")
    return float(value)


def wraps(prior: Distribution) -> bool:
    return isinstance(prior, Uniform) and prior.periodic


def is_whole(prior: Distribution) -> bool:
    return isinstance(prior, Integer | Discrete)


def describe(prior: Distribution) -> dict[str, Any]:
    fixed = prior.lower == prior.upper
    own: dict[str, Any]
    if isinstance(prior, tabulate.Tabulated):
        own = {"kind": "scipy", **prior.description}
    elif isinstance(prior, Normal):
        own = {"kind": "normal", "mean": prior.mean, "sd": prior.sd}
    elif isinstance(prior, Integer):
        own = {"kind": "integer"}
    else:
        own = {"kind": "fixed" if fixed else "uniform" if isinstance(prior, Uniform) else "log-uniform"}
    lower, upper = (bound if math.isfinite(bound) else None for bound in (prior.lower, prior.upper))
    own |= {"whole": True} if is_whole(prior) else {}
    return {**own, "fixed": fixed, "lower": lower, "upper": upper, "periodic": wraps(prior)}
