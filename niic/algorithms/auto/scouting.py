"""The phase that looks for mass just beyond the mixture, such as a long tail or a neck.

A walker that sets out along one is soon called back by an independent proposal, so a short walk can miss it.
Scouts take only local steps, and are pushed to where the mixture is thin. The mass that they reach is then
weighed by importance sampling.
"""

import math

import numpy as np

from niic.algorithms.auto import constants, fit, sampling
from niic.algorithms.auto.peaks import Peaks
from niic.algorithms.auto.records import put, stack, take
from niic.algorithms.auto.sampling import PooledDraws, Proposal, Walk, Weighed
from niic.algorithms.auto.space import Calls, Space
from niic.algorithms.auto.state import CheckedWalk, Problem, Scouted, State
from niic.kernel.gaussians import Mixture
from niic.state import Indices, Matrix


def is_due(draws: CheckedWalk, finished: bool) -> bool:
    """Scouts go out before a walk is made long, and again from the end of one that has grown much."""
    if draws.walk.product:  # whose sweeps are local, and seldom called back
        return False
    return draws.scouted is None or (finished and draws.walk.steps > constants.RESCOUT * draws.scouted.steps)


def scout(problem: Problem, state: State, rng: np.random.Generator) -> Calls[None]:
    assert state.draws and state.pool
    space, walk, beyond = problem.space, state.draws.walk, 0.0
    log_evidence = walk.evidence().value
    mixed, _ = sampling.mixed_limit(walk.series(walk.trace.log_weights) - log_evidence)
    fringe = log_evidence + mixed
    far = fringe + math.log(constants.FAR_WEIGHT / constants.FRINGE_WEIGHT)
    if walk.trace.log_weights.max() > fringe:
        seen = yield from _pushed_out(space, state.blocks, walk, fringe, rng)
        points = seen.sample.points[seen.log_weights > far]
        if len(points):
            there = Proposal(_around(space, state.seeds, points))
            drawn = yield from sampling.independent(space, state.blocks, there, constants.SCOUT_DRAWS, rng)
            outside = sampling.weigh(space, walk.proposal, drawn.sample).log_weights > far
            shares = np.exp(drawn.log_weights[outside] - log_evidence) / outside.size
            beyond = max(float(shares.sum() - np.mean(walk.trace.log_weights > far)), 0.0)
            # The next mixture must reach further than the scouts did, so they count for more than their mass.
            found = take(seen.sample, seen.log_weights > far)
            share = min(constants.SCOUT_EMPHASIS * shares.sum(), constants.BADLY_FAR)
            weights = np.full(len(points), share * state.pool.weights.sum() / len(points))
            state.pool = stack([state.pool, PooledDraws(found, weights, np.ones(len(points), np.int64))])
    draws = state.draws._replace(scouted=Scouted(walk.steps, min(beyond, 1.0)))
    state.latest, state.better = (state.latest, draws) if state.better else (draws, None)


def _around(space: Space, peaks: Peaks, points: Matrix) -> Mixture:
    """Put the nearest peak's shape at each point, since a fit alone would miss tails that lie far apart."""
    centres = points[:: math.ceil(len(points) * space.size**2 / constants.PEAK_NUMBERS)]
    kernels = fit.kernels(centres, peaks.shapes, peaks.log_posterior, space.periodic)
    if len(points) <= constants.POINTS_TO_FIT * (space.size + 2):
        return kernels
    cloud = fit.Cloud(points, np.full(len(points), constants.ROUGH_WORTH))
    return fit.combine([kernels, fit.as_mixture(fit.split(cloud, space.periodic))], np.ones(2))


def _pushed_out(
    space: Space, blocks: Indices, walk: Walk, fringe: float, rng: np.random.Generator
) -> Calls[Weighed]:
    """Return the places of scouts that sample the posterior times the importance weight, up to a cap."""
    cap = fringe + math.log(constants.SCOUT_CAP)
    chances = np.exp(2 * (walk.trace.log_weights.clip(max=fringe) - fringe))
    scouts, seen = take(walk.trace, sampling.resample(chances, constants.SCOUTS, rng)), []
    for _ in range(constants.SCOUT_STEPS):
        offer, log_ratios = yield from sampling.local_offer(space, blocks, walk.mixture, scouts.sample, rng)
        log_ratios += offer.log_weights.clip(max=cap) - scouts.log_weights.clip(max=cap)
        accepted = np.flatnonzero(-rng.standard_exponential(log_ratios.size) < log_ratios)
        put(scouts, accepted, take(offer, accepted))
        seen.append(take(offer, accepted))
    return stack(seen)
