"""The method: which phase comes next. docs/method.md explains each."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from niic.algorithms.auto import climbing, constants, mirroring, scanning, verdict, walking
from niic.algorithms.auto.space import Calls
from niic.algorithms.auto.state import Problem, State


class Phase(NamedTuple):
    name: str  # as the progress line shows it
    step: Callable[[Problem, State, np.random.Generator], Calls[None]]


START = Phase("starting", climbing.from_start)
FIRST_CLIMBS = Phase("searching", climbing.first)
WITNESSES = Phase("searching", climbing.for_witnesses)
SMALL_BASINS = Phase("searching", climbing.for_small_basins)
EXAMINE = Phase("searching", scanning.examine)
SCAN = Phase("scanning", scanning.scan)
MIRROR = Phase("searching", mirroring.mirror)
ANNEAL = Phase("annealing", walking.anneal)
WALK = Phase("sampling", walking.walk)


def next_phase(problem: Problem, state: State) -> Phase | None:
    """Return None once every check has passed."""
    if not state.step and len(state.start):
        return START
    if not state.climbs:
        return FIRST_CLIMBS
    if problem.search == "quick" and not state.draws:
        return WALK  # its model is costly, so the first provisional draws come before all else
    if state.peaks.best > state.examined_height + constants.MUCH_HIGHER and not verdict.trusts_start(
        problem, state
    ):
        return EXAMINE
    if not (state.draws and state.latest) or state.annealed:
        return WALK
    failed, rough = verdict.failures(problem, state, state.draws), state.rough.columns.size > 0
    settled = verdict.settled(failed)
    search_calls, walk_calls = state.search_calls, state.calls - state.search_calls

    # However long the search takes, the provisional draws keep up with it.
    if failed and state.calls > constants.STALE * state.walked_at + constants.MOST_DRAWS:
        return WALK
    if problem.search == "quick" and state.latest.walk.steps < state.planned_steps:
        return WALK
    if not settled and not rough:
        if state.trouble >= constants.TROUBLE * (1 + state.anneals) and state.anneals < constants.ANNEALS:
            return ANNEAL
        # A mixture that covers a mode spares the search from counting each place on it as a peak.
        good = state.latest.walk.acceptance() > constants.GOOD_EFFICIENCY
        if walk_calls < search_calls * (constants.WALK_SHARE if good else 1.0):
            return WALK
    # Likewise, images are sought only once the mixture can tell which of them it already covers.
    covers = not failed or (settled and state.draws.checks.fringe < constants.SPREADING)
    if verdict.level(problem, state) != "quick" and (covers or rough) and mirroring.is_due(state):
        return MIRROR
    if verdict.lacks_witnesses(problem, state):
        return SCAN if rough else WITNESSES
    if verdict.draws_lacking(problem, state) and (settled or walk_calls > 3 * constants.MOST_DRAWS):
        return SMALL_BASINS
    return WALK if failed else None


def take_step(problem: Problem, state: State, phase: Phase, seed: int) -> Calls[None]:
    """Change `state` by one step, which depends only on it, the seed and the model's values."""
    state.step += 1
    yield from phase.step(problem, state, np.random.default_rng([seed, state.step]))
    if state.draws and problem.search == "quick":
        # The user's word that there is one mode, or that the start shows them all, may be refuted.
        peaks = state.peaks
        large = state.shares() > constants.NEW_MASS
        modes = np.union1d(peaks.mode[large], peaks.mode[peaks.given])
        state.escalated |= modes.size > max(np.unique(peaks.mode[peaks.given]).size, 1) and verdict.settled(
            verdict.failures(problem, state, state.draws)
        )
    state.escalated |= state.rough.columns.size > 0 or state.anneals > 0


def count_calls(state: State, phase: Phase, calls: int) -> None:
    state.calls += calls
    if phase is WALK:
        state.walked_at = state.calls
    elif phase is not ANNEAL:
        state.search_calls += calls
