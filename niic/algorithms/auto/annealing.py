"""Cooling the walkers from the prior to the posterior, for mass that lies far from every peak.

In a funnel or a hierarchy the peak is in a neck that holds almost nothing. Tempering follows the mass
instead of the height, as in sequential Monte Carlo (Del Moral, Doucet and Jasra 2006).
"""

import math

import numpy as np

from niic.algorithms.auto import constants, proposal, sampling
from niic.algorithms.auto.records import take
from niic.algorithms.auto.sampling import PooledDraws
from niic.algorithms.auto.space import Calls, Sample, Space, Tempered, in_order
from niic.state import Indices, Vector


def _next_rise(weights: Vector, log_likelihoods: Vector, most: float) -> tuple[float, Vector]:
    """Return the largest rise of beta that leaves the draws enough of their worth, and their new weights."""
    rise, drops = most, log_likelihoods - log_likelihoods.max()
    while True:
        ratios = np.exp(rise * drops)
        kept = (weights @ ratios) ** 2 / (weights @ ratios**2) / weights.sum()
        if kept >= constants.ANNEALING_KEPT:
            return rise, weights * ratios * (kept * weights.sum() / (weights @ ratios))
        rise *= 0.8


def anneal(space: Space, blocks: Indices, steps: int, rng: np.random.Generator) -> Calls[PooledDraws | None]:
    """Take so many steps at each temperature. Return draws at beta = 1, or None if it is not reached."""
    sample = yield from space.evaluate(in_order(space.draw(constants.ANNEALING_DRAWS, rng), blocks))
    sample = take(sample, sample.log_posterior > -math.inf)
    if sample.log_posterior.size < 4 * (space.size + 2):
        return None
    beta, pool = (
        0.0,
        PooledDraws(sample, np.ones(sample.log_posterior.size), np.arange(sample.log_posterior.size)),
    )
    for _ in range(constants.ANNEALING_STAGES):
        points, log_posterior, values = pool.sample
        log_prior = space.log_prior(points)
        log_likelihoods = (log_posterior - log_prior) / (beta or 1.0)
        rise, weights = _next_rise(pool.weights, log_likelihoods, 1 - beta)
        beta = 1.0 if rise == 1 - beta else beta + rise
        pool = PooledDraws(Sample(points, log_prior + beta * log_likelihoods, values), weights, pool.walkers)
        if beta == 1:
            return pool
        tempered = Tempered(space.prior, beta)
        for attempt in range(constants.ANNEALING_TRIES):
            mixture = proposal.of_pool(space, pool, rng)
            walk, pool = yield from sampling.begin(
                tempered, blocks, sampling.Proposal(mixture), pool, pool.sample, steps << attempt, 0.4, rng
            )
            mixed = sampling.rough_ess(space, walk).min() > constants.ANNEALING_ESS * sampling.WALKERS
            if mixed and sampling.drift(walk) < 2 * constants.SCORE_LIMIT:
                break
    return None
