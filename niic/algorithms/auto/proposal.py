"""The mixture for the next walk, from the peaks and from the draws so far."""

import math

import numpy as np

from niic.algorithms.auto import constants, fit
from niic.algorithms.auto.flow_fit import fit_flow
from niic.algorithms.auto.peaks import Peaks
from niic.algorithms.auto.records import stack, take
from niic.algorithms.auto.sampling import PooledDraws, Proposal, Walk, resample, weigh
from niic.algorithms.auto.space import Space, in_order
from niic.kernel.gaussians import Mixture, gaussians, log_density, plain_mixture
from niic.state import Indices, Matrix, Vector


def _matter(peaks: Peaks) -> Indices:
    order = np.argsort(peaks.log_masses)
    return np.sort(order[peaks.shares()[order].cumsum() > constants.NEGLIGIBLE_SHARE])


def of_peaks(peaks: Peaks, power: float = 1.0) -> Mixture:
    """Return the Laplace approximations that matter, weighted by a power of their masses."""
    peaks = take(peaks, _matter(peaks))
    log_weights = power * peaks.log_masses
    return plain_mixture(peaks.shapes, log_weights - np.logaddexp.reduce(log_weights))


def uncovered(space: Space, walk: Walk, points: Matrix, log_posterior: Vector) -> np.ndarray:
    """Say at which peaks the walk's mixture falls far short of the posterior."""
    log_densities = walk.proposal.log_density(space, points)
    log_evidence = walk.evidence().value
    slack = math.log(constants.COVERED) + constants.COVERED_PER_DIMENSION * space.size
    # A weight that many of the draws have is no sign of anything new, unless it is out of all reach.
    usual = min(np.quantile(walk.trace.log_weights, 0.95) - log_evidence, math.log(constants.OUTLIER_WEIGHT))
    return log_posterior - log_densities > log_evidence + max(slack, usual + 1)  # type: ignore[no-any-return]


def _defensive(space: Space, shoulders: Peaks) -> tuple[list[Mixture], list[float]]:
    """Return the parts that reach beyond the draws so far, and their shares."""
    if not shoulders.log_posterior.size:
        return [fit.of_prior(space)], [constants.PRIOR_SHARE]
    log_weights = constants.SHOULDER_POWER * shoulders.log_masses
    evened = plain_mixture(shoulders.shapes, log_weights - np.logaddexp.reduce(log_weights))
    return [fit.of_prior(space), evened], [constants.PRIOR_SHARE, constants.SHOULDER_SHARE]


def _scaled(mixture: Mixture, factor: float) -> Mixture:
    return mixture._replace(components=gaussians(mixture.components.means, factor * mixture.components.roots))


def _widened(space: Space, mixture: Mixture) -> Mixture:
    """Add copies of the largest components, as wide as still overlaps them, to look beyond the fit."""
    rows = np.argsort(-mixture.log_weights)[: constants.TEMPERED_PEAKS]
    log_weights = mixture.log_weights[rows] - np.logaddexp.reduce(mixture.log_weights[rows])
    largest = Mixture(take(mixture.components, rows), log_weights, mixture.in_flow[rows], mixture.flow)
    return _blend(
        [mixture, _scaled(largest, math.exp(constants.WIDER / math.sqrt(space.size)))],
        [1.0, constants.WIDER_SHARE],
    )


def is_cloud(space: Space, points: Matrix) -> bool:
    """Say whether the user's points are enough to show the shape of a posterior."""
    return len(points) >= 4 * constants.POINTS_TO_FIT * (space.size + 2)


def first(
    space: Space, peaks: Peaks, shoulders: Peaks, start: Matrix, blocks: Indices, rng: np.random.Generator
) -> Mixture:
    """Before there are draws, masses and widths are only guesses, so some draws go to other guesses."""
    laplace, (others, shares) = of_peaks(peaks), _defensive(space, shoulders)
    parts = [laplace, of_peaks(stack([peaks, shoulders]), 0.5), _scaled(laplace, 0.5), *others]
    mixture = fit.combine(parts, np.array([*constants.FIRST_SHARES, *shares]))
    if not is_cloud(space, start):
        return mixture
    cloud = fit.Cloud(in_order(start, blocks), np.ones(len(start)))
    earlier = fit_flow(cloud, space.periodic, rng) or fit.as_mixture(fit.split(cloud, space.periodic))
    return fit.combine([mixture, earlier], np.array([1.0, constants.EARLIER_WEIGHT]))


def of_pool(space: Space, pool: PooledDraws, rng: np.random.Generator) -> Mixture:
    """Fit the draws alone, where no peaks are known."""
    training, held_out = divided(pool._replace(weights=np.minimum(pool.weights, constants.HEAVIEST)))
    families = _whole_fits(space, training, True, rng)
    shares = _shares(space, families, held_out)
    return _blend([*families, fit.of_prior(space)], [*shares, constants.PRIOR_SHARE])


