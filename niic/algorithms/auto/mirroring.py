"""The phase that adds the images of the known peaks under any symmetry that it can find."""

import math

import numpy as np

from niic.algorithms.auto import climbing, constants, peaks, proposal, symmetries
from niic.algorithms.auto.optimiser import Climbers
from niic.algorithms.auto.records import take
from niic.algorithms.auto.space import Calls, in_order
from niic.algorithms.auto.state import Problem, State
from niic.algorithms.auto.symmetries import Maps
from niic.state import Indices

NUDGE = 1e-3  # of an axis, over which a map is taken to be linear


def is_due(state: State) -> bool:
    new = (state.peaks.step > state.mirrored_step) & (state.shares() > constants.UNSEEN)
    return _has_risen(state) or bool(new.any() and state.maps and len(state.maps.sign))


def _has_risen(state: State) -> bool:
    return state.peaks.best > state.mirrored_height + constants.MUCH_HIGHER


def mirror(problem: Problem, state: State, rng: np.random.Generator) -> Calls[None]:
    if _has_risen(state) or not state.maps:
        state.maps = yield from _find_maps(problem, state)
        state.mirrored_height, state.mirrored_step = state.peaks.best, 0
    new = (state.peaks.step > state.mirrored_step) & (state.shares() > constants.NEW_MASS / 10)
    waiting, state.mirrored_step = np.flatnonzero(new), state.step
    while len(state.maps.sign) and waiting.size and state.peaks.log_posterior.size < constants.MOST_PEAKS:
        most = constants.BATCH_NUMBERS // (len(state.maps.sign) * problem.space.size**2) + 1
        waiting = yield from _add_images(
            problem, state, state.maps, waiting[np.argsort(-state.peaks.log_masses[waiting])[:most]]
        )


def _find_maps(problem: Problem, state: State) -> Calls[Maps]:
    """Return the candidates that take the largest peak to another place nearly as high."""
    space, top = problem.space, take(state.peaks, [state.peaks.log_masses.argmax()])
    theta = space.thetas(top.shapes.means)[0]
    maps = symmetries.candidates(problem.priors, theta, constants.MAPS_PER_PARAMETER * (space.size + 3))
    count = len(maps.sign)
    images = symmetries.images(space, problem.priors, maps, top.shapes.means.repeat(count, axis=0))
    images[
        peaks.recognise(space, top, state.blocks, np.nan_to_num(images), top.log_posterior.repeat(count))
        == 0,
        0,
    ] = math.nan
    return take(maps, (yield from space.log_posterior(images)) > top.log_posterior - constants.IMAGE_DEPTH)


def _add_images(problem: Problem, state: State, maps: Maps, sources: Indices) -> Calls[Indices]:
    """Return the peaks that are new, and whose own images are therefore still to be added."""
    space, known = problem.space, state.peaks
    which, sources = (each.ravel() for each in np.meshgrid(np.arange(len(maps.sign)), sources))
    points = symmetries.images(space, problem.priors, take(maps, which), known.shapes.means[sources])
    inside = ~np.isnan(points[:, 0])
    which, sources, points = which[inside], sources[inside], points[inside]
    same = peaks.recognise(space, known, state.blocks, points, known.log_posterior[sources])
    known = known._replace(orbit=peaks.joined(known.orbit, sources[same >= 0], same[same >= 0]))
    new = same < 0
    if state.latest:
        new &= proposal.uncovered(
            space, state.latest.walk, in_order(points, state.blocks), known.log_posterior[sources]
        )
    which, sources, points = which[new], sources[new], points[new]

    heights = yield from space.log_posterior(points)
    tips = known.shapes.means[sources, None] + NUDGE * known.shapes.roots[sources]
    tips = symmetries.images(
        space, problem.priors, take(maps, which.repeat(space.size)), tips.reshape(-1, space.size)
    )
    axes = space.offsets(tips.reshape(-1, space.size, space.size), points[:, None]) / NUDGE
    drops = np.where(np.isfinite(axes).all(axis=(1, 2)), known.log_posterior[sources] - heights, math.inf)
    images, exact = Climbers(points, heights, axes), np.abs(drops) < constants.SAME_IMAGE
    found = peaks.of_climbers(take(images, exact), state.blocks, state.step)
    state.peaks = peaks.add(space, known, found._replace(orbit=known.orbit[sources[exact]]))
    if exact.any():
        return np.arange(known.log_posterior.size, state.peaks.log_posterior.size)
    near = np.flatnonzero(drops < constants.IMAGE_DEPTH)
    yield from climbing.climb(
        problem, state, take(images, near[np.argsort(drops[near])[: 8 * constants.FIRST_CLIMBS]]), False
    )
    return np.zeros(0, np.int64)
