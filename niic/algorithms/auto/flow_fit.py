"""Fitting the normalising flow of kernel/flow.py to weighted points, and a mixture to what comes out."""

import functools
import math

import numpy as np

from niic.algorithms.auto import constants, fit
from niic.algorithms.auto.fit import Cloud, Component
from niic.kernel import flow as flows
from niic.kernel.flow import MEAN_REACH, SCALE_REACH, Flow
from niic.kernel.gaussians import Mixture
from niic.state import Indices, Matrix, Vector
from niic.stats.normal import log_normal_cdf

CURVE_TERMS = 4  # that a parent adds to a straight line with a constant scale


def fit_flow(cloud: Cloud, periodic: Indices, rng: np.random.Generator) -> Mixture | None:
    """Return None if the flow would change nothing."""
    n_free, straight = cloud.points.shape[1], np.flatnonzero(periodic == 0)
    flow = flows.identity(n_free, constants.KNOTS)
    _fit_parents(flow, cloud, straight)
    points = flows.apply(flow, cloud.points)
    for i, bumps in zip(straight, _marginals(Cloud(points[:, straight], cloud.weights))):
        if bumps is not None:
            flow.knots[i], flow.scores[i] = _normal_scores(*bumps)
    if (flow.knots == flow.scores).all() and (flow.parents < 0).all() and n_free <= constants.SHARED_AXES:
        return None
    cloud = Cloud(flows.apply(flow, cloud.points), cloud.weights)
    parts = fit.split(cloud, periodic)
    mixture = fit.polished(
        fit.as_mixture([*map(_shrunk, parts)] if len(parts) < 3 else parts), cloud, periodic, rng
    )
    return mixture._replace(in_flow=mixture.in_flow + 1, flow=flow)


def _shrunk(part: Component) -> Component:
    """Shrink the correlations that the flow has left if they are mostly noise (Ledoit and Wolf 2004)."""
    covariance, n_free = part.root.T @ part.root, part.mean.size
    variances = covariance.diagonal()
    squares = (covariance**2 / variances / variances[:, None]).sum() - n_free
    noise = min(n_free * (n_free - 1) / part.weight / (squares + 1e-300), 1.0)
    if noise < 0.1:
        return part
    return part._replace(root=np.linalg.cholesky((1 - noise) * covariance + noise * np.diag(variances)).T)


def _powers(u: Vector) -> tuple[Matrix, Matrix]:
    """Return the terms of the mean and of ln of the scale."""
    held, one = u.clip(-MEAN_REACH, MEAN_REACH), np.ones(u.size)
    return np.array([one, held * held, held * held * held]), np.array(
        [one, held, np.minimum(u * u, SCALE_REACH**2)]
    )


def _regress(
    means: Matrix, scales: Matrix, children: Matrix, weights: Vector
) -> tuple[Matrix, Matrix, Matrix]:
    """Fit each row of `children` with a Gaussian whose mean and ln scale are linear in these rows of terms.

    Return the coefficients of both, a row for each child, and the standardised residuals.
    """
    projection = np.linalg.solve(
        (scales * weights) @ scales.T + 1e-6 * np.eye(len(scales)), scales * weights
    ).T
    precisions, log_scales = np.ones(children.shape), np.zeros(children.shape)
    products = (means[:, None] * means).reshape(-1, weights.size).T
    for step in range(3):
        own = precisions * weights
        normal = (own @ products).reshape(len(children), len(means), len(means))
        normal += 1e-12 * normal * np.eye(len(means)) + 1e-300 * np.eye(len(means))
        coefficients = np.linalg.solve(normal, ((own * children) @ means.T)[..., None])[..., 0]
        squares = (children - coefficients @ means) ** 2 + 1e-30
        # Logarithms give a start whatever the range of scales, and Fisher's scoring then improves on it.
        targets = (
            log_scales + 0.5 * (np.minimum(squares * precisions, 25.0) - 1)
            if step
            else 0.5 * np.log(squares) + 0.635
        )
        log_scales = (targets @ projection) @ scales
        precisions = np.exp(-2 * log_scales)
    return (
        np.asarray(coefficients, float),
        targets @ projection,
        (children - coefficients @ means) * np.sqrt(precisions),
    )


