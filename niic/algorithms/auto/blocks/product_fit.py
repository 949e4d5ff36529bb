"""The product for the next walk, from the peaks and from the draws so far."""

import math

import numpy as np

from niic.algorithms.auto import constants, fit, peaks, proposal, sampling
from niic.algorithms.auto.blocks import pivots, sweeps
from niic.algorithms.auto.blocks.landings import BlockSearch
from niic.algorithms.auto.blocks.product import Joint, Product, log_density, log_terms
from niic.algorithms.auto.peaks import Peaks
from niic.algorithms.auto.records import stack, take
from niic.algorithms.auto.sampling import WALKERS, PooledDraws
from niic.algorithms.auto.space import Calls, Sample, Space, in_order
from niic.algorithms.auto.state import State
from niic.kernel import gaussians
from niic.kernel.gaussians import Mixture
from niic.state import Indices, Matrix


def proposals(
    space: Space, state: State, new_share: float, rng: np.random.Generator
) -> Calls[tuple[Mixture, Product]]:
    """Return a product, and a mixture of whole peaks for the modes in which several blocks change at once."""
    largest = np.argsort(-state.peaks.log_masses)[: max(constants.LAPLACE_NUMBERS // space.size**2, 1)]
    laplace, shared = proposal.of_peaks(take(state.peaks, largest)), np.setdiff1d(space.columns, state.blocks)
    if not state.pool:
        state.pool = yield from _first_pool(space, state, laplace, rng)
    pool = state.pool._replace(weights=np.minimum(state.pool.weights, constants.HEAVIEST))
    draws = take(pool.sample, sampling.resample(pool.weights, constants.PIVOT_DRAWS, rng))
    product = Product(pivots.fitted(space, state.blocks, draws.points), shared, (), (), 1.0, np.zeros(0, np.int64))
    held_out = proposal.divided(pool)[1]
    if state.is_small and state.total_steps:
        laplace = proposal.refined(space, state.peaks, state.shoulders, pool, new_share, False, rng)
    pool = pool._replace(
        sample=pool.sample._replace(points=pivots.in_slots(product.pivots, pool.sample.points))
    )
    product = _with_own(space, state, product, pool, new_share, rng)

    before = state.latest.walk.product if state.latest else None
    splits = []
    for slot in range(
        product.pivots.firm if product.roaming and state.total_steps > constants.SPLITS_AFTER else 0
    ):
        splits += yield from _split(space, product, slot, _earlier(product, before, slot), draws, rng)
    product = product._replace(joint=(*splits, *_dependences(space, product, pool, rng)))

    logs = [
        gaussians.log_density(laplace, space.periodic, held_out.points),
        *log_terms(product, space.periodic, held_out.points),
    ]
    whole, plain, *shares = fit.stacking_weights(np.array(logs), held_out.weights)
    floors = [constants.SPLIT_SHARE * bool(len(joint.examples)) for joint in product.joint]
    weights = np.maximum(np.array(shares) * (np.array(shares) > constants.SPLIT_SHARE), floors)
    weights /= weights.sum() + max(plain, constants.SMALLEST_FAMILY)
    joints = [joint._replace(weight=each) for joint, each in zip(product.joint, weights.tolist()) if each]
    share = 1 - np.clip(whole + new_share, constants.PEAK_SHARE, 0.9)
    return laplace, sweeps.with_prior(space, product._replace(joint=tuple(joints), share=float(share), repeats=_repeats(space, product, state)))


def _first_pool(space: Space, state: State, laplace: Mixture, rng: np.random.Generator) -> Calls[PooledDraws]:
    """Return rough draws around the peaks, with any spare block set free."""
    draws = gaussians.draw(laplace, space.periodic, 2 * WALKERS, rng)
    points = np.vstack([laplace.components.means[:1], in_order(draws[~np.isnan(draws[:, 0])], state.blocks)])
    sample = yield from space.evaluate(points)
    best = np.argsort(-sample.log_posterior)[
        : min(WALKERS, np.count_nonzero(sample.log_posterior > -math.inf))
    ]
    sample = yield from sweeps.loosened(space, state.blocks, take(sample, best), rng)
    return PooledDraws(sample, np.full(best.size, 0.5), np.arange(best.size))


def _repeats(space: Space, product: Product, state: State) -> Indices:
    """Give more moves to the slots that mixed slowly in the last walk, which those that roam always do."""
    repeats = np.ones(product.n_slots)
    if state.latest and (before := state.latest.walk.product) and before.pivots.firm == product.pivots.firm:
        ess = sampling.rough_ess(space, state.latest.walk, by_slots=True)
        moves = before.repeats / [ess[before.columns(slot)].min() for slot in range(before.n_slots)]
        repeats = np.sqrt(moves / moves.min())
    repeats[product.roaming] = max(repeats[product.roaming].mean() if product.roaming else 0, constants.ROAMING_MOVES)
    return np.rint(repeats).clip(max=constants.MOST_MOVES).astype(np.int64)  # type: ignore[no-any-return]


def _part(pool: PooledDraws, places: list[Indices]) -> PooledDraws:
    """Return the draws of some coordinates, from each of several places."""
    return stack(
        [pool._replace(sample=pool.sample._replace(points=pool.sample.points[:, each])) for each in places]
    )


def _with_own(
    space: Space,
    state: State,
    product: Product,
    pool: PooledDraws,
    new_share: float,
    rng: np.random.Generator,
) -> Product:
    firm, blocks = product.pivots.firm, state.blocks
    groups = [[slot] for slot in range(firm)] + [
        list(product.roaming),
        list(range(len(blocks), product.n_slots)),
    ]
    whole = take(state.peaks, state.peaks.shares() > constants.NEGLIGIBLE_SHARE / 100)
    orders, own = pivots.matches(product.pivots, whole.shapes.means), []
    for slots in filter(None, groups):
        part = space.part(product.columns(slots[0]))
        if slots[0] == len(blocks):
            known = [peaks.marginals(whole, np.tile(product.shared, (len(orders), 1)), state.log_evidence)]
        else:
            known = [peaks.marginals(whole, blocks[orders[:, slot]], state.log_evidence) for slot in slots]
            known += [_landed(state.block_search, product, slots[0])] if state.block_search else []
        tops = peaks.merged(part, stack(known))
        most = constants.SLOT_POINTS * (3 if slots[0] in product.roaming else 1)
        draws = sampling.merged([_part(pool, [product.columns(slot) for slot in slots])], most, rng)
        own.append(proposal.refined(part, tops, peaks.none(part.size), draws, min(new_share, 0.5), True, rng))
    return product._replace(own=tuple(own))


def _landed(search: BlockSearch, product: Product, slot: int) -> Peaks:
    """Return the peaks that trials found in place of this slot's blocks."""
    firm, found = product.pivots.firm, product.pivots
    distances = np.abs(search.replaced[:, None] - found.centres[:firm, 0]) / found.widths[:firm, 0]
    elsewhere = np.full((len(distances), 1), constants.SAME_PIVOT if product.roaming else math.inf)
    return take(search.peaks, np.hstack([distances, elsewhere]).argmin(axis=1) == slot)


def _dependences(space: Space, product: Product, pool: PooledDraws, rng: np.random.Generator) -> list[Joint]:
    """Fit all the slots that do not roam together, and likewise two that do."""
    steady = [slot for slot in range(product.n_slots) if slot not in product.roaming]
    found = []
    for slots in (steady, list(product.roaming[:2])):
        if len(slots) > 1:
            columns = product.columns(*slots)
            draws = _part(pool, [columns])
            if slots is not steady:
                pair = np.arange(columns.size).reshape(2, -1)
                draws = draws._replace(
                    sample=draws.sample._replace(points=in_order(draws.sample.points, pair))
                )
            mixture = proposal.of_pool(space.part(columns), draws, rng)
            found.append(Joint(np.array(slots), mixture, 0.0, np.zeros((0, columns.size))))
    return found


def _earlier(product: Product, before: Product | None, slot: int) -> Joint | None:
    """Return the last walk's factor for a split of this slot's signal."""
    for joint in before.joint if before else ():
        assert before
        apart = abs(before.pivots.centres[joint.slots[0], 0] - product.pivots.centres[slot, 0])
        if len(joint.examples) and apart < constants.SAME_PIVOT * product.pivots.widths[slot, 0]:
            return joint
    return None


def _split(
    space: Space, product: Product, slot: int, earlier: Joint | None, draws: Sample, rng: np.random.Generator
) -> Calls[list[Joint]]:
    """Fit the region where a roaming block takes a part of this slot's signal, unless it holds nothing.

    It is a thin, bent ridge that few walkers are on at a time, so others are held there to show its shape.
    """
    slots = [slot, product.roaming[0]]
    columns = product.columns(*slots)
    part, points = space.part(columns), pivots.in_slots(product.pivots, draws.points[:WALKERS])
    if earlier:
        points[:, columns] = np.resize(earlier.examples, (len(points), columns.size))
    else:
        key, other = product.pivots.blocks[slots, 0]
        points[:, other] = points[:, key] + constants.SAME_PIVOT * product.pivots.widths[
            slot, 0
        ] * rng.standard_normal(len(points))
    points = space.wrap(points)
    sample = (yield from space.evaluate(pivots.as_sorted(product.pivots, points)))._replace(points=points)
    sample = take(sample, sample.log_posterior > -math.inf)
    if len(sample.points) < constants.POINTS_TO_FIT * (columns.size + 2):
        return []
    walkers = sweeps.Walkers(space, product, take(sample, np.arange(WALKERS) % len(sample.points)), rng)
    mixture = (
        earlier.mixture
        if earlier
        else fit.as_mixture(
            [fit.moments(fit.Cloud(sample.points[:, columns], np.ones(len(sample.points))), part.periodic)]
        )
    )
    joint = Joint(np.array(slots), mixture, constants.SPLIT_SHARE, points[:0])
    usual = np.median(
        draws.log_posterior[:WALKERS] - log_density(product, space.periodic, draws.points[:WALKERS])
    )
    seen: list[Sample] = []
    for _ in range(constants.SPLIT_ROUNDS):
        for _ in range(constants.SPLIT_STEPS):
            yield from walkers.step_jointly(joint, slots, held=True)
            yield from walkers.redraw_jointly(joint, slots, held=True)
            seen.append(take(walkers.sample, np.arange(WALKERS)))
        seen = seen[len(seen) // 3 :]
        held = stack(seen)
        # The places that the factor serves worst hold walkers longest, so they count for more.
        excess = (
            held.log_posterior - log_terms(product._replace(joint=(joint,)), space.periodic, held.points)[1]
        )
        weights = np.exp(0.5 * (excess - np.median(excess)).clip(0.0, 2 * math.log(constants.COVERED)))
        pool = PooledDraws(held, 0.5 * weights / weights.mean(), np.arange(weights.size) % WALKERS)
        joint = joint._replace(
            mixture=proposal.of_pool(part, _part(pool, [columns]), rng),
            examples=walkers.sample.points[:, columns],
        )
        terms = log_terms(product._replace(joint=(joint,)), space.periodic, walkers.sample.points)
        share = np.quantile(walkers.sample.log_posterior - terms[1], 0.75) - usual
        import os

        if os.environ.get("SPL"):
            print(
                "   split",
                slot,
                joint.mixture.log_weights.size,
                np.round(np.exp(share), 4),
                np.quantile(walkers.sample.log_posterior - terms[1] - usual, [0.1, 0.5, 0.9, 0.99]).round(1),
                joint.examples.std(0).round(3),
            )
        if share < math.log(constants.NEGLIGIBLE_SHARE):
            return []
    return [joint]
