"""The phases that find the rough coordinates and scan them. scans.py has the parts."""

import math

import numpy as np

from niic.algorithms.auto import climbing, constants, forecast, peaks, sampling, scans, verdict
from niic.algorithms.auto.blocks import landings, searching
from niic.algorithms.auto.records import stack, take
from niic.algorithms.auto.space import Calls
from niic.algorithms.auto.state import Problem, State


def examine(problem: Problem, state: State, rng: np.random.Generator) -> Calls[None]:
    """Look along each coordinate through the best peak. One that was rough at another peak stays rough."""
    space, old = problem.space, state.rough
    point, state.examined_height = (
        state.peaks.shapes.means[state.peaks.log_posterior.argmax()],
        state.peaks.best,
    )
    bumpy = yield from scans.bumpy_columns(space, point, np.setdiff1d(space.columns, old.columns), rng)
    if len(state.blocks):
        yield from searching.measure(space, state, bumpy, rng)
        _choose_order(problem, state)
    found = [scans.no_rough(space.size)]
    for column in np.setdiff1d(np.append(old.columns, bumpy), state.blocks).tolist():
        new = yield from scans.measure(space, point, column, rng, space.columns)
        found.append(new if new.columns.size else take(old, old.columns == column))
    state.rough = scans.distinct(stack(found))


def _choose_order(problem: Problem, state: State) -> None:
    """Order the blocks by the member that tells them apart best, so that no mode is cut in two."""
    space = problem.space
    widths = state.peaks.shapes.widths[state.peaks.log_posterior.argmax()] / space.spread
    faults = widths.clip(max=1.0) + 4 * space.periodic - 2 * np.isin(space.columns, state.rough_columns)
    if key := int((faults[state.blocks].mean(axis=0)).argmin()):
        if search := state.block_search:
            state.block_search = landings.begun(search.rough, state.blocks, -math.inf)
        state.blocks, state.pool = np.roll(state.blocks, -key, axis=1), None
        state.peaks, state.shoulders = (
            each._replace(
                shapes=peaks.of_climbers(each.climbers(), state.blocks).shapes,
                step=0 * each.step + state.step,
            )
            for each in (state.peaks, state.shoulders)
        )
        state.planned_steps = 0


def scan(problem: Problem, state: State, rng: np.random.Generator) -> Calls[None]:
    """Make a round of trials on each rough coordinate that lacks witnesses."""
    space, known, (masses, short, _) = problem.space, state.peaks, verdict.unseen_peaks(problem, state)
    sums = masses.sum(axis=1)
    rows = np.flatnonzero(short | (sums > min(constants.UNSEEN / 2 / sums.size, 0.5 * sums.max())))
    calls = min(max(state.calls // 4, constants.MOST_DRAWS), constants.SCAN_CALLS) / rows.size
    for row in rows.tolist():
        column, length = state.rough.columns[row], state.rough.lengths[row]
        count = max(int(calls / (length + forecast.climb_calls(space.size))), constants.SIGNAL_WITNESSES)
        need = masses[row] / max(sums[row], 1e-300)
        need[known.log_posterior.argmax()] += short[row]
        bases = known.shapes.means[sampling.resample(need + constants.BY_MASS * known.shares(), count, rng)]
        free = np.setdiff1d(space.columns, state.rough_columns)
        forgotten = yield from scans.forgotten(space, state.rough, row, bases, free, rng)
        usual = np.full(space.size, -math.inf) if state.no_signal is None else state.no_signal
        state.no_signal = np.where(space.columns == column, np.median(forgotten.log_posterior), usual)
        best = yield from scans.scanned(space, state.rough, row, forgotten.points, length, rng)
        ends = yield from climbing.climb(problem, state, take(best, best.log_posterior > -math.inf), True)
        every = stack(
            [
                state.landings,
                scans.Landings(np.full(len(ends.points), column), ends.points[:, column], ends.log_posterior),
            ]
        )
        state.landings = take(
            every, every.log_posterior > state.peaks.log_posterior.min() - constants.SAME_LANDING
        )

        high = (ends.log_posterior > need @ known.log_posterior / need.sum() - 1).sum() / count
        lengths = state.rough.lengths.copy()
        lengths[row] = scans.next_length(space.size, length, state.rough.cells[row], high)
        state.rough = state.rough._replace(lengths=lengths)
