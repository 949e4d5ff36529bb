"""Metropolis-Hastings steps on one rung. Nothing else accepts or rejects a move."""

import math
from typing import NamedTuple

from niic.compile.jit import inline
from niic.kernel.evaluate import evaluate, fill_theta, place
from niic.kernel.moves import book, mirror, propose
from niic.kernel.rng import accepts
from niic.kernel.robust_adaptive import reshape
from niic.state import (
    ACCEPTED,
    ARCHIVE_BACK,
    ARCHIVE_JUMPS,
    ARCHIVE_RUNG,
    ARCHIVE_STATE,
    ARCHIVE_THERE,
    BRIDGE_BACK,
    BRIDGE_THERE,
    CLIMB,
    JUMPS,
    LOG_LIKELIHOOD,
    LOG_PRIOR,
    OK,
    POINT,
    STEPS,
    Indices,
    Matrix,
    Moves,
    Scratch,
    Stack,
    Target,
    Vector,
)


class Trace(NamedTuple):
    """Room for all that one worker records in a leg."""

    rows: Matrix  # the saved steps, a run of rows for each saved rung
    log_likelihoods: Vector  # at each of those rows
    next_row: Indices  # (n_rungs,), where each rung's next row goes
    next_save: Indices  # (n_rungs,), the step that it will hold, or -1
    archive: Matrix
    counts: Indices  # (2,): rows of the archive filled, and the rung that failed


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
def _archive(trace: Trace, rung: int, state: Vector, tally: Vector) -> None:
    row = trace.archive[trace.counts[0]]
    trace.counts[0] += 1
    row[ARCHIVE_RUNG] = rung
    row[ARCHIVE_JUMPS] = tally[JUMPS]
    row[ARCHIVE_THERE] = tally[BRIDGE_THERE]
    row[ARCHIVE_BACK] = tally[BRIDGE_BACK]
    for column in range(state.size):
        row[ARCHIVE_STATE + column] = state[column]


@inline
def explore(
    target: Target, stack: Stack, moves: Moves | None, scratch: Scratch, trace: Trace, rung: int, end: int
) -> int:
    """Take the rung's steps up to step `end` of the batch in hand, and return a status."""
    plan, clock = stack.plan, stack.chains.clock
    state, stream, tally = stack.chains.states[rung], stack.chains.streams[rung], stack.tally[rung]
    x, y, widths = state[POINT:], scratch.proposal, stack.tuning.widths[rung]
    beta, best, nan_at = stack.tuning.betas[rung], stack.best[rung], stack.nan_at[rung]
    shape = stack.chains.shapes[rung]
    weighed = False  # whether scratch holds the mixture's terms at x
    step = max(clock[0], clock[1] - plan.effort[rung])
    while True:
        if step == trace.next_save[rung]:
            save(target, stack, trace, rung)
        if step >= end:
            return OK
        step += 1
        if moves is None:
            mirror(target.prior, x, y, widths, stream)
            hastings = 0.0
        else:
            offer = propose(target.prior, moves, rung, x, widths, shape, stream, scratch, weighed)
            hastings = offer.log_hastings
        prior = likelihood = -math.inf
        if hastings > -math.inf:
            status, prior, likelihood = evaluate(target, scratch, tally, nan_at)
            if status != OK:
                return status
        here = state[LOG_PRIOR] + beta * state[LOG_LIKELIHOOD]
        # L = 0 is impossible even at beta = 0, where the product would be NaN.
        there = prior + beta * likelihood if likelihood > -math.inf else -math.inf
        taken = accepts(stream, there - here + hastings)
        tally[STEPS] += 1.0
        if taken:
            tally[ACCEPTED] += 1.0
            place(state, y, prior, likelihood)
            if likelihood > best[LOG_LIKELIHOOD]:
                place(best, y, prior, likelihood)
        if moves is not None:
            if offer.move == CLIMB:
                reshape(shape, there - here, scratch)
            weighed = book(moves, rung, offer, here, there, taken, tally, scratch)
            if plan.archive_every[rung] and step % plan.archive_every[rung] == 0:
                _archive(trace, rung, state, tally)
