"""The compiled steps of fitting Gaussians to draws.

They avoid BLAS, whose sums change with its thread count, so that tuning gives the same bits everywhere.
"""

import math
from typing import NamedTuple

import numpy as np

from niic.compile.jit import compiled, inline
from niic.kernel.mixture import distance, four_rows, turn
from niic.state import Components, Indices, Matrix, Vector

BINS = 16
NEGLIGIBLE = 1e-3  # a smaller claim on a point is left out of a component's sums


class Cloud(NamedTuple):
    points: Matrix  # (n, n_free)
    novelty: Vector  # 1 over the number of times that each point is there
    worth: float  # independent draws for each point
    periodic: Indices
    widths: Vector  # the spread to assume where the points are too few to tell


class Fit(NamedTuple):
    parts: Components
    claims: Matrix  # (n_components, n), the chance that each component made each point
    sizes: Matrix  # (2, n_components): points claimed, and how many of them are distinct
    log_densities: Matrix  # (2, n): of the mixture, and of its term that claims the point most


def refine(cloud: Cloud, claims: Matrix, iterations: int) -> Fit:
    """Run expectation-maximisation from these claims, which it overwrites."""
    (count, n), n_free = claims.shape, cloud.points.shape[1]
    padded = -(-n_free // 4) * 4
    roots, whiteners = np.zeros((2, count, padded, padded))
    parts = Components(np.zeros((count, n_free)), roots, whiteners, np.zeros(count))
    fit = Fit(parts, claims, np.zeros((2, count)), np.zeros((2, n)))
    _refine(cloud, fit, iterations, np.zeros(padded), np.zeros(BINS))
    return fit


@compiled
def _refine(cloud: Cloud, fit: Fit, iterations: int, offset: Vector, bins: Vector) -> None:
    points, parts, claims = cloud.points, fit.parts, fit.claims
    count, n = claims.shape
    for _ in range(iterations):
        for m in range(count):
            size = distinct = 1e-300
            for k in range(n):
                if claims[m, k] > NEGLIGIBLE:
                    size += claims[m, k]
                    distinct += claims[m, k] * cloud.novelty[k]
            fit.sizes[0, m], fit.sizes[1, m] = size, distinct
            _centre(cloud, claims[m], size, parts.means[m], bins)
            _covariance(cloud, claims[m], size, distinct, parts.means[m], parts.roots[m], offset)
            parts.log_scales[m] = _factorise(parts.roots[m], parts.whiteners[m], points.shape[1])
            height = math.log(size / n) + parts.log_scales[m] - 0.5 * points.shape[1] * math.log(2 * math.pi)
            whitener, mean = parts.whiteners[m], parts.means[m]
            for k in range(n):
                claims[m, k] = height - 0.5 * distance(whitener, mean, cloud.periodic, points[k], offset)
        for k in range(n):
            top, total = -math.inf, 0.0
            for m in range(count):
                top = max(top, claims[m, k])
            for m in range(count):
                gap = claims[m, k] - top
                claims[m, k] = 1.0 if gap == 0.0 else math.exp(gap) if gap > -20.0 else 0.0
                total += claims[m, k]
            for m in range(count):
                claims[m, k] /= total
            fit.log_densities[0, k], fit.log_densities[1, k] = top + math.log(total), top


@inline
def _centre(cloud: Cloud, claims: Vector, size: float, mean: Vector, bins: Vector) -> None:
    for i in range(mean.size):
        guess, total = 0.0, 0.0
        if cloud.periodic[i]:
            # Cut the circle where that leaves the points closest together.
            for b in range(BINS):
                bins[b] = 0.0
            for k in range(claims.size):
                bins[int(cloud.points[k, i] * BINS) % BINS] += claims[k]
            least = math.inf
            for b in range(BINS):
                scatter = 0.0
                for other in range(BINS):
                    scatter += bins[other] * turn((other - b) / BINS, 1) ** 2
                if scatter < least:
                    least, guess = scatter, (b + 0.5) / BINS
        for k in range(claims.size):
            if claims[k] > NEGLIGIBLE:
                total += claims[k] * turn(cloud.points[k, i] - guess, cloud.periodic[i])
        mean[i] = guess + total / size


@inline
def _covariance(
    cloud: Cloud, claims: Vector, size: float, distinct: float, mean: Vector, lower: Matrix, offset: Vector
) -> None:
    n_free = mean.size
    for i in range(n_free):
        for j in range(i + 1):
            lower[i, j] = 0.0
    for k in range(claims.size):
        if claims[k] > NEGLIGIBLE:
            for i in range(n_free):
                offset[i] = turn(cloud.points[k, i] - mean[i], cloud.periodic[i])
                weighted = claims[k] * offset[i]
                for j in range(i + 1):
                    lower[i, j] += weighted * offset[j]
    # Both doubts fade exponentially. One that faded as 1 / n would swamp the thin side of a ridge.
    about_shape, about_size = max(math.exp(-distinct / n_free), 1e-13), math.exp(-distinct)
    scale = (1.0 - about_size) * (1.0 + 2.0 / (min(distinct, size * cloud.worth) + 1.0)) / size
    for i in range(n_free):
        for j in range(i):
            lower[i, j] *= scale * (1.0 - about_shape)
        resolution = 1e-16 * (abs(mean[i]) + 1e-100)
        lower[i, i] = lower[i, i] * scale + about_size * cloud.widths[i] ** 2 + resolution**2


@inline
def _factorise(root: Matrix, whitener: Matrix, n_free: int) -> float:
    """Replace a covariance by its Cholesky factor, invert that, and return minus ln of its determinant."""
    log_scale = 0.0
    for i in range(n_free):
        for j in range(i + 1):
            rest = root[i, j]
            for k in range(j):
                rest -= root[i, k] * root[j, k]
            root[i, j] = rest / root[j, j] if j < i else math.sqrt(max(rest, 1e-14 * root[i, i]))
        log_scale -= math.log(root[i, i])
        for j in range(i + 1):
            rest = 1.0 if j == i else 0.0
            for k in range(j, i):
                rest -= root[i, k] * whitener[k, j]
            whitener[i, j] = rest / root[i, i]
    return log_scale


def halves(cloud: Cloud, whole: Components) -> tuple[Matrix, float]:
    """Return claims, shape (2, n), that halve the cloud where two Gaussians promise most, and that promise.

    The cut is across one coordinate, which parts modes and bends, or around the mean, which parts scales.
    """
    n, n_free = cloud.points.shape
    claims, bins = np.zeros((2, n)), np.zeros((n, n_free + 1), np.int64)
    sums, work = np.zeros((n_free + 1, BINS, 2 * n_free + 1)), np.zeros((3, 2 * n_free + 4))
    stride = 1 + min(n * n_free**2 // 5_000_000, n // 400)  # a sample is enough to choose the cut
    return claims, stride * _cut(cloud, whole, stride, claims, bins, sums, work)


@compiled
def _cut(
    cloud: Cloud, whole: Components, stride: int, claims: Matrix, bins: Indices, sums: Matrix, work: Matrix
) -> float:
    n, n_free = cloud.points.shape
    offset, moments, sd, whitener = work[0], work[1], work[2], whole.whiteners[0]
    for i in range(n_free):
        for j in range(i + 1):
            sd[i] += whole.roots[0, i, j] ** 2
        sd[i] = math.sqrt(sd[i])
    for k in range(n):
        squared = distance(whitener, whole.means[0], cloud.periodic, cloud.points[k], offset)
        for key in range(n_free + 1):
            value = offset[key] / sd[key] if key < n_free else math.log(squared / n_free + 1e-9) + 1.0
            bins[k, key] = int(min(max(BINS * (0.5 + value / 5.0), 0.0), BINS - 1.0))
        if k % stride == 0:
            for i in range(0, n_free, 4):
                moments[i], moments[i + 1], moments[i + 2], moments[i + 3] = four_rows(whitener, i, offset)
            for i in range(n_free):
                moments[n_free + i] = moments[i] * moments[i]
            moments[2 * n_free] = 1.0
            for key in range(n_free + 1):
                into = sums[key, bins[k, key]]
                for i in range(into.size):
                    into[i] += moments[i]
    used = (n - 1) // stride + 1
    best, best_key, best_bin = -math.inf, 0, BINS
    for key in range(n_free + 1):
        below = sums[key]
        for b in range(1, BINS):
            for i in range(2 * n_free + 1):
                below[b, i] += below[b - 1, i]
        for b in range(BINS - 1):
            if 0.0 < below[b, 2 * n_free] < used:
                for i in range(2 * n_free + 1):
                    moments[i] = below[BINS - 1, i] - below[b, i]
                # Sides that overlap will share their points, so only part of the cost of naming one counts.
                gain = _score(below[b], used, n_free) + _score(moments, used, n_free)
                if gain > best:
                    best, best_key, best_bin = gain, key, b
    for k in range(n):
        claims[0 if bins[k, best_key] <= best_bin else 1, k] = 1.0
    return best


def _score(moments: Vector, n: int, n_free: int) -> float:
    size, volume = moments[2 * n_free], 1.0
    for i in range(n_free):
        scatter = max(moments[n_free + i] - moments[i] ** 2 / size, 0.0)
        volume = max(volume * (scatter + 2.0) / (size + 2.0), 1e-300)
    return size * (0.6 * math.log(size / n) - 0.5 * math.log(volume))
