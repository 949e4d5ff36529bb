"""The phases that look for peaks by climbing: from the user's start, and from draws."""

import functools
import math

import numpy as np

from niic.algorithms.auto import constants, fit, forecast, optimiser, peaks, proposal, starts, verdict
from niic.algorithms.auto.optimiser import Climbers
from niic.algorithms.auto.records import stack, take
from niic.algorithms.auto.space import Calls, Sample
from niic.algorithms.auto.state import Problem, State
from niic.kernel.gaussians import highest


def climb(problem: Problem, state: State, origins: Sample | Climbers, independent: bool) -> Calls[Climbers]:
    """Climb from these points and enter the peaks. Only `independent` climbs count as witnesses."""
    space, known = problem.space, state.peaks
    if not origins.log_posterior.size:
        return take(known.climbers(), slice(0))
    if isinstance(origins, Climbers):
        climbers = origins
    elif space.size > constants.SHARED_AXES and known.log_posterior.size and not state.block_search:
        top = take(known.shapes, [known.log_masses.argmax()])
        axes = top.roots * space.slopes(top.means) / space.slopes(origins.points)[:, None]
        climbers = Climbers(origins.points, origins.log_posterior, axes)
    else:
        climbers = yield from optimiser.start(space, origins.points, origins.log_posterior)
    recognise = functools.partial(peaks.recognise, space, known, state.blocks)
    climbs = yield from optimiser.climb(space, climbers, known.best, recognise)
    found = peaks.of_climbers(take(climbs.ends, climbs.known < 0), state.blocks, state.step)
    again = climbs.known[climbs.known >= 0]
    if state.latest and not state.rough_columns.size:
        # A peak that the mixture already covers is another witness of the nearest one like it.
        points, level = found.shapes.means, np.zeros(known.log_posterior.size)
        nearest, _ = highest(known.shapes, level, space.periodic, points)
        alike = peaks.alike(space, found.shapes.log_volumes, known.shapes.log_volumes[nearest])
        alike |= np.isin(found.log_posterior, known.log_posterior)  # on a plateau, the size means nothing
        covered = alike & ~proposal.uncovered(space, state.latest.walk, points, found.log_posterior)
        again, found = np.append(again, nearest[covered]), take(found, ~covered)
    counts = known.discoveries + independent * np.bincount(again, minlength=known.log_posterior.size)
    found = found._replace(discoveries=found.discoveries + independent)
    state.peaks = peaks.pruned(peaks.add(space, known._replace(discoveries=counts), found))
    if state.latest and found.log_posterior.size:
        state.peaks = peaks.connected(space, state.peaks, state.latest.walk.trace.sample.points)
    if not state.rough_columns.size:
        _keep_shoulders(problem, state, climbs.path)
    return climbs.ends


def climb_and_follow(
    problem: Problem, state: State, origins: Sample, independent: bool = False
) -> Calls[None]:
    """Climb, and then follow each new peak's longest axis, in case it is only a place on a ridge."""
    space, known = problem.space, state.peaks.shapes.means
    yield from climb(problem, state, origins, independent)
    large = state.shares() > constants.NEW_MASS
    is_new = large & ~np.isin(state.peaks.shapes.means.sum(axis=1), known.sum(axis=1))
    is_new &= is_new.cumsum() <= constants.OUTLIERS
    if is_new.any() and large.sum() > 1 and 1 < space.size <= constants.SHARED_AXES and not state.by_blocks:
        places, whence = yield from optimiser.follow(
            space,
            take(state.peaks.climbers(), is_new),
            functools.partial(peaks.recognise, space, state.peaks, state.blocks),
        )
        found = peaks.of_climbers(places, state.blocks, state.step)
        sources = take(state.peaks, np.flatnonzero(is_new)[whence])
        state.peaks = peaks.pruned(
            peaks.add(space, state.peaks, found._replace(mode=sources.mode, orbit=sources.orbit))
        )


