"""How much the search may have missed, and whether the draws can be believed."""

import math
from typing import NamedTuple

import numpy as np

from niic.algorithms.auto import constants, forecast, proposal, scans
from niic.algorithms.auto.records import take
from niic.algorithms.auto.state import CheckedWalk, Problem, State
from niic.kernel.gaussians import Mixture
from niic.state import Matrix


class Unseen(NamedTuple):
    """The shares of the posterior that known peaks stand for in peaks like them that were missed."""

    masses: Matrix  # a row for each rough coordinate, or one for the climbs; a column for each peak
    short: np.ndarray  # for each row, whether its best signal lacks witnesses
    bound: float  # on their sum, with 95% confidence


def level(problem: Problem, state: State) -> str:
    return "normal" if problem.search == "quick" and state.escalated else problem.search


def trusts_start(problem: Problem, state: State) -> bool:
    """A quick search takes the user's word that the start shows the modes, until it sees otherwise."""
    return level(problem, state) == "quick" and bool(state.peaks.given.any())


def unseen(problem: Problem, state: State) -> Unseen:
    """Judge the search by how often it found each peak.

    If two peaks are as easy to find as each other, the first n discoveries all fall on one of them with a
    chance of 2^(1 - n). For n = 1 this gives the estimate of Good and Turing. The bound is twice the expected
    mass, plus the largest single peak whose twin is not yet excluded.
    """
    peaks, shares = state.peaks, state.shares()
    if state.rough.columns.size:
        rows = range(state.rough.columns.size)
        like = [state.like(column) for column in state.rough.columns]
        counts = np.array(
            [scans.witnesses(problem.space, state.rough, k, like[k], peaks, state.landings) for k in rows]
        )
        stakes = np.array([shares * _above_background(problem, state, k) for k in rows])
        short = counts[:, peaks.log_posterior.argmax()] < constants.SIGNAL_WITNESSES
    else:
        counts, short = peaks.witnesses()[None], np.zeros(1, bool)
        # A peak that only the user's start led to says nothing about what the search can find.
        stakes = shares * ~(peaks.given & (counts == 0))
    chances = 0.5 ** (np.maximum(counts, 1) - 1)
    masses = stakes * chances
    return Unseen(masses, short, min(2 * masses.sum() + (stakes * (chances > 0.05)).max(), 1.0))


def _above_background(problem: Problem, state: State, row: int) -> np.ndarray:
    """Say which peaks the walkers would not reach through components that span many bumps."""
    if not state.draws:
        return np.ones(state.peaks.log_posterior.size, bool)
    walk, column = state.draws.walk, state.rough.columns[row]
    parts, log_weights, in_flow, flow = walk.mixture
    cells = scans.cell_widths(problem.space, state.rough, row, parts.means[:, column])
    broad = (parts.widths[:, column] > constants.BROAD * cells) & (in_flow == 0)
    background = Mixture(take(parts, broad), log_weights[broad], in_flow[broad], flow)
    return proposal.uncovered(
        problem.space, walk._replace(mixture=background), state.peaks.shapes.means, state.peaks.log_posterior
    )


def lacks_witnesses(problem: Problem, state: State) -> bool:
    if trusts_start(problem, state):
        return False
    found = unseen(problem, state)
    return bool(found.short.any() or not found.bound <= unseen_limit(problem, state))


def unseen_limit(problem: Problem, state: State) -> float:
    return constants.QUICK_UNSEEN if level(problem, state) == "quick" else constants.UNSEEN


def draws_lacking(problem: Problem, state: State) -> int:
    return max(forecast.prior_draws(problem.space.size, level(problem, state)) - state.prior_draws, 0)


def new_share(problem: Problem, state: State, draws: CheckedWalk) -> float:
    """Return the share of the posterior in peaks that were found since the mixture was made, and it lacks."""
    is_new = state.peaks.step >= draws.born
    if not is_new.any():
        return 0.0
    new = take(state.peaks, is_new)
    lacking = new.log_masses[
        proposal.uncovered(problem.space, draws.walk, new.shapes.means, new.log_posterior)
    ]
    known = np.logaddexp.reduce(state.peaks.log_masses[~is_new], initial=-math.inf)
    log_lacking = np.logaddexp.reduce(lacking, initial=-math.inf)
    return float(np.exp(log_lacking - np.logaddexp(log_lacking, max(known, draws.walk.evidence().value))))


def failures(problem: Problem, state: State, draws: CheckedWalk) -> dict[str, str]:
    """Return the checks of the draws that have not passed. Each is written so that a NaN fails it."""
    checks, (value, error), goal = draws.checks, draws.walk.evidence(), problem.target_ess
    by_peaks = state.peaks.log_masses.max() - constants.LAPLACE_ERROR * (problem.space.size + 3)
    found = {
        "new": (
            new_share(problem, state, draws) < constants.FAR_SHARE,
            "The search has found a mode that the draws lack.",
        ),
        "far": (
            checks.far < constants.FAR_SHARE,
            f"{checks.far:.1%} of the draws lie where proposals hardly reach, so there may be more beyond.",
        ),
        "drift": (checks.drift < constants.SCORE_LIMIT, "The draws are still drifting."),
        "lost": (
            value + constants.SCORE_LIMIT * error + checks.fringe >= max(state.least_evidence, by_peaks),
            "The peaks or earlier draws hold more evidence than these draws, so a part has been lost.",
        ),
        "ess": (
            checks.ess >= constants.ESS_MARGIN * goal,
            f"A parameter has only {checks.ess:.0f} of {goal} effective draws.",
        ),
        "rhat": (checks.rhat < constants.RHAT, "The chains do not agree yet: R-hat is not under 1.01."),
        "error": (
            error <= constants.EVIDENCE_ERROR,
            f"The scatter of ln Z is above {constants.EVIDENCE_ERROR}.",
        ),
    }
    return {name: reason for name, (passed, reason) in found.items() if not passed}


def settled(failed: dict[str, str]) -> bool:
    """Say whether going on with the same mixture would mend these failures."""
    return not failed.keys() & {"new", "far", "drift", "lost"}


def evidence_error(problem: Problem, state: State, draws: CheckedWalk) -> float:
    """Add to the scatter the mass that rests on a few walkers, and half the bound on the mass not seen."""
    not_seen = 0.0 if trusts_start(problem, state) else unseen(problem, state).bound / 2
    return math.hypot(
        draws.walk.evidence().error, draws.checks.fringe + new_share(problem, state, draws), not_seen
    )
