"""The peaks found so far, each with its Laplace approximation and the number of times that it was found."""

import math
import zlib
from typing import NamedTuple

import numpy as np

from niic.algorithms.auto import constants
from niic.algorithms.auto.optimiser import Climbers
from niic.algorithms.auto.records import put, stack, take
from niic.algorithms.auto.space import Space, block_order, in_order
from niic.kernel.gaussians import Gaussians, densities, gaussians, highest, plain_mixture
from niic.state import Indices, Matrix, Vector


class Peaks(NamedTuple):
    shapes: Gaussians  # with exchangeable blocks in order
    log_posterior: Vector
    discoveries: Indices  # by independent climbs
    mode: Indices  # the same number for peaks with no deep valley between them
    orbit: Indices  # likewise, and also for those that a symmetry maps onto each other
    step: Indices  # of the run, at which each was found
    given: np.ndarray  # True where the user's start led to it

    @property
    def log_masses(self) -> Vector:
        return self.log_posterior + self.shapes.log_volumes

    @property
    def best(self) -> float:
        return float(self.log_posterior.max(initial=-math.inf))

    def shares(self, log_evidence: float = -math.inf) -> Vector:
        """Return each peak's share of the posterior, which may hold more than its peaks do."""
        return np.exp(self.log_masses - max(np.logaddexp.reduce(self.log_masses), log_evidence))

    def witnesses(self) -> Indices:
        """Return the discoveries of each peak or of its images."""
        _, orbits = np.unique(self.orbit, return_inverse=True)
        return np.bincount(orbits, self.discoveries)[orbits].astype(np.int64)

    def climbers(self) -> Climbers:
        return Climbers(self.shapes.means, self.log_posterior, self.shapes.roots)


def of_climbers(climbers: Climbers, blocks: Indices, step: int = 0) -> Peaks:
    points, log_posterior, axes = climbers
    columns, n = block_order(points, blocks), len(points)
    roots = np.array(np.linalg.qr(np.take_along_axis(axes, columns[:, None], axis=2), mode="r"))
    # An axis cannot be told from zero below the rounding of its coordinate.
    diagonal = np.arange(points.shape[1])
    roots[:, diagonal, diagonal] += np.copysign(1e-17, roots[:, diagonal, diagonal])
    shapes = gaussians(np.take_along_axis(points, columns, axis=1), roots)
    names = np.array([zlib.crc32(point.tobytes()) for point in points], np.int64) + (step << 32)
    return Peaks(
        shapes, log_posterior, np.zeros(n, np.int64), names, names.copy(), np.full(n, step), np.zeros(n, bool)
    )


def none(n_free: int) -> Peaks:
    nobody = Climbers(np.zeros((0, n_free)), np.zeros(0), np.zeros((0, n_free, n_free)))
    return of_climbers(nobody, np.zeros((0, 1), np.int64))


def bulk_floor(n_free: int) -> float:
    """Return how far ln posterior falls within a peak's own bulk."""
    return -0.5 * constants.SAME_PEAK * max(n_free, 4)


def recognise(space: Space, peaks: Peaks, blocks: Indices, points: Matrix, log_posterior: Vector) -> Indices:
    """Return the peak that each point is on, or -1. It must be near, and as high as the peak predicts."""
    level, floor = np.zeros(peaks.log_posterior.size), bulk_floor(space.size)
    nearest, fall = highest(peaks.shapes, level, space.periodic, in_order(points, blocks), floor)
    rise = log_posterior - np.append(peaks.log_posterior, 0.0)[nearest]
    return np.where((rise < constants.SAME_HEIGHT) & (rise > fall - constants.SAME_HEIGHT), nearest, -1)


def add(space: Space, peaks: Peaks, found: Peaks) -> Peaks:
    """Enter those of `found` that are new, and count the others as found again."""
    no_blocks, points, heights = np.zeros((0, 1), np.int64), found.shapes.means, found.log_posterior
    places = recognise(space, peaks, no_blocks, points, heights)
    new: list[int] = []
    for k in np.argsort(-heights):
        if places[k] < 0:
            waiting = np.flatnonzero(places < 0)
            same = recognise(space, take(found, [k]), no_blocks, points[waiting], heights[waiting]) == 0
            places[waiting[same]] = places[k] = peaks.log_posterior.size + len(new)
            new.append(int(k))
    peaks = stack([peaks, take(found._replace(discoveries=0 * found.discoveries), np.array(new, np.int64))])
    np.add.at(peaks.discoveries, places, found.discoveries)
    # What a found peak shares with known ones, the peak that it turned out to be shares too.
    for known, labels in ((peaks.mode, found.mode), (peaks.orbit, found.orbit)):
        rows = np.flatnonzero(np.isin(labels, known) & (labels != known[places]))
        known[:] = joined(np.append(known, labels), places[rows], known.size + rows)[: known.size]
    # An earlier climb may have stopped short of the top, or on its way along a ridge.
    higher = np.flatnonzero(heights > peaks.log_posterior[places] + 0.1)
    put((peaks.shapes, peaks.log_posterior), places[higher], (take(found.shapes, higher), heights[higher]))
    return peaks


