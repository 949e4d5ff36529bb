"""The loop over batches, and how a leg of it is shared out and joined again."""

import numpy as np

from niic.compile.jit import compiled, inline
from niic.kernel.barrier import meet
from niic.kernel.evaluate import thetas
from niic.kernel.metropolis import Trace, explore
from niic.kernel.rng import below
from niic.kernel.swap import swap
from niic.state import (
    ARCHIVE_STATE,
    OK,
    Chains,
    Failure,
    Leg,
    Link,
    Matrix,
    Moves,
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
    moves: Moves | None,  # an argument of its own, so that numba compiles only the branch in use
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
            status = explore(target, stack, moves, scratch, trace, rung, stop)
            if status != OK:
                trace.counts[1] = rung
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
    plan, betas, moves = stack.plan, stack.tuning.betas, stack.tuning.moves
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
    every = plan.archive_every[mine]
    every = every[every > 0]
    archive = np.empty(((end // every - begin // every).sum(), ARCHIVE_STATE + chains.states.shape[1]))
    trace = Trace(rows, np.empty(len(rows)), next_row, next_save, archive, np.zeros(2, np.int64))

    scratch = new_scratch(target.prior, moves)
    status = _run(target, own, moves, link, scratch, trace, end, betas.min(), betas.max())
    failure = None
    if status != OK:
        failure = Failure(status, int(trace.counts[1]), thetas(target.prior, scratch.proposal[None])[0])
    chains = chains._replace(
        states=chains.states[mine], streams=chains.streams[mine], shapes=chains.shapes[mine]
    )
    leg = Leg(chains, own.tally[mine], own.best[mine], own.nan_at[mine], archive[: trace.counts[0]], failure)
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
    states, streams, shared, clock, shapes = zip(*(leg.chains for leg in legs))
    chains = Chains(
        np.concatenate(states), np.concatenate(streams), shared[0], clock[0], np.concatenate(shapes)
    )
    tally, best, nan_at, archive = (np.concatenate(part) for part in zip(*(leg[1:-1] for leg in legs)))
    return Leg(chains, tally, best, nan_at, archive, next((leg.failure for leg in legs if leg.failure), None))


def _efforts(stack: Stack) -> np.ndarray:
    return np.minimum(stack.plan.effort, stack.plan.batch + stack.plan.jitter)


def shares(stack: Stack, workers: int) -> list[tuple[int, int]]:
    """Cut the rungs into at most `workers` runs of about equal work, none of them empty."""
    efforts = _efforts(stack)
    middles = np.cumsum(efforts) - efforts / 2
    owners = (middles * min(workers, efforts.size) / efforts.sum()).astype(int)
    cuts = [0, *(np.flatnonzero(np.diff(owners)) + 1).tolist(), efforts.size]
    return list(zip(cuts[:-1], cuts[1:]))  # noqa: RUF007


def alone(stack: Stack) -> Link:
    return Link(0, stack.tuning.betas.size, 0, 1, np.zeros(0), 0)


def steps_within(stack: Stack, calls: int) -> int:
    """Return a number of steps that cannot spend more than `calls`, and 0 only if a single step could."""
    efforts = _efforts(stack)
    batches = calls // int(efforts.sum()) - 1
    return max(calls // efforts.size, batches * (stack.plan.batch - stack.plan.jitter), 0)


def bytes_per_step(target: Target, stack: Stack) -> float:
    """Return the memory that the records of one step take, on average, over all rungs."""
    plan = stack.plan
    rows = np.count_nonzero(plan.chain >= 0) / plan.thin * (target.prior.template.size + 3)
    archived = (1 / plan.archive_every[plan.archive_every > 0]).sum()
    return 8 * float(rows + archived * (ARCHIVE_STATE + stack.chains.states.shape[1]))
