"""The unbounded coordinates in which `auto` works, and how it asks for the model's values.

They are the standard coordinates of the priors, except within a margin of each bound, which is stretched
to infinity. So a linear ridge stays straight, mass against a bound or in a pole there has an ordinary
peak, and no step can leave the prior. The density is that of the stretched coordinate, so it stays exact
where rounding moves the point that the model is given.
"""

import math
from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from niic.algorithms.auto import constants
from niic.compile.abi import lasting
from niic.compile.jit import compiled, inline
from niic.kernel.evaluate import thetas
from niic.priors.density import BELL, DENSITY, quantile
from niic.state import LOG_LIKELIHOOD, LOG_PRIOR, Indices, Matrix, Prior, Vector

lasting(Prior)

# A computation that yields points in the standard coordinates, and is sent the rows of their `Values`.
type Calls[T] = Generator[Matrix, Matrix, T]


class Sample(NamedTuple):
    points: Matrix
    log_posterior: Vector  # of the stretched coordinates, not normalised; -inf where the model gave NaN
    values: Matrix  # the rows of `Values`


@inline
def _to_standard(x: float, lower: float, upper: float, margin: float) -> tuple[float, float]:
    """Return the standard coordinate, and ln of its derivative."""
    depth = min(x - lower, upper - x) - margin
    if not depth < 0.0:
        return x, 0.0
    odds = math.exp(2.0 * depth / margin)
    gap = 2.0 * margin * odds / (1.0 + odds)
    return lower + gap if x - lower < upper - x else upper - gap, 2.0 * (
        depth / margin - math.log(0.5 + 0.5 * odds)
    )


@inline
def _stretched(x: float, lower: float, upper: float, margin: float) -> float:
    gap = max(min(x - lower, upper - x), 1e-300)
    if not gap < margin:
        return x
    depth = margin + 0.5 * margin * math.log(gap / (2.0 * margin - gap))
    return lower + depth if x - lower < upper - x else upper - depth


@compiled
def _fill_standard(
    limits: Matrix, periodic: Indices, points: Matrix, out: Matrix, log_slopes: Matrix
) -> None:
    """`log_slopes` has a column for each coordinate, or one for their sum."""
    each = log_slopes.shape[1] > 1
    for row in range(len(points)):
        for i in range(points.shape[1]):
            if periodic[i]:
                out[row, i] = points[row, i] - np.floor(points[row, i])
            else:
                out[row, i], log_slope = _to_standard(
                    points[row, i], limits[0, i], limits[1, i], limits[2, i]
                )
                log_slopes[row, i * each] += log_slope


@compiled
def _fill_shifts(limits: Matrix, periodic: Indices, origins: Matrix, offsets: Matrix) -> None:
    for row in range(len(origins)):
        for i in range(origins.shape[1]):
            lower, upper, margin = limits[0, i], limits[1, i], limits[2, i]
            x, log_slope = _to_standard(origins[row, i], lower, upper, margin)
            slope = math.exp(log_slope)
            for k in range(offsets.shape[1]):
                step = offsets[row, k, i] * slope
                gap = upper - x if step > 0.0 else x - lower
                if periodic[i] or step == 0.0 or gap == 0.0:
                    offsets[row, k, i] += origins[row, i]
                    continue
                if abs(step) > 0.7 * gap:
                    step = math.copysign(gap * (0.9 - 0.04 / (abs(step) / gap - 0.5)), step)
                offsets[row, k, i] = _stretched(x + step, lower, upper, margin)


@compiled
def _fill_quantiles(prior: Prior, columns: Indices, levels: Vector) -> None:
    for k in range(levels.size):
        levels[k] = quantile(prior, columns[k], levels[k])