def marginals(peaks: Peaks, columns: Indices, log_evidence: float = -math.inf) -> Peaks:
    """Return the peaks in some coordinates, a row of which is given for each. Their masses become shares."""
    means = np.take_along_axis(peaks.shapes.means, columns, axis=1)
    axes = np.take_along_axis(peaks.shapes.roots, columns[:, None], axis=2)
    found = of_climbers(Climbers(means, peaks.log_posterior, axes), columns[:0])
    return found._replace(
        log_posterior=np.log(peaks.shares(log_evidence) + 1e-300) - found.shapes.log_volumes
    )


def leaders(space: Space, peaks: Peaks) -> Indices:
    """Return for each peak the heaviest one in whose bulk it lies, which may be itself."""
    found, floor = np.full(peaks.log_posterior.size, -1), bulk_floor(space.size)
    for k in np.argsort(-peaks.log_masses).tolist():
        if found[k] < 0:
            rows = np.flatnonzero(found < 0)
            near = highest(
                take(peaks.shapes, [k]), np.zeros(1), space.periodic, peaks.shapes.means[rows], floor
            )
            found[rows[near[0] == 0]] = found[k] = k
    return found


def merged(space: Space, peaks: Peaks) -> Peaks:
    """Give the mass of each peak to its leader."""
    rows, numbers = np.unique(leaders(space, peaks), return_inverse=True)
    kept, masses = take(peaks, rows), np.bincount(numbers, peaks.shares()) + 1e-300
    return kept._replace(log_posterior=np.log(masses) - kept.shapes.log_volumes, mode=rows, orbit=rows)


def joined(labels: Indices, first: Indices, second: Indices) -> Indices:
    """Give the members of each pair, and all that share a label with either, one label."""
    labels = labels.copy()
    for one, other in zip(first, second):
        if labels[one] != labels[other]:
            labels[labels == labels[other]] = labels[one]
    return labels


def alike(space: Space, log_volumes: Vector, others: Vector) -> np.ndarray:
    """Say whether peaks are so near in size that finding one says something about finding the other."""
    return np.abs(log_volumes - others) < constants.LIKE_VOLUME * (1 + space.size / 10)


def connected(space: Space, peaks: Peaks, draws: Matrix) -> Peaks:
    """Join peaks that many draws lie between, such as the places where climbs stop on one ridge."""
    if peaks.log_posterior.size < 2:
        return peaks
    count, mixture = (
        peaks.log_posterior.size,
        plain_mixture(peaks.shapes, peaks.log_masses - peaks.log_masses.max()),
    )
    draws = draws[-8 * constants.WALKERS :]
    uniforms = np.random.default_rng(0).random((2, len(draws)))
    labels = np.sort([densities(mixture, space.periodic, draws, each)[1] for each in uniforms], axis=0)
    first, second = labels[:, labels[0] >= 0]
    pairs, shared = np.unique(first * count + second, return_counts=True)
    sizes, (one, other) = np.bincount(np.append(first, second), minlength=count) / 2, np.divmod(pairs, count)
    linked = shared > 2 + constants.OVERLAP * np.minimum(sizes[one], sizes[other])
    same = linked & alike(space, peaks.shapes.log_volumes[one], peaks.shapes.log_volumes[other])
    return peaks._replace(
        mode=joined(peaks.mode, one[linked], other[linked]), orbit=joined(peaks.orbit, one[same], other[same])
    )


def pruned(peaks: Peaks) -> Peaks:
    """Drop the peaks that can never matter. The highest stays, since it shows how well the search sees."""
    masses = peaks.log_masses
    order = np.argsort(-masses)
    most = constants.PEAK_NUMBERS // peaks.shapes.means.shape[1] ** 2
    keep = order[masses[order] > masses.max() - constants.NEGLIGIBLE_PEAK][: min(most, constants.MOST_PEAKS)]
    return take(peaks, np.union1d(keep, peaks.log_posterior.argmax()))