def _gains(scores: Matrix, weights: Vector) -> Matrix:
    """Return what each coordinate, as a parent, gains for each point in each other over a straight line."""
    n_free = len(scores)
    correlations = (scores * weights) @ scores.T
    logs = np.log(scores * scores + 0.01)
    logs -= (logs @ weights)[:, None]
    hints = ((scores * weights) @ logs.T / 1.7) ** 2 + (((scores * scores - 1) * weights) @ scores.T) ** 2 / 2
    gains = np.zeros((n_free, n_free))
    for parent in np.argsort(hints.diagonal() - hints.sum(axis=1))[: constants.PARENTS]:
        means, scales = _powers(scores[parent])
        _, sizes, residuals = _regress(np.vstack([means, scores[parent]]), scales, scores, weights)
        straight = 0.5 * np.log(np.maximum(1 - correlations[parent] ** 2, 1e-15))
        gains[parent] = straight - sizes @ scales @ weights - 0.5 * np.log(residuals**2 @ weights)
        gains[parent, parent] = 0.0
    return np.nan_to_num(gains)


def _common_scale(scores: Matrix, weights: Vector) -> tuple[int, float, float]:
    """Return the coordinate that best sets one scale for all the others, the slope of ln of it, and the gain.

    Correlated children can hide this from the fits of each alone, as a Gaussian process hides its amplitude.
    """
    whitened = np.linalg.solve((scores * weights) @ scores.T + 1e-12 * np.eye(len(scores)), scores)
    others = np.maximum((scores * whitened).sum(axis=0) - scores * scores, 1e-6)
    held = scores.clip(-MEAN_REACH, MEAN_REACH)
    slopes = 0.5 * (np.log(others) * (held - (held @ weights)[:, None])) @ weights
    gains = np.log((others @ weights) / ((others * np.exp(-2 * slopes[:, None] * held)) @ weights))
    best = int(np.nan_to_num(gains).argmax())
    return best, float(slopes[best]), float(gains[best]) * (len(scores) - 1) / 2


def _fit_parents(flow: Flow, cloud: Cloud, columns: Indices) -> None:
    """Fill in the first half of the flow."""
    size = cloud.weights.sum()
    if columns.size < 2 or size < constants.POINTS_TO_FIT * 8 * CURVE_TERMS:
        return
    weights, values = cloud.weights / size, cloud.points[:, columns].T
    centres = values @ weights
    spreads = np.sqrt((values - centres[:, None]) ** 2 @ weights) + 1e-300
    scores = (values - centres[:, None]) / spreads[:, None]
    some = fit.thinned(Cloud(scores.T, weights), constants.SPLIT_POINTS)
    gains = _gains(some.points.T.copy(), some.weights)
    gains *= gains > max(
        constants.SPLIT_COST * 2 * CURVE_TERMS / min(size, some.weights.size), constants.LEAST_SPLIT_GAIN
    )
    parent, slope, gain = _common_scale(some.points.T, some.weights)
    if gain > max(gains.sum(axis=1).max(), constants.LEAST_SPLIT_GAIN * CURVE_TERMS):
        own, leans = (
            np.delete(columns, parent),
            np.delete((scores * weights) @ scores[parent] * spreads, parent),
        )
        flow.parents[own], flow.slopes[own, columns[parent]] = columns[parent], leans / spreads[parent]
        flow.curves[own, flows.CENTRE], flow.curves[own, flows.SPREAD] = centres[parent], spreads[parent]
        flow.curves[own, flows.MEAN] = np.delete(centres, parent) - leans * centres[parent] / spreads[parent]
        flow.curves[own, flows.SCALE + 1] = slope
        return
    parents = np.full(columns.size, -1)
    while (fair := gains * (gains >= 0.7 * gains.max(axis=0))).any():
        parent = int(fair.sum(axis=1).argmax())
        children = fair[parent] > 0
        parents[children] = parent
        gains[:, children] = gains[children] = gains[:, parent] = gains[parent] = 0.0

    for parent in np.unique(parents[parents >= 0]):
        children, roots = np.flatnonzero(parents == parent), np.flatnonzero(parents < 0)
        roots = roots if roots.size <= min(size / 30, constants.PARENTS) else np.array([parent])
        means, scales = _powers(scores[parent])
        shifts, sizes, residuals = _regress(
            np.vstack([means, scores[roots]]), scales, scores[children], weights
        )
        if not np.isfinite(residuals).all():
            continue
        own, shifts = columns[children], shifts * spreads[children, None]
        slopes = shifts[:, 3:] / spreads[roots]
        shifts[:, 0] += centres[children] - slopes @ centres[roots]
        sizes[:, 0] += np.log(spreads[children])
        flow.parents[own], flow.slopes[np.ix_(own, columns[roots])] = columns[parent], slopes
        flow.curves[own] = np.hstack(
            [np.tile([centres[parent], spreads[parent]], (own.size, 1)), shifts[:, :3], sizes]
        )