class Space:
    def __init__(self, prior: Prior) -> None:
        self.prior, self.size, self.periodic = prior, prior.lower.size, prior.periodic
        self.normal = prior.kind[:, DENSITY] == BELL
        self.columns = np.arange(self.size)
        low, left, middle, right, high = self._standard(
            self.columns, np.c_[[5e-4, 0.16, 0.5, 0.84, 1 - 5e-4]]
        )
        self.limits = np.array([prior.lower, prior.upper, constants.MARGIN * (high - low)])
        self.centre, self.spread = middle, (right - left) / 2  # of a Gaussian that resembles the prior

    def part(self, columns: Indices) -> Space:
        """Return the space of only these coordinates."""
        return Space(self.prior.part(columns))

    def thetas(self, points: Matrix) -> Matrix:
        return thetas(self.prior, self.standard(points)[0])

    def quantiles(self, columns: Indices | int, levels: np.ndarray) -> np.ndarray:
        """Return the values of these coordinates at these prior probabilities, which are broadcast."""
        return self.stretch(self._standard(columns, levels), columns)

    def draw(self, n: int, rng: np.random.Generator) -> Matrix:
        return self.quantiles(self.columns, rng.random((n, self.size)))

    def stretch(self, standard: np.ndarray, columns: Indices | int) -> np.ndarray:
        lower, upper, margin = self.limits[:, columns]
        gap = np.clip(np.minimum(standard - lower, upper - standard), 1e-300, margin)
        extra = margin - gap + 0.5 * margin * np.log(gap / (2 * margin - gap))
        sign = np.where(standard - lower < upper - standard, 1, -1) * (1 - self.periodic[columns])
        return standard + sign * extra  # type: ignore[no-any-return]

    def standard(self, points: Matrix) -> tuple[Matrix, Vector]:
        """Return the standard coordinates, and ln of the Jacobian of the map to them."""
        out, log_jacobians = np.empty(points.shape), np.zeros((len(points), 1))
        _fill_standard(self.limits, self.periodic, np.ascontiguousarray(points), out, log_jacobians)
        return out, log_jacobians[:, 0]

    def slopes(self, points: Matrix) -> Matrix:
        """Return the derivative of each standard coordinate, which is 1 outside the margins."""
        out, log_slopes = np.empty(points.shape), np.zeros(points.shape)
        _fill_standard(self.limits, self.periodic, np.ascontiguousarray(points), out, log_slopes)
        return np.exp(np.maximum(log_slopes, -300.0))

    def shifted(self, origins: Matrix, offsets: Matrix) -> Matrix:
        """Move each origin by several offsets, shape (n, any, n_free), straight in the standard coordinates.

        A move beyond 70% of the way to a bound slows down smoothly, and never goes beyond 90%.
        """
        points = np.array(offsets, order="C")
        _fill_shifts(self.limits, self.periodic, np.ascontiguousarray(origins), points)
        return points

    def log_prior(self, points: Matrix) -> Vector:
        """Return ln of the density of `draw`, but for a constant."""
        standard, log_jacobians = self.standard(points)
        return log_jacobians - 0.5 * (standard * standard) @ self.normal  # type: ignore[no-any-return]

    def offsets(self, points: np.ndarray, origin: np.ndarray) -> np.ndarray:
        """Return points - origin, the shorter way round each circle."""
        offsets = points - origin
        return offsets - self.periodic * np.rint(offsets) if self.periodic.any() else offsets

    def wrap(self, points: Matrix) -> Matrix:
        return points - self.periodic * np.floor(points) if self.periodic.any() else points

    def evaluate(self, points: Matrix) -> Calls[Sample]:
        """Ask for the model's values. A point that starts with NaN is impossible, and costs no call."""
        standard, log_jacobians = self.standard(points)
        values = yield standard
        log_posterior = values[:, LOG_LIKELIHOOD] + values[:, LOG_PRIOR] + log_jacobians
        return Sample(points, np.fmax(log_posterior, -math.inf), values)

    def log_posterior(self, points: np.ndarray) -> Calls[np.ndarray]:
        """Ask for just that, at points of any shape (..., n_free)."""
        sample = yield from self.evaluate(points.reshape(-1, self.size))
        return sample.log_posterior.reshape(points.shape[:-1])

    def _standard(self, columns: Indices | int, levels: np.ndarray) -> np.ndarray:
        which, levels = (
            np.array(each, order="C") for each in np.broadcast_arrays(columns, levels.clip(1e-16, 1 - 1e-16))
        )
        _fill_quantiles(self.prior, which.ravel(), levels.ravel())
        return levels


class Tempered(Space):
    """The same coordinates, with the likelihood and any factor of the prior raised to a power."""

    def __init__(self, prior: Prior, beta: float) -> None:
        super().__init__(prior)
        self.beta = beta

    def evaluate(self, points: Matrix) -> Calls[Sample]:
        sample = yield from super().evaluate(points)
        tempered = self.beta * sample.log_posterior + (1 - self.beta) * self.log_prior(points)
        return sample._replace(log_posterior=np.fmax(tempered, -math.inf))


def block_order(points: Matrix, blocks: Indices) -> Indices:
    """Return the columns that put each point's exchangeable blocks in order of their first members."""
    columns = np.tile(np.arange(points.shape[1]), (len(points), 1))
    if len(blocks):
        columns[:, blocks] = blocks[np.argsort(points[:, blocks[:, 0]], axis=1)]
    return columns


def in_order(points: Matrix, blocks: Indices) -> Matrix:
    return np.take_along_axis(points, block_order(points, blocks), axis=1) if len(blocks) else points
