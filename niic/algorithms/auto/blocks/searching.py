"""The phases that search for signals among exchangeable blocks. trials.py has the parts."""

import math

import numpy as np

from niic.algorithms.auto import constants, forecast, peaks, sampling, scans
from niic.algorithms.auto.blocks import landings, pivots, trials
from niic.algorithms.auto.blocks.landings import BlockSearch, Flanks
from niic.algorithms.auto.blocks.product import log_own
from niic.algorithms.auto.blocks.trials import Trials, brought_first
from niic.algorithms.auto.records import stack, take
from niic.algorithms.auto.space import Calls, Sample, Space
from niic.algorithms.auto.state import Problem, State
from niic.state import Indices, Matrix


def measure(space: Space, state: State, bumpy: Indices, rng: np.random.Generator) -> Calls[None]:
    """Describe the members that are bumpy in any block, each where the best peak is narrowest in it."""
    blocks, old = state.blocks, state.block_search.rough if state.block_search else scans.no_rough(space.size)
    top, found = take(state.peaks.shapes, state.peaks.log_posterior.argmax()), [scans.no_rough(space.size)]
    for member in np.unique(np.nonzero(np.isin(blocks, np.append(bumpy, old.columns)))[1]):
        point = brought_first(top.means[None], blocks, int(top.widths[blocks[:, member]].argmin()))[0]
        new = yield from scans.measure(space, point, blocks[0, member], rng, blocks[0])
        found.append(new if new.columns.size else take(old, old.columns == blocks[0, member]))
    rough = scans.distinct(stack(found))
    # A phase with a few bumps is redrawn in every trial of its period, and needs no scans of its own.
    cells = rough.cells.sum(axis=1)
    rough = take(
        rough,
        ~(rough.partners[:, rough.columns] & (cells[:, None] > constants.FAR_ROUGHER * cells)).any(axis=0),
    )
    if state.block_search and np.array_equal(rough.columns, old.columns):
        state.block_search = state.block_search._replace(rough=rough._replace(lengths=old.lengths))
    elif rough.columns.size:
        state.block_search = landings.begun(rough, blocks, -math.inf)


def is_early(problem: Problem, state: State) -> bool:
    """Say whether the best peak is so new that a signal is likely to be found before any draws are needed."""
    search = state.block_search and landings.renewed(state.block_search, state.blocks, state.peaks.best)
    if not search:
        return False
    # In the first pass of a count each size has room for one new signal, and the next size seeks the next.
    hinted = state.peaks.log_posterior[state.peaks.step <= 1].max(initial=-math.inf)
    filled = problem.weight < 1 and not state.draws and state.peaks.best > hinted + constants.NEW_CONTEXT
    passes = search.passes.sum(axis=1).min()
    return bool(passes == 0 if filled else passes < constants.EARLY_PASSES)


def from_peak(problem: Problem, state: State, rng: np.random.Generator) -> Calls[None]:
    """Make a round of trials from the best peak, mostly on the block that it needs least."""
    assert state.block_search
    space, blocks, n = problem.space, state.blocks, constants.PARTNER_DRAWS
    state.block_search = search = landings.renewed(state.block_search, blocks, state.peaks.best)
    top = take(state.peaks, [state.peaks.log_posterior.argmax()])
    points = brought_first(top.shapes.means.repeat(len(blocks), axis=0), blocks, np.arange(len(blocks)))
    redrawn = points.repeat(n, axis=0)
    redrawn[:, blocks[0]] = space.draw(len(redrawn), rng)[:, blocks[0]]
    without = np.maximum((yield from space.log_posterior(redrawn)).reshape(-1, n).max(axis=1), -1e100)

    row = int(search.passes.sum(axis=1).argmin())
    length = _longest(search, blocks, row)
    count = _count(blocks, length, constants.MOST_DRAWS)
    slots = sampling.resample(1 / (1 + without.max() - without), count, rng)
    bases = Sample(points[slots], top.log_posterior.repeat(count), np.zeros((count, 0)))
    couplings, spare = _rotated(trials.couplings(state), slots), np.zeros(count, bool)
    volumes = peaks.marginals(take(top, 0 * slots), blocks[slots]).shapes.log_volumes
    yield from trials.make(problem, state, Trials(row, length, bases, slots, couplings, spare, -volumes), rng)


