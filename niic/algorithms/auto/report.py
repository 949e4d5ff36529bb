"""What `auto` says of its state: the draws, the evidence, the depth of the search and the failed checks."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from niic.algorithms.auto import constants, forecast, verdict, walking
from niic.algorithms.auto.state import CheckedWalk, Problem, State
from niic.state import LOG_LIKELIHOOD, LOG_PRIOR, Matrix, log_likelihood_key
from niic.stats.jackknife import Estimate

RESUME = "Resume the run, with a larger budget if it has reached one."


def numbered(rows: Matrix, stride: int) -> Matrix:
    """Add the iteration and the number of moves so far to rows of theta and ln posterior."""
    moved = np.append(True, (rows[1:, :-1] != rows[:-1, :-1]).any(axis=1))
    return np.column_stack([rows, stride * np.arange(1, len(rows) + 1), moved.cumsum()])


def chain_rows(
    problem: Problem, draws: CheckedWalk, to_thetas: Callable[[Matrix], Matrix], rng: np.random.Generator
) -> dict[int, Matrix]:
    """Return the rows of each chain, and its ln L."""
    walk, points = draws.walk, walking.chains(draws.walk, to_thetas)
    values = walk.series(walk.trace.sample.values).reshape(*points.shape[:2], -1)
    rows = {}
    for k, (chain, own) in enumerate(zip(points, values)):
        rows[k] = numbered(np.column_stack([chain, own[:, LOG_LIKELIHOOD] + own[:, LOG_PRIOR]]), walk.stride)
        rows[log_likelihood_key(k)] = np.ascontiguousarray(np.delete(own, LOG_PRIOR, axis=1))
        if len(problem.blocks):
            # The walkers keep the blocks in order, and every order is as likely.
            blocks = np.array(problem.blocks)
            order = rng.random((len(chain), len(blocks))).argsort(axis=1)
            rows[k][:, blocks] = np.take_along_axis(chain[:, blocks], order[..., None], axis=1)
    return rows


def evidence(problem: Problem, state: State) -> Estimate | None:
    if not state.draws:
        return None
    value, error = (
        state.log_evidence + math.lgamma(len(state.blocks) + 1),
        verdict.evidence_error(problem, state, state.draws),
    )
    return Estimate(value, error) if math.isfinite(value + error) else None


def nan_border(problem: Problem, state: State) -> list[float] | None:
    if not (state.draws and len(state.draws.walk.nan_border)):
        return None
    return list(problem.space.thetas(state.draws.walk.nan_border)[0].tolist())


def _percent(share: float) -> str:
    return f"{share:.0%}" if share > 0.1 else f"{100 * share:.2g}%"


def search(problem: Problem, state: State) -> dict[str, Any] | None:
    if not (state.climbs and state.peaks.log_posterior.size):
        return None
    level, bound = verdict.level(problem, state), verdict.unseen(problem, state)
    # Until the wide search is complete, only the starts of the climbs have been examined.
    wide = state.prior_draws and not verdict.draws_lacking(problem, state)
    basin = min(-math.log(0.05) / (state.prior_draws if wide else state.climbs), 1.0)
    share = _percent(basin) if basin > 1e-5 else f"{basin:.0e}"
    looked = f"would have found a separate basin that fills {share} of the prior"
    if verdict.trusts_start(problem, state):
        sentence = "The quick search hardly looked beyond the start, so ln Z counts only the modes near it."
        return {"level": level, "smallest_basin": basin, "unseen_mass": None, "sentence": sentence}
    if level == "quick":
        looked = f"looked less far than a normal one: it {looked}"
    elif columns := state.rough_columns.tolist():
        names = [problem.priors.names[problem.space.prior.slot[column]] for column in columns]
        looked = f"scanned {', '.join(names)} for signals and {looked}"
    unseen = _percent(max(bound, 1e-4))
    opening = (
        "The quick search met signs of several modes and went on as a normal one. It"
        if level != problem.search
        else f"The {level} search"
    )
    sentence = f"{opening} {looked}; modes like those it found hold at most {unseen} of the posterior unseen."
    return {"level": level, "smallest_basin": basin, "unseen_mass": float(bound), "sentence": sentence}


def search_reasons(problem: Problem, state: State) -> list[str]:
    if not state.draws:
        return ["The run stopped while it was still looking for its first peak, so it saved no draws."]
    if verdict.lacks_witnesses(problem, state):
        return ["The search has not yet found its modes often enough to rule out others like them."]
    if verdict.draws_lacking(problem, state):
        return ["The search for modes with small basins is not complete."]
    return []


def calls_left(problem: Problem, state: State) -> int:
    """Return the calls that the run is likely to need if it meets nothing new."""
    if not state.draws:
        return max(
            forecast.least_calls(problem.space.size, problem.search, problem.target_ess) - state.calls, 0
        )
    calls: float = forecast.search_calls(verdict.draws_lacking(problem, state))
    if verdict.lacks_witnesses(problem, state):
        # Each halving of the bound takes one more witness, of which there has been at least one.
        halvings = max(
            math.log2(verdict.unseen(problem, state) / verdict.unseen_limit(problem, state) + 1), 1
        )
        calls += state.search_calls * halvings / max(constants.SIGNAL_WITNESSES - halvings, 1)
    if failed := verdict.failures(problem, state, state.draws):
        steps, walk = walking.steps_lacking(problem, state.draws), state.draws.walk
        calls += walk.proposal.step_calls(walk.local_share) * (
            steps if verdict.settled(failed) else max(steps, constants.GROWTH * state.total_steps)
        )
    return int(calls)
