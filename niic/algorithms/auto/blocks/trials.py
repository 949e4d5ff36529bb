"""Trials that look for a signal with one exchangeable block, and hold all the rest.

Such a trial costs the same however many blocks there are. Only one that finds something strong and new is
followed by a climb in all the coordinates. The block in hand is always put first.
"""

import math
from typing import NamedTuple

import numpy as np

from niic.algorithms.auto import climbing, constants, forecast, optimiser, peaks, scans
from niic.algorithms.auto.blocks import landings, pivots
from niic.algorithms.auto.blocks.landings import BlockSearch, Landings
from niic.algorithms.auto.optimiser import Climbers
from niic.algorithms.auto.peaks import Peaks
from niic.algorithms.auto.records import put, stack, take
from niic.algorithms.auto.scans import Rough
from niic.algorithms.auto.space import Calls, Sample, Space
from niic.algorithms.auto.state import Problem, State
from niic.kernel.gaussians import highest
from niic.state import Indices, Matrix, Vector


class Trials(NamedTuple):
    """A round of trials, as it is planned."""

    row: int  # of the rough member
    length: int  # of each scan
    bases: Sample  # with the block to be forgotten first
    slots: Indices  # that it was in
    couplings: Matrix  # of that block with each, in the same order
    spare: np.ndarray  # True where it was in the background
    log_densities: Vector  # of the posterior of its slot there, roughly


def brought_first(points: Matrix, blocks: Indices, slots: Indices | int) -> Matrix:
    """Rotate the blocks of each point, so that the one in this slot is first."""
    return pivots.reordered(
        points, blocks, (np.arange(len(blocks)) + np.c_[np.atleast_1d(slots)]) % len(blocks)
    )


def couplings(state: State) -> Matrix:
    """Return the sums of squared correlations between each two blocks of the best peak."""
    top, (n, size) = take(state.peaks.shapes, state.peaks.log_posterior.argmax()), state.blocks.shape
    axes = (top.roots / top.widths)[:, state.blocks.ravel()]
    return ((axes.T @ axes) ** 2).reshape(n, size, n, size).sum(axis=(1, 3)) * (1 - np.eye(n))  # type: ignore[no-any-return]


def climbed(space: Space, origins: Sample | Climbers, free: Indices) -> Calls[Climbers]:
    """Climb in these coordinates alone. An impossible point stays where it is."""
    points, heights = origins.points.copy(), origins.log_posterior.copy()
    ends = Climbers(points, heights, np.tile(np.eye(space.size)[free], (len(points), 1, 1)))
    if (possible := heights > -math.inf).any():
        climbers = yield from optimiser.start(space, points[possible], heights[possible], free)
        climbs = yield from optimiser.climb(space, climbers, iterations=constants.BLOCK_ITERATIONS)
        put(ends, possible, climbs.ends)
    return ends


def landed(
    space: Space, rough: Rough, row: int, length: int, points: Matrix, own: Indices, rng: np.random.Generator
) -> Calls[tuple[Vector, Climbers]]:
    """Forget the first block, scan and climb. Return the heights without its signal, and the ends."""
    forgotten = yield from scans.forgotten(space, rough, row, points, own, rng)
    best = yield from scans.scanned(space, rough, row, forgotten.points, length, rng)
    return forgotten.log_posterior, (yield from climbed(space, best, own))


def make(problem: Problem, state: State, trials: Trials, rng: np.random.Generator) -> Calls[Vector]:
    """Make the trials and enter what they find. Return how far each ended above its base."""
    assert state.block_search
    space, search, blocks, own = problem.space, state.block_search, state.blocks, state.blocks[0]
    points = trials.bases.points.copy()
    # Two blocks may mimic one signal between them, and neither can then be replaced alone.
    chances = np.minimum((trials.couplings / constants.COUPLED) ** 2, constants.COMPANION_SHARE)
    for k, also in enumerate((rng.random(chances.shape) < chances).T):
        if also.any():
            first = brought_first(points[also], blocks, k)
            without = yield from scans.forgotten(space, search.rough, trials.row, first, own, rng)
            points[also] = brought_first(without.points, blocks, -k)
    floors, ends = yield from landed(space, search.rough, trials.row, trials.length, points, own, rng)

    rises = ends.log_posterior - trials.bases.log_posterior
    tops = Climbers(ends.points[:, own], rises + trials.log_densities, ends.axes[..., own])
    found = peaks.of_climbers(tops, blocks[:0], state.step)
    places = [np.tile(block, (state.peaks.log_posterior.size, 1)) for block in blocks]
    new = ~_among(space, own, stack([peaks.marginals(state.peaks, each) for each in places]), found)
    state.block_search = _entered(space, search, own, trials, ends, found, new)

    # A signal that wins back half of what was lost may win all of it once the other coordinates follow.
    rivals = ~trials.spare & (ends.log_posterior - floors > np.maximum(constants.STRONG_GAIN, -rises))
    if state.is_small:
        chosen = np.flatnonzero(rivals | (rises > -constants.STRONG_GAIN))
    else:
        new &= ~_among(space, own, search.peaks, found)
        chosen = np.flatnonzero(new & (rivals | (rises > constants.STRONG_GAIN)))
        chosen = chosen[np.unique(peaks.leaders(space.part(own), take(found, chosen)))]
        spent = rises.size * (trials.length + forecast.climb_calls(own.size))
        chosen = chosen[np.argsort(-rises[chosen])[: max(spent // forecast.climb_calls(space.size), 2)]]
    yield from climb_whole(problem, state, take(ends, chosen))
    return rises  # type: ignore[no-any-return]


def climb_whole(problem: Problem, state: State, ends: Climbers) -> Calls[None]:
    origins = Sample(ends.points, ends.log_posterior, ends.points[:, :0])
    yield from climbing.climb(problem, state, take(origins, ends.log_posterior > -math.inf), False)


def _among(space: Space, own: Indices, known: Peaks, found: Peaks) -> np.ndarray:
    level, floor = np.zeros(known.log_posterior.size), peaks.bulk_floor(own.size)
    return highest(known.shapes, level, space.periodic[own], found.shapes.means, floor)[0] >= 0  # type: ignore[no-any-return]


def _entered(
    space: Space,
    search: BlockSearch,
    own: Indices,
    trials: Trials,
    ends: Climbers,
    found: Peaks,
    new: np.ndarray,
) -> BlockSearch:
    row, bases, passes = trials.row, trials.bases, search.passes.copy()
    values, rises = ends.points[:, search.rough.columns[row]], ends.log_posterior - bases.log_posterior
    np.add.at(passes[row], trials.slots, trials.length / search.rough.cells[row].sum())

    # Only a peak at a value that no trial had reached can be lacking from the proposals.
    found = found._replace(step=found.step * (landings.witnesses(space, search, row, values) == 0))
    kept = new & (found.log_masses > math.log(constants.SMALLEST_LANDING))
    table = stack([search.peaks, take(found, kept)])
    leaders = np.unique(peaks.leaders(space.part(own), table))

    gains = rises - space.log_prior(ends.points) + space.log_prior(bases.points)
    latest = Landings(np.full(rises.size, row), values, gains, trials.spare)
    every = stack([search.landings, take(latest, rises > -constants.SAME_LANDING)])
    return search._replace(
        landings=take(every, np.argsort(every.values)),
        peaks=take(table, leaders),
        replaced=np.append(search.replaced, bases.points[kept, own[0]])[leaders],
        passes=passes,
    )