def _keep_shoulders(problem: Problem, state: State, path: Climbers) -> None:
    space, floor = problem.space, state.peaks.log_masses.max() - constants.SHOULDER_DEPTH
    most = min(constants.SHOULDERS, 2 + constants.PEAK_NUMBERS // 100 // space.size**2)
    log_masses = path.log_posterior + np.linalg.slogdet(path.axes)[1] + space.size * math.log(2 * math.pi) / 2
    rows = np.flatnonzero(log_masses > floor)
    rows = rows[
        peaks.recognise(space, state.peaks, state.blocks, path.points[rows], path.log_posterior[rows]) < 0
    ]
    new = peaks.of_climbers(take(path, rows[np.argsort(-log_masses[rows])[: 8 * most]]), state.blocks)
    known = peaks.add(space, take(state.shoulders, state.shoulders.log_masses > floor), new)
    state.shoulders = take(known, np.argsort(-known.log_masses)[:most])


def from_start(problem: Problem, state: State, rng: np.random.Generator) -> Calls[None]:
    """Climb from each of a few points of the user's, or from the middle of each clump of many."""
    space, points = problem.space, state.start
    if proposal.is_cloud(space, points):
        clumps = fit.as_mixture(fit.split(fit.Cloud(points, np.ones(len(points))), space.periodic))
        labels, values = highest(
            clumps.components, clumps.log_weights - clumps.components.log_volumes, space.periodic, points
        )
        order = np.argsort(-values)
        points = points[order[np.unique(labels[order], return_index=True)[1]]]
    sample = yield from space.evaluate(points)
    order = np.argsort(-sample.log_posterior)[: constants.CLIMB_CALLS // forecast.climb_calls(space.size) + 1]
    order = order[sample.log_posterior[order] > -math.inf]
    # The first goes alone, so that the others can end as soon as they are on its peak.
    for rows in (order[:1], order[1:]):
        yield from climb(problem, state, take(sample, rows), False)
    state.peaks = state.peaks._replace(given=np.ones(state.peaks.log_posterior.size, bool))


def from_hints(problem: Problem, state: State, rng: np.random.Generator) -> Calls[None]:
    """Climb from the best hint, if it may lead above the known peaks. That stands for the first climbs."""
    assert state.hints is not None
    sample, state.hints = (yield from problem.space.evaluate(state.hints)), None
    best = take(sample, [sample.log_posterior.argmax()])
    if best.log_posterior[0] > state.peaks.best - constants.NEGLIGIBLE_PEAK:
        yield from climb(problem, state, best, False)
        state.climbs, state.rebuilds = max(state.climbs, 1), state.rebuilds or 1


def first(problem: Problem, state: State, rng: np.random.Generator) -> Calls[None]:
    """Climb from the best of a few draws from the prior."""
    space, quick = problem.space, problem.search == "quick"
    count = constants.FIRST_CLIMBS * 2 // 3 if quick else constants.FIRST_CLIMBS
    draws = constants.FIRST_DRAWS
    if verdict.trusts_start(problem, state):
        count, draws = count // 3, draws // 4
    elif space.size > constants.SHARED_AXES and not state.peaks.log_posterior.size:
        count = 1
    sample = yield from _draw(problem, draws, rng)
    origins = take(sample, starts.best_of_groups(sample.log_posterior, count))
    yield from climb_and_follow(problem, state, origins, True)
    state.climbs += count
    if not state.peaks.log_posterior.size:
        yield from climb(problem, state, (yield from space.evaluate(state.possible)), True)


def for_witnesses(problem: Problem, state: State, rng: np.random.Generator) -> Calls[None]:
    """Search again, blind to the peaks that lack witnesses, so that finding one again means something."""
    space, unseen = problem.space, verdict.unseen_peaks(problem, state)
    stalled = (
        unseen.masses.sum() > constants.STALLED * state.last_unseen
        and state.climbs > 2 * constants.FIRST_CLIMBS
    )
    state.stalls, state.last_unseen = (
        max(state.stalls + (1 if stalled else -1), 0),
        float(unseen.masses.sum()),
    )
    most = constants.CLIMB_CALLS // forecast.climb_calls(space.size)
    needed = math.log2(unseen.bound / verdict.unseen_limit(problem, state))
    count = max(min(state.climbs // 2, most), math.ceil(needed) + 1, constants.LEAST_CLIMBS)
    # A peak that plain climbs seldom reach needs the longer search by which it was first found.
    extra = constants.FIRST_DRAWS << min(state.stalls, 10) if state.stalls else 0
    sample = yield from _draw(problem, count * constants.DRAWS_PER_CLIMB + extra, rng)
    yield from climb_and_follow(problem, state, starts.independent(sample, count), True)
    state.climbs += count
    if state.stalls:
        sure = verdict.unseen_peaks(problem, state).masses[0] < constants.NEW_MASS
        sure[state.peaks.witnesses().argmax()] = True
        reference = take(state.peaks, sure)
        sample = yield from _with_tempered(problem, sample, reference, rng)
        suspects = yield from starts.suspects(space, reference, state.blocks, sample, count // 2)
        yield from climb_and_follow(problem, state, suspects, True)


def for_small_basins(problem: Problem, state: State, rng: np.random.Generator) -> Calls[None]:
    """Draw at every temperature, and climb from the draws that the known peaks explain least."""
    space = problem.space
    sample = yield from _draw(problem, verdict.draws_lacking(problem, state), rng)
    state.prior_draws += len(sample.points)
    sample = yield from _with_tempered(problem, sample, state.peaks, rng)
    sample = stack([sample, (yield from space.evaluate(starts.nearby_draws(space, state.peaks, rng)))])
    most = constants.LEAST_CLIMBS + len(sample.points) // constants.DRAWS_PER_SUSPECT
    for _ in range(constants.SEARCH_PASSES):
        known = state.peaks
        suspects = yield from starts.suspects(space, known, state.blocks, sample, most)
        yield from climb_and_follow(problem, state, suspects)
        if not (state.shares()[~np.isin(state.peaks.mode, known.mode)] > constants.NEW_MASS).any():
            break


def _draw(problem: Problem, n: int, rng: np.random.Generator) -> Calls[Sample]:
    n = min(n, constants.ROUND_DRAWS, 2 * constants.BATCH_NUMBERS // problem.space.size)
    return problem.space.evaluate(problem.space.draw(n, rng))


def _with_tempered(
    problem: Problem, sample: Sample, around: peaks.Peaks, rng: np.random.Generator
) -> Calls[Sample]:
    """Add draws around these peaks, at every temperature, to a sample from the prior."""
    points = starts.tempered_draws(problem.space, around, len(sample.points) // constants.TEMPERED_RATIO, rng)
    return stack([sample, (yield from problem.space.evaluate(points))])
