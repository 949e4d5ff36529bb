"""Fitting a mixture to weighted points, by splitting components in two for as long as that pays."""

import functools
import math
from typing import NamedTuple

import numpy as np

from niic.algorithms.auto import constants
from niic.algorithms.auto.records import stack, take
from niic.algorithms.auto.space import Space
from niic.kernel.gaussians import Gaussians, Mixture, densities, gaussians, highest, plain_mixture
from niic.state import Indices, Matrix, Vector


class Cloud(NamedTuple):
    points: Matrix
    weights: Vector  # they add up to the number of independent draws that the points are worth


class Component(NamedTuple):
    mean: Vector
    root: Matrix
    weight: float


def of_prior(space: Space) -> Mixture:
    return plain_mixture(gaussians(space.centre[None], np.diag(space.spread)[None]), np.zeros(1))


def kernels(centres: Matrix, shapes: Gaussians, log_heights: Vector, periodic: Indices) -> Mixture:
    """Put at each centre the shape that is highest there."""
    nearest, _ = highest(shapes, log_heights, periodic, centres)
    return plain_mixture(
        gaussians(centres, shapes.roots[nearest]), np.full(len(centres), -math.log(len(centres)))
    )


def kish_size(weights: Vector) -> float:
    total = weights.sum()
    return float(total * total / (weights @ weights)) if total > 1e-100 else 0.0


def _offsets(points: Matrix, origin: Vector, periodic: Indices) -> Matrix:
    offsets = points - origin
    for i in np.flatnonzero(periodic):
        offsets[:, i] -= np.rint(offsets[:, i])
    return offsets


def moments(cloud: Cloud, periodic: Indices) -> Component:
    points, weights = cloud
    size, n_free = float(weights.sum()), points.shape[1]
    mean = weights @ points / size
    for i in np.flatnonzero(periodic):
        turns = (2 * np.pi * points[:, i]).astype(np.float32)
        direction = math.atan2(weights @ np.sin(turns), weights @ np.cos(turns)) / (2 * np.pi)
        mean[i] = direction + weights @ (points[:, i] - direction - np.rint(points[:, i] - direction)) / size
    offsets = _offsets(points, mean, periodic)
    covariance = (offsets.T * weights) @ offsets * ((1 + constants.INFLATION / (size + 1) ** 0.5) / size)
    # Doubt about the correlations fades exponentially. As 1 / n it would swamp the thin side of a ridge.
    variances = covariance.diagonal() + (1e-16 * mean) ** 2 + 1e-60
    covariance *= 1 - max(math.exp(-size / n_free), 1e-12)
    np.fill_diagonal(covariance, variances)
    return Component(mean, np.linalg.cholesky(covariance).T, size)


def thinned(cloud: Cloud, most: int) -> Cloud:
    """Return at most so many points, evenly spaced in cumulative weight."""
    if cloud.weights.size <= most:
        return cloud
    cumulative = np.cumsum(cloud.weights)
    step = cumulative[-1] / most
    return Cloud(
        cloud.points[np.searchsorted(cumulative, step * (np.arange(most) + 0.5))], np.full(most, step)
    )


def split(cloud: Cloud, periodic: Indices, depth: int = 1) -> list[Component]:
    """Return components for the cloud. A split must gain more than its parameters would gain by chance."""
    whole, n_free = moments(cloud, periodic), cloud.points.shape[1]
    cost = constants.SPLIT_COST * (n_free + 1) * (n_free + 2) / 2 + 2
    if whole.weight < max(2 * cost, 4 * (n_free + 2)) or n_free > constants.SPLIT_DIMENSIONS:
        return [whole]
    some = thinned(cloud, max(constants.SPLIT_POINTS, int(6 * cost)))
    whitener, widths = np.linalg.inv(whole.root), np.sqrt((whole.root**2).sum(axis=0))
    offsets = _offsets(some.points, whole.mean, periodic)
    forms, gain = _two_gaussians(whitener.T @ offsets.T, (offsets / widths).T, some.weights)
    if gain < max(cost / min(whole.weight, some.weights.size), constants.LEAST_SPLIT_GAIN * depth):
        return [whole]
    padded = np.column_stack(
        [np.ones(cloud.weights.size), _offsets(cloud.points, whole.mean, periodic) @ whitener]
    )
    share = 0.5 + 0.5 * np.tanh(0.5 * np.einsum("ni,ni->n", padded @ (forms[0] - forms[1]), padded))
    sides = [take(Cloud(cloud.points, cloud.weights * each), each > 0.02) for each in (share, 1 - share)]
    if min(side.weights.sum() for side in sides) < constants.POINTS_TO_FIT * (n_free + 2):
        return [whole]
    return [part for side in sides for part in split(side, periodic, depth + 1)]


@functools.cache
def _triangle(size: int) -> tuple[Indices, Indices, Indices]:
    """Return the rows and columns of a symmetric matrix's distinct entries, and each entry's number."""
    first, second = np.triu_indices(size)
    places = np.empty((size, size), np.int64)
    places[first, second] = places[second, first] = np.arange(first.size)
    return first, second, places


