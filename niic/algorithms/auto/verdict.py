"""How much the search may have missed, and whether the draws can be believed."""

import math
from typing import NamedTuple

import numpy as np

from niic.algorithms.auto import constants, forecast, proposal, sampling, scans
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


def unseen_peaks(problem: Problem, state: State) -> Unseen:
    """Judge the search by how often it found each peak.

    If two peaks are as easy to find as each other, the first n discoveries all fall on one of them with a
    chance of 2^(1 - n). For n = 1 this gives the estimate of Good and Turing. The bound is twice the expected
    mass, plus the largest single peak whose twin is not yet excluded.
    """
    peaks, shares = state.peaks, state.shares()
    if state.rough.columns.size:
        rows = range(state.rough.columns.size)
        counts = np.array(
            [scans.witnesses(problem.space, state.rough, k, peaks, state.landings) for k in rows]
        )
        stakes = np.array([shares * _above_background(problem, state, k) for k in rows])
        short = counts[:, peaks.log_posterior.argmax()] < constants.ALIAS_WITNESSES
    elif state.block_search:
        return Unseen(np.zeros((0, shares.size)), np.zeros(0, bool), 0.0)
    else:
        counts, short = peaks.witnesses()[None], np.zeros(1, bool)
        # A peak that only the user's start led to says nothing about what the search can find.
        stakes = shares * ~(peaks.given & (counts == 0))
    chances = 0.5 ** (np.maximum(counts, 1) - 1)
    masses = stakes * chances
    return Unseen(masses, short, min(2 * masses.sum() + (stakes * (chances > 0.05)).max(), 1.0))


def unseen_blocks(problem: Problem, state: State) -> tuple[float, bool]:
    """Return the same bound for trials on single blocks, and whether they have yet to show their power."""
    if not (found := state.stakes(problem.space)):
        return float(bool(state.block_search)), bool(state.block_search)
    bound = sum(2 * each.expected for each in found) + max(each.largest for each in found)
    return bound, any(each.short.any() for each in found)


def unseen(problem: Problem, state: State) -> float:
    """Return a bound, with 95% confidence, on the share of the posterior in modes like the known ones."""
    return min(unseen_peaks(problem, state).bound + unseen_blocks(problem, state)[0], 1.0)


def _above_background(problem: Problem, state: State, row: int) -> np.ndarray:
    """Say which peaks the walkers would not reach through components that span many bumps."""
    if not state.draws:
        return np.ones(state.peaks.log_posterior.size, bool)
    walk, column = state.draws.walk, state.rough.columns[row]
    parts, log_weights, in_flow, flow = walk.mixture
    cells = scans.cell_widths(problem.space, state.rough, row, parts.means[:, column])
    broad = (parts.widths[:, column] > constants.BROAD * cells) & (in_flow == 0)
    background = Mixture(take(parts, broad), log_weights[broad], in_flow[broad], flow)
    walk, heights = walk._replace(mixture=background, product=None), state.peaks.log_posterior
    beyond = proposal.uncovered(problem.space, walk, state.peaks.shapes.means, heights)
    # Scans seldom pick a bump that is hardly above the rest, but it is covered as well as its surroundings.
    least = -math.inf if state.no_signal is None else state.no_signal[column] + constants.LEAST_SIGNAL
    return beyond & (heights > least)  # type: ignore[no-any-return]


def lacks_witnesses(problem: Problem, state: State) -> bool:
    if trusts_start(problem, state):
        return False
    found, (bound, short) = unseen_peaks(problem, state), unseen_blocks(problem, state)
    return bool(found.short.any() or short or not found.bound + bound <= unseen_limit(problem, state))


def unseen_limit(problem: Problem, state: State) -> float:
    return constants.QUICK_UNSEEN if level(problem, state) == "quick" else constants.UNSEEN


def draws_lacking(problem: Problem, state: State) -> int:
    return max(forecast.prior_draws(problem.space.size, level(problem, state)) - state.prior_draws, 0)


def new_share(problem: Problem, state: State, draws: CheckedWalk) -> float:
    """Return the share of the posterior in peaks that were found since the mixture was made, and it lacks."""
    is_new, landed = state.peaks.step >= draws.born, 0.0
    if search := state.block_search:
        landed = min(np.exp(search.peaks.log_masses[search.peaks.step >= draws.born]).sum(), 0.5)
    if not is_new.any():
        return landed
    new = take(state.peaks, is_new)
    lacking = new.log_masses[
        proposal.uncovered(problem.space, draws.walk, new.shapes.means, new.log_posterior)
    ]
    known = np.logaddexp.reduce(state.peaks.log_masses[~is_new], initial=-math.inf)
    log_lacking = np.logaddexp.reduce(lacking, initial=-math.inf)
    share = np.exp(log_lacking - np.logaddexp(log_lacking, max(known, draws.walk.evidence().value)))
    return max(float(share), landed)


def failures(problem: Problem, state: State, draws: CheckedWalk) -> dict[str, str]:
    """Return the checks of the draws that have not passed. Each is written so that a NaN fails it."""
    checks, (value, error), goal = draws.checks, draws.walk.evidence(), problem.target_ess
    by_peaks = state.peaks.log_masses.max() - constants.LAPLACE_ERROR * (problem.space.size + 3)
    far = checks.far + draws.beyond
    found = {
        "new": (
            new_share(problem, state, draws) < constants.FAR_SHARE,
            "The search has found a mode that the draws lack.",
        ),
        "far": (
            far * problem.weight < constants.FAR_SHARE,
            f"{far:.1%} of the posterior lies where proposals hardly reach, so there may be more beyond.",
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
    walk, few = draws.walk, draws.checks.fringe
    if few and settled(failures(problem, state, draws)):
        # The scatter answers for a fringe that was often visited, all but the mass of a few visits.
        excess = walk.series(walk.trace.log_weights) - walk.evidence().value
        few = min(
            few, constants.VISITS / max(sampling.share_above(excess, sampling.mixed_limit(excess)[1])[1], 1.0)
        )
    not_seen = 0.0 if trusts_start(problem, state) else unseen(problem, state) / 2
    return math.hypot(walk.evidence().error, few + draws.beyond + new_share(problem, state, draws), not_seen)
