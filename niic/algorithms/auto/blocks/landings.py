"""What the trials on exchangeable blocks have found, and how often."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from niic.algorithms.auto import constants, peaks, scans
from niic.algorithms.auto.blocks import pivots
from niic.algorithms.auto.blocks.product import Product
from niic.algorithms.auto.peaks import Peaks
from niic.algorithms.auto.records import take
from niic.algorithms.auto.sampling import Walk
from niic.algorithms.auto.scans import Rough
from niic.algorithms.auto.space import Sample, Space
from niic.kernel.gaussians import log_density
from niic.state import Indices, Matrix, Vector

NEIGHBOURS = np.array([-9.0, -4.0, 4.0, 9.0])  # in cells; far enough to be off a bump, on either side


class Landings(NamedTuple):
    """Where the trials ended, in order of value, if that was about as high as the draws they began at."""

    rows: Indices  # the rough member that was scanned
    values: Vector  # of it
    rises: Vector  # in ln L, from the draw
    spare: np.ndarray  # True if the block was in the background there


class Flanks(NamedTuple):
    """Values at which draws lay, and those to which climbs took them. No trial ends on a peak's flank."""

    rows: Indices
    values: Vector
    tops: Vector


class BlockSearch(NamedTuple):
    rough: Rough  # its columns are those of the first block, which stands for any
    landings: Landings
    flanks: Flanks
    peaks: Peaks  # of one block, the rest being held. The mass of each is a guess at its share
    replaced: Vector  # for each of those, the first member of the block that it took the place of
    height: float  # of the best whole peak when the landings began. If that leaps, they are out of date
    passes: Matrix  # (rough members, slots), how many times over the scans have covered the cells


class Stakes(NamedTuple):
    """Some draws with their blocks in slots, and how the trials on one rough member bear on each block."""

    draws: Sample
    background: np.ndarray  # (draws, blocks), True where the walkers need no search to get there
    chances: Matrix  # that the trials would have missed a peak like the one that the block is on
    largest: float  # share of the draws on one peak whose twin is not yet excluded
    short: (
        np.ndarray
    )  # for each slot, whether its trials have yet to show that they would find a better signal

    @property
    def expected(self) -> float:
        """The share of the posterior that is likely to have been missed."""
        return float(self.chances.sum(axis=1).mean())


def begun(rough: Rough, blocks: Indices, height: float) -> BlockSearch:
    none = Landings(np.zeros(0, np.int64), np.zeros(0), np.zeros(0), np.zeros(0, bool))
    return BlockSearch(
        rough,
        none,
        Flanks(*none[:3]),
        peaks.none(blocks.shape[1]),
        np.zeros(0),
        height,
        np.zeros((rough.columns.size, len(blocks))),
    )


def renewed(search: BlockSearch, blocks: Indices, height: float) -> BlockSearch:
    """Begin again if the best peak has leapt to this height, since the trials then held the wrong blocks."""
    return begun(search.rough, blocks, height) if height > search.height + constants.NEW_CONTEXT else search


def witnesses(space: Space, search: BlockSearch, row: int, values: Vector) -> Indices:
    """Count the trials that ended within a cell of each value."""
    found = search.landings.values[search.landings.rows == row]
    if space.periodic[search.rough.columns[row]]:
        found = np.concatenate([found - 1, found, found + 1])
    reach = scans.cell_widths(space, search.rough, row, values)
    return np.searchsorted(found, values + reach) - np.searchsorted(found, values - reach)


def _some_draws(walk: Walk) -> tuple[Product, Sample]:
    assert walk.product
    draws = take(
        walk.trace.sample, slice(-1, None, -(walk.trace.log_weights.size // constants.STAKE_DRAWS | 1))
    )
    return walk.product, draws._replace(points=pivots.in_slots(walk.product.pivots, draws.points))


def in_background(space: Space, rough: Rough, walk: Walk) -> np.ndarray:
    """Say, by rough member, draw and slot, where the proposals are not much thinner a few bumps away.

    Each walker is then offered several draws on any bump like that one, whether a trial found it or not.
    """
    product, draws = _some_draws(walk)
    blocks, reached = product.pivots.blocks, max(constants.COVERED, walk.steps * walk.local_share)
    found = np.empty((rough.columns.size, len(draws.points), len(blocks)), bool)
    for (row, column), slot in itertools.product(enumerate(rough.columns), range(len(blocks))):
        member = blocks[0].tolist().index(column)
        points = np.repeat(draws.points[None, :, blocks[slot]], NEIGHBOURS.size + 1, axis=0)
        points[1:, :, member] += NEIGHBOURS[:, None] * scans.cell_widths(
            space, rough, row, points[0, :, member]
        )
        here, *beside = log_density(
            product.factor(slot), product.pivots.periodic, points.reshape(-1, blocks.shape[1])
        ).reshape(len(points), -1)
        found[row, :, slot] = here < np.median(beside, axis=0) + math.log(reached)
    return found


def stakes(space: Space, search: BlockSearch, row: int, walk: Walk, background: np.ndarray) -> Stakes:
    product, draws = _some_draws(walk)
    blocks = product.pivots.blocks
    values = draws.points[:, blocks[:, blocks[0].tolist().index(search.rough.columns[row])]][~background]
    cells, chances = scans.cell_widths(space, search.rough, row, values), np.zeros(background.shape)
    counts = witnesses(space, search, row, values)
    if (flanks := take(search.flanks, search.flanks.rows == row)).values.size:
        gaps = np.abs(values[:, None] - flanks.values)
        at_tops = witnesses(space, search, row, flanks.tops)[gaps.argmin(axis=1)]
        counts = np.maximum(counts, at_tops * (gaps.min(axis=1) < cells))
    chances[~background] = own = 0.5 ** (np.maximum(counts, 1) - 1)

    order = np.argsort(values[own > 0.05])
    doubtful, spans = values[own > 0.05][order], cells[own > 0.05][order]
    largest = (np.searchsorted(doubtful, doubtful + 2 * spans) - np.arange(doubtful.size)).max(initial=0)
    passes = search.passes[row].copy()
    passes[product.roaming] = passes[product.roaming].sum()
    short = passes < constants.PASSES
    if background.any(axis=1).mean() > constants.UNSEEN and _lacks_power(space, search, row):
        short[background.mean(axis=0).argmax()] = True
    return Stakes(draws, background, chances, largest / len(background), short)


def _lacks_power(space: Space, search: BlockSearch, row: int) -> bool:
    """A stronger signal is easier to find than the highest bumps, so one of those must be found often."""
    spare = take(search.landings, search.landings.spare & (search.landings.rows == row))
    highest = spare.values[np.argsort(-spare.rises)[: constants.SIGNAL_WITNESSES]]
    counts = witnesses(space, search._replace(landings=spare), row, highest)
    return bool(counts.max(initial=0) < constants.SIGNAL_WITNESSES)