def from_draws(problem: Problem, state: State, rng: np.random.Generator) -> Calls[None]:
    """Make a round of trials from the draws, on the blocks that most lack witnesses."""
    assert state.block_search and state.draws and state.draws.walk.product
    space, search, blocks, product = problem.space, state.block_search, state.blocks, state.draws.walk.product
    row, stakes = max(enumerate(state.stakes(space)), key=lambda each: each[1].expected + each[1].short.any())
    for_power = stakes.short.any() and (state.step % 2 or stakes.expected < constants.UNSEEN / 4)
    length = _longest(search, blocks, row) if for_power else int(search.rough.lengths[row])
    calls = min(max(state.search_calls // 5, constants.MOST_DRAWS), constants.SCAN_CALLS)
    count = _count(blocks, length, calls)
    needs = np.broadcast_to(stakes.short, stakes.chances.shape) if for_power else stakes.chances
    needs = needs + constants.EVEN_SHARE * needs.mean() + 1e-300
    rows, slots = np.divmod(sampling.resample(needs.ravel(), count, rng), len(blocks))

    bases, spare = take(stakes.draws, rows), stakes.background[rows, slots]
    own = log_own(product, space.periodic, bases.points, list(range(len(blocks))))[slots, np.arange(count)]
    bases = bases._replace(points=brought_first(bases.points, blocks, slots))
    order = pivots.matches(product.pivots, state.peaks.shapes.means[[state.peaks.log_posterior.argmax()]])[0]
    couplings = _rotated(trials.couplings(state)[np.ix_(order, order)], slots) * ~spare[:, None]
    plan = Trials(row, length, bases, slots, couplings, spare, own)
    rises = yield from trials.make(problem, state, plan, rng)
    if for_power or spare.all():
        return

    some, column = take(bases, np.flatnonzero(~spare)[: constants.FLANK_CLIMBS]), search.rough.columns[row]
    tops = yield from trials.climbed(space, some, blocks[0])
    flanks = Flanks(np.full(len(tops.points), row), some.points[:, column], tops.points[:, column])
    lengths, high = search.rough.lengths.copy(), np.mean(rises[~spare] > blocks.shape[1] / 2 - 1)
    lengths[row] = scans.next_length(blocks.shape[1], length, search.rough.cells[row], float(high))
    state.block_search = state.block_search._replace(
        rough=search.rough._replace(lengths=lengths), flanks=stack([search.flanks, flanks])
    )


def needs_rebuilding(state: State) -> bool:
    """Blocks that mimic a signal between them are strongly coupled, so such a peak is tested again."""
    if not (state.block_search and len(state.blocks) > 2):
        return False
    doubtful = state.draws is not None and float(trials.couplings(state).max()) > constants.COUPLED
    return not state.rebuilds or (doubtful and state.rebuilds < constants.REBUILDS)


def rebuild(problem: Problem, state: State, rng: np.random.Generator) -> Calls[None]:
    """Forget every block of the best peak, and find the signals again, the strongest first.

    Several wrong blocks may mimic one signal between them, and then no trial on one or two will find it.
    """
    assert state.block_search
    space, blocks, rough = problem.space, state.blocks, state.block_search.rough
    point, shared = (
        state.peaks.shapes.means[[state.peaks.log_posterior.argmax()]],
        np.setdiff1d(space.columns, blocks),
    )
    row, state.rebuilds = int(rough.cells.sum(axis=1).argmax()), (state.rebuilds or 0) + 1
    length = _longest(state.block_search, blocks, row)
    count = max(
        math.ceil(constants.EARLY_PASSES * rough.cells[row].sum() / length), constants.SIGNAL_WITNESSES
    )
    for _ in blocks:
        forgotten = yield from scans.forgotten(space, rough, row, point, blocks[0], rng)
        point = brought_first(forgotten.points, blocks, 1)
    for found in range(len(blocks)):
        _, ends = yield from trials.landed(
            space, rough, row, length, point.repeat(count, axis=0), blocks[0], rng
        )
        free = np.append(blocks[-np.arange(found + 1)], shared)
        top = yield from trials.climbed(space, take(ends, [ends.log_posterior.argmax()]), free)
        point = brought_first(top.points, blocks, 1)
    yield from trials.climb_whole(problem, state, top)


def _rotated(table: Matrix, slots: Indices) -> Matrix:
    """Return the row of each slot, in the order that `brought_first` gives the blocks."""
    return table[slots[:, None], (np.arange(len(table)) + slots[:, None]) % len(table)]


def _longest(search: BlockSearch, blocks: Indices, row: int) -> int:
    return scans.bounded_length(blocks.shape[1], math.inf, search.rough.cells[row])


def _count(blocks: Indices, length: int, calls: int) -> int:
    return max(calls // (length + forecast.climb_calls(blocks.shape[1])), constants.SIGNAL_WITNESSES)
