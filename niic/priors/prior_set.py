"""The priors that users write, and their translation into the arrays that compiled code reads."""

import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from niic.compile.jit import compiled
from niic.errors import InputError
from niic.limits import MAX_PARAMETERS
from niic.priors import density as kernel
from niic.priors import tabulate
from niic.priors.density import quantile, to_theta
from niic.state import Matrix, Prior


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


Shape = Uniform | LogUniform | Normal | tabulate.Tabulated


class _Coordinate(NamedTuple):
    """One row of each of a `Prior`'s arrays."""

    lower: float
    upper: float
    density: int
    mapping: int
    constants: dict[int, float]


class Priors:
    """The checked priors of all parameters, in order.

    A value of the mapping is a `Uniform`, `LogUniform` or `Normal`, a pair of bounds, a frozen continuous
    scipy.stats distribution, or a number, which fixes the parameter.
    """

    def __init__(self, mapping: Mapping[str, Any]) -> None:
        _check_names(mapping)
        self.names = list(mapping)
        self._shapes = [_named_shape(name, value) for name, value in mapping.items()]
        self.bounds = np.array([(shape.lower, shape.upper) for shape in self._shapes])
        self.free = self.bounds[:, 0] < self.bounds[:, 1]
        if not self.free.any():
            raise InputError("Every parameter is fixed, so there is nothing to sample. Give one a range.")
        self.periods = [(shape.lower, shape.upper) if _wraps(shape) else None for shape in self._shapes]
        self.ranges = self.bounds[:, 1] - self.bounds[:, 0]
        natural = self.natural()
        with np.errstate(all="ignore"):
            for i, slot in enumerate(natural.slot):
                if math.isinf(self.ranges[slot]):
                    self.ranges[slot] = quantile(natural, i, 0.9995) - quantile(natural, i, 5e-4)

    def describe(self) -> list[dict[str, Any]]:
        """Return the priors fit for JSON, where a missing bound is None."""
        return [{"name": name, **_describe(shape)} for name, shape in zip(self.names, self._shapes)]

    def draw(self, n: int, rng: np.random.Generator) -> Matrix:
        """Return `n` independent thetas, shape (n, n_parm)."""
        uniforms = np.maximum(rng.random((n, int(self.free.sum()))), 2.0**-54)
        thetas = np.empty((n, len(self.names)))
        # The few draws that check a model are not worth a compilation.
        fill = _fill if uniforms.size <= 20_000 else _compiled_fill
        with np.errstate(all="ignore"):
            fill(self.natural(), uniforms, thetas)
        return thetas

    def natural(self) -> Prior:
        """Return the prior whose coordinates are the free parameters themselves."""
        return self._arrays([_natural(shape) for shape in self._free_shapes()])

    def standard(self) -> Prior:
        """Return the prior in coordinates that are each uniform on [0, 1] or a unit normal, perhaps cut."""
        return self._arrays([_standard(shape) for shape in self._free_shapes()])

    def _free_shapes(self) -> list[Shape]:
        return [shape for shape, free in zip(self._shapes, self.free) if free]

    def _arrays(self, coordinates: list[_Coordinate]) -> Prior:
        shapes = self._free_shapes()
        constants = np.zeros((len(shapes), kernel.N_CONSTANTS))
        firsts: dict[tabulate.Tabulated, int] = {}
        for row, shape, coordinate in zip(constants, shapes, coordinates):
            row[[kernel.GAIN, kernel.LEAST, kernel.MOST]] = 1.0, shape.lower, shape.upper
            row[list(coordinate.constants)] = list(coordinate.constants.values())
            if isinstance(shape, tabulate.Tabulated):
                row[list(shape.constants)] = list(shape.constants.values())
                row[kernel.FIRST] = firsts.setdefault(shape, sum(other.table.shape[1] for other in firsts))
        table: Any = np.hstack([shape.table for shape in firsts]) if firsts else None
        return Prior(
            lower=np.array([coordinate.lower for coordinate in coordinates]),
            upper=np.array([coordinate.upper for coordinate in coordinates]),
            periodic=np.array([_wraps(shape) for shape in shapes], dtype=np.int64),
            slot=np.flatnonzero(self.free).astype(np.int64),
            template=np.where(self.free, 0.0, self.bounds[:, 0]),
            kind=np.array([(each.density, each.mapping) for each in coordinates], dtype=np.int64),
            constants=constants,
            table=table,
        )


def _fill(prior: Prior, uniforms: Matrix, thetas: Matrix) -> None:
    for row in range(uniforms.shape[0]):
        for i in range(uniforms.shape[1]):
            uniforms[row, i] = quantile(prior, i, uniforms[row, i])
        to_theta(prior, uniforms[row], thetas[row])


_compiled_fill = compiled(_fill)


def _check_names(mapping: Mapping[str, Any]) -> None:
    if not isinstance(mapping, Mapping) or not mapping:
        raise InputError(
            "The priors must be a dictionary with an entry for each parameter, such as "
            f'{{"a": (-20, 20), "d": LogUniform(0.01, 30)}}, not {mapping!r:.80}.'
        )
    if len(mapping) > MAX_PARAMETERS:
        raise InputError(f"There are {len(mapping):,} parameters; niic takes at most {MAX_PARAMETERS:,}.")
    for name in mapping:
        if not isinstance(name, str) or not name.strip() or not name.isprintable():
            raise InputError(f'{name!r} cannot name a parameter. Use one line of text, such as "mass".')


def _named_shape(name: str, value: Any) -> Shape:
    try:
        return _shape(value)
    except InputError as error:
        raise InputError(f"The prior of {name} {error}") from None


