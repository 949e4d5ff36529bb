"""The loop over batches, and how a leg of it is shared out and joined again."""

import numpy as np

from niic.compile.jit import compiled, inline
from niic.kernel.barrier import meet
from niic.kernel.evaluate import thetas
from niic.kernel.metropolis import Trace, explore
from niic.kernel.rng import below
from niic.kernel.swap import swap
from niic.state import (
    OK,
    Chains,
    Failure,
    Leg,
    Link,
    Matrix,
    Plan,
    Scratch,
    Stack,
    Target,
    log_likelihood_key,
    new_scratch,
)


@inline
def _begin_batch(chains: Chains, plan: Plan) -> None:
    """Choose where the next batch ends, unless one is in hand."""
    clock = chains.clock
    if clock[0] == clock[1]:
        length = plan.batch - plan.jitter + below(chains.shared, 2 * plan.jitter + 1)
        clock[1] = min(clock[0] + length, (clock[0] // plan.cut + 1) * plan.cut)


begin_batch, _swap = compiled(_begin_batch), compiled(swap)


def end_batch(stack: Stack) -> None:
    """Offer the swaps, in place, if rungs that ran apart have come to the end of a batch."""
    clock, betas = stack.chains.clock, stack.tuning.betas
    if clock[0] == clock[1] and stack.plan.n_swaps:
        _swap(stack.chains, betas, stack.plan, stack.tally, betas.min(), betas.max())
        clock[2] += 1


@compiled
def _run(
    target: Target,
    stack: Stack,
    link: Link,
    scratch: Scratch,
    trace: Trace,
    end: int,
    hottest: float,
    coldest: float,
) -> int:
    chains, plan = stack.chains, stack.plan
    clock = chains.clock
    meeting, status = 0, OK
    while clock[0] < end and status == OK:
        _begin_batch(chains, plan)
        stop = min(clock[1], end)
        for rung in range(link.first, link.last):
            status = explore(target, stack, scratch, trace, rung, stop)
            if status != OK:
                trace.failed[0] = rung
                break
        clock[0] = stop
        if stop == clock[1] and plan.n_swaps:
            meeting += 1
            if link.workers > 1 and not meet(link, chains.states, meeting, status == OK):
                break
            swap(chains, stack.tuning.betas, plan, stack.tally, hottest, coldest)
            clock[2] += 1
    return status


def run_leg(target: Target, stack: Stack, link: Link, steps: int) -> tuple[Leg, dict[int, Matrix]]:
    """Run one worker's rungs for so many steps, leaving `stack` as it was.

    Also return, by chain, the rows to save: theta, ln prior + beta ln L, the iteration, the moves accepted.
    A chain at beta = 1 has ln L itself beside them, under its `log_likelihood_key`.
    """
    plan, betas = stack.plan, stack.tuning.betas
    chains = Chains._make(array.copy() for array in stack.chains)
    own = Stack(chains, stack.tuning, plan, stack.tally.copy(), stack.best.copy(), stack.nan_at.copy())
    mine = slice(link.first, link.last)
    begin = int(chains.clock[0])
    end = begin + steps

    # A leg's first state belongs to the leg before, unless it is the start.
    skipped = max(0, -((plan.save_from - begin - (begin > 0)) // plan.thin))
    saves = range(plan.save_from + skipped * plan.thin, end + 1, plan.thin)
    saved = [rung for rung, chain in enumerate(plan.chain[mine].tolist(), link.first) if chain >= 0 and saves]
    next_row, next_save = np.zeros(betas.size, np.int64), np.full(betas.size, -1)
    next_row[saved], next_save[saved] = np.arange(len(saved)) * len(saves), saves.start
    rows = np.empty((len(saved) * len(saves), target.prior.template.size + 3))
    trace = Trace(rows, np.empty(len(rows)), next_row, next_save, np.zeros(1, np.int64))

    scratch = new_scratch(target.prior)
    status = _run(target, own, link, scratch, trace, end, betas.min(), betas.max())
    failure = None
    if status != OK:
        failure = Failure(status, int(trace.failed[0]), thetas(target.prior, scratch.proposal[None])[0])
    chains = chains._replace(states=chains.states[mine], streams=chains.streams[mine])
    leg = Leg(chains, own.tally[mine], own.best[mine], own.nan_at[mine], failure)
    by_rung = rows.reshape(len(saved), len(saves), rows.shape[1])
    to_save = {int(plan.chain[rung]): block for rung, block in zip(saved, by_rung)}
    for rung, column in zip(saved, trace.log_likelihoods.reshape(len(saved), len(saves), 1)):
        if betas[rung] == 1:
            to_save[log_likelihood_key(int(plan.chain[rung]))] = column
    return leg, to_save


def join(legs: list[Leg]) -> Leg:
    """Put together the workers' parts of a leg, given in order."""
    if len(legs) == 1:
        return legs[0]
    states, streams, shared, clock = zip(*(leg.chains for leg in legs))
    chains = Chains(np.concatenate(states), np.concatenate(streams), shared[0], clock[0])
    tally, best, nan_at = (np.concatenate(part) for part in zip(*(leg[1:-1] for leg in legs)))
    return Leg(chains, tally, best, nan_at, next((leg.failure for leg in legs if leg.failure), None))


def shares(stack: Stack, workers: int) -> list[tuple[int, int]]:
    """Cut the rungs into at most `workers` runs of about equal length, none of them empty."""
    n_rungs = stack.tuning.betas.size
    count = min(workers, n_rungs)
    return [(k * n_rungs // count, (k + 1) * n_rungs // count) for k in range(count)]


def alone(stack: Stack) -> Link:
    return Link(0, stack.tuning.betas.size, 0, 1, np.zeros(0), 0)


def bytes_per_step(target: Target, stack: Stack) -> float:
    """Return the memory that the saved rows of one step take, on average, over all rungs."""
    return (
        8 * int(np.count_nonzero(stack.plan.chain >= 0)) / stack.plan.thin * (target.prior.template.size + 3)
    )