def refined(
    space: Space,
    peaks: Peaks,
    shoulders: Peaks,
    pool: PooledDraws,
    new_share: float,
    whole: bool,
    rng: np.random.Generator,
) -> Mixture:
    """Fit the draws in several ways, and blend those fits and the peaks by how well each predicts.

    `new_share` of the posterior is in peaks that the pool knows nothing of. With `whole`, one fit ignores
    the peaks, in case they are parts of one mode.
    """
    training, held_out = divided(pool)
    laplace, modes = of_peaks(peaks), peaks.mode[_matter(peaks)]
    # Draws that no peak explains go with the largest mode if that holds nearly all, or else by themselves.
    largest = modes[laplace.log_weights.argmax()]
    single = np.exp(laplace.log_weights) @ (modes == largest) > 0.99
    seeds = _blend([laplace, fit.of_prior(space)], [1.0, constants.PRIOR_SHARE])
    by_mode = fit.refit(seeds, training, space.periodic, rng, np.append(modes, largest if single else -1))
    families = [
        laplace,
        fit.polished(by_mode, training, space.periodic, rng),
        *_whole_fits(space, training, whole and not single, rng),
    ]
    shares = (1 - new_share) * _shares(space, families, held_out)
    shares[0] = max(shares[0] + new_share, constants.PEAK_SHARE)
    others, other_shares = _defensive(space, shoulders)
    return _blend([_widened(space, _blend(families, list(shares))), *others], [1.0, *other_shares])


def patched(
    space: Space, mixture: Mixture, pool: PooledDraws, log_evidence: float, rng: np.random.Generator
) -> Mixture:
    """Add a component at each of some draws where the mixture is thin, in the shape of the nearest one.

    A fit gives nothing to the few draws at the end of a neck or a sheet, and a walker would stay there.
    """
    excess = weigh(space, Proposal(mixture), pool.sample).log_weights - log_evidence
    rows = np.flatnonzero(excess > math.log(constants.FRINGE_WEIGHT))
    if not rows.size or space.size > constants.SPLIT_DIMENSIONS:
        return mixture
    chances = _raised(pool.weights[rows], excess[rows])
    centres = pool.sample.points[np.unique(rows[resample(chances, constants.PATCHES, rng)])]
    parts, log_weights = (
        take(mixture.components, mixture.in_flow == 0),
        mixture.log_weights[mixture.in_flow == 0],
    )
    patches = fit.kernels(centres, parts, log_weights - parts.log_volumes, space.periodic)
    return _blend([mixture, patches], [1.0, constants.PATCH_SHARE * len(centres) / constants.PATCHES])


def emphasised(space: Space, pool: PooledDraws, last: Walk) -> PooledDraws:
    """Where the last mixture fell short there is likely more beyond, so let those draws count for more."""
    excess = weigh(space, last.proposal, pool.sample).log_weights - last.evidence().value
    return pool._replace(weights=_raised(pool.weights, excess))


def _raised(weights: Vector, excess: Vector) -> Vector:
    weights = np.minimum(weights, constants.HEAVIEST)
    raised = weights * np.exp(0.5 * np.fmax(excess, 0.0).clip(max=math.log(constants.FAR_WEIGHT)))
    return raised * (weights.sum() / raised.sum())  # type: ignore[no-any-return]


def divided(pool: PooledDraws) -> tuple[fit.Cloud, fit.Cloud]:
    """Return the draws to fit, and those to judge the fits by."""
    cloud = fit.Cloud(pool.sample.points, pool.weights)
    held_out = pool.walkers % constants.HOLD_OUT == 0
    return (take(cloud, ~held_out), take(cloud, held_out)) if 0 < held_out.mean() < 0.5 else (cloud, cloud)


def _whole_fits(space: Space, cloud: fit.Cloud, plain: bool, rng: np.random.Generator) -> list[Mixture]:
    fits = [plain and fit.as_mixture(fit.split(cloud, space.periodic)), fit_flow(cloud, space.periodic, rng)]
    return [each for each in fits if each]


def _shares(space: Space, families: list[Mixture], held_out: fit.Cloud) -> Vector:
    shares = fit.stacking_weights(
        np.array([log_density(each, space.periodic, held_out.points) for each in families]), held_out.weights
    )
    shares *= shares > constants.SMALLEST_FAMILY
    return shares / shares.sum()  # type: ignore[no-any-return]


def _blend(mixtures: list[Mixture], shares: list[float]) -> Mixture:
    kept = np.flatnonzero(shares)
    return fit.combine([mixtures[k] for k in kept], np.array(shares)[kept])
