"""Joint factors for the thin, bent ridges along which a spare block trades with another slot.

It may take a part of a real block's signal, a very slow signal may stand in for an offset, and two spare
blocks may fit only together. Few walkers are on such a ridge at a time, and those stay long. So others are
held there for a while, to show its shape.
"""

import math

import numpy as np

from niic.algorithms.auto import constants, fit, proposal, sampling
from niic.algorithms.auto.blocks import pivots, sweeps
from niic.algorithms.auto.blocks.product import Joint, Product, log_density, log_own, log_terms
from niic.algorithms.auto.records import stack, take
from niic.algorithms.auto.sampling import WALKERS, PooledDraws, Walk
from niic.algorithms.auto.space import Calls, Sample, Space
from niic.state import Matrix


def factors(
    space: Space, product: Product, last: Walk, draws: Sample, rng: np.random.Generator
) -> Calls[list[Joint]]:
    """Return a factor for a roaming slot with each other kind of slot, unless their ridge holds nothing."""
    found, draws = [], take(draws, slice(WALKERS))
    usual = float(np.median(draws.log_posterior - log_density(product, space.periodic, draws.points)))
    for slot in range(product.n_slots) if product.roaming else ():
        if slot in product.roaming and slot != product.roaming[0] + 1:
            continue
        slots, points = [slot, product.roaming[0]], pivots.in_slots(product.pivots, draws.points)
        columns, earlier = product.columns(*slots), _earlier(product, last.product, slot)
        if slot < product.pivots.firm:
            key, other = product.pivots.blocks[slots, 0]
            noise = constants.SAME_PIVOT * product.pivots.widths[slot, 0] * rng.standard_normal(len(points))
            points[:, other] = points[:, key] + noise
            kept = len(points)
        else:
            points[:, columns], kept = _worst_served(space, product, last, rng)[:, columns], len(points) // 2
        if earlier:
            points[:kept, columns] = earlier.examples[:kept]
        found += yield from _trained(space, product, slots, space.wrap(points), earlier, usual, rng)
    return found


def _earlier(product: Product, before: Product | None, slot: int) -> Joint | None:
    """Return the last walk's factor for the same ridge."""
    for joint in before.joint if before else ():
        assert before
        own, now = joint.slots[0], product.pivots
        if own < before.pivots.firm and slot < now.firm:
            same = (
                abs(before.pivots.centres[own, 0] - now.centres[slot, 0])
                < constants.SAME_PIVOT * now.widths[slot, 0]
            )
        else:
            same = (own in before.roaming and slot in product.roaming) or own == slot == len(now.blocks)
        if same and joint.is_ridge:
            return joint
    return None


def _worst_served(space: Space, product: Product, last: Walk, rng: np.random.Generator) -> Matrix:
    """Return draws that had the highest weights, each with its rarest roaming block first among those."""
    worst = last.trace.log_weights >= np.quantile(last.trace.log_weights, 1 - constants.WORST_SHARE)
    points = pivots.in_slots(
        product.pivots, last.trace.sample.points[sampling.resample(worst.astype(float), WALKERS, rng)]
    )
    orders = np.tile(np.arange(len(product.pivots.blocks)), (WALKERS, 1))
    orders[:, product.roaming] = (
        product.pivots.firm
        + log_own(product, space.periodic, points, list(product.roaming)).argsort(axis=0).T
    )
    return pivots.reordered(points, product.pivots.blocks, orders)


def _trained(
    space: Space,
    product: Product,
    slots: list[int],
    points: Matrix,
    earlier: Joint | None,
    usual: float,
    rng: np.random.Generator,
) -> Calls[list[Joint]]:
    """Walk from these points and fit, in turns. `usual` is ln of the weight of an ordinary draw."""
    columns = product.columns(*slots)
    part, sample = space.part(columns), (yield from space.evaluate(pivots.as_sorted(product.pivots, points)))
    possible = np.flatnonzero(sample.log_posterior > -math.inf)
    if possible.size < constants.POINTS_TO_FIT * (columns.size + 2):
        return []
    walkers = sweeps.Walkers(
        space, product, take(sample._replace(points=points), np.resize(possible, WALKERS)), rng
    )
    mixture = fit.as_mixture(
        fit.split(fit.Cloud(points[possible][:, columns], np.ones(possible.size)), part.periodic)
    )
    mixture = fit.combine([earlier.mixture, mixture], np.ones(2)) if earlier else mixture
    joint, seen = Joint(np.array(slots), mixture, constants.RIDGE_SHARE, points[:0]), list[Sample]()

    def log_weights(held: Sample) -> np.ndarray:
        return (
            held.log_posterior - log_terms(product._replace(joint=(joint,)), space.periodic, held.points)[1]
        )  # type: ignore[no-any-return]

    for _ in range(constants.RIDGE_ROUNDS):
        for _ in range(constants.HELD_STEPS):
            yield from walkers.step_jointly(joint, slots, held=True)
            yield from walkers.redraw_jointly(joint, slots, held=True)
            seen.append(take(walkers.sample, np.arange(WALKERS)))
        seen = seen[len(seen) // 3 :]
        # The places that the factor serves worst hold walkers longest, so they count for more.
        excess = log_weights(held := stack(seen))
        weights = np.exp(0.5 * (excess - np.median(excess)).clip(0.0, 2 * math.log(constants.COVERED)))
        pool = PooledDraws(
            held._replace(points=held.points[:, columns]),
            constants.ROUGH_WORTH * weights / weights.mean(),
            np.arange(weights.size) % WALKERS,
        )
        joint = joint._replace(
            mixture=proposal.of_pool(part, pool, rng), examples=walkers.sample.points[:, columns]
        )
        if np.quantile(log_weights(walkers.sample), 0.75) - usual < math.log(constants.NEGLIGIBLE_RIDGE):
            return []
    return [joint]
