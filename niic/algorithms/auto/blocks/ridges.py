"""Joint factors for the thin, bent ridges along which a spare block trades with another slot.

It may take a part of a real block's signal, a very slow signal may stand in for an offset, and two spare
blocks may fit only together. Few walkers are on such a ridge at a time, and those stay long. So others are
held there for a while, to show its shape.
"""

import math

import numpy as np

from niic.algorithms.auto import constants, fit, proposal, sampling
from niic.algorithms.auto.blocks import pivots, sweeps
from niic.algorithms.auto.blocks.product import Joint, Product, log_own, log_terms
from niic.algorithms.auto.records import stack, take
from niic.algorithms.auto.sampling import WALKERS, PooledDraws, Walk
from niic.algorithms.auto.space import Calls, Sample, Space
from niic.state import Indices, Matrix


def factors(
    space: Space, product: Product, last: Walk, draws: Sample, walked: int, rng: np.random.Generator
) -> Calls[list[Joint]]:
    """Return a factor for a roaming slot with each other kind of slot, unless their ridge holds nothing."""
    if not product.roaming or product.n_slots < 2:
        return []
    found, draws, first = [], take(draws, slice(WALKERS)), product.roaming[0]
    typical = pivots.in_slots(product.pivots, draws.points)
    own = log_own(product, space.periodic, typical, list(range(product.n_slots)))
    usual = float(np.median(draws.log_posterior - own.sum(axis=0)))
    longer = min(int(constants.TRAINING_SHARE * walked), constants.MOST_HELD_STEPS)
    worst, partners = yield from _worst_served(space, product, last, typical, rng)
    for slot in (k for k in range(product.n_slots) if k not in product.roaming or k == first + 1):
        slots, points = _with_shared(product, [slot, first]), typical.copy()
        earlier, on_ridge = _earlier(product, last.product, slots), worst[partners == slot]
        if slot < product.pivots.firm:
            key, other = product.pivots.blocks[[slot, first], 0]
            noise = constants.SAME_PIVOT * product.pivots.widths[slot, 0] * rng.standard_normal(len(points))
            points[:, other] = points[:, key] + noise
        if earlier:
            points[:, product.columns(*slots)] = earlier.examples
        seen = len(on_ridge) > constants.NEGLIGIBLE_RIDGE / constants.WORST_SHARE * WALKERS
        if len(on_ridge):
            points[: WALKERS // 2] = np.resize(on_ridge, (WALKERS // 2, space.size))
        if len(on_ridge) or earlier or slot < product.pivots.firm:
            steps = max(constants.HELD_STEPS, seen * longer)
            found += yield from _trained(
                space, product, slots, space.wrap(points), earlier, usual, steps, seen, rng
            )
    return found


def _with_shared(product: Product, slots: list[int]) -> list[int]:
    """A few shared coordinates, such as an offset, cost little to include and often move with a ridge."""
    shared, few = len(product.pivots.blocks), 0 < product.shared.size <= product.pivots.blocks.shape[1]
    return [shared, *slots] if few and shared not in slots else slots


def _earlier(product: Product, before: Product | None, slots: list[int]) -> Joint | None:
    """Return the last walk's factor for the same ridge."""
    for joint in before.joint if before else ():
        assert before
        own, slot, now = joint.slots[-2], slots[-2], product.pivots
        if own < before.pivots.firm and slot < now.firm:
            same = (
                abs(before.pivots.centres[own, 0] - now.centres[slot, 0])
                < constants.SAME_PIVOT * now.widths[slot, 0]
            )
        else:
            same = (own in before.roaming and slot in product.roaming) or own == slot == len(now.blocks)
        if same and joint.is_ridge and joint.slots.size == len(slots):
            return joint
    return None


def _worst_served(
    space: Space, product: Product, last: Walk, typical: Matrix, rng: np.random.Generator
) -> Calls[tuple[Matrix, Indices]]:
    """Return draws that had high weights, and the slot with which each one's first roaming block trades.

    Two slots trade if replacing both by typical ones costs much less than replacing each. If no two do,
    the slot is -1.
    """
    high = last.trace.log_weights >= np.quantile(last.trace.log_weights, 1 - constants.WORST_SHARE)
    worst = take(last.trace.sample, sampling.resample(high.astype(float), WALKERS, rng))
    points, blocks = pivots.in_slots(product.pivots, worst.points), product.pivots.blocks
    pairs = [
        (k, spare)
        for spare in product.roaming
        for k in range(product.n_slots)
        if k not in product.roaming or k > spare
    ]
    groups = [(k,) for k in range(product.n_slots)] + pairs
    replaced = np.tile(points, (len(groups), 1, 1))
    for each, slots in zip(replaced, groups):
        each[:, product.columns(*slots)] = typical[:, product.columns(*slots)]
    losses = worst.log_posterior - np.maximum((yield from space.log_posterior(replaced)), -1e100)
    savings = losses[np.array(pairs)].sum(axis=1) - losses[product.n_slots :]
    partners, spares = np.array(pairs)[savings.argmax(axis=0)].T

    # The spare block goes to the first roaming slot, and a roaming partner to the second.
    places = np.arange(len(blocks))
    ranks = 3 - 2 * (places == spares[:, None]) - (places == partners[:, None])
    ranks[:, : product.pivots.firm] = 0
    points = pivots.reordered(points, blocks, ranks.argsort(axis=1, kind="stable"))
    partners[np.isin(partners, product.roaming)] = product.roaming[0] + 1
    return points, np.where(savings.max(axis=0) > constants.STRONG_GAIN, partners, -1)


def _trained(
    space: Space,
    product: Product,
    slots: list[int],
    points: Matrix,
    earlier: Joint | None,
    usual: float,
    steps: int,
    seen: bool,
    rng: np.random.Generator,
) -> Calls[list[Joint]]:
    """Walk from these points and fit, in turns. `usual` is ln of the weight of an ordinary draw.

    A ridge that walkers were `seen` on is kept, however little the held ones find there.
    """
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
    joint, visited = Joint(np.array(slots), mixture, constants.RIDGE_SHARE, points[:0]), list[Sample]()

    def log_weights(held: Sample) -> np.ndarray:
        return (
            held.log_posterior - log_terms(product._replace(joint=(joint,)), space.periodic, held.points)[1]
        )  # type: ignore[no-any-return]

    for _ in range(constants.RIDGE_ROUNDS):
        for _ in range(steps):
            yield from walkers.step_jointly(joint, slots)
            yield from walkers.redraw_jointly(joint, slots, held=True)
            visited.append(take(walkers.sample, np.arange(WALKERS)))
        visited = visited[len(visited) // 3 :]
        # The places that the factor serves worst hold walkers longest, so they count for more.
        excess = log_weights(held := stack(visited))
        weights = np.exp(0.5 * (excess - np.median(excess)).clip(0.0, 2 * math.log(constants.COVERED)))
        pool = PooledDraws(
            held._replace(points=held.points[:, columns]),
            constants.ROUGH_WORTH * weights / weights.mean(),
            np.arange(weights.size) % WALKERS,
        )
        joint = joint._replace(
            mixture=proposal.of_pool(part, pool, rng), examples=walkers.sample.points[:, columns]
        )
        least = usual + math.log(constants.NEGLIGIBLE_RIDGE)
        if not seen and np.quantile(log_weights(walkers.sample), 0.75) < least:
            return []
    return [joint]
