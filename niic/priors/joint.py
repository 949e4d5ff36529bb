"""Priors whose values are not independent: ordered vectors, and scipy's two multivariate distributions.

Each is some independent values and an exact map from those to its own. The maps work in place.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from niic.errors import InputError
from niic.priors import coordinates, scores
from niic.priors.density import tabulated_score
from niic.priors.discrete import Discrete
from niic.priors.distributions import Distribution, Integer, LogUniform, Normal, Uniform, checked, wraps
from niic.priors.inverse import tabulated_scores
from niic.priors.tabulate import Tabulated
from niic.state import Matrix, Vector

SCORE = Normal(0.0, 1.0)
NUMBERS: dict[type, Callable[..., scores.Numbers]] = {
    Uniform: scores.uniform,
    LogUniform: scores.log_uniform,
    Normal: scores.normal,
    Integer: scores.integer,
}
SUM_TOLERANCE = 1e-6  # weights that were copied from a table of results still count as summing to 1


class Map(NamedTuple):
    """`forward(values, argument)` and `backward(values, argument)` undo each other."""

    forward: Callable[[Vector, Any], None]
    backward: Callable[[Vector, Any], None]
    argument: Any  # arrays and numbers, or a function that gives the argument from theta
    compilable: Map | None = None  # the same map for numba, where that must be written differently
    source: Any = None  # the user's function behind it


class Joint(NamedTuple):
    bases: list[Distribution]  # the independent values
    map: Map


def ordered(prior: Distribution, n: int) -> Joint:
    if wraps(prior) or prior.lower == prior.upper:
        raise InputError(
            "is ordered, so it needs a range with a first and a last value, not fixed or periodic."
        )
    if isinstance(prior, Tabulated):
        arrays = coordinates.standard([prior])
        argument = arrays.table, arrays.constants, isinstance(prior, Discrete)
        return Joint([SCORE] * n, Map(_order_tabulated, _unorder_tabulated, argument))
    numbers = scores.ordered(NUMBERS[type(prior)](**vars(prior)), n)
    return Joint([SCORE] * n, Map(scores.from_scores, scores.to_scores, numbers))


def _order_tabulated(values: Vector, prior: tuple[Matrix, Matrix, bool]) -> None:
    table, constants, whole = prior
    scores.order(values)
    for k in range(values.size):
        value = tabulated_score(table, constants, 0, values[k])
        values[k] = np.floor(value + 0.5) if whole else value


def _unorder_tabulated(values: Vector, prior: tuple[Matrix, Matrix, bool]) -> None:
    table, constants, whole = prior
    values[:] = tabulated_scores(table, constants[0], scores.within_steps(values, True) if whole else values)
    scores.unorder(values)


def family(value: Any) -> str:
    """Return scipy's name for a frozen multivariate distribution."""
    kind = type(value)
    return kind.__name__.removesuffix("_frozen") if kind.__module__.startswith("scipy.") else ""


def multivariate_normal(frozen: Any) -> Joint:
    try:
        root = np.linalg.cholesky(frozen.cov)
    except np.linalg.LinAlgError:
        raise InputError("has a singular covariance. Leave out the values that follow from others.") from None
    argument = np.array(frozen.mean, dtype=float), np.ascontiguousarray(root)
    return Joint([SCORE] * len(root), Map(_correlate, _decorrelate, argument))


def _correlate(values: Vector, prior: tuple[Vector, Matrix]) -> None:
    mean, root = prior
    for k in range(values.size - 1, -1, -1):
        total = mean[k]
        for j in range(k + 1):
            total += root[k, j] * values[j]
        values[k] = total


def _decorrelate(values: Vector, prior: tuple[Vector, Matrix]) -> None:
    mean, root = prior
    for k in range(values.size):
        values[k] = (values[k] - mean[k] - np.sum(root[k, :k] * values[:k])) / root[k, k]


def dirichlet(frozen: Any, exchangeable: bool) -> Joint:
    """Breaking a stick needs one coordinate fewer, but normalised gammas treat all weights alike."""
    from scipy import stats

    alpha = np.array(frozen.alpha, dtype=float)
    if alpha.size < 2:
        raise InputError("is a Dirichlet distribution of one weight, which is always 1. Give it two or more.")
    if exchangeable:
        gammas = {each: checked(stats.gamma(each)) for each in set(alpha)}
        return Joint([gammas[each] for each in alpha], Map(_normalise, _unnormalise, float(alpha.sum())))
    odds = [checked(stats.betaprime(*pair)) for pair in zip(*stick_shapes(alpha))]
    return Joint([*odds, checked(0.0)], Map(break_stick, mend_stick, None))


def stick_shapes(alpha: Vector) -> tuple[Vector, Vector]:
    """Return the shapes of the beta prime distribution of each weight's odds against all later ones."""
    return alpha[:-1], np.cumsum(alpha[:0:-1])[::-1]


def break_stick(values: Vector, _: None) -> None:
    left = 1.0
    for k in range(values.size - 1):
        share = 1.0 / (1.0 + values[k])
        values[k] = max(left * (values[k] * share), scores.TINY)
        left *= share
    values[values.size - 1] = max(left, scores.TINY)


def mend_stick(values: Vector, _: None) -> None:
    _keep_weights(values)
    values[:-1] /= stick_shapes(values)[1]


def _normalise(values: Vector, _: float) -> None:
    values /= np.sum(values)


def _unnormalise(values: Vector, mean_total: float) -> None:
    _keep_weights(values)
    values *= mean_total


def _keep_weights(values: Vector) -> None:
    if not (abs(values.sum() - 1.0) < SUM_TOLERANCE and values.min() >= 0.0):
        values[:] = math.nan
