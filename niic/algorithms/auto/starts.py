"""Where to start climbs: at the best of some draws, and at draws that the known peaks explain least."""

import math

import numpy as np

from niic.algorithms.auto import constants
from niic.algorithms.auto.fit import kish_size
from niic.algorithms.auto.peaks import Peaks
from niic.algorithms.auto.records import stack, take
from niic.algorithms.auto.space import Calls, Sample, Space, in_order
from niic.kernel.gaussians import draw, gaussians, highest, plain_mixture
from niic.state import Indices, Matrix, Vector


def best_of_groups(log_posterior: Vector, groups: int) -> Indices:
    """Return the best possible point of each of so many groups. The choices are independent of each other."""
    size = log_posterior.size // groups
    rows = log_posterior[: size * groups].reshape(groups, size).argmax(axis=1) + size * np.arange(groups)
    return rows[log_posterior[rows] > -math.inf]  # type: ignore[no-any-return]


def tempered_draws(space: Space, peaks: Peaks, n: int, rng: np.random.Generator) -> Matrix:
    """Draw from Laplace approximations at every temperature between each peak and the prior."""
    chosen = np.argsort(-peaks.log_masses)[: constants.TEMPERED_PEAKS]
    weights, draws = peaks.shares()[chosen] ** 0.5, []
    for k, count in zip(chosen, rng.multinomial(n, weights / weights.sum())):
        _, widths, directions = np.linalg.svd(peaks.shapes.roots[k] / space.spread)
        betas = 0.25 * (4 * min(widths.min(), 0.25) ** 2) ** rng.random((count, 1))
        variances = 1 / np.maximum(betas / widths**2, 1.0)
        offsets = (np.sqrt(variances) * rng.standard_normal((count, space.size))) @ directions
        draws.append(peaks.shapes.means[k] + offsets * space.spread)
    return space.wrap(np.vstack(draws))


def nearby_draws(space: Space, peaks: Peaks, rng: np.random.Generator) -> Matrix:
    """Draw just around the peaks, if there are several. A ridge has many, and room beside it for a spike."""
    shares = peaks.shares()
    n = min(int(constants.NEARBY_DRAWS * max(kish_size(shares) - 1, 0.0)), constants.MOST_NEARBY)
    wider = gaussians(peaks.shapes.means, constants.NEARBY_WIDTH * peaks.shapes.roots)
    points = draw(plain_mixture(wider, np.log(shares)), space.periodic, n, rng)
    return points[~np.isnan(points[:, 0])]  # type: ignore[no-any-return]


def surprises(space: Space, peaks: Peaks, blocks: Indices, sample: Sample) -> tuple[Vector, Indices]:
    """Return how far each draw stands above what the peaks predict, and the peak that predicts most.

    A posterior need not be Gaussian, so the unit is the scatter among draws with like predictions. The
    margins are left unstretched here, where they would bend a Gaussian that fills the prior.
    """
    points, log_jacobians = space.standard(in_order(sample.points, blocks))
    means, at_peaks = space.standard(peaks.shapes.means)
    shapes = gaussians(
        means, peaks.shapes.roots * np.maximum(space.slopes(peaks.shapes.means), 1e-6)[:, None]
    )
    labels, predicted = highest(shapes, peaks.log_posterior - at_peaks, space.periodic, points)
    excess, scores = sample.log_posterior - log_jacobians - predicted, np.full(len(points), -math.inf)
    possible = np.flatnonzero(np.isfinite(excess) & (labels >= 0))
    for rows in np.array_split(
        possible[np.argsort(predicted[possible])], 1 + possible.size // constants.LIKE_DRAWS
    ):
        if rows.size:
            middle, high = np.sort(excess[rows])[[rows.size // 2, rows.size * 9 // 10]]
            scores[rows] = (excess[rows] - middle) / (high - middle + 0.5)
    scores[
        possible[
            excess[possible] + predicted[possible]
            > (peaks.log_posterior - at_peaks)[labels[possible]] + constants.SAME_HEIGHT
        ]
    ] = math.inf
    return scores, labels


def suspects(space: Space, peaks: Peaks, blocks: Indices, sample: Sample, most: int) -> Calls[Sample]:
    """Return up to so many draws that may belong to other peaks.

    A surprising draw is suspect if a valley lies between it and its peak, and a very surprising one always.
    """
    scores, labels = surprises(space, peaks, blocks, sample)
    rows = np.lexsort([-sample.log_posterior, -scores])[: constants.TESTED_PER_CLIMB * most]
    rows = rows[scores[rows] > constants.SURPRISE]
    chosen = take(sample, rows)
    chosen = chosen._replace(points=in_order(chosen.points, blocks))
    ends, origins = space.standard(peaks.shapes.means[labels[rows]])[0], space.standard(chosen.points)[0]
    towards = space.offsets(ends, origins) / space.slopes(chosen.points)
    along = yield from space.log_posterior(
        space.shifted(chosen.points, np.c_[list(constants.VALLEY_PLACES)] * towards[:, None])
    )
    heights = np.column_stack([chosen.log_posterior, along])
    valley = (heights < np.maximum.accumulate(heights, axis=1) - constants.VALLEY_DEPTH).any(axis=1)
    outstanding = (scores[rows] > constants.GREAT_SURPRISE) & (np.arange(rows.size) < max(most // 2, 1))
    return take(chosen, np.flatnonzero(valley | outstanding)[:most])


def independent(sample: Sample, n: int) -> Sample:
    """Take the best of groups of several sizes. Large ones favour high basins; small ones are fair."""
    parts, first = [], 0
    for share, size in ((0.5, sample.log_posterior.size // n), (0.25, 8), (0.25, 1)):
        groups = math.ceil(share * n) if size > 8 else int(share * n)
        part = take(sample, slice(first, first + groups * size))
        if groups and part.log_posterior.size >= groups:
            parts.append(take(part, best_of_groups(part.log_posterior, groups)))
        first += groups * size
    return stack(parts)
