"""The mixture for the next walk, from the peaks and from the draws so far."""

import math

import numpy as np

from niic.algorithms.auto import constants, fit
from niic.algorithms.auto.peaks import Peaks
from niic.algorithms.auto.records import stack, take
from niic.algorithms.auto.sampling import Pool, Walk, weigh
from niic.algorithms.auto.space import Space, in_order
from niic.kernel.gaussians import LOG_DENSITY, Mixture, densities, gaussians, plain_mixture
from niic.state import Indices, Matrix, Vector


def of_prior(space: Space) -> Mixture:
    return plain_mixture(gaussians(space.centre[None], np.diag(space.spread)[None]), np.zeros(1))


def of_peaks(peaks: Peaks, power: float = 1.0) -> Mixture:
    """Return the Laplace approximations that matter, weighted by a power of their masses."""
    peaks = take(peaks, peaks.shares() > constants.SMALLEST_SHARE)
    log_weights = power * peaks.log_masses
    return plain_mixture(peaks.shapes, log_weights - np.logaddexp.reduce(log_weights))


def uncovered(space: Space, walk: Walk, points: Matrix, log_posterior: Vector) -> np.ndarray:
    """Say at which peaks the walk's mixture falls far short of the posterior."""
    log_densities = densities(walk.mixture, space.periodic, points)[0][:, LOG_DENSITY]
    slack = math.log(constants.COVERED) + constants.COVERED_PER_DIMENSION * space.size
    return log_posterior - log_densities > walk.evidence().value + slack  # type: ignore[no-any-return]


def _defensive(space: Space, shoulders: Peaks) -> tuple[list[Mixture], list[float]]:
    """Return the parts that reach beyond the draws so far, and their shares."""
    if not shoulders.log_posterior.size:
        return [of_prior(space)], [constants.PRIOR_SHARE]
    return [of_prior(space), of_peaks(shoulders, 0.3)], [constants.PRIOR_SHARE, constants.SHOULDER_SHARE]


def is_cloud(space: Space, points: Matrix) -> bool:
    """Say whether the user's points are enough to show the shape of a posterior."""
    return len(points) >= 4 * constants.POINTS_TO_FIT * (space.size + 2)


def first(
    space: Space, peaks: Peaks, shoulders: Peaks, start: Matrix, blocks: Indices, rng: np.random.Generator
) -> Mixture:
    """Before there are draws, masses and widths are only guesses, so some draws go to other guesses."""
    laplace, (others, shares) = of_peaks(peaks), _defensive(space, shoulders)
    narrower = laplace._replace(
        components=gaussians(laplace.components.means, 0.5 * laplace.components.roots)
    )
    parts = [laplace, of_peaks(stack([peaks, shoulders]), 0.5), narrower, *others]
    mixture = fit.combine(parts, np.array([0.6, 0.3, 0.03, *shares]))
    if not is_cloud(space, start):
        return mixture
    cloud = fit.Cloud(in_order(start, blocks), np.ones(len(start)))
    earlier = fit.fit_copula(cloud, space.periodic, rng) or fit.as_mixture(fit.split(cloud, space.periodic))
    return fit.combine([mixture, earlier], np.array([1.0, 3.0]))


def of_pool(space: Space, pool: Pool, rng: np.random.Generator) -> Mixture:
    cloud = fit.Cloud(pool.sample.points, np.minimum(pool.weights, constants.HEAVIEST))
    return fit.combine(
        [fit.as_mixture(fit.split(cloud, space.periodic)), of_prior(space)],
        np.array([1.0, constants.PRIOR_SHARE]),
    )


def refined(
    space: Space,
    peaks: Peaks,
    shoulders: Peaks,
    pool: Pool,
    last: Walk,
    new_share: float,
    whole: bool,
    rng: np.random.Generator,
) -> Mixture:
    """Fit in two ways, and share the draws between those and the peaks by how well each predicts.

    `new_share` of the posterior is in peaks that the pool knows nothing of.
    """
    cloud, laplace = (
        fit.Cloud(pool.sample.points, np.minimum(pool.weights, constants.HEAVIEST)),
        of_peaks(peaks),
    )
    # Where the last mixture fell short there is likely more beyond, so those draws count for more.
    excess = weigh(space, last.mixture, pool.sample).log_weights - last.evidence().value
    boost = np.exp(0.5 * excess.clip(0.0, math.log(constants.FAR_WEIGHT)))
    cloud = cloud._replace(weights=cloud.weights * boost * (cloud.weights.sum() / (cloud.weights @ boost)))
    held_out = pool.walkers % constants.HOLD_OUT == 0
    training = take(cloud, ~held_out)
    seeds = fit.combine([laplace, of_prior(space)], np.array([1.0, constants.PRIOR_SHARE]))
    # Draws that only the prior's component explains belong with the largest mode, if that holds nearly all.
    groups = peaks.mode[peaks.shares() > constants.SMALLEST_SHARE]
    largest = groups[laplace.log_weights.argmax()]
    groups = np.append(groups, largest if np.exp(laplace.log_weights) @ (groups == largest) > 0.99 else -1)
    families = [
        laplace,
        fit.polished(fit.refit(seeds, training, space.periodic, rng, groups), training, space.periodic, rng),
    ]
    if whole and np.unique(groups).size > 1:
        families.append(fit.as_mixture(fit.split(training, space.periodic)))
    if copula := fit.fit_copula(training, space.periodic, rng):
        families.append(copula)
    shares = fit.stacking_weights(families, take(cloud, held_out), space.periodic)
    shares[1:] *= shares[1:] > constants.SMALLEST_FAMILY
    shares *= (1 - new_share) / shares.sum()
    shares[0] = max(shares[0] + new_share, constants.PEAK_SHARE)
    kept = np.flatnonzero(shares)
    others, other_shares = _defensive(space, shoulders)
    return fit.combine([*(families[k] for k in kept), *others], np.append(shares[kept], other_shares))
