"""Several numbers that compiled code holds in vector registers, and works on as one.

LLVM vectorises only innermost loops. With lanes, a whole nest of loops runs for several points at once.
They add, subtract, multiply, divide and compare, with each other or with a float.
"""

import math

import numpy as np

from niic.compile import LANES
from niic.compile.jit import inline, primitive
from niic.state import Matrix

type Lanes = np.ndarray
type Flags = np.ndarray  # the result of a comparison


@inline
def fill_lanes(points: Matrix, first: int, table: Matrix) -> int:
    """Copy points, from the row `first` on, into a table's columns, and count them. Spare lanes get NaN."""
    n = min(LANES, len(points) - first)
    for lane in range(LANES):
        for i in range(points.shape[1]):
            table[i, lane] = points[first + lane, i] if lane < n else math.nan
    return n


@inline
def offsets_from(centre: float, values: Lanes, periodic: int) -> Lanes:
    """A periodic coordinate runs from 0 to 1, and its offsets go the shorter way round."""
    offsets = values - centre
    return offsets - nearest_whole(offsets) if periodic else offsets


@primitive
def load_lanes(table: Matrix, row: int) -> Lanes:
    """Return a row of a table that has `LANES` columns."""
    raise NotImplementedError


@primitive
def store_lanes(table: Matrix, row: int, values: Lanes) -> None:
    raise NotImplementedError


@primitive
def repeated(value: float) -> Lanes:
    raise NotImplementedError


@primitive
def where(flags: Flags, one: Lanes | float, other: Lanes | float) -> Lanes:
    raise NotImplementedError


@primitive
def any_lane(flags: Flags) -> bool:
    raise NotImplementedError


@primitive
def nearest_whole(values: Lanes) -> Lanes:
    raise NotImplementedError


@primitive
def power_of_two(exponents: Lanes) -> Lanes:
    """The exponents must be whole, and within 1,022 of 0."""
    raise NotImplementedError


@primitive
def exponent_of_two(values: Lanes) -> Lanes:
    """Return log2 of positive numbers, rounded down."""
    raise NotImplementedError
