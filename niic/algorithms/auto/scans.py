"""The search for a signal: a coordinate such as a period, along which the likelihood has many narrow bumps.

The basin of the best one may be a millionth of the prior, so climbs from random starts would never find it.
A trial starts from a known peak and forgets its signal: it redraws the rough coordinate, and whatever only
made sense with it, and lets the rest settle. It then scans that coordinate alone, and climbs from the best
point. Trials know nothing of where the signal was, so each one that returns to it is a witness.
"""

import math
from typing import NamedTuple

import numpy as np

from niic.algorithms.auto import constants, forecast, optimiser
from niic.algorithms.auto.peaks import Peaks
from niic.algorithms.auto.records import put, stack, take
from niic.algorithms.auto.space import Calls, Sample, Space
from niic.state import Indices, Matrix, Vector

# Prior probabilities at which the size of the bumps is measured. They crowd at the ends, as bumps can.
EDGES = np.concatenate([[0.0], 1 / (1 + np.exp(-np.linspace(-8, 8, 25))), [1.0]])
LAGS = np.geomspace(1e-9, 0.2, 21)
# Between them the size is interpolated, or one alias would be several times as hard to find as the next.
FINE_EDGES = np.interp(np.linspace(0, 1, 8 * EDGES.size - 7), np.linspace(0, 1, EDGES.size), EDGES)


class Rough(NamedTuple):
    """The rough coordinates."""

    columns: Indices
    cells: Matrix  # (n, EDGES.size - 1), how many separate values fit between each pair of edges
    partners: np.ndarray  # (n, n_free), True for the coordinates that are forgotten with it
    lengths: Indices  # of a trial's scan


class Landings(NamedTuple):
    """Where the trials ended."""

    columns: Indices  # the coordinate that was scanned
    values: Vector  # of it
    log_posterior: Vector


def no_rough(n_free: int) -> Rough:
    return Rough(
        np.zeros(0, np.int64),
        np.zeros((0, EDGES.size - 1)),
        np.zeros((0, n_free), bool),
        np.zeros(0, np.int64),
    )


def no_landings() -> Landings:
    return Landings(np.zeros(0, np.int64), np.zeros(0), np.zeros(0))


def _along(space: Space, point: Vector, columns: Indices | int, levels: np.ndarray) -> Calls[np.ndarray]:
    """Return ln L, with any factor of the prior, where one coordinate is at these prior probabilities."""
    columns, levels = np.broadcast_arrays(columns, levels)
    points = np.tile(point, (levels.size, 1))
    points[np.arange(levels.size), columns.ravel()] = space.quantiles(columns.ravel(), levels.ravel())
    return (yield from _log_likelihood(space, points)).reshape(levels.shape)


def _log_likelihood(space: Space, points: Matrix) -> Calls[Vector]:
    return (yield from space.log_posterior(points)) - space.log_prior(points)


def bumpy_columns(space: Space, peak: Vector, columns: Indices, rng: np.random.Generator) -> Calls[Indices]:
    """Return those of `columns` along which a line through the peak has many local maxima.

    A steep trend hides them from points that are far apart, so every other point also gets close neighbours.
    """
    n = constants.LINE_POINTS
    levels = (np.arange(n) + rng.random((columns.size, n))) / n
    close = levels[:, 1:-1:2] + np.array([-1, 1])[:, None, None] * constants.CLOSE / n
    heights = yield from _along(space, peak, columns[:, None], np.hstack([levels, *close]))
    line, (before, after) = heights[:, :n], np.hsplit(heights[:, n:], 2)
    left, middle, right = line[:, :-2], line[:, 1:-1], line[:, 2:]
    with np.errstate(invalid="ignore"):
        rounding, rises = 1e-6 + 1e-10 * np.abs(middle), middle - np.maximum(left, right)
        maxima = (rises > rounding) & np.isfinite(rises)
        least = (rounding + constants.RIPPLE * np.abs(right - left))[:, ::2]
        turns = np.maximum(
            middle[:, ::2] - np.maximum(before, after), np.minimum(before, after) - middle[:, ::2]
        )
        extrema = (turns > least) & np.isfinite(turns)
    return columns[maxima.sum(axis=1) + extrema.sum(axis=1) >= constants.BUMPS]  # type: ignore[no-any-return]


