"""Draws for a model with one block more, made from those of the model without it.

Walkers that start on the highest peak, where every spare block fits some noise, take long to leave it.
The smaller model's draws, with a block added that does no harm, are much closer to the posterior.
"""

import math

import numpy as np

from niic.algorithms.auto import constants, fit, sampling
from niic.algorithms.auto.records import take
from niic.algorithms.auto.sampling import WALKERS, PooledDraws, Walk
from niic.algorithms.auto.space import Calls, Space, in_order
from niic.algorithms.auto.state import Births, Problem, State
from niic.kernel import gaussians
from niic.state import Indices


def proposed(space: Space, blocks: Indices, smaller: Walk, rng: np.random.Generator) -> Births:
    """Add a last block to the smaller model's draws, like its spare ones if it has any."""
    count, product = min(constants.BIRTHS, constants.BATCH_NUMBERS // space.size), smaller.product
    spares, part = len(product.roaming) if product else 0, space.part(blocks[-1])
    mixture = product.factor(product.roaming[0]) if product and spares else fit.of_prior(part)
    parents = take(smaller.trace.sample, rng.integers(smaller.trace.log_weights.size, size=count))
    new = gaussians.draw(mixture, part.periodic, count, rng)
    parents, new = take(parents, kept := ~np.isnan(new[:, 0])), new[kept]
    points = np.empty((len(new), space.size))
    points[:, blocks[-1]], points[:, np.setdiff1d(space.columns, blocks[-1])] = new, parents.points
    log_densities = parents.log_posterior + gaussians.log_density(mixture, part.periodic, new)
    log_densities -= smaller.evidence().value + math.log(kept.mean())
    # Any of the spare blocks could have been the new one.
    return Births(points, log_densities + math.log(spares + 1))


def adopt(problem: Problem, state: State, rng: np.random.Generator) -> Calls[None]:
    """Start the next walk mostly from the births, if they hold more evidence than the draws so far."""
    assert state.births and state.pool
    births, state.births = state.births, None
    sample = yield from problem.space.evaluate(in_order(births.points, state.blocks))
    log_weights = sample.log_posterior - births.log_densities
    # The few heaviest are cut down, so that the walkers do not all start from them.
    cap = np.quantile(log_weights, 1 - constants.CAPPED_BIRTHS, method="lower")
    if cap == -math.inf:
        return
    weights = np.exp(np.minimum(log_weights, cap) - cap)
    log_ratio = state.log_evidence - cap - math.log(weights.mean())
    if log_ratio < 0:
        worth, old = fit.kish_size(weights), state.pool.weights
        new = PooledDraws(sample, weights * worth / weights.sum(), np.arange(weights.size) % WALKERS)
        earlier = state.pool._replace(weights=old * math.exp(log_ratio) * worth / old.sum())
        state.pool = sampling.merged([earlier, new], constants.POOL_POINTS, rng)
        state.annealed = True
