"""The coordinates in which samplers move, as the arrays that `density` reads."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from niic.priors import density as kernel
from niic.priors import tabulate
from niic.priors.discrete import Discrete
from niic.priors.distributions import Distribution, Integer, LogUniform, Normal, Uniform, wraps
from niic.state import Prior
from niic.stats.normal import LOG_ROOT_TWO_PI, is_flat, log_normal_cdf, log_normal_mass


class _Coordinate(NamedTuple):
    """One row of each of a `Prior`'s arrays."""

    lower: float
    upper: float
    density: int
    mapping: int
    constants: dict[int, float]


def natural(priors: Sequence[Distribution], own: Iterable[bool]) -> Prior:
    """The coordinates are the values themselves where `own` says so, and otherwise standard."""
    return _arrays(priors, [_natural if each else _standard for each in own])


def standard(priors: Sequence[Distribution]) -> Prior:
    return _arrays(priors, [_standard] * len(priors))


def _arrays(priors: Sequence[Distribution], rules: Sequence[Callable[[Distribution], _Coordinate]]) -> Prior:
    slots = [slot for slot, prior in enumerate(priors) if prior.lower < prior.upper]
    free = [priors[slot] for slot in slots]
    coordinates = [rules[slot](priors[slot]) for slot in slots]
    constants = np.zeros((len(free), kernel.N_CONSTANTS))
    firsts: dict[tabulate.Tabulated, int] = {}
    for row, prior, coordinate in zip(constants, free, coordinates):
        row[[kernel.GAIN, kernel.LEAST, kernel.MOST]] = 1.0, *_limits(prior, coordinate)
        row[list(coordinate.constants)] = list(coordinate.constants.values())
        if isinstance(prior, tabulate.Tabulated):
            row[list(prior.constants)] = list(prior.constants.values())
            row[kernel.FIRST] = firsts.setdefault(prior, sum(other.table.shape[1] for other in firsts))
    table: Any = np.hstack([prior.table for prior in firsts]) if firsts else None
    return Prior(
        lower=np.array([coordinate.lower for coordinate in coordinates]),
        upper=np.array([coordinate.upper for coordinate in coordinates]),
        periodic=np.array([wraps(prior) for prior in free], dtype=np.int64),
        slot=np.array(slots, dtype=np.int64),
        template=np.array([0.0 if prior.lower < prior.upper else prior.lower for prior in priors]),
        kind=np.array([(each.density, each.mapping) for each in coordinates], dtype=np.int64),
        constants=constants,
        table=table,
    )


def _limits(prior: Distribution, coordinate: _Coordinate) -> tuple[float, float]:
    """Return the extreme values that a model is handed. It may be singular on a continuous prior's bound."""
    if isinstance(prior, Integer):
        return prior.lower, prior.upper
    gain = coordinate.constants.get(kernel.GAIN, 1.0) if coordinate.mapping == kernel.LINEAR else 0.0

    def inside(bound: float, end: float, inward: float) -> float:
        # A coordinate on its end stands for one step of rounding. A value much nearer would be overweighted.
        step = gain * math.ulp(end) / 2 if math.isfinite(end) else 0.0
        moved = bound + inward * max(step, 1 / tabulate.LARGEST)
        return moved if moved != bound else math.nextafter(bound, inward * math.inf)

    least, most = inside(prior.lower, coordinate.lower, 1.0), inside(prior.upper, coordinate.upper, -1.0)
    return (least, most) if least <= most else (prior.lower, prior.upper)


def _natural(prior: Distribution) -> _Coordinate:
    lower, upper = prior.lower, prior.upper
    # A whole number's coordinate ranges over the step of width 1 around it.
    if isinstance(prior, Integer):
        return _natural(Uniform(lower - 0.5, upper + 0.5))._replace(mapping=kernel.ROUNDED)
    if isinstance(prior, Discrete):
        lower, upper = prior.constants[kernel.LEAST] - 0.5, prior.constants[kernel.MOST] + 0.5
        return _Coordinate(lower, upper, kernel.TABULATED, kernel.ROUNDED, {})
    if isinstance(prior, Uniform):
        density, constants = kernel.FLAT, {kernel.LOG_HEIGHT: -math.log(upper - lower)}
    elif isinstance(prior, LogUniform):
        density, constants = kernel.RECIPROCAL, {kernel.LOG_HEIGHT: -math.log(_log_ratio(prior))}
    elif isinstance(prior, Normal):
        if is_flat(*_scores(prior)):
            return _natural(Uniform(lower, upper))
        density, constants = kernel.BELL, _bell(prior)
    else:
        density, constants = kernel.TABULATED, {}
    return _Coordinate(lower, upper, density, kernel.LINEAR, constants)


def _standard(prior: Distribution) -> _Coordinate:
    unit: Distribution = Uniform(0.0, 1.0)
    if isinstance(prior, tabulate.Tabulated):
        unit, offset, gain = Normal(0.0, 1.0), 0.0, 1.0
        mapping = kernel.ROUNDED_SCORE if isinstance(prior, Discrete) else kernel.SCORE
    elif isinstance(prior, Integer):
        mapping, offset, gain = kernel.ROUNDED, prior.lower - 0.5, prior.upper - prior.lower + 1.0
    elif isinstance(prior, Normal) and not is_flat(*_scores(prior)):
        unit, mapping, offset, gain = Normal(0.0, 1.0, *_scores(prior)), kernel.LINEAR, prior.mean, prior.sd
    elif isinstance(prior, LogUniform):
        mapping, offset, gain = kernel.EXPONENTIAL, math.log(prior.lower), _log_ratio(prior)
    else:
        mapping, offset, gain = kernel.LINEAR, prior.lower, prior.upper - prior.lower
    coordinate = _natural(unit)
    coordinate.constants.update({kernel.OFFSET: offset, kernel.GAIN: gain})
    return coordinate._replace(mapping=mapping)


def _log_ratio(prior: LogUniform) -> float:
    excess = (prior.upper - prior.lower) / prior.lower
    return math.log1p(excess) if excess < math.inf else math.log(prior.upper) - math.log(prior.lower)


def _scores(prior: Normal) -> tuple[float, float]:
    return (prior.lower - prior.mean) / prior.sd, (prior.upper - prior.mean) / prior.sd


def _bell(prior: Normal) -> dict[int, float]:
    a, b = _scores(prior)
    log_mass = log_normal_mass(a, b)
    below, above = (math.exp(min(log_normal_cdf(z) - log_mass, 700.0)) for z in (a, -b))
    return {
        kernel.LOG_HEIGHT: -LOG_ROOT_TWO_PI - math.log(prior.sd) - log_mass,
        kernel.MEAN: prior.mean,
        kernel.SD: prior.sd,
        kernel.LOG_MASS: log_mass,
        kernel.BELOW: below,
        kernel.ABOVE: above,
    }