def _two_gaussians(white: Matrix, scores: Matrix, weights: Vector) -> tuple[Matrix, float]:
    """Fit two Gaussians by expectation-maximisation, from the most promising cuts. Points are columns.

    Return ln of their weighted densities as quadratic forms in (1, white), and the gain for each point over
    one Gaussian. A cut is across one of the `scores`, which parts modes and bends, or around the mean.
    """
    # Single precision is twice as fast, and ample for choosing which points go where.
    n_free, size, weights = len(white), weights.sum(), (weights / weights.sum()).astype(np.float32)
    padded = np.ones((n_free + 1, weights.size), np.float32)
    padded[1:] = white
    first, second, places = _triangle(n_free + 1)
    products = padded[first] * padded[second]
    fewest, weighted = (n_free + 2) / min(size, weights.size), (products * weights).T
    total, floor = weighted.sum(axis=0, dtype=float), 0.02 * fewest * (first == second)

    def matrices(shares: np.ndarray) -> tuple[Matrix, Vector, Vector]:
        """Return the second moments of (1, white) on each side, the sides' weights, and their ln volumes."""
        one = shares.astype(np.float32, copy=False) @ weighted
        sums = np.array([one, total - one]) + floor
        scaled = (sums / sums[..., :1])[..., places]
        return scaled, sums[..., 0], 0.5 * np.linalg.slogdet(scaled)[1]

    squares = white * white
    if n_free > constants.CUT_COORDINATES:
        skews = (((scores * weights) @ squares.T) ** 2).sum(axis=1) + (
            (scores * scores) ** 2 @ weights - 3
        ) ** 2 / 4
        scores = scores[np.argsort(-skews)[: constants.CUT_COORDINATES]]
    radii = squares.sum(axis=0) / n_free
    cuts = np.vstack([scores > -0.9, scores > 0.0, scores > 0.9, radii > 0.6, radii > 1.5])
    _, masses, log_volumes = matrices(cuts)
    # Sides that overlap will share their points, so only part of the cost of naming one counts.
    promises = (masses * (0.6 * np.log(masses) - log_volumes)).sum(axis=0) - 1e3 * (
        masses.min(axis=0) < 1.5 * fewest
    )
    shares = cuts[np.argsort(-promises)[:2]]
    for _ in range(constants.SPLIT_ITERATIONS):
        sums, masses, log_volumes = matrices(shares)
        forms = -0.5 * np.linalg.inv(sums)
        forms[..., 0, 0] += 0.5 + np.log(masses) - log_volumes
        one, other = (forms[..., first, second] * (2 - (first == second))).astype(np.float32) @ products
        shares = 0.5 + 0.5 * np.tanh(0.5 * (one - other))
    gains = (
        np.maximum(one, other) - np.log(np.maximum(shares, 1 - shares)) + 0.5 * n_free * radii
    ) @ weights - 1e3 * (masses.min(axis=0) < fewest)
    return forms[:, gains.argmax()], float(gains.max())


def as_mixture(parts: list[Component]) -> Mixture:
    means, roots, weights = (np.array(column) for column in zip(*parts))
    return plain_mixture(gaussians(means, roots), np.log(weights / weights.sum()))


def refit(
    mixture: Mixture, cloud: Cloud, periodic: Indices, rng: np.random.Generator, groups: Indices | None = None
) -> Mixture:
    """Deal each point to a component that could have made it, and fit each again to its own points.

    Given `groups`, the components of each group pool their points, and those are split as far as that pays.
    A component with few points keeps its shape.
    """
    parts, old, n_free = [], mixture.components, cloud.points.shape[1]
    _, labels = densities(mixture, periodic, cloud.points, rng.random(cloud.weights.size))
    cloud, labels = take(cloud, labels >= 0), labels[labels >= 0]
    numbers = (
        np.arange(mixture.log_weights.size) if groups is None else np.unique(groups, return_inverse=True)[1]
    )
    sizes = np.bincount(numbers[labels], cloud.weights, numbers.max() + 1)
    enough = sizes >= constants.POINTS_TO_FIT * (n_free + 2)
    for number in np.flatnonzero(enough):
        own = take(cloud, np.flatnonzero(numbers[labels] == number))
        parts += [moments(own, periodic)] if groups is None else split(own, periodic)
    # An old weight counts for some draws, so that chance does not starve a small mode.
    weights = (
        np.bincount(labels, cloud.weights, numbers.size)
        + 0.1 * sizes.sum() * np.exp(mixture.log_weights)
        + 1e-300
    )
    parts += [Component(old.means[k], old.roots[k], weights[k]) for k in np.flatnonzero(~enough[numbers])]
    return as_mixture(parts)


def polished(mixture: Mixture, cloud: Cloud, periodic: Indices, rng: np.random.Generator) -> Mixture:
    """Let components that were fitted apart trade points, by stochastic expectation-maximisation."""
    for _ in range(constants.REFITS * (mixture.log_weights.size > 2)):
        mixture = refit(mixture, cloud, periodic, rng)
    return mixture


def combine(mixtures: list[Mixture], weights: Vector) -> Mixture:
    """Return one mixture of these, of which only one flow is in use."""
    flow = max((mixture.flow for mixture in mixtures), key=lambda each: each.knots.size)
    shares = np.log(weights / weights.sum())
    parts = [
        (each.components, each.log_weights + share, each.in_flow) for each, share in zip(mixtures, shares)
    ]
    components, log_weights, in_flow = (stack(column) for column in zip(*parts))
    # A peak with too few draws to fit is in several of the mixtures, and is evaluated only once.
    keys = np.column_stack([components.means, components.log_volumes, in_flow])
    _, firsts, numbers = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    sums = np.bincount(numbers.ravel(), np.exp(log_weights)) + 1e-300
    return Mixture(take(components, firsts), np.log(sums), in_flow[firsts], flow)


def stacking_weights(logs: Matrix, weights: Vector) -> Vector:
    """Return the shares of some densities that best predict held-out points, given a row of ln of each."""
    logs = np.maximum(logs, -1e300)
    relative, shares = np.exp(logs - logs.max(axis=0)), np.ones(len(logs)) / len(logs)
    for _ in range(30):
        shares *= relative @ (weights / (shares @ relative + 1e-300)) / weights.sum()
    return shares
