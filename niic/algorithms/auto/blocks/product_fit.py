"""The product for the next walk, from the peaks and from the draws so far."""

import math

import numpy as np

from niic.algorithms.auto import constants, fit, peaks, proposal, sampling
from niic.algorithms.auto.blocks import pivots, ridges, sweeps
from niic.algorithms.auto.blocks.landings import BlockSearch
from niic.algorithms.auto.blocks.product import Joint, Product, log_terms
from niic.algorithms.auto.peaks import Peaks
from niic.algorithms.auto.records import stack, take
from niic.algorithms.auto.sampling import WALKERS, PooledDraws, Proposal
from niic.algorithms.auto.space import Calls, Space, in_order
from niic.algorithms.auto.state import State
from niic.kernel import gaussians
from niic.kernel.gaussians import Mixture
from niic.state import Indices


def by_blocks(space: Space, state: State, new_share: float, rng: np.random.Generator) -> Calls[Proposal]:
    """Return a product, beside a mixture of whole peaks for modes in which several blocks change at once."""
    largest = np.argsort(-state.peaks.log_masses)[: max(constants.LAPLACE_NUMBERS // space.size**2, 1)]
    whole = proposal.of_peaks(take(state.peaks, largest))
    state.pool = state.pool or (yield from _first_pool(space, state, whole, rng))
    pool = state.pool._replace(weights=np.minimum(state.pool.weights, constants.HEAVIEST))
    if state.is_small and state.total_steps:
        whole = proposal.refined(space, state.peaks, state.shoulders, pool, new_share, False, rng)

    draws = take(pool.sample, sampling.resample(pool.weights, constants.PIVOT_DRAWS, rng))
    found, shared = (
        pivots.fitted(space, state.blocks, draws.points),
        np.setdiff1d(space.columns, state.blocks),
    )
    product = Product(found, shared, (), (), 1.0, np.zeros(0, np.int64))
    in_slots = pool.at(pivots.in_slots(found, pool.sample.points))
    own = _own_factors(space, state, product, in_slots, min(new_share, 0.5), rng)
    product = product._replace(own=own, repeats=_repeats(space, product, state))
    joints = _dependences(space, product, in_slots, rng)
    if state.latest and state.total_steps > constants.RIDGES_AFTER:
        joints += yield from ridges.factors(space, product, state.latest.walk, draws, state.total_steps, rng)
    product = _weighted(
        space, product._replace(joint=tuple(joints)), whole, proposal.divided(pool)[1], new_share
    )
    return Proposal(whole, _with_prior(space, product))


def _first_pool(space: Space, state: State, laplace: Mixture, rng: np.random.Generator) -> Calls[PooledDraws]:
    """Return the higher half of some draws around the peaks, with any spare block set free."""
    draws = gaussians.draw(laplace, space.periodic, 2 * WALKERS, rng)
    points = np.vstack([laplace.components.means[:1], in_order(draws[~np.isnan(draws[:, 0])], state.blocks)])
    sample = yield from space.evaluate(points)
    count = min(WALKERS, int(np.count_nonzero(sample.log_posterior > -math.inf)))
    sample = take(sample, np.argsort(-sample.log_posterior)[:count])
    sample = yield from sweeps.loosened(space, state.blocks, sample, rng)
    return PooledDraws(sample, np.full(count, constants.ROUGH_WORTH), np.arange(count))


def _own_factors(
    space: Space,
    state: State,
    product: Product,
    pool: PooledDraws,
    new_share: float,
    rng: np.random.Generator,
) -> tuple[Mixture, ...]:
    """Fit each firm slot, the roaming ones together and the shared coordinates, as whole posteriors are."""
    blocks, own = state.blocks, []
    groups = [[slot] for slot in range(product.pivots.firm)]
    groups += [list(product.roaming), list(range(len(blocks), product.n_slots))]
    whole = take(state.peaks, state.peaks.shares() > constants.SMALLEST_LANDING)
    orders = pivots.matches(product.pivots, whole.shapes.means)
    for slots in filter(None, groups):
        part, is_block = space.part(product.columns(slots[0])), slots[0] < len(blocks)
        places = [
            blocks[orders[:, k]] if is_block else np.tile(product.shared, (len(orders), 1)) for k in slots
        ]
        known = [peaks.marginals(whole, each, state.log_evidence) for each in places]
        if is_block and state.block_search:
            known.append(_landed(state.block_search, product, slots[0]))
        most = constants.POOL_POINTS if slots[0] in product.roaming else constants.SLOT_POINTS
        draws = sampling.merged(
            [pool.at(pool.sample.points[:, product.columns(k)]) for k in slots], most, rng
        )
        tops = peaks.merged(part, stack(known))
        own.append(proposal.refined(part, tops, peaks.none(part.size), draws, new_share, True, rng))
    return tuple(own)


def _landed(search: BlockSearch, product: Product, slot: int) -> Peaks:
    """Return the peaks that trials found in place of this slot's blocks."""
    firm, found = product.pivots.firm, product.pivots
    distances = np.abs(search.replaced[:, None] - found.centres[:firm, 0]) / found.widths[:firm, 0]
    elsewhere = np.full((len(distances), 1), constants.SAME_PIVOT if product.roaming else math.inf)
    return take(search.peaks, np.hstack([distances, elsewhere]).argmin(axis=1) == slot)


def _dependences(space: Space, product: Product, pool: PooledDraws, rng: np.random.Generator) -> list[Joint]:
    """Fit all the slots that do not roam together, and likewise two that do."""
    steady, found = [slot for slot in range(product.n_slots) if slot not in product.roaming], []
    for slots in (steady, list(product.roaming[:2])):
        if len(slots) > 1:
            columns = product.columns(*slots)
            points = pool.sample.points[:, columns]
            points = points if slots is steady else in_order(points, np.arange(columns.size).reshape(2, -1))
            mixture = proposal.of_pool(space.part(columns), pool.at(points), rng)
            found.append(Joint(np.array(slots), mixture, 0.0, points[:0]))
    return found


def _repeats(space: Space, product: Product, state: State) -> Indices:
    """Give more moves to the slots that mixed slowly in the last walk, which those that roam always do."""
    repeats = np.ones(product.n_slots)
    if state.latest and (before := state.latest.walk.product) and before.pivots.firm == product.pivots.firm:
        ess = sampling.rough_ess(space, state.latest.walk, by_slots=True)
        moves = before.repeats / [ess[before.columns(slot)].min() for slot in range(before.n_slots)]
        repeats = np.sqrt(moves / moves.min())
    repeats[list(product.roaming)] = constants.MOST_MOVES
    return np.rint(repeats).clip(max=constants.MOST_MOVES).astype(np.int64)  # type: ignore[no-any-return]


def _weighted(
    space: Space, product: Product, whole: Mixture, held_out: fit.Cloud, new_share: float
) -> Product:
    """Share out the proposals by how well each part predicts. A ridge is kept even if no draw is on it."""
    points = held_out.points
    logs = np.vstack(
        [gaussians.log_density(whole, space.periodic, points), log_terms(product, space.periodic, points)]
    )
    shares = fit.stacking_weights(logs, held_out.weights)
    floors = [constants.RIDGE_SHARE * joint.is_ridge for joint in product.joint]
    weights = np.maximum(shares[2:] * (shares[2:] > constants.RIDGE_SHARE), floors)
    weights /= weights.sum() + max(shares[1], constants.SMALLEST_FAMILY)
    joints = tuple(
        joint._replace(weight=each) for joint, each in zip(product.joint, weights.tolist()) if each
    )
    share = np.clip(1 - shares[0] - new_share, constants.SMALLEST_FAMILY, 1 - constants.PEAK_SHARE)
    return product._replace(joint=joints, share=float(share))


def _with_prior(space: Space, product: Product) -> Product:
    """Give each block's factor more of the prior, where a block that is not needed finds its place."""
    prior, count = fit.of_prior(space.part(product.columns(0))), len(product.own) - bool(product.shared.size)
    shares = np.array([1 - constants.BLOCK_PRIOR_SHARE, constants.BLOCK_PRIOR_SHARE])
    widened = [fit.combine([each, prior], shares) for each in product.own[:count]]
    return product._replace(own=(*widened, *product.own[count:]))
