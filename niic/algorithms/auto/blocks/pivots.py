"""Which exchangeable block of a draw stands for which signal, by pivotal reordering (Marin and others 2005).

Sorted blocks change places whenever a spare one passes a real one. So each draw's blocks are matched to a
set of typical ones, the pivots. A block's place in that order is its slot.
"""

import math
from typing import NamedTuple

import numpy as np

from niic.algorithms.auto import constants
from niic.algorithms.auto.space import Space
from niic.compile.abi import lasting
from niic.compile.jit import compiled
from niic.state import Indices, Matrix


@lasting
class Pivots(NamedTuple):
    blocks: Indices  # (n_blocks, n_members), the coordinates of each slot
    periodic: Indices  # of each member
    centres: Matrix  # (n_blocks, n_members)
    widths: Matrix
    firm: int  # so many first slots each keep to one signal. The others roam, and are not told apart


def _match(pivots: Pivots, point: Matrix, costs: Matrix, order: Indices) -> None:
    """Pair blocks with pivots, the likeliest pair first, as if each member had Cauchy's distribution."""
    n = len(order)
    for block in range(n):
        for slot in range(n):
            costs[block, slot] = 1.0
        for i in range(pivots.periodic.size):
            value = point[pivots.blocks[block, i]]
            for slot in range(n):
                offset, width = value - pivots.centres[slot, i], pivots.widths[slot, i]
                offset -= np.floor(offset + 0.5) * pivots.periodic[i]
                costs[block, slot] *= width + offset * offset / width
        order[block] = -1
    for _ in range(n):
        least, chosen, place = math.inf, 0, 0
        for slot in range(n):
            for block in range(n if order[slot] < 0 else 0):
                if costs[block, slot] >= 0.0 and not costs[block, slot] > least:
                    least, chosen, place = costs[block, slot], block, slot
        order[place] = chosen
        for slot in range(n):
            costs[chosen, slot] = -1.0


@compiled
def _fill_matches(pivots: Pivots, points: Matrix, costs: Matrix, orders: Indices) -> None:
    for row in range(len(points)):
        _match(pivots, points[row], costs, orders[row])


def matches(pivots: Pivots, points: Matrix) -> Indices:
    """Return, for each point, the block that belongs in each slot."""
    n = len(pivots.blocks)
    orders = np.empty((len(points), n), np.int64)
    _fill_matches(pivots, np.ascontiguousarray(points), np.empty((n, n)), orders)
    return orders


def reordered(points: Matrix, blocks: Indices, orders: Indices) -> Matrix:
    rows, moved = np.arange(len(points))[:, None], points.copy()
    moved[:, blocks] = points[:, blocks][rows, orders]
    return moved


def in_slots(pivots: Pivots, points: Matrix) -> Matrix:
    return reordered(points, pivots.blocks, matches(pivots, points))


@compiled
def _fill_sorted(pivots: Pivots, points: Matrix, costs: Matrix, order: Indices, out: Matrix) -> None:
    blocks = pivots.blocks
    for row in range(len(points)):
        point, total = points[row], 0.0
        for i in range(point.size):
            out[row, i] = point[i]
            total += point[i]
        if pivots.firm:
            _match(pivots, point, costs, order)
        possible = not math.isnan(total)
        for slot in range(len(blocks)):
            possible &= slot >= pivots.firm or order[slot] == slot
            rank = 0
            for other in range(len(blocks)):
                rank += point[blocks[other, 0]] < point[blocks[slot, 0]]
                rank += point[blocks[other, 0]] == point[blocks[slot, 0]] and other < slot
            for i in range(blocks.shape[1]):
                out[row, blocks[rank, i]] = point[blocks[slot, i]]
        out[row, 0] = out[row, 0] if possible else math.nan


def as_sorted(pivots: Pivots, points: Matrix) -> Matrix:
    """Sort the blocks of points given by slots. One that `in_slots` would not give starts with NaN."""
    n, out = len(pivots.blocks), np.empty(points.shape)
    _fill_sorted(pivots, np.ascontiguousarray(points), np.empty((n, n)), np.empty(n, np.int64), out)
    return out


def fitted(space: Space, blocks: Indices, draws: Matrix) -> Pivots:
    """Start from the first draw's blocks, and move each pivot to the median of those matched with it."""
    spread, periodic = space.spread[blocks[0]], space.periodic[blocks[0]]
    pivots = Pivots(blocks, periodic, draws[0, blocks], np.tile(0.1 * spread, (len(blocks), 1)), 0)
    for _ in range(constants.PIVOT_ITERATIONS):
        offsets = in_slots(pivots, draws)[:, blocks] - pivots.centres
        offsets -= periodic * np.rint(offsets)
        low, lower, middle, higher, high = np.quantile(offsets, [0.1, 0.25, 0.5, 0.75, 0.9], axis=0)
        pivots = pivots._replace(
            centres=pivots.centres + middle, widths=(higher - lower) / 2 + 1e-12 * spread
        )
    roaming = (high - low)[:, 0] > constants.FIRM_RANGE * spread[0]
    order = np.lexsort([pivots.centres[:, 0], roaming])
    return Pivots(blocks, periodic, pivots.centres[order], pivots.widths[order], int((~roaming).sum()))
