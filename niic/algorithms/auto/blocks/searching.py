"""The search for signals among exchangeable blocks, by trials that move one block and hold all the rest.

Such a trial costs the same however many blocks there are. Only one that finds something strong and new is
followed by a climb in all the coordinates.
"""

import math
from typing import NamedTuple

import numpy as np

from niic.algorithms.auto import climbing, constants, forecast, optimiser, peaks, sampling, scans
from niic.algorithms.auto.blocks import landings, pivots
from niic.algorithms.auto.blocks.landings import Flanks, Landings
from niic.algorithms.auto.blocks.product import log_own
from niic.algorithms.auto.optimiser import Climbers
from niic.algorithms.auto.records import put, stack, take
from niic.algorithms.auto.space import Calls, Sample, Space
from niic.algorithms.auto.state import Problem, State
from niic.kernel.gaussians import highest
from niic.state import Indices, Matrix, Vector


def measure(space: Space, state: State, bumpy: Indices, rng: np.random.Generator) -> Calls[None]:
    """Describe the members that are bumpy in any block, each in the block where the best peak is narrowest."""
    blocks, old = state.blocks, state.block_search.rough if state.block_search else scans.no_rough(space.size)
    top, found = take(state.peaks.shapes, state.peaks.log_posterior.argmax()), [scans.no_rough(space.size)]
    for member in np.unique(np.nonzero(np.isin(blocks, np.append(bumpy, old.columns)))[1]):
        point = _brought_first(top.means[None], blocks, top.widths[blocks[:, member]].argmin()[None])[0]
        new = yield from scans.measure(space, point, blocks[0, member], rng, blocks[0])
        found.append(new if new.columns.size else take(old, old.columns == blocks[0, member]))
    rough = scans.distinct(stack(found))
    if state.block_search and np.array_equal(rough.columns, old.columns):
        state.block_search = state.block_search._replace(rough=rough._replace(lengths=old.lengths))
    elif rough.columns.size:
        state.block_search = landings.begun(rough, blocks, -math.inf)


def _brought_first(points: Matrix, blocks: Indices, slots: Indices) -> Matrix:
    return pivots.reordered(points, blocks, (np.arange(len(blocks)) + slots[:, None]) % len(blocks))


class Trials(NamedTuple):
    """A round of trials, as it is planned."""

    row: int  # of the rough member
    length: int  # of each scan
    bases: Sample  # with the block to be forgotten first
    slots: Indices  # that it was in
    couplings: Matrix  # of that block with each, in the same order
    spare: np.ndarray  # True where it was in the background
    log_densities: Vector  # of the posterior of its slot there, roughly


def is_early(state: State) -> bool:
    """Say whether the best peak is so new that a signal is likely to be found before any draws are needed."""
    assert state.block_search
    risen = state.peaks.best > state.block_search.height + constants.NEW_CONTEXT
    return risen or state.block_search.passes.sum(axis=1).min() < constants.EARLY_PASSES


def from_peak(problem: Problem, state: State, rng: np.random.Generator) -> Calls[None]:
    """Make a round of trials from the best peak, mostly on the block that it needs least."""
    assert state.block_search
    space, blocks, search, n = problem.space, state.blocks, state.block_search, constants.PARTNER_DRAWS
    if state.peaks.best > search.height + constants.NEW_CONTEXT:
        state.block_search = search = landings.begun(search.rough, blocks, state.peaks.best)
    top = take(state.peaks, [state.peaks.log_posterior.argmax()])
    points = _brought_first(top.shapes.means.repeat(len(blocks), axis=0), blocks, np.arange(len(blocks)))
    redrawn = points.repeat(n, axis=0)
    redrawn[:, blocks[0]] = space.draw(len(redrawn), rng)[:, blocks[0]]
    without = np.maximum((yield from space.log_posterior(redrawn)).reshape(-1, n).max(axis=1), -1e100)

    row = int(search.passes.sum(axis=1).argmin())
    length = _longest(state, row)
    slots = sampling.resample(
        1 / (1 + without.max() - without), _count(state, length, constants.MOST_DRAWS), rng
    )
    volumes = peaks.marginals(take(top, 0 * slots), blocks[slots]).shapes.log_volumes
    bases = Sample(points[slots], top.log_posterior[0 * slots], np.zeros((slots.size, 0)))
    yield from _try(
        problem,
        state,
        Trials(
            row,
            length,
            bases,
            slots,
            _couplings(state, np.arange(len(blocks)), slots),
            np.zeros(slots.size, bool),
            -volumes,
        ),
        rng,
    )