def measure(space: Space, peak: Vector, column: int, rng: np.random.Generator, free: Indices) -> Calls[Rough]:
    """Describe a bumpy coordinate, for trials that move the `free` ones.

    The table is empty if the bumps are numerical noise, which has no size.
    """
    anchors = EDGES[:-1, None] + np.diff(EDGES)[:, None] * rng.random((EDGES.size - 1, constants.ANCHORS))
    levels = anchors[..., None] + np.where(anchors[..., None] < 0.5, 1, -1) * np.append(0.0, LAGS)
    heights = yield from _along(space, peak, column, levels)
    with np.errstate(invalid="ignore"):
        changes = np.nan_to_num(np.abs(heights[..., 1:] - heights[..., :1]), posinf=0.0).mean(axis=1)
    # Values are separate at the lag where ln L has changed by half as much as it does between far ones.
    halves = 0.5 * np.median(changes[:, -5:], axis=1)
    if np.median(changes[:, 0] >= halves) > 0.5:
        return no_rough(space.size)
    rising = np.maximum.accumulate(changes, axis=1)
    lags = np.log([np.interp(half, each, LAGS) if half else LAGS[0] for half, each in zip(halves, rising)])
    lags = np.median([np.append(lags[0], lags[:-1]), lags, np.append(lags[1:], lags[-1])], axis=0)
    cells = np.diff(EDGES) / np.exp(lags)
    partners = np.isin(space.columns, free) & (yield from _partners(space, peak, column, rng))
    return Rough(
        np.array([column]),
        cells[None],
        partners[None],
        np.array([bounded_length(free.size, cells.sum() / 8, cells)]),
    )


def next_length(n_free: int, length: int, cells: Vector, high: float) -> int:
    """A long scan finds the highest peaks cheaply, but hides the others if a large share ends `high`."""
    factor = 0.5 if high > constants.CROWDED else 2 if high < constants.SPARSE else 1
    return bounded_length(n_free, factor * length, cells)


def bounded_length(n_free: int, length: float, cells: Vector) -> int:
    """Keep a scan short beside the cells, and near the cost of the climbs that go with it.

    A longer one would save few calls. With few data it would also favour chance fits to its partners' values
    over the true signal, which only a climb can tell apart.
    """
    longest = min(cells.sum() / 2, constants.SCAN_CLIMBS * forecast.climb_calls(n_free))
    return int(max(min(length, longest), constants.SHORTEST_SCAN))


def _partners(space: Space, peak: Vector, column: int, rng: np.random.Generator) -> Calls[np.ndarray]:
    """Find the coordinates, such as a phase, whose values the data prefer only while the signal is there."""
    n = constants.PARTNER_DRAWS
    origins = np.tile(peak, (2, n, 1))
    origins[1, :, column] = space.quantiles(column, rng.random(n))
    points = np.tile(origins, (space.size + 1, 1, 1, 1))
    points[space.columns, :, :, space.columns] = space.draw(n, rng).T[:, None]
    heights = (yield from _log_likelihood(space, points.reshape(-1, space.size))).reshape(
        space.size + 1, 2, n
    )
    with np.errstate(invalid="ignore"):
        present, absent = np.nan_to_num(heights[-1] - heights[:-1], posinf=0.0, neginf=0.0).mean(axis=2).T
    return (absent < constants.PARTNER_LOSS * present) & (space.columns != column)  # type: ignore[no-any-return]


def distinct(rough: Rough) -> Rough:
    """Of coordinates that are each other's partners, such as a period and an epoch, keep the roughest."""
    partners, cells = rough.partners[:, rough.columns], rough.cells.sum(axis=1)
    return take(rough, ~(partners & partners.T & (cells > cells[:, None])).any(axis=1))


