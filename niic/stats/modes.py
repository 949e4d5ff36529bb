"""The separate modes of a posterior, found from its draws, and what each weighs.

The draws are cut in the valleys of one parameter, and each part is examined again in every parameter.
"""

import itertools
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from niic.state import Indices, Matrix, Vector
from niic.stats.jackknife import Estimate, jackknife, stretch_sums
from niic.stats.labels import Period, fullest_direction
from niic.stats.valleys import FEWEST, barriers, place, valleys

MOST_DRAWS = 10_000  # examined; more would be so correlated that their clumps passed for peaks
OBLIQUE_DEPTH = 1.0  # in ln density; a shallower cut along no parameter would slice a rippled plain in strips
MOST_AXES = 5  # principal axes tried at each end, the longest and the shortest


class Cut(NamedTuple):
    """A division of the draws along one direction."""

    direction: Vector
    origin: Vector  # angles are taken within half a turn of it
    places: Vector
    parts: list[Cut | int]  # each is cut again, or is the mode of this number

    def side(self, x: Matrix, turns: Vector) -> Indices:
        return self.places.searchsorted(_centred(x, self.origin, turns) @ self.direction)


class Modes:
    """The modes among `points`, shape (n, parameters), numbered from the heaviest."""

    def __init__(self, points: Matrix, log_posterior: Vector, periods: Sequence[Period]) -> None:
        self._used = np.flatnonzero(np.isfinite(points).all(axis=0) & (points != points[:1]).any(axis=0))
        columns = points[:, self._used].T
        whole = (columns == columns.round()).all(axis=1)
        self._turns = np.array([period[1] - period[0] if period else 0.0 for period in periods])[self._used]
        self._logs = np.array([spans_decades(column) for column in columns], dtype=bool)
        self._logs &= ~whole & (self._turns == 0)

        # A repeated value would pass for a peak, so it counts once; whole numbers are spread out instead.
        moved = np.flatnonzero(np.append(True, (points[1:] != points[:-1]).any(axis=1)))
        rows = moved[:: -(-moved.size // MOST_DRAWS)]
        x = self._coordinates(points[rows])
        log_density = log_posterior[rows] + x[:, self._logs].sum(axis=1)
        x[:, whole] += np.random.default_rng(0).uniform(-0.5, 0.5, (len(x), whole.sum()))
        for i in np.flatnonzero((np.diff(np.sort(x.T)) == 0).any(axis=1)):
            distinct = np.unique(x[:, i], return_index=True)[1]
            x, log_density = x[distinct], log_density[distinct]

        self._x, self._log_density, self._points = x, log_density, points

    def peaks(self, points: Matrix) -> dict[int, Indices]:
        """Return, for each parameter whose own distribution has several peaks, the peak of each point."""
        origin, found = _origin(self._x, self._turns), {}
        known, asked = (_centred(x, origin, self._turns).T for x in (self._x, self._coordinates(points)))
        for i, values, others in zip(self._used.tolist(), known, asked):
            ordered = np.unique(values)
            if places := [place(valley, ordered) for valley in valleys(ordered)]:
                found[i] = np.searchsorted(places, others)
        return found

    @property
    def count(self) -> int:
        return self._ranks.size

    def label(self, points: Matrix) -> Indices:
        """Return the number of the mode in which each point lies."""
        return self._ranks[self._part(points)]

    @cached_property
    def _root(self) -> Cut | int:
        return self._divide(self._x, self._log_density, itertools.count())

    @cached_property
    def _ranks(self) -> Indices:
        return np.argsort(np.argsort(-np.bincount(self._part(self._points)), kind="stable"))

    def _part(self, points: Matrix) -> Indices:
        x, labels = self._coordinates(points), np.empty(len(points), dtype=np.int64)
        pending = [(self._root, np.arange(len(x)))]
        while pending:
            cut, rows = pending.pop()
            if isinstance(cut, Cut):
                side = cut.side(x[rows], self._turns)
                pending += [(part, rows[side == k]) for k, part in enumerate(cut.parts)]
            else:
                labels[rows] = cut
        return labels

    def _coordinates(self, points: Matrix) -> Matrix:
        x = points[:, self._used].astype(float)
        x[:, self._logs] = np.log(x[:, self._logs].clip(np.finfo(float).tiny))
        return x

    def _divide(self, x: Matrix, log_density: Vector, numbers: Iterator[int]) -> Cut | int:
        if len(x) > 2 * FEWEST + 1 and x.size:
            origin = _origin(x, self._turns)
            centred = _centred(x, origin, self._turns)
            for directions, least in _directions(centred):
                # The deepest valleys go first, since a shallow one leaves some draws on the wrong side.
                found = [_barriers(values, log_density) for values in directions @ centred.T]
                best = max(range(len(found)), key=lambda i: max(found[i], default=(0.0, 0.0)))
                if found[best] and max(found[best])[0] > least:
                    places = [at for depth, at in found[best] if depth >= max(found[best])[0] / 2]
                    cut = Cut(directions[best], origin, np.array(places), [])
                    side = cut.side(x, self._turns)
                    cut.parts.extend(
                        self._divide(x[side == k], log_density[side == k], numbers)
                        for k in range(len(places) + 1)
                    )
                    return cut
        return next(numbers)


def spans_decades(values: Vector) -> bool:
    """Say whether draws are positive, and many lie a decade from their median, so that logarithms suit."""
    if not values.size or not values.min() > 0:
        return False
    low, median, high = np.quantile(values, [0.16, 0.5, 0.975])
    return bool(high > 10 * median or low < median / 10)


def _origin(x: Matrix, turns: Vector) -> Vector:
    """Return a point among the draws, but for each angle the direction opposite its emptiest stretch."""
    origin = x[0].copy()
    for i in np.flatnonzero(turns):
        origin[i] = fullest_direction(x[:, i], (0.0, turns[i]))
    return origin


def _centred(x: Matrix, origin: Vector, turns: Vector) -> Matrix:
    centred, angles = x - origin, turns > 0
    centred[:, angles] -= turns[angles] * np.round(centred[:, angles] / turns[angles])
    return centred


def _directions(centred: Matrix) -> Iterator[tuple[Matrix, float]]:
    """Yield the parameters' axes, then the principal axes, for modes that overlap in each parameter.

    Each set comes with the depth that a valley along it must exceed.
    """
    count = centred.shape[1]
    yield np.eye(count), 0.0
    if 1 < count < len(centred) / 10:
        spans = np.ptp(centred, axis=0)
        scaled = centred / spans
        axes = np.linalg.eigh(np.corrcoef(scaled.T))[1].T / scaled.std(axis=0) / spans
        axes = axes if count <= 2 * MOST_AXES else np.vstack([axes[:MOST_AXES], axes[-MOST_AXES:]])
        yield axes, OBLIQUE_DEPTH


def _barriers(values: Vector, log_density: Vector) -> list[tuple[float, float]]:
    """Return the depth and the place of each valley that parts modes."""
    ordered = np.unique(values)
    if found := valleys(ordered):
        found = barriers(found, ordered, log_density[np.unique(values, return_index=True)[1]])
    return [(valley.depth, place(valley, ordered)) for valley in found]


def weight(inside: np.ndarray) -> Estimate:
    """Return the share of draws that lie in a mode, given flags of shape (chains, n)."""
    sums = stretch_sums(np.stack([inside, np.ones(inside.shape)], axis=-1))
    return jackknife(sums, lambda total: total[:, 0] / total[:, 1])
