"""The local moves of the walkers. Each gives a proposal for every point, and its log Hastings ratio."""

import math
from typing import NamedTuple

import numpy as np

from niic.algorithms.auto import constants
from niic.algorithms.auto.space import Space, in_order
from niic.kernel.gaussians import (
    DISTANCE,
    LOG_DENSITY,
    LOG_JACOBIAN,
    LOG_RESPONSIBILITY,
    Mixture,
    component_steps,
    densities,
    log_density,
)
from niic.state import Indices, Matrix, Vector

WALK_STEP, PCN_STEP = 3.0, 0.8  # the longest; the first is a little over the best for a Gaussian, 2.38


class Proposal(NamedTuple):
    points: Matrix
    log_hastings: Vector  # -inf or NaN where it must be rejected
    log_densities: Vector  # of the mixture there


def _sizes(n: int, rng: np.random.Generator) -> Vector:
    """Return shares of the longest step: mostly large, but tiny too, as a component may be too wide."""
    return constants.SMALLEST_STEP ** rng.random(n) ** 2  # type: ignore[no-any-return]


def component_step(periodic: Indices, mixture: Mixture, points: Matrix, rng: np.random.Generator) -> Proposal:
    """Step in the shape of a component that could have made each point.

    A third are pCN steps, which leave the component's Gaussian invariant and so stay long in many dimensions.
    The others are random walks, along all of its axes or along one.
    """
    n, n_free = points.shape
    before, labels = densities(mixture, periodic, points, np.asarray(rng.random(n)))
    kinds, chosen = rng.integers(3, size=n), np.maximum(labels, 0)
    is_pcn, sizes = (
        kinds == 0,
        _sizes(n, rng) * np.array([PCN_STEP, WALK_STEP / math.sqrt(n_free), WALK_STEP])[kinds],
    )
    noise = sizes[:, None] * rng.standard_normal((n, n_free))
    noise[kinds == 2] *= np.arange(n_free) == rng.integers(n_free, size=(np.count_nonzero(kinds == 2), 1))
    moved = component_steps(mixture, periodic, chosen, points, np.sqrt(1 - (is_pcn * sizes) ** 2), noise)
    refused = (labels < 0) | np.isnan(moved[:, 0])
    moved[refused] = points[refused]
    after, _ = densities(mixture, periodic, moved, chosen)
    change = after - np.where(refused[:, None], 0.0, before)
    log_hastings = (
        change[:, LOG_RESPONSIBILITY] - change[:, LOG_JACOBIAN] + 0.5 * change[:, DISTANCE] * is_pcn
    )
    return Proposal(moved, np.where(refused, -math.inf, log_hastings), after[:, LOG_DENSITY])


def one_coordinate(
    space: Space, blocks: Indices, mixture: Mixture, points: Matrix, rng: np.random.Generator
) -> Proposal:
    """Move one coordinate: by a random walk, or to a fresh draw from its prior."""
    n = len(points)
    moved, columns, redrawn = points.copy(), rng.integers(space.size, size=n), rng.random(n) < 0.5
    weights = np.exp(mixture.log_weights) * (1 - mixture.in_flow)
    widths = (weights @ mixture.components.widths / weights.sum())[columns]
    walked = points[np.arange(n), columns] + WALK_STEP * widths * _sizes(n, rng) * rng.standard_normal(n)
    moved[np.arange(n), columns] = np.where(redrawn, space.quantiles(columns, rng.random(n)), walked)
    log_hastings = redrawn * (space.log_prior(points) - space.log_prior(moved))
    # A redraw treats all blocks alike, so it may change their order.
    moved = space.wrap(np.where(redrawn[:, None], in_order(moved, blocks), moved))
    return Proposal(moved, log_hastings, log_density(mixture, space.periodic, moved))