def _marginals(cloud: Cloud) -> list[Matrix | None]:
    """Fit a few Gaussians to each coordinate. Return their means, widths and weights; None if one does."""
    size, n = cloud.weights.sum(), constants.SPLIT_POINTS // 2
    count = int(np.clip(math.log2(size / constants.DRAWS_PER_BUMP + 1) + 1, 2, constants.MOST_BUMPS))
    levels, values = (np.arange(n) + 0.5) / n, np.empty((cloud.points.shape[1], n))
    for row, column in zip(values, cloud.points.T):
        order = column.argsort()
        row[:] = column[order[np.searchsorted(cloud.weights[order].cumsum(), levels * size)]]
    centres, spreads = values.mean(axis=1, keepdims=True), values.std(axis=1, keepdims=True) + 1e-300
    x = ((values - centres) / spreads).astype(np.float32)
    powers = np.stack([np.ones(x.shape, np.float32), x, x * x], axis=2)

    # The first groups are equal in a blend of rank and value, which puts some in each tail and each well.
    place = (levels + (x - x[:, :1]) / (x[:, -1:] - x[:, :1] + 1e-30)) / 2
    shares = (np.minimum(place * count, count - 1).astype(int)[:, None] == np.arange(count)[:, None]).astype(
        np.float32
    )
    doubt = 3 * n / size  # three draws' worth of the whole's scatter keeps a component from collapsing
    for _ in range(3 * constants.SPLIT_ITERATIONS):
        weights, first, second = (shares @ powers).astype(float).transpose(2, 0, 1)
        means = first / (weights + 1e-9)
        variances = (np.maximum(second - means * first, 0.0) + 0.1 * doubt) / (weights + 0.1 * doubt)
        heights = np.log((weights + 1e-9) / n) - 0.5 * np.log(variances) - 0.5 * means * means / variances
        logs = np.stack([heights, means / variances, -0.5 / variances], axis=2).astype(
            np.float32
        ) @ powers.transpose(0, 2, 1)
        top = logs.max(axis=1, keepdims=True)
        shares = np.exp(np.maximum(logs - top, -30))
        total = shares.sum(axis=1, keepdims=True)
        shares /= total
    gains = (top + np.log(total)).mean(axis=(1, 2)) + 0.5
    worth_it = gains > max(constants.SPLIT_COST * 3 * (count - 1) / size, constants.LEAST_SPLIT_GAIN / 4)

    # A little of a broad component keeps the scores rising through every gap, and the tails safe.
    parts = [
        np.hstack([centres + spreads * means, centres]),
        spreads * np.append(np.sqrt(variances), 2 + 0 * spreads, axis=1),
        np.append(weights / n, 0.015 + 0 * spreads, axis=1),
    ]
    return [each if good else None for each, good in zip(np.stack(parts, axis=1), worth_it)]


def _normal_scores(means: Vector, widths: Vector, weights: Vector) -> tuple[Vector, Vector]:
    """Return knots, and the normal quantiles of a one-dimensional mixture's probabilities there."""
    places = np.unique(means + widths * np.linspace(-3.5, 3.5, 29)[:, None])
    knots = np.interp(np.linspace(0, places.size - 1, constants.KNOTS), np.arange(places.size), places)
    z, log_odds = _normal_log_odds()
    each = np.interp((knots[:, None] - means) / widths, z, log_odds)
    below, above = (1 / (1 + np.exp(sign * each)) @ weights for sign in (-1, 1))
    return knots, np.interp(np.log(below / above), log_odds, z) + 1e-9 * np.arange(knots.size)


@functools.cache
def _normal_log_odds() -> tuple[Vector, Vector]:
    z = np.linspace(-8.0, 8.0, 321)
    below = np.array([log_normal_cdf(each) for each in z.tolist()])
    return z, below - below[::-1]
