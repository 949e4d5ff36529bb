"""Metropolis steps on one rung."""

import math
from typing import NamedTuple

from niic.compile.jit import inline
from niic.kernel.bounds import reflect, wrap
from niic.kernel.evaluate import evaluate, fill_theta, place
from niic.kernel.rng import accepts, normal
from niic.state import (
    ACCEPTED,
    LOG_LIKELIHOOD,
    LOG_PRIOR,
    OK,
    POINT,
    STEPS,
    Indices,
    Matrix,
    Prior,
    Scratch,
    Stack,
    Stream,
    Target,
    Vector,
)


class Trace(NamedTuple):
    """Room for all that one worker records in a leg."""

    rows: Matrix  # the saved steps, a run of rows for each saved rung
    log_likelihoods: Vector  # at each of those rows
    next_row: Indices  # (n_rungs,), where each rung's next row goes
    next_save: Indices  # (n_rungs,), the step that it will hold, or -1
    failed: Indices  # (1,), the rung at which the model failed, if it did


@inline
def save(target: Target, stack: Stack, trace: Trace, rung: int) -> None:
    state, row = stack.chains.states[rung], trace.rows[trace.next_row[rung]]
    n_parm = target.prior.template.size
    fill_theta(target.prior, state[POINT:], row, row[n_parm:])
    row[n_parm] = state[LOG_PRIOR] + stack.tuning.betas[rung] * state[LOG_LIKELIHOOD]
    row[n_parm + 1] = trace.next_save[rung]
    row[n_parm + 2] = stack.tally[rung, ACCEPTED]
    trace.log_likelihoods[trace.next_row[rung]] = state[LOG_LIKELIHOOD]
    trace.next_row[rung] += 1
    trace.next_save[rung] += stack.plan.thin


@inline
def propose(prior: Prior, x: Vector, y: Vector, widths: Vector, stream: Stream) -> None:
    """Take Nii-C's step from x to y: Gaussian along every axis, wrapped or mirrored. It is symmetric."""
    for i in range(x.size):
        y[i] = x[i] + widths[i] * normal(stream)
        if not prior.lower[i] <= y[i] < prior.upper[i]:
            if prior.periodic[i]:
                y[i] = wrap(y[i], prior.lower[i], prior.upper[i])
            else:
                y[i] = reflect(y[i], prior.lower[i], prior.upper[i])


@inline
def explore(target: Target, stack: Stack, scratch: Scratch, trace: Trace, rung: int, end: int) -> int:
    """Take the rung's steps up to step `end` of the batch in hand, and return a status."""
    state, stream, tally = stack.chains.states[rung], stack.chains.streams[rung], stack.tally[rung]
    x, y, widths = state[POINT:], scratch.proposal, stack.tuning.widths[rung]
    beta, best, nan_at = stack.tuning.betas[rung], stack.best[rung], stack.nan_at[rung]
    step = stack.chains.clock[0]
    while True:
        if step == trace.next_save[rung]:
            save(target, stack, trace, rung)
        if step >= end:
            return OK
        step += 1
        propose(target.prior, x, y, widths, stream)
        status, prior, likelihood = evaluate(target, scratch, tally, nan_at)
        if status != OK:
            return status
        here = state[LOG_PRIOR] + beta * state[LOG_LIKELIHOOD]
        # L = 0 is impossible even at beta = 0, where the product would be NaN.
        there = prior + beta * likelihood if likelihood > -math.inf else -math.inf
        tally[STEPS] += 1.0
        if accepts(stream, there - here):
            tally[ACCEPTED] += 1.0
            place(state, y, prior, likelihood)
            if likelihood > best[LOG_LIKELIHOOD]:
                place(best, y, prior, likelihood)
