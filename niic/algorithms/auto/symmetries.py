"""Symmetries that the user did not declare, found by the values of ln L alone.

Images of a peak are only suggestions of where to look, so a symmetry that is inexact or false does no harm.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from niic.algorithms.auto.space import Space
from niic.priors.prior_set import Priors
from niic.state import Indices, Matrix, Vector


class Maps(NamedTuple):
    """Each row takes theta to sign * theta[source] + shift."""

    source: Indices
    sign: Matrix
    shift: Matrix


def candidates(priors: Priors, theta: Vector, most: int) -> Maps:
    """Return up to so many exchanges, reflections and half turns, the likeliest first."""
    n, rows = theta.size, list[Changes]()
    for family in (_reflections(priors), _exchanges(priors, theta)):
        rows += itertools.islice(family, most // 2)
    source, sign, shift = (
        np.tile(np.arange(n), (len(rows), 1)),
        np.ones((len(rows), n)),
        np.zeros((len(rows), n)),
    )
    for k, changes in enumerate(rows):
        for i, change in changes.items():
            source[k, i], sign[k, i], shift[k, i] = change
    return Maps(source, sign, shift)


Changes = dict[int, tuple[int, float, float]]


def _reflections(priors: Priors) -> Iterator[Changes]:
    free, (lower, upper) = np.flatnonzero(priors.free).tolist(), priors.bounds.T
    negated = {i: (i, -1.0, 0.0) for i in free if lower[i] < 0 < upper[i] or priors.periods[i]}
    mirrored = {
        i: (i, -1.0, lower[i] + upper[i])
        for i in free
        if math.isfinite(upper[i] - lower[i]) and lower[i] != -upper[i]
    }
    # An angle may not have been declared periodic, so half a turn is tried on any range of a usual size.
    angles = [
        i
        for i in free
        if priors.periods[i] or np.isclose(upper[i] - lower[i], [2 * math.pi, 360], 1e-3).any()
    ]
    turned = {i: (i, 1.0, (upper[i] - lower[i]) / 2) for i in angles}
    yield negated
    yield from ({i: change} for kind in (turned, negated, mirrored) for i, change in kind.items())
    for one, other in ((turned, turned), (negated, turned), (negated, negated)):
        yield from (
            {i: one[i], j: other[j]} for i in one for j in other if i < j or (i > j and one is not other)
        )


def _exchanges(priors: Priors, theta: Vector) -> Iterator[Changes]:
    free, (lower, upper) = np.flatnonzero(priors.free), priors.bounds.T
    fits = (lower[:, None] <= theta) & (theta <= upper[:, None])
    with np.errstate(invalid="ignore"):
        ranges = np.abs(np.log(priors.ranges[:, None] / priors.ranges))
    possible, seen = fits & fits.T, set()
    alike = possible & (ranges < math.log(1.5))

    def layouts() -> Iterator[tuple[Indices, Indices]]:
        for length in range(1, free.size // 2 + 1):
            for stride in range(1, (free.size - 1) // max(length - 1, 1) + 1 if length > 1 else 2):
                for gap in range(1, stride) if stride > 1 else range(length, free.size):
                    for first in range(free.size - gap - stride * (length - 1)):
                        one = first + stride * np.arange(length)
                        yield free[one], free[one + gap]

    def matchings() -> Iterator[tuple[Indices, Indices]]:
        """Pair like priors in order across a cut, which suits blocks with a shared parameter among them."""
        for cut in range(1, free.size):
            pairs: dict[int, int] = {}
            for j in free[cut:]:
                if partners := [i for i in free[:cut] if alike[i, j] and i not in pairs]:
                    pairs[partners[0]] = j
            yield np.array(list(pairs), int), np.array(list(pairs.values()), int)

    for allowed, pairs in ((alike, matchings()), (alike, layouts()), (possible, layouts())):
        for one, other in itertools.islice(pairs, 20_000):
            if (
                one.size
                and allowed[one, other].all()
                and (key := (one.tobytes(), other.tobytes())) not in seen
            ):
                seen.add(key)
                yield {i: (j, 1.0, 0.0) for i, j in zip([*one, *other], [*other, *one])}


def images(space: Space, priors: Priors, maps: Maps, points: Matrix) -> Matrix:
    """Return the image of each point under the map in its row. One outside the prior starts with NaN."""
    theta = space.thetas(points)
    theta = maps.sign * np.take_along_axis(theta, maps.source, axis=1) + maps.shift
    lower, upper = priors.bounds.T
    with np.errstate(invalid="ignore"):
        theta = np.where((maps.sign > 0) & (maps.shift > 0) & (theta > upper), theta - (upper - lower), theta)
    return space.stretch(priors.coordinates(theta), space.columns)
