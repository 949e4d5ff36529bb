"""A distribution held as boxes of known mass, in each of which the density slopes linearly."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from niic.state import Indices, Matrix, Vector
from niic.stats.labels import Period

PIECES = 4  # into which a marginal divides the narrowest cell at each place


class Cells(NamedTuple):
    """Cells of the unit cube. Along each axis, one of `points` equal parts was cut in three `level` times."""

    points: int
    number: Indices  # (n, dimensions), counted from 0 in the cell's own width
    level: NDArray[np.int8]  # (n, dimensions)
    mass: Vector  # sums to 1
    tilt: Matrix  # (n, dimensions); across a cell the density goes from 1 - tilt to 1 + tilt times its mean

    def parts(self, axis: int | slice = slice(None)) -> Matrix:
        """Return how many cells of each one's width would span the axis."""
        return self.points * 3.0 ** self.level[:, axis]


class EvaluatedGrid(NamedTuple):
    """What the grid found."""

    names: list[str]
    free: list[int]  # each axis's place in theta
    periods: list[Period]  # of each axis
    to_theta: Callable[[Matrix], Matrix]  # from the unit cube, rising along each axis
    cells: Cells
    log_evidence: float
    error: float  # a cautious bound on the error of ln Z
    best: Vector  # the theta of highest posterior density
    best_log_likelihood: float
    calls: int
    nan_calls: int
    nan_point: Vector | None
    nan_border: list[float] | None  # a theta that gives NaN right beside the posterior
    refinements: int
    reasons: list[str]
    notes: list[str]


def distribution(cells: Cells, axis: int) -> tuple[Vector, Vector]:
    """Return places from 0 to 1 along an axis, and the mass below each."""
    groups = []
    corners = [np.arange(cells.points + 1) / cells.points]
    for level in np.flatnonzero(np.bincount(cells.level[:, axis])):
        chosen = cells.level[:, axis] == level
        index, which = np.unique(cells.number[chosen, axis], return_inverse=True)
        mass = np.bincount(which, cells.mass[chosen])
        moment = np.bincount(which, cells.mass[chosen] * cells.tilt[chosen, axis])
        parts = cells.points * 3.0**level
        groups.append((index, parts, mass, moment))
        corners += [index / parts, (index + 1) / parts]
    edges = np.unique(np.concatenate(corners))
    places = np.interp(np.arange((edges.size - 1) * PIECES + 1) / PIECES, np.arange(edges.size), edges)
    below = np.zeros(places.size)
    # Cells of one width cannot partly overlap. Summing all widths at once would lose the wide in the narrow.
    for index, parts, mass, moment in groups:
        cell = np.maximum(np.searchsorted(index, places * parts, side="right") - 1, 0)
        t = np.clip(places * parts - index[cell], 0.0, 1.0)
        below += np.cumsum(mass)[cell] - (1 - t) * (mass[cell] + moment[cell] * t)
    below = np.maximum.accumulate(np.maximum(below, 0.0))
    return places, below / below[-1]


def draw(cells: Cells, n: int, rng: np.random.Generator) -> Matrix:
    """Return `n` independent points of the unit cube."""
    chosen = rng.choice(cells.mass.size, n, p=cells.mass)
    tilt = cells.tilt[chosen]
    t = rng.random(tilt.shape)
    # Mirroring a uniform draw with this probability turns it into one from the sloping density.
    t = np.where(rng.random(tilt.shape) < tilt * (1 - 2 * t), 1 - t, t)
    return (cells.number[chosen] + t) / cells.parts()[chosen]


def rasterise(mass: Vector, lower: Matrix, upper: Matrix, shape: tuple[int, ...]) -> Matrix:
    """Share boxes of even density among pixels. Their corners, shape (n, dimensions), are in pixels."""
    # The sum of each box's corner terms is the mixed difference of the picture. A speck would swamp the
    # other terms in that sum, so it is widened a little, inside its own pixel.
    speck = upper - lower < 0.01
    pixel = np.floor((lower + upper) / 2)
    lower, upper = np.where(speck, pixel, lower), np.where(speck, pixel + 1, upper)
    density = mass / (upper - lower).prod(axis=1)
    padded = tuple(size + 2 for size in shape)
    sides = []
    for axis, size in enumerate(shape):
        terms = []
        for sign, edge in ((1.0, lower[:, axis]), (-1.0, upper[:, axis])):
            whole, part = np.divmod(np.clip(edge, 0, size), 1.0)
            terms += [(whole.astype(int), sign * (1 - part)), (whole.astype(int) + 1, sign * part)]
        sides.append(terms)
    picture = np.zeros(padded)
    for choice in np.ndindex(*[4] * len(shape)):
        places, weights = zip(*[terms[k] for terms, k in zip(sides, choice)])
        flat = np.ravel_multi_index(places, padded)
        picture += np.bincount(flat, density * np.prod(weights, axis=0), picture.size).reshape(padded)
    for axis in range(len(shape)):
        picture = picture.cumsum(axis=axis)
    return np.maximum(picture[tuple(map(slice, shape))], 0.0)