def _shape(value: Any) -> Shape:
    """Return a checked shape that holds only floats. A fixed value becomes a Uniform of no width."""
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, numbers.Real):
        if not math.isfinite(value):
            raise InputError(f"fixes it at {value}. Give a finite number.")
        return Uniform(_number(value), _number(value))
    if isinstance(value, tuple | list) and len(value) == 2:
        value = Uniform(*value)
    if not isinstance(value, Uniform | LogUniform | Normal):
        return _scipy_shape(value)
    lower, upper = _number(value.lower), _number(value.upper)
    if lower > upper:
        raise InputError(f"has its minimum, {lower:.15g}, above its maximum, {upper:.15g}. Exchange them.")
    if lower == upper:
        return _shape(lower)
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


def _scipy_shape(value: Any) -> Shape:
    frozen = tabulate.standardise(value)
    loc, scale = frozen.loc, frozen.scale
    lower, upper = loc + scale * frozen.low, loc + scale * frozen.high
    if frozen.family == "uniform":
        return _shape(Uniform(lower, upper))
    if frozen.family in ("norm", "halfnorm", "truncnorm"):
        return _shape(Normal(loc, scale, lower, upper))
    if frozen.family in ("loguniform", "reciprocal") and loc == 0.0:
        return _shape(LogUniform(lower, upper))
    return tabulate.Tabulated(frozen)


def _number(value: Any) -> float:
    if not isinstance(value, numbers.Real) or isinstance(value, bool) or math.isnan(value):
        raise InputError(f"holds {value!r:.80} where a number belongs.")
    return float(value)


def _wraps(shape: Shape) -> bool:
    return isinstance(shape, Uniform) and shape.periodic


def _describe(shape: Shape) -> dict[str, Any]:
    fixed = shape.lower == shape.upper
    own: dict[str, Any]
    if isinstance(shape, tabulate.Tabulated):
        own = {"kind": "scipy", **shape.description}
    elif isinstance(shape, Normal):
        own = {"kind": "normal", "mean": shape.mean, "sd": shape.sd}
    else:
        own = {"kind": "fixed" if fixed else "uniform" if isinstance(shape, Uniform) else "log-uniform"}
    lower, upper = (bound if math.isfinite(bound) else None for bound in (shape.lower, shape.upper))
    return {**own, "fixed": fixed, "lower": lower, "upper": upper, "periodic": _wraps(shape)}


def _natural(shape: Shape) -> _Coordinate:
    lower, upper = shape.lower, shape.upper
    if isinstance(shape, Uniform):
        density, constants = kernel.FLAT, {kernel.LOG_HEIGHT: -math.log(upper - lower)}
    elif isinstance(shape, LogUniform):
        density, constants = kernel.RECIPROCAL, {kernel.LOG_HEIGHT: -math.log(_log_ratio(shape))}
    elif isinstance(shape, Normal):
        if _is_flat(shape):
            return _natural(Uniform(lower, upper))
        density, constants = kernel.BELL, _bell(shape)
    else:
        density, constants = kernel.TABULATED, {}
    return _Coordinate(lower, upper, density, kernel.LINEAR, constants)


def _standard(shape: Shape) -> _Coordinate:
    unit: Shape = Uniform(0.0, 1.0)
    if isinstance(shape, tabulate.Tabulated):
        unit, mapping, offset, gain = Normal(0.0, 1.0), kernel.SCORE, 0.0, 1.0
    elif isinstance(shape, Normal) and not _is_flat(shape):
        unit, mapping, offset, gain = Normal(0.0, 1.0, *_scores(shape)), kernel.LINEAR, shape.mean, shape.sd
    elif isinstance(shape, LogUniform):
        mapping, offset, gain = kernel.EXPONENTIAL, math.log(shape.lower), _log_ratio(shape)
    else:
        mapping, offset, gain = kernel.LINEAR, shape.lower, shape.upper - shape.lower
    coordinate = _natural(unit)
    coordinate.constants.update({kernel.OFFSET: offset, kernel.GAIN: gain})
    return coordinate._replace(mapping=mapping)


def _log_ratio(shape: LogUniform) -> float:
    excess = (shape.upper - shape.lower) / shape.lower
    return math.log1p(excess) if excess < math.inf else math.log(shape.upper) - math.log(shape.lower)


def _scores(shape: Normal) -> tuple[float, float]:
    return (shape.lower - shape.mean) / shape.sd, (shape.upper - shape.mean) / shape.sd


def _is_flat(shape: Normal) -> bool:
    """Say whether the range is so thin a slice of the bell that its mass would be lost to rounding."""
    a, b = _scores(shape)
    return (b - a) * max(abs(a), abs(b)) < 1e-8


def _bell(shape: Normal) -> dict[int, float]:
    a, b = _scores(shape)
    near, far = (b, a) if a < -b else (-a, -b)
    log_near = kernel.log_normal_cdf(near)
    log_mass = log_near + math.log(-math.expm1(kernel.log_normal_cdf(far) - log_near))
    below, above = (math.exp(min(kernel.log_normal_cdf(z) - log_mass, 700.0)) for z in (a, -b))
    return {
        kernel.LOG_HEIGHT: -kernel.LOG_ROOT_TWO_PI - math.log(shape.sd) - log_mass,
        kernel.MEAN: shape.mean,
        kernel.SD: shape.sd,
        kernel.LOG_MASS: log_mass,
        kernel.BELOW: below,
        kernel.ABOVE: above,
    }
