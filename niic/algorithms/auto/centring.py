"""A Gaussian for the mass of a posterior of many dimensions, where that lies far from the peak.

In a hierarchy the peak is where the latent values have no scatter, and few draws cannot fit so large a
covariance. So the posterior is averaged over the Gaussian's own scatter, and Newton's method is applied to
that. Its fixed point is the Gaussian of variational inference (Opper and Archambeau 2009).
"""

import math

import numpy as np

from niic.algorithms.auto import constants, fit, optimiser, peaks
from niic.algorithms.auto.optimiser import Climbers
from niic.algorithms.auto.records import stack, take
from niic.algorithms.auto.space import Calls, Sample, Space
from niic.algorithms.auto.state import Problem, State
from niic.state import Matrix, Prior, Vector

SPACING, OVERLAP = 0.8, 0.7  # of the first slices, in the centre's widths; and their width, in spacings
CHANGE, GROWTH = 0.5, 1.5  # divergence between neighbours that still overlap; and of the spacing, at most
MOST_SLICES = 12  # each way, since each costs n² calls


class Averaged(Space):
    """The same coordinates, with ln posterior averaged over an offset and its opposite."""

    def __init__(self, prior: Prior, offset: Vector) -> None:
        super().__init__(prior)
        self.offset = offset

    def evaluate(self, points: Matrix) -> Calls[Sample]:
        both = yield from super().evaluate(np.vstack([points + self.offset, points - self.offset]))
        return Sample(points, both.log_posterior.reshape(2, -1).mean(axis=0), both.values[: len(points)])


def centre(problem: Problem, state: State, rng: np.random.Generator) -> Calls[None]:
    """Start from the mean of the draws so far, which are then of no more use."""
    assert state.pool
    space, state.centred = problem.space, peaks.none(problem.space.size)
    mean, root, _ = fit.moments(fit.Cloud(state.pool.sample.points, state.pool.weights), space.periodic)
    climber = Climbers(mean[None], np.zeros(1), np.diag(np.linalg.norm(root, axis=0))[None])
    for _ in range(constants.CENTRING_ROUNDS):
        # Equal steps along every axis have the right variance in each, which random normal ones would not.
        averaged = Averaged(space.prior, rng.choice([-1.0, 1.0], space.size) @ climber.axes[0])
        before = climber._replace(log_posterior=(yield from averaged.log_posterior(climber.points)))
        if not before.log_posterior[0] > -math.inf:
            return
        climber = (yield from optimiser.climb(averaged, before, iterations=1)).ends
    slices = yield from _slices(space, climber)
    if slices.log_posterior.size:
        state.centred, state.shoulders = peaks.of_climbers(slices, state.blocks), peaks.none(space.size)
        state.pool, state.total_steps, state.trouble = None, 0, 0


def _slices(space: Space, centre: Climbers) -> Calls[Climbers]:
    """Return the Laplace approximations across a line through the centre, at several places along it.

    The posterior rises along the line because it narrows across it, which no one Gaussian can follow.
    """
    axes, h = centre.axes[0], constants.DIFFERENCE_STEP
    forward, back = yield from space.log_posterior(centre.points + h * np.array([axes, -axes]))
    turned = (
        np.linalg.qr(np.nan_to_num(forward - back, posinf=0.0, neginf=0.0)[:, None], "complete")[0].T @ axes
    )
    middle = yield from _across(space, centre.points, turned[1:])
    if not middle:
        return take(centre, slice(0))
    step = SPACING * turned[0]
    onward, backward = (yield from _march(space, middle, step)), (yield from _march(space, middle, -step))
    return stack([_with_width(middle, step), *onward, *backward])


def _across(space: Space, point: Matrix, axes: Matrix) -> Calls[Climbers | None]:
    start = Climbers(point, (yield from space.log_posterior(point)), axes[None])
    if not start.log_posterior[0] > -math.inf:
        return None
    return (yield from optimiser.climb(space, start, iterations=1)).ends


def _with_width(top: Climbers, step: Vector) -> Climbers:
    return top._replace(axes=np.hstack([OVERLAP * step[None, None], top.axes]))


def _march(space: Space, here: Climbers, step: Vector) -> Calls[list[Climbers]]:
    """Follow the tops until they hold no more mass, in steps over which their shape changes little."""
    found, line, most = list[Climbers](), step, -math.inf

    def log_volume(top: Climbers) -> float:
        return float(np.linalg.slogdet(_with_width(top, line).axes)[1][0])

    while len(found) < MOST_SLICES:
        most = max(most, here.log_posterior[0] + log_volume(here))
        if not (top := (yield from _across(space, space.wrap(here.points + step), here.axes[0]))):
            break
        moved = space.offsets(top.points, here.points)[0]
        found.append(_with_width(top, moved))
        if top.log_posterior[0] + log_volume(top) < most + math.log(constants.NEW_MASS):
            break
        # About the Kullback-Leibler divergence of this slice from what the last one predicted.
        bend = np.linalg.lstsq(top.axes[0].T, moved - step)[0]
        change = (log_volume(top) - log_volume(here)) ** 2 / space.size + bend @ bend / 2
        here, step = top, moved * np.clip(math.sqrt(CHANGE / (change + 1e-9)), 1 / GROWTH, GROWTH)
    return found
