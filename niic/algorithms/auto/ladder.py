"""Placing the rungs so that every pair refuses swaps equally often (Syed and others 2022)."""

import math
from statistics import NormalDist

import numpy as np

from niic.state import Indices, Vector

SPACING = 0.6  # barrier between neighbours, at which a little under half of the swaps are taken
FIRST_LEVELS, FEWEST_LEVELS, MOST_LEVELS = 7, 3, 48


def first_ladder(log_likelihoods: Vector) -> Vector:
    """Return betas from 0 to 1, given ln L at some draws from the prior."""
    low, high = np.quantile(log_likelihoods, [0.5, 0.9], method="lower").tolist()
    hottest = 1 / min(max(high - low, 10.0), 1e300)
    return np.append(0.0, hottest ** np.linspace(1, 0, FIRST_LEVELS - 1))


def barriers(swap_chances: Vector) -> Vector:
    """Return the barrier between each pair of neighbours.

    A small barrier is the share of swaps refused. That share cannot pass 1, so a large one is read off
    as if ln L were Gaussian, which makes barriers add up however far apart the rungs are.
    """
    refused = np.clip(1 - swap_chances, 1e-6, 0.995).tolist()
    return np.array([math.sqrt(2 / math.pi) * NormalDist().inv_cdf((1 + share) / 2) for share in refused])


def respace(betas: Vector, gaps: Vector) -> tuple[Vector, Indices]:
    """Return a ladder with equal barriers, and the old level nearest to each new one."""
    climbed = np.append(0.0, np.cumsum(gaps))
    # Chains that are still falling towards the peak overstate the barrier, so the count grows slowly.
    levels = min(max(math.ceil(climbed[-1] / SPACING) + 1, FEWEST_LEVELS), MOST_LEVELS, betas.size * 4 // 3)
    stops = np.linspace(0, climbed[-1], levels)
    new = np.exp(np.interp(stops, climbed[1:], np.log(betas[1:])))
    # Next to beta = 0 the barrier is linear in beta if it is small, and logarithmic if it is large.
    hottest = stops < climbed[1]
    new[hottest] = np.maximum(betas[1] * (stops[hottest] / climbed[1]) ** (1 + gaps[0] ** 2), 1e-305)
    new[0], new[-1] = 0.0, 1.0
    nearest = np.rint(np.interp(stops, climbed, np.arange(betas.size))).astype(np.int64)
    return new, nearest
