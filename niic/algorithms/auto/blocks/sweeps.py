"""Metropolis moves of one slot at a time, or of the slots of one joint factor."""

import math

import numpy as np

from niic.algorithms.auto import constants, moves
from niic.algorithms.auto.blocks import pivots
from niic.algorithms.auto.blocks.product import Joint, Product, log_factor, log_own
from niic.algorithms.auto.records import put, take
from niic.algorithms.auto.space import Calls, Sample, Space, in_order
from niic.kernel import gaussians
from niic.kernel.gaussians import Mixture
from niic.state import Indices, Matrix, Vector


class Walkers:
    """Points with their blocks in slots, which the moves change in place."""

    def __init__(self, space: Space, product: Product, sample: Sample, rng: np.random.Generator) -> None:
        self.space, self.product, self.rng, self._rows = space, product, rng, np.arange(len(sample.points))
        self.sample = take(sample, self._rows)
        self._own = log_own(product, space.periodic, sample.points, list(range(product.n_slots)))

    def redraw(self, slot: int) -> Calls[None]:
        points = self.sample.points.copy()
        self._draw(points, self._rows, self.product.factor(slot), [slot])
        own = log_own(self.product, self.space.periodic, points, [slot])
        yield from self._offer(self._rows, points, [slot], own, self._own[slot] - own[0])

    def step(self, slot: int) -> Calls[None]:
        points, step = self._step(self._rows, self.product.factor(slot), [slot])
        yield from self._offer(self._rows, points, [slot], step.log_densities[None], step.log_hastings)

    def redraw_jointly(self, joint: Joint, slots: list[int], held: bool = False) -> Calls[None]:
        """Draw from the joint factor or from the slots' own, which takes walkers into its region and out.

        `held` walkers draw only from the first, and sample the posterior times its responsibility.
        """
        points, share = self.sample.points.copy(), 1.0 if held else constants.JOINT_SHARE
        together = self.rng.random(self._rows.size) < share
        self._draw(points, self._rows[together], joint.mixture, slots)
        for slot in () if held else slots:
            self._draw(points, self._rows[~together], self.product.factor(slot), [slot])
        own = log_own(self.product, self.space.periodic, points, slots)
        joints = self._log_joint(joint, slots, np.vstack([self.sample.points, points])).reshape(2, -1)
        aparts = np.array([self._own[slots].sum(axis=0), own.sum(axis=0)])
        if held:
            before, after = joints - _log_responsibility(joint, joints, aparts)
        else:
            before, after = np.logaddexp(joints + math.log(share), aparts + math.log(1 - share))
        yield from self._offer(self._rows, points, slots, own, before - after)

    def step_jointly(self, joint: Joint, slots: list[int], held: bool = False) -> Calls[None]:
        """Step in the joint factor's shape: all if they are `held`, and else each by its responsibility."""
        joints = self._log_joint(joint, slots, self.sample.points)
        before = _log_responsibility(joint, joints, self._own[slots].sum(axis=0))
        rows = self._rows[held | (-self.rng.standard_exponential(before.size) < before)]
        points, step = self._step(rows, joint.mixture, slots)
        own = log_own(self.product, self.space.periodic, points, slots)
        after = _log_responsibility(joint, step.log_densities, own.sum(axis=0))
        yield from self._offer(rows, points, slots, own, step.log_hastings + after - before[rows])

    def _log_joint(self, joint: Joint, slots: list[int], points: Matrix) -> Vector:
        return log_factor(joint.mixture, self.space.periodic, points, self.product.columns(*slots))

    def _draw(self, points: Matrix, rows: Indices, mixture: Mixture, slots: list[int]) -> None:
        columns = self.product.columns(*slots)
        points[rows[:, None], columns] = gaussians.draw(
            mixture, self.space.periodic[columns], rows.size, self.rng
        )

    def _step(self, rows: Indices, mixture: Mixture, slots: list[int]) -> tuple[Matrix, moves.Proposal]:
        points, columns = self.sample.points[rows], self.product.columns(*slots)
        step = moves.component_step(self.space.periodic[columns], mixture, points[:, columns], self.rng)
        points[:, columns] = step.points
        return points, step

    def _offer(
        self, rows: Indices, points: Matrix, slots: list[int], own: Matrix, log_hastings: Vector
    ) -> Calls[None]:
        points[~(log_hastings > -math.inf), 0] = math.nan
        offer = yield from self.space.evaluate(pivots.as_sorted(self.product.pivots, points))
        log_ratios = offer.log_posterior - self.sample.log_posterior[rows] + log_hastings
        accepted = np.flatnonzero(-self.rng.standard_exponential(rows.size) < log_ratios)
        put(self.sample, rows[accepted], take(offer._replace(points=points), accepted))
        self._own[np.array(slots)[:, None], rows[accepted]] = own[:, accepted]


def _log_responsibility(joint: Joint, together: np.ndarray, apart: np.ndarray) -> np.ndarray:
    """Return ln of the chance that the joint factor made a point and not the slots' own, given ln of both."""
    return -np.logaddexp(0.0, apart - together - math.log(joint.weight / (1 - joint.weight)))  # type: ignore[no-any-return]


def loosened(space: Space, blocks: Indices, sample: Sample, rng: np.random.Generator) -> Calls[Sample]:
    """Offer each block draws from the prior while it takes any, so that a spare one leaves its peak."""
    sample, n = take(sample, np.arange(len(sample.points))), len(sample.points)
    points = sample.points.copy()
    for columns in blocks:
        for _ in range(constants.LOOSENING_MOVES):
            moved = points.copy()
            moved[:, columns] = space.draw(n, rng)[:, columns]
            offer = yield from space.evaluate(in_order(moved, blocks))
            log_ratios = (
                offer.log_posterior - space.log_prior(moved) - sample.log_posterior + space.log_prior(points)
            )
            if not (accepted := np.flatnonzero(-rng.standard_exponential(n) < log_ratios)).size:
                break
            put(sample, accepted, take(offer, accepted))
            points[accepted] = moved[accepted]
    return sample


def _repeats(joint: Joint) -> int:
    """A ridge that holds more of the posterior is entered and left more often, since it is slow to mix."""
    return (
        min(math.ceil(joint.weight / constants.RIDGE_SHARE), constants.RIDGE_MOVES) if joint.is_ridge else 1
    )


def length(product: Product) -> int:
    """Return about how many calls a sweep takes for each walker."""
    return int(product.repeats.sum()) + 2 + len(product.roaming) + sum(map(_repeats, product.joint))


def sweep(space: Space, product: Product, sample: Sample, rng: np.random.Generator) -> Calls[Sample]:
    """Move every slot of these sorted points, and return them sorted."""
    blocks, firm = product.pivots.blocks, product.pivots.firm
    orders = pivots.matches(product.pivots, sample.points)
    orders[:, firm:] = rng.permuted(orders[:, firm:], axis=1)
    walkers = Walkers(
        space, product, sample._replace(points=pivots.reordered(sample.points, blocks, orders)), rng
    )
    for slot in rng.permutation(np.arange(product.n_slots).repeat(product.repeats)).tolist():
        yield from walkers.redraw(slot)
    for slot in [*product.roaming, int(rng.integers(product.n_slots))]:
        yield from walkers.step(slot)
    for joint in product.joint:
        placings = product.placings(joint)
        for k in rng.integers(len(placings), size=_repeats(joint)):
            yield from walkers.redraw_jointly(joint, placings[k])
        yield from walkers.step_jointly(joint, placings[k])
    return walkers.sample._replace(points=in_order(walkers.sample.points, blocks))
