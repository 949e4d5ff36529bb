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

# In widths of the centre's Gaussian, which is too narrow along the line by about a third.
PLACES, SLICE_WIDTH = np.linspace(-4.8, 4.8, 13), 0.55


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
    points = space.wrap(centre.points + PLACES[:, None] * turned[0])
    heights = yield from space.log_posterior(points)
    across = take(Climbers(points, heights, np.tile(turned[1:], (PLACES.size, 1, 1))), heights > -math.inf)
    found = [take(centre, slice(0))]
    for k in range(across.log_posterior.size):  # one at a time, since each has n² differences
        top = (yield from optimiser.climb(space, take(across, [k]), iterations=1)).ends
        found.append(top._replace(axes=np.hstack([SLICE_WIDTH * turned[None, :1], top.axes])))
    return stack(found)
