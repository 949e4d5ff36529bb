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

    def __init__(
        self,
        space: Space,
        product: Product,
        sample: Sample,
        rng: np.random.Generator,
        own: Matrix | None = None,
    ) -> None:
        """`own` is ln of each slot's own density at the points, if that is known."""
        self.space, self.product, self.rng, self._rows = space, product, rng, np.arange(len(sample.points))
        self.sample = take(sample, self._rows)
        slots = list(range(product.n_slots))
        self._own = log_own(product, space.periodic, sample.points, slots) if own is None else own

    def redraw(self, slot: int) -> Calls[None]:
        points = self.sample.points.copy()
        self._draw(points, self._rows, self.product.factor(slot), [slot])
        offer, needed = yield from self._offer(points)
        own = self._own_at(points, [slot], np.flatnonzero(needed < math.inf))
        self._accept(offer, own, needed < self._own[slot] - own[slot])

    def step(self, slot: int) -> Calls[None]:
        points, step = self._step(self.product.factor(slot), [slot])
        offer, needed = yield from self._offer(points)
        own = self._own.copy()
        own[slot] = step.log_densities
        self._accept(offer, own, needed < step.log_hastings)

    def redraw_jointly(self, joint: Joint, slots: list[int], held: bool = False) -> Calls[None]:
        """Draw from the joint factor or from the slots' own, which takes walkers into its region and out.

        `held` walkers draw only from the first, and sample the posterior times their membership.
        """
        points, share = self.sample.points.copy(), 1.0 if held else constants.JOINT_SHARE
        together = self.rng.random(self._rows.size) < share
        self._draw(points, self._rows[together], joint.mixture, slots)
        for slot in () if held else slots:
            self._draw(points, self._rows[~together], self.product.factor(slot), [slot])
        offer, needed = yield from self._offer(points)
        own = self._own_at(points, slots, self._rows)
        joints = self._log_joint(joint, slots, np.vstack([self.sample.points, points])).reshape(2, -1)
        aparts = np.array([self._own[slots].sum(axis=0), own[slots].sum(axis=0)])
        if held:
            before, after = joints - _log_membership(joint, joints, aparts)
        else:
            before, after = np.logaddexp(joints + math.log(share), aparts + math.log(1 - share))
        self._accept(offer, own, needed < before - after)

    def step_jointly(self, joint: Joint, slots: list[int], steps: int = 1) -> Calls[None]:
        """Step in the joint factor's shape, which samples the posterior times the membership."""
        before = self._log_memberships(joint, slots)
        for _ in range(steps):
            points, step = self._step(joint.mixture, slots)
            offer, needed = yield from self._offer(points)
            # Most steps would be refused even with full membership, and need no densities.
            own = self._own_at(points, slots, np.flatnonzero(needed < step.log_hastings - before))
            after = _log_membership(joint, step.log_densities, own[slots].sum(axis=0))
            accepted = self._accept(offer, own, needed < step.log_hastings + after - before)
            before[accepted] = after[accepted]

    def follow(self, joint: Joint, slots: list[int], steps: int) -> Calls[None]:
        """Choose walkers by their membership of the joint factor, and let only those take its steps."""
        chances = self._log_memberships(joint, slots)
        if (rows := np.flatnonzero(-self.rng.standard_exponential(chances.size) < chances)).size:
            chosen = Walkers(self.space, self.product, take(self.sample, rows), self.rng, self._own[:, rows])
            yield from chosen.step_jointly(joint, slots, steps)
            put(self.sample, rows, chosen.sample)
            self._own[:, rows] = chosen._own

    def _log_memberships(self, joint: Joint, slots: list[int]) -> Vector:
        joints = self._log_joint(joint, slots, self.sample.points)
        return _log_membership(joint, joints, self._own[slots].sum(axis=0))

    def _log_joint(self, joint: Joint, slots: list[int], points: Matrix) -> Vector:
        return log_factor(joint.mixture, self.space.periodic, points, self.product.columns(*slots))

    def _draw(self, points: Matrix, rows: Indices, mixture: Mixture, slots: list[int]) -> None:
        columns = self.product.columns(*slots)
        points[rows[:, None], columns] = gaussians.draw(
            mixture, self.space.periodic[columns], rows.size, self.rng
        )

    def _step(self, mixture: Mixture, slots: list[int]) -> tuple[Matrix, moves.Proposal]:
        points, columns = self.sample.points.copy(), self.product.columns(*slots)
        step = moves.component_step(
            self.space.periodic[columns], mixture, points.take(columns, axis=1), self.rng
        )
        points[:, columns] = step.points
        points[~(step.log_hastings > -math.inf), 0] = math.nan
        return points, step

    def _offer(self, points: Matrix) -> Calls[tuple[Sample, Vector]]:
        """Also draw ln of the Hastings ratio that each point must exceed to be accepted."""
        offer = yield from self.space.evaluate(pivots.as_sorted(self.product.pivots, points))
        losses = self.sample.log_posterior - offer.log_posterior
        return offer._replace(points=points), losses - self.rng.standard_exponential(losses.size)

    def _own_at(self, points: Matrix, slots: list[int], rows: Indices) -> Matrix:
        """Return ln of each slot's own density, worked out afresh for these slots and rows."""
        own = self._own.copy()
        if rows.size:
            own[np.array(slots)[:, None], rows] = log_own(
                self.product, self.space.periodic, points[rows], slots
            )
        return own

    def _accept(self, offer: Sample, own: Matrix, passed: np.ndarray) -> Indices:
        accepted = np.flatnonzero(passed)
        put(self.sample, accepted, take(offer, accepted))
        self._own[:, accepted] = own[:, accepted]
        return accepted


def _log_membership(joint: Joint, together: np.ndarray, apart: np.ndarray) -> np.ndarray:
    """Return ln of the chance that the joint factor made a point and not the slots' own, given ln of both.

    A large ridge goes on beyond its factor, so its odds are raised.
    """
    log_odds = math.log(joint.weight / (1 - joint.weight)) + constants.RIDGE_REACH * (_repeats(joint) - 1)
    return -np.logaddexp(0.0, apart - together - log_odds)  # type: ignore[no-any-return]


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
    steps = product.n_slots if product.roaming else 1
    return int(product.repeats.sum()) + steps + 1 + sum(map(_repeats, product.joint))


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
    for slot in range(product.n_slots) if product.roaming else [int(rng.integers(product.n_slots))]:
        yield from walkers.step(slot)
    for joint in product.joint:
        placings = product.placings(joint)
        for k in rng.integers(len(placings), size=_repeats(joint)):
            yield from walkers.redraw_jointly(joint, placings[k])
        steps = _repeats(joint) * constants.FOLLOWING_STEPS if joint.is_ridge else 1
        yield from walkers.follow(joint, placings[k], steps)
    return walkers.sample._replace(points=in_order(walkers.sample.points, blocks))
