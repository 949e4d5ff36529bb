"""Integrate a density over the unit cube: an even grid, then thirds of the cells that may be wrong.

A cell is judged by the density at its centre and on either side along each axis: at its neighbours on the
first grid, at its own faces afterwards. Where ln density is concave, those slopes bound it over the whole
cell, so a peak or a ridge far narrower than a cell still shows which cells could hold it.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from niic.state import Indices, Matrix, Vector
from niic.stats.cells import Cells

LogDensity = Callable[[Matrix], Vector]

CELL_ERROR = 1e-7  # a cell is cut while its possible error is more than this share of the integral
TOTAL_ERROR = 5e-3  # and that share is lowered while the sum of such errors is above this
MOST_CELLS = 4_000_000  # that cutting may add
MOST_PARTS = 1e14  # of an axis; beyond this a float cannot tell the faces of a cell from its centre
FACE = 0.499  # just inside, as a model may be undefined on the very bound of its prior
NEGLIGIBLE = 120.0  # in ln density; more than the ratio of any two cells' volumes could make up
BLOCK = 1 << 20


class Integral(NamedTuple):
    cells: Cells
    log_value: float
    error: float  # of log_value
    refinements: int


class Judged(NamedTuple):
    number: Indices
    level: NDArray[np.int8]
    log_mass: Vector
    tilt: Matrix
    ceiling: Vector  # the most that ln density could be in the cell
    log_risk: Vector  # ln of the error that its mass could have
    axis: Indices  # along which to cut it

    def only(self, chosen: np.ndarray) -> Judged:
        rows = np.flatnonzero(chosen)
        return self if rows.size == chosen.size else Judged._make(field.take(rows, axis=0) for field in self)


def integrate(log_density: LogDensity, dimensions: int, points: int) -> Integral | None:
    """Return None if the density is zero at every point of the first grid."""
    heights = _even_grid(log_density, dimensions, points)
    top = heights.max()
    if top == -math.inf:
        return None
    # Models often return -1e30 or the like for "impossible". Taken as a slope, such a cliff would promise
    # a peak in every cell along it.
    depth = top - heights.min(where=heights > -math.inf, initial=top)
    if depth > 2 * NEGLIGIBLE:
        floor = top - 0.9 * depth
        heights[heights < floor] = -math.inf
        log_density = functools.partial(_floored, log_density, floor)
    cells = _first_cells(heights)
    tolerance, most = CELL_ERROR, len(cells.axis) + MOST_CELLS
    while True:
        # The integral can fall as cells are cut, so those that seemed settled are looked at again.
        total = _log_sum(cells.log_mass)
        risks = np.exp(np.minimum(cells.log_risk - total, 50.0))
        error = float(risks.sum())
        room = (most - len(risks)) // 2
        wanted = (risks > tolerance) & _divisible(cells, points)
        if room > 0 and wanted.any():
            cells = _refine(log_density, cells, points, total, tolerance, room)
        elif room > 0 and error > TOTAL_ERROR and tolerance > TOTAL_ERROR / most:
            tolerance /= 4
        else:
            break
    mass = np.exp(cells.log_mass - total)
    held = mass > 1e-30
    kept, mass = cells.only(held), mass[held]
    found = Cells(points, kept.number, kept.level, mass / mass.sum(), kept.tilt)
    return Integral(found, total, math.log1p(error), int(kept.level.max()))


def _refine(
    log_density: LogDensity, cells: Judged, points: int, total: float, tolerance: float, room: int
) -> Judged:
    """Cut at most `room` cells, then their parts, until none of those is at risk."""
    settled, settled_mass = [], -math.inf
    while room > 0:
        wanted = (cells.log_risk > total + math.log(tolerance)) & _divisible(cells, points)
        if not wanted.any():
            break
        if wanted.sum() > room:
            wanted[np.argsort(np.where(wanted, -cells.log_risk, np.inf))[room:]] = False
        settled.append(cells.only(~wanted))
        settled_mass = np.logaddexp(settled_mass, _log_sum(settled[-1].log_mass))
        room -= int(wanted.sum())
        cells = _thirds(log_density, cells.only(wanted), points)
        total = np.logaddexp(settled_mass, _log_sum(cells.log_mass))
    return Judged(*map(np.concatenate, zip(*settled, cells)))


def _divisible(cells: Judged, points: int) -> np.ndarray:
    return cells.level[np.arange(len(cells.axis)), cells.axis] < int(math.log(MOST_PARTS / points, 3))


def _floored(log_density: LogDensity, floor: float, units: Matrix) -> Vector:
    heights = log_density(units)
    return np.where(heights < floor, -math.inf, heights)


def _even_grid(log_density: LogDensity, dimensions: int, points: int) -> Matrix:
    centres = (np.arange(points) + 0.5) / points
    heights = np.empty((points,) * dimensions)
    rows = max(1, BLOCK * points // heights.size)
    for row in range(0, points, rows):
        mesh = np.meshgrid(
            centres[row : row + rows], *[centres] * (dimensions - 1), indexing="ij", copy=False
        )
        units = np.stack(mesh, axis=-1).reshape(-1, dimensions)
        heights[row : row + rows] = log_density(units).reshape(mesh[0].shape)
    return heights


def _first_cells(heights: Matrix) -> Judged:
    dimensions, points = heights.ndim, len(heights)
    # Beyond the cube ln density is continued in a straight line. The sides are views of this array.
    with np.errstate(invalid="ignore", over="ignore"):
        padded = np.pad(heights, 1, mode="reflect", reflect_type="odd")
    padded[~(padded < math.inf)] = -math.inf
    inner = (slice(1, -1),) * dimensions

    def sides(array: Matrix) -> list[Matrix]:
        shifts = (slice(None, -2), slice(2, None))
        return [array[(*inner[:i], shift, *inner[i + 1 :])] for shift in shifts for i in range(dimensions)]

    around = sides(padded)
    ceiling = heights.copy()
    for before, after in zip(around[:dimensions], around[dimensions:]):
        ceiling += np.maximum(_gap(before, heights), _gap(after, heights))
    if (impossible := heights == -math.inf).any():
        for side in sides(np.pad(ceiling, 1, constant_values=-math.inf)):
            np.maximum(ceiling, side, out=ceiling, where=impossible)

    chosen = np.nonzero(ceiling > heights.max() - NEGLIGIBLE)
    index = np.column_stack(chosen)
    level = np.zeros(index.shape, np.int8)
    values = np.array([side[chosen] for side in around]).reshape(2, dimensions, -1)
    return _judge(index, level, points, heights[chosen], values, 1.0, ceiling[chosen])


def _thirds(log_density: LogDensity, parents: Judged, points: int) -> Judged:
    n, dimensions = parents.number.shape
    along = np.arange(dimensions) == parents.axis[:, None]
    index = np.concatenate([np.where(along, 3 * parents.number + k, parents.number) for k in range(3)])
    level = np.tile(parents.level + along, (3, 1))
    width = 1 / (points * 3.0**level)
    centres = (index + 0.5) * width
    heights = log_density(centres)
    values = np.array(
        [
            [log_density(centres + side * step * width) for step in np.eye(dimensions)]
            for side in (-FACE, FACE)
        ]
    )
    ceiling = heights + _gap(values, heights).max(axis=0).sum(axis=0)
    # A cell that is impossible at its centre but not at a face has no slope, so it borrows its family's.
    family = ceiling.reshape(3, n).max(axis=0)
    family = np.tile(np.where(family > -math.inf, family, parents.ceiling), 3)
    highest = values.max(axis=(0, 1))
    ceiling = np.where((heights == -math.inf) & (highest > -math.inf), np.maximum(family, highest), ceiling)
    return _judge(index, level, points, heights, values, FACE, ceiling)


def _judge(
    index: Indices,
    level: np.ndarray,
    points: int,
    heights: Vector,
    values: Matrix,
    reach: float,
    ceiling: Vector,
) -> Judged:
    """`values`, shape (2, dimensions, n), lie `reach` cell widths before and after the centres."""
    log_volume = -(level.sum(axis=1) * math.log(3) + len(values[0]) * math.log(points))
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        # Simpson's rule along each axis, which cannot go negative in three dimensions or fewer.
        scale = np.maximum(np.maximum(heights, values.max(axis=(0, 1))), -1e300)
        centre, (before, after) = np.exp(heights - scale), np.exp(values - scale)
        weight = 1 / (24 * max(reach, 0.5) ** 2)
        mean = centre * max(1 - 2 * len(before) * weight, 0.0) + weight * (before + after).sum(axis=0)
        tilt = np.nan_to_num(np.clip((after - before) / (4 * reach * mean), -1.0, 1.0))

        slope = _gap(values, heights).max(axis=0) / reach
        bend = _gap(values[0] - heights, heights - values[1]) / reach**2
        edge = ((values == -math.inf) != (heights == -math.inf)).any(axis=0)
        # The relative error of the midpoint rule, by axis; Simpson's is of the order of its square.
        rough = np.minimum(slope**2 + bend, 1e100) / 24 + edge
        log_risk = ceiling + log_volume + 2 * np.log(np.minimum(2 * rough.sum(axis=0), 1.0))
        axis = (rough * (1 - level.T / 100)).argmax(axis=0)  # a tie goes to the longer side
        log_mass = np.log(mean) + scale + log_volume
    return Judged(index, level, log_mass, np.ascontiguousarray(tilt.T), ceiling, log_risk, axis)


def _gap(one: Matrix, other: Matrix) -> Matrix:
    """Return |one - other|, and 0 where either is not finite."""
    with np.errstate(invalid="ignore", over="ignore"):
        gap = np.abs(one - other)
    gap[~(gap < math.inf)] = 0.0
    return gap


def _log_sum(logs: Vector) -> float:
    top = logs.max(initial=-math.inf)
    return float(top + np.log(np.exp(logs - top).sum())) if top > -math.inf else -math.inf