def _levels(cells: Vector, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Draw prior probabilities so that narrow bumps are hit as often as wide ones, each row evenly."""
    middles, steps = (FINE_EDGES[1:] + FINE_EDGES[:-1]) / 2, np.diff(FINE_EDGES)
    densities = np.log(cells / cells.sum() / np.diff(EDGES))
    densities = np.exp(np.interp(middles, (EDGES[1:] + EDGES[:-1]) / 2, densities))
    shares = np.cumsum(np.append(0.0, (densities + constants.SCAN_PRIOR_SHARE) * steps))
    return np.interp((np.arange(shape[-1]) + rng.random(shape)) / shape[-1], shares / shares[-1], FINE_EDGES)


def forgotten(
    space: Space, rough: Rough, row: int, bases: Matrix, free: Indices, rng: np.random.Generator
) -> Calls[Sample]:
    """Redraw a rough coordinate and its partners in each base, and let the `free` ones settle."""
    column, cells, partners, _ = take(rough, row)
    points = np.where(partners, space.draw(len(bases), rng), bases)
    points[:, column] = space.quantiles(column, rng.permutation(_levels(cells, (len(bases),), rng)))
    sample = yield from space.evaluate(points)
    free, possible = np.setdiff1d(free, rough.columns), sample.log_posterior > -math.inf
    if free.size and possible.any():
        climbers = yield from optimiser.start(space, points[possible], sample.log_posterior[possible], free)
        settled = yield from optimiser.climb(space, climbers, iterations=constants.SETTLING_ITERATIONS)
        put(sample[:2], possible, settled.ends[:2])
    return sample


def scanned(
    space: Space, rough: Rough, row: int, points: Matrix, length: int, rng: np.random.Generator
) -> Calls[Sample]:
    """Return the best point of one scan through each of these."""
    (column, cells, _, _), best = take(rough, row), []
    for some in np.array_split(
        points, math.ceil(len(points) * length * space.size / constants.BATCH_NUMBERS)
    ):
        scans = np.repeat(some[:, None], length, axis=1)
        scans[..., column] = space.quantiles(column, _levels(cells, scans.shape[:2], rng))
        sample = yield from space.evaluate(scans.reshape(-1, space.size))
        # Stretching lowers the density near a bound, which would hide an alias at the shortest period.
        heights = (sample.log_posterior - space.standard(sample.points)[1]).reshape(-1, length)
        best.append(take(sample, heights.argmax(axis=1) + length * np.arange(len(some))))
    return stack(best)


def cell_widths(space: Space, rough: Rough, row: int, values: Vector) -> Vector:
    """Return the distance at which values of a rough coordinate near these are separate."""
    edges = space.quantiles(rough.columns[row], EDGES.clip(1e-9, 1 - 1e-9))
    return (np.diff(edges) / rough.cells[row])[np.searchsorted(edges[1:-1], values)]  # type: ignore[no-any-return]


def witnesses(space: Space, rough: Rough, row: int, peaks: Peaks, landings: Landings) -> Indices:
    """Count the trials that found each peak's value of a rough coordinate."""
    column, found = rough.columns[row], take(landings, landings.columns == rough.columns[row])
    found, values = take(found, np.argsort(found.values)), peaks.shapes.means[:, column]
    cells = cell_widths(space, rough, row, values)
    reach = np.clip(constants.SAME_VALUE * peaks.shapes.widths[:, column], 0.5 * cells, 3 * cells)
    counts = np.zeros(values.size, np.int64)
    for turn in (-1, 0, 1) if space.periodic[column] else (0,):
        ends = np.searchsorted(found.values, [values + turn - reach, values + turn + reach]).T
        lowest = peaks.log_posterior - constants.SAME_LANDING
        counts += [
            (found.log_posterior[first:last] > least).sum() for (first, last), least in zip(ends, lowest)
        ]
    return counts
