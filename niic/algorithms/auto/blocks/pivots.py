"""Which exchangeable block of a draw stands for which signal, by pivotal reordering (Marin and others 2005).

Sorted blocks change places whenever a spare one passes a real one. So each draw's blocks are matched to a
set of typical ones, the pivots. A block's place in that order is its slot.
"""

import math
from typing import NamedTuple

import numpy as np

from niic.algorithms.auto import constants
from niic.algorithms.auto.space import Space
from niic.compile import LANES
from niic.compile.abi import lasting
from niic.compile.jit import compiled
from niic.compile.lanes import fill_lanes, load_lanes, offsets_from, repeated, store_lanes, where
from niic.state import Indices, Matrix


@lasting
class Pivots(NamedTuple):
    blocks: Indices  # (n_blocks, n_members), the coordinates of each slot
    periodic: Indices  # of each member
    centres: Matrix  # (n_blocks, n_members)
    widths: Matrix
    firm: int  # so many first slots each keep to one signal. The others roam, and are not told apart


def _fill_costs(pivots: Pivots, points: Matrix, costs: Matrix) -> None:
    """Find how badly each block suits each pivot, as if its members had Cauchy's distribution."""
    n = len(pivots.blocks)
    for pair in range(n * n):
        store_lanes(costs, pair, repeated(1.0))
    for slot in range(n):
        for i in range(pivots.periodic.size):
            width = pivots.widths[slot, i]
            for block in range(n):
                members = load_lanes(points, pivots.blocks[block, i])
                offsets = offsets_from(pivots.centres[slot, i], members, pivots.periodic[i])
                factors = width + offsets * offsets * (1.0 / width)
                store_lanes(costs, slot * n + block, load_lanes(costs, slot * n + block) * factors)


def _pair_off(costs: Matrix, order: Matrix) -> None:
    """Pair blocks with pivots, the likeliest pair first. NaN marks the pairs that are ruled out."""
    n, last_slot, last_block = len(order), repeated(-1.0), repeated(-1.0)
    for slot in range(n):
        store_lanes(order, slot, repeated(-1.0))
    for _ in range(n):
        least, best_slot, best_block = repeated(math.inf), last_slot, last_block
        for slot in range(n):
            for block in range(n):
                cost = where(last_slot == float(slot), math.nan, load_lanes(costs, slot * n + block))
                cost = where(last_block == float(block), math.nan, cost)
                store_lanes(costs, slot * n + block, cost)
                best_slot = where(cost <= least, float(slot), best_slot)
                best_block = where(cost <= least, float(block), best_block)
                least = where(cost <= least, cost, least)
        last_slot, last_block = best_slot, best_block
        for slot in range(n):
            store_lanes(order, slot, where(last_slot == float(slot), last_block, load_lanes(order, slot)))


@compiled
def _fill_matches(pivots: Pivots, points: Matrix, orders: Indices, work: Matrix) -> None:
    n = len(pivots.blocks)
    order, costs, columns = work[:n], work[n : n + n * n], work[n + n * n :]
    for first in range(0, len(points), LANES):
        count = fill_lanes(points, first, columns)
        _fill_costs(pivots, columns, costs)
        _pair_off(costs, order)
        for lane in range(count):
            for slot in range(n):
                orders[first + lane, slot] = int(order[slot, lane])


def matches(pivots: Pivots, points: Matrix) -> Indices:
    """Return, for each point, the block that belongs in each slot."""
    n = len(pivots.blocks)
    orders, work = np.empty((len(points), n), np.int64), np.empty((n + n * n + points.shape[1], LANES))
    _fill_matches(pivots, np.ascontiguousarray(points), orders, work)
    return orders


def reordered(points: Matrix, blocks: Indices, orders: Indices) -> Matrix:
    rows, moved = np.arange(len(points))[:, None], points.copy()
    moved[:, blocks] = points[:, blocks][rows, orders]
    return moved


def in_slots(pivots: Pivots, points: Matrix) -> Matrix:
    return reordered(points, pivots.blocks, matches(pivots, points))


@compiled
def _fill_sorted(pivots: Pivots, points: Matrix, orders: Indices, out: Matrix) -> None:
    blocks = pivots.blocks
    for row in range(len(points)):
        point, total = points[row], 0.0
        for i in range(point.size):
            out[row, i] = point[i]
            total += point[i]
        possible = not math.isnan(total)
        for slot in range(len(blocks)):
            possible &= slot >= pivots.firm or orders[row, slot] == slot
            rank = 0
            for other in range(len(blocks)):
                rank += point[blocks[other, 0]] < point[blocks[slot, 0]]
                rank += point[blocks[other, 0]] == point[blocks[slot, 0]] and other < slot
            for i in range(blocks.shape[1]):
                out[row, blocks[rank, i]] = point[blocks[slot, i]]
        out[row, 0] = out[row, 0] if possible else math.nan


def as_sorted(pivots: Pivots, points: Matrix) -> Matrix:
    """Sort the blocks of points given by slots. One that `in_slots` would not give starts with NaN."""
    points, out = np.ascontiguousarray(points), np.empty(points.shape)
    _fill_sorted(pivots, points, matches(pivots, points if pivots.firm else points[:0]), out)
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
