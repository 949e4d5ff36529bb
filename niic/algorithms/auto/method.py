"""The method: which phase comes next. docs/method.md explains each."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from niic.algorithms.auto import (
    centring,
    climbing,
    constants,
    mirroring,
    scanning,
    scouting,
    verdict,
    walking,
)
from niic.algorithms.auto.blocks import births, searching
from niic.algorithms.auto.space import Calls
from niic.algorithms.auto.state import Problem, State


class Phase(NamedTuple):
    name: str  # as the progress line shows it
    step: Callable[[Problem, State, np.random.Generator], Calls[None]]


START = Phase("starting", climbing.from_start)
HINTS = Phase("searching", climbing.from_hints)
FIRST_CLIMBS = Phase("searching", climbing.first)
WITNESSES = Phase("searching", climbing.for_witnesses)
SMALL_BASINS = Phase("searching", climbing.for_small_basins)
EXAMINE = Phase("searching", scanning.examine)
SCAN = Phase("scanning", scanning.scan)
EARLY_BLOCK_SCAN = Phase("scanning", searching.from_peak)
BLOCK_SCAN = Phase("scanning", searching.from_draws)
REBUILD = Phase("scanning", searching.rebuild)
MIRROR = Phase("searching", mirroring.mirror)
CENTRE = Phase("searching", centring.centre)
BIRTHS = Phase("sampling", births.adopt)
SCOUT = Phase("sampling", scouting.scout)
ANNEAL = Phase("annealing", walking.anneal)
WALK = Phase("sampling", walking.walk)


def next_phase(problem: Problem, state: State) -> Phase | None:
    """Return None once every check has passed."""
    if not state.step and len(state.start):
        return START
    if state.hints is not None:
        return HINTS
    if not state.climbs:
        return FIRST_CLIMBS
    if problem.draws_first and not state.draws:
        return WALK
    if searching.needs_rebuilding(state):
        return REBUILD
    may_wait = state.calls < constants.STALE * state.walked_at + constants.FIRST_ANSWER
    if searching.is_early(problem, state) and may_wait and _lacks_draws(problem, state):
        return EARLY_BLOCK_SCAN
    if state.peaks.best > state.examined_height + constants.MUCH_HIGHER and not verdict.trusts_start(
        problem, state
    ):
        return EXAMINE
    if state.births and state.pool:
        return BIRTHS
    if not (state.draws and state.latest) or state.annealed or not state.pool:
        return WALK
    failed, rough = verdict.failures(problem, state, state.draws), state.rough_columns.size > 0
    settled = verdict.settled(failed)
    search_calls, walk_calls = state.search_calls, state.calls - state.search_calls

    # However long the search takes, the provisional draws keep up with it.
    if failed and state.calls > constants.STALE * state.walked_at + constants.MOST_DRAWS:
        return WALK
    if problem.draws_first and state.latest.walk.steps < state.planned_steps:
        return WALK
    if state.block_search:
        # Later trials start from the draws, which must therefore keep up.
        lagging = not settled and walk_calls < constants.WALK_SHARE * search_calls
        if _lacks_draws(problem, state) or lagging or not state.stakes(problem.space):
            return WALK
    if not settled and not rough:
        if remedy := _remedy(problem, state):
            return remedy
        # A mixture that covers a mode spares the search from counting each place on it as a peak.
        good = state.latest.walk.acceptance() > constants.GOOD_EFFICIENCY
        if walk_calls < search_calls * (constants.WALK_SHARE if good else 1.0):
            return WALK
    # Likewise, images are sought only once the mixture can tell which of them it already covers.
    covers = not failed or (settled and state.draws.checks.fringe < constants.SPREADING)
    if verdict.level(problem, state) != "quick" and (covers or rough) and mirroring.is_due(state):
        return MIRROR
    if verdict.lacks_witnesses(problem, state):
        by_peaks, (bound, short) = verdict.unseen_peaks(problem, state), verdict.unseen_blocks(problem, state)
        if state.block_search and (short or (bound > by_peaks.bound and not by_peaks.short.any())):
            return BLOCK_SCAN
        return SCAN if rough else WITNESSES
    if verdict.draws_lacking(problem, state) and (settled or walk_calls > 3 * constants.MOST_DRAWS):
        return SMALL_BASINS
    if settled and scouting.is_due(state.draws, not failed):
        return SCOUT
    return WALK if failed else None


def _remedy(problem: Problem, state: State) -> Phase | None:
    """Return what to try if the walks do not settle, because the mass lies far from the peaks."""
    if state.seeds is not state.peaks:
        return None
    away = state.trouble > 1 and state.shares().sum() < constants.UNSEEN
    if away and problem.is_large and state.centred is None:
        return CENTRE
    due = state.trouble >= constants.TROUBLE * (1 + state.anneals) and state.anneals < constants.ANNEALS
    return ANNEAL if due else None


def _lacks_draws(problem: Problem, state: State) -> bool:
    return not state.draws or verdict.new_share(problem, state, state.draws) > constants.AFRESH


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
    state.escalated |= state.rough_columns.size > 0 or state.anneals > 0


def count_calls(state: State, phase: Phase, calls: int) -> None:
    state.calls += calls
    if phase is WALK:
        state.walked_at = state.calls
    elif phase not in (ANNEAL, SCOUT, BIRTHS):
        state.search_calls += calls
