"""Fitting the normalising flow of kernel/flow.py to weighted points, and a mixture to what comes out of it."""

import functools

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
    flow, points = flows.identity(n_free, constants.KNOTS), cloud.points.copy()
    _fit_parents(flow, Cloud(points, cloud.weights), straight)
    for i in straight:
        order = np.argsort(points[:, i])
        column = fit.thinned(Cloud(points[order, i, None], cloud.weights[order]), constants.SPLIT_POINTS // 2)
        if len(parts := fit.split(column, periodic[[i]])) > 1:
            flow.knots[i], flow.scores[i] = _normal_scores(parts, fit.moments(column, periodic[[i]]))
            points[:, i] = np.interp(points[:, i], flow.knots[i], flow.scores[i])
    if (flow.knots == flow.scores).all() and (flow.parents < 0).all() and n_free <= constants.SHARED_AXES:
        return None
    cloud = Cloud(points, cloud.weights)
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
    return coefficients, targets @ projection, (children - coefficients @ means) * np.sqrt(precisions)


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


def _fit_parents(flow: Flow, cloud: Cloud, columns: Indices) -> None:
    """Fill in the first half of the flow, and apply it to the cloud's points."""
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
    parents = np.full(columns.size, -1)
    while (fair := gains * (gains >= 0.7 * gains.max(axis=0))).any():
        parent = fair.sum(axis=1).argmax()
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
        cloud.points[:, own] = residuals.T


def _normal_scores(parts: list[Component], whole: Component) -> tuple[Vector, Vector]:
    """Return knots, and the normal quantiles of a one-dimensional mixture's probabilities there."""
    # A little of a broad component keeps the scores rising through every gap, and the tails safe.
    parts = [*parts, Component(whole.mean, 2 * whole.root, 0.015 * whole.weight)]
    means, widths, weights = (np.array(column).ravel() for column in zip(*parts))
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