def from_draws(problem: Problem, state: State, rng: np.random.Generator) -> Calls[None]:
    """Make a round of trials from the draws, on the blocks that most lack witnesses."""
    assert state.block_search and state.draws and (product := state.draws.walk.product)
    known, blocks = state.stakes(problem.space), state.blocks
    row = int(np.argmax([each.expected + each.short.any() for each in known]))
    stakes = known[row]
    for_power = stakes.short.any() and (state.step % 2 or stakes.expected < constants.UNSEEN / 4)
    length = _longest(state, row) if for_power else int(state.block_search.rough.lengths[row])
    needs = np.broadcast_to(stakes.short, stakes.chances.shape) if for_power else stakes.chances
    count = _count(
        state, length, min(max(state.search_calls // 5, constants.MOST_DRAWS), constants.SCAN_CALLS)
    )
    rows, slots = np.divmod(
        sampling.resample((needs + 0.05 * needs.mean() + 1e-300).ravel(), count, rng), len(blocks)
    )
    bases, spare = take(stakes.draws, rows), stakes.background[rows, slots]
    log_densities = log_own(product, problem.space.periodic, bases.points, list(range(len(blocks))))[
        slots, np.arange(count)
    ]
    bases = bases._replace(points=_brought_first(bases.points, blocks, slots))
    order = pivots.matches(product.pivots, state.peaks.shapes.means[[state.peaks.log_posterior.argmax()]])[0]
    couplings = _couplings(state, order, slots) * ~spare[:, None]
    rises = yield from _try(
        problem, state, Trials(row, length, bases, slots, couplings, spare, log_densities), rng
    )
    if not for_power and not spare.all():
        some, column = take(bases, np.flatnonzero(~spare)[: constants.FLANK_CLIMBS]), state.block_search.rough.columns[row]
        tops = yield from _climbed(problem.space, some, blocks[0])
        flanks = Flanks(np.full(len(tops.points), row), some.points[:, column], tops.points[:, column])
        state.block_search = state.block_search._replace(flanks=stack([state.block_search.flanks, flanks]))
        rough, high = state.block_search.rough, np.mean(rises[~spare] > blocks.shape[1] / 2 - 1)
        lengths = rough.lengths.copy()
        lengths[row] = scans.next_length(blocks.shape[1], length, rough.cells[row], float(high))
        state.block_search = state.block_search._replace(rough=rough._replace(lengths=lengths))


def _couplings(state: State, order: Indices, slots: Indices) -> Matrix:
    """Return the sums of squared correlations between the blocks of the best peak, as `Trials` has them."""
    top, (n, size) = take(state.peaks.shapes, state.peaks.log_posterior.argmax()), state.blocks.shape
    axes = (top.roots / top.widths)[:, state.blocks[order].ravel()]
    sums = ((axes.T @ axes) ** 2).reshape(n, size, n, size).sum(axis=(1, 3))
    return sums[slots[:, None], (np.arange(n) + slots[:, None]) % n]  # type: ignore[no-any-return]


def _longest(state: State, row: int) -> int:
    assert state.block_search
    return scans.bounded_length(state.blocks.shape[1], math.inf, state.block_search.rough.cells[row])


def _count(state: State, length: int, calls: int) -> int:
    return max(calls // (length + forecast.climb_calls(state.blocks.shape[1])), constants.SIGNAL_WITNESSES)


def _try(problem: Problem, state: State, trials: Trials, rng: np.random.Generator) -> Calls[Vector]:
    """Make the trials and enter what they find. Return how far each ended above its base."""
    assert state.block_search
    space, search, own, (row, length, bases, slots, couplings, spare, _) = (
        problem.space,
        state.block_search,
        state.blocks[0],
        trials,
    )
    points = bases.points.copy()
    # Two blocks may mimic one signal between them, and neither can then be replaced alone.
    also = rng.random(couplings.shape) < np.minimum(couplings**2 / 4, constants.COMPANION_SHARE)
    for k in np.flatnonzero(also[:, 1:].any(axis=0)) + 1:
        shifts = np.full(also[:, k].sum(), k)
        without = yield from scans.forgotten(
            space, search.rough, row, _brought_first(points[also[:, k]], state.blocks, shifts), own, rng
        )
        points[also[:, k]] = _brought_first(without.points, state.blocks, -shifts)
    forgotten = yield from scans.forgotten(space, search.rough, row, points, own, rng)
    best = yield from scans.scanned(space, search.rough, row, forgotten.points, length, rng)
    ends = yield from _climbed(space, best, own)
    rises, values = ends.log_posterior - bases.log_posterior, ends.points[:, search.rough.columns[row]]

    found = peaks.of_climbers(
        Climbers(ends.points[:, own], rises + trials.log_densities, ends.axes[..., own]), state.blocks[:0]
    )
    found = found._replace(step=np.where(landings.witnesses(space, search, row, values), 0, state.step))
    new = _unknown(space, state, found)
    entered = new & (found.log_masses > math.log(constants.SMALLEST_LANDING))
    table = stack([search.peaks, take(found, entered)])
    leaders = np.unique(peaks.leaders(space.part(own), table))
    landed = Landings(
        np.full(slots.size, row),
        values,
        rises - space.log_prior(ends.points) + space.log_prior(bases.points),
        spare,
    )
    landed, passes = (
        stack([search.landings, take(landed, rises > -constants.SAME_LANDING)]),
        search.passes.copy(),
    )
    np.add.at(passes[row], slots, length / search.rough.cells[row].sum())
    state.block_search = search._replace(
        landings=take(landed, np.argsort(landed.values)),
        peaks=take(table, leaders),
        replaced=np.append(search.replaced, bases.points[entered, own[0]])[leaders],
        passes=passes,
    )

    # A signal that wins back half of what was lost may win all of it once the other coordinates follow.
    rivals = ~spare & (
        ends.log_posterior - forgotten.log_posterior > np.maximum(constants.STRONG_GAIN, -rises)
    )
    strong = np.flatnonzero(
        (rivals | (rises > constants.STRONG_GAIN)) & new & ~_among(space.periodic[own], search.peaks, found)
    )
    strong = strong[np.unique(peaks.leaders(space.part(own), take(found, strong)))]
    most = slots.size * (length + forecast.climb_calls(own.size)) // forecast.climb_calls(space.size)
    strong = strong[np.argsort(-rises[strong])[: max(most, 2)]]
    chosen = np.flatnonzero(rivals | (rises > -constants.STRONG_GAIN)) if state.is_small else strong
    yield from climbing.climb(problem, state, take(Sample(ends.points, ends.log_posterior, best.values), chosen), False)
    return rises  # type: ignore[no-any-return]


def _climbed(space: Space, origins: Sample | Climbers, free: Indices) -> Calls[Climbers]:
    """Climb in these coordinates alone. An impossible point stays where it is."""
    points, heights = origins.points.copy(), origins.log_posterior.copy()
    ends = Climbers(points, heights, np.tile(np.eye(space.size)[free], (len(points), 1, 1)))
    if (possible := heights > -math.inf).any():
        climbers = yield from optimiser.start(space, points[possible], heights[possible], free)
        put(
            ends,
            possible,
            (yield from optimiser.climb(space, climbers, iterations=constants.BLOCK_ITERATIONS)).ends,
        )
    return ends


def rebuild(problem: Problem, state: State, rng: np.random.Generator) -> Calls[None]:
    """Forget every block of the best peak, and find the signals again, the strongest first.

    Several wrong blocks may mimic one signal between them, and then no trial on one or two will find it.
    """
    assert state.block_search
    space, blocks, rough, state.rebuilt_at = (
        problem.space,
        state.blocks,
        state.block_search.rough,
        state.calls,
    )
    point, one = state.peaks.shapes.means[[state.peaks.log_posterior.argmax()]], np.ones(1, np.int64)
    row, shared = int(rough.cells.sum(axis=1).argmax()), np.setdiff1d(space.columns, blocks)
    length = _longest(state, row)
    count = max(
        math.ceil(constants.EARLY_PASSES * rough.cells[row].sum() / length), constants.SIGNAL_WITNESSES
    )
    for _ in blocks:
        forgotten = yield from scans.forgotten(space, rough, row, point, blocks[0], rng)
        point = _brought_first(forgotten.points, blocks, one)
    for found in range(len(blocks)):
        forgotten = yield from scans.forgotten(space, rough, row, point.repeat(count, axis=0), blocks[0], rng)
        ends = yield from _climbed(
            space, (yield from scans.scanned(space, rough, row, forgotten.points, length, rng)), blocks[0]
        )
        free = np.append(blocks[-np.arange(found + 1)], shared)
        top = yield from _climbed(space, take(ends, [ends.log_posterior.argmax()]), free)
        point = _brought_first(top.points, blocks, one)
    if top.log_posterior[0] > -math.inf:
        yield from climbing.climb(problem, state, Sample(point, top.log_posterior, point[:, :0]), False)


def _among(periodic: Indices, known: peaks.Peaks, found: peaks.Peaks) -> np.ndarray:
    level, floor = np.zeros(known.log_posterior.size), -0.5 * constants.SAME_PEAK * max(periodic.size, 4)
    return highest(known.shapes, level, periodic, found.shapes.means, floor)[0] >= 0  # type: ignore[no-any-return]


def _unknown(space: Space, state: State, found: peaks.Peaks) -> np.ndarray:
    """Say which are in no block of a whole peak."""
    count = state.peaks.log_posterior.size
    known = stack([peaks.marginals(state.peaks, np.tile(block, (count, 1))) for block in state.blocks])
    return ~_among(space.periodic[state.blocks[0]], known, found)
