"""Posteriors whose evidence and mode weights are known exactly."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import integrate, special, stats

from niic.priors.distributions import LogUniform

LOG_TWO_PI = math.log(2 * math.pi)


class Known(NamedTuple):
    log_likelihood: Callable[..., float]
    priors: dict[str, Any]
    data: Any
    log_evidence: float
    modes: Callable[[np.ndarray], np.ndarray] | None = None  # the mode, from 0, of each draw
    weights: tuple[float, ...] = ()


def box(n: int, low: float, high: float) -> dict[str, Any]:
    return {f"x{i}": (low, high) for i in range(n)}


def gaussian_mixture(theta, data):
    log_heights, means, whiteners = data
    top, total = -math.inf, 0.0
    for m in range(len(means)):
        squared = 0.0
        for i in range(theta.size):
            white = 0.0
            for j in range(theta.size):
                white += whiteners[m, i, j] * (theta[j] - means[m, j])
            squared += white * white
        term = log_heights[m] - 0.5 * squared
        total = total * math.exp(top - term) + 1.0 if term > top else total + math.exp(term - top)
        top = max(top, term)
    return top + math.log(total)


def mixture(weights, means, covariances, half_width):
    """Normalised Gaussians that lie well inside a box."""
    means, roots = np.array(means, dtype=float), np.linalg.cholesky(covariances)
    n = means.shape[1]
    log_heights = (
        np.log(weights) - np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(axis=1) - n / 2 * LOG_TWO_PI
    )

    def nearest(draws):
        return np.linalg.norm(draws[:, None] - means, axis=2).argmin(axis=1)

    data = (log_heights, means, np.ascontiguousarray(np.linalg.inv(roots)))
    evidence = -n * math.log(2 * half_width)
    return Known(gaussian_mixture, box(n, -half_width, half_width), data, evidence, nearest, tuple(weights))


def gaussian(n, narrowest):
    """A Gaussian whose principal widths run from `narrowest` to 1, turned at random."""
    rng = np.random.default_rng(n)
    axes = np.linalg.qr(rng.normal(size=(n, n)))[0] * np.geomspace(narrowest, 1, n)
    return mixture([1.0], [rng.uniform(-2, 2, n)], [axes @ axes.T], 10)


def two_gaussians():
    return mixture([0.25, 0.75], [[-5] * 10, [5] * 10], [np.eye(10)] * 2, 20)


def unequal_widths():
    widths = np.array([1.0, 0.4, 0.2])
    means = [[-4, -4, 0, 1], [4, 0, -3, -2], [-1, 5, 4, 3]]
    return mixture([0.5, 0.2, 0.3], means, np.eye(4) * widths[:, None, None] ** 2, 10)


def _shells(theta):
    rest = 0.0
    for i in range(1, theta.size):
        rest += theta[i] ** 2
    left = -0.5 * ((math.sqrt((theta[0] + 3.5) ** 2 + rest) - 2) / 0.1) ** 2
    right = -0.5 * ((math.sqrt((theta[0] - 3.5) ** 2 + rest) - 2) / 0.1) ** 2
    return max(left, right) + math.log1p(math.exp(-abs(left - right)))


def shells(n):
    area = 2 * math.pi ** (n / 2) / math.gamma(n / 2)
    one = area * integrate.quad(lambda r: r ** (n - 1) * math.exp(-0.5 * ((r - 2) / 0.1) ** 2), 1, 3)[0]
    return Known(
        _shells, box(n, -7, 7), None, math.log(2 * one / 14**n), lambda x: 1 * (x[:, 0] > 0), (0.5, 0.5)
    )


def _eggbox(theta):
    return (2 + math.cos(theta[0] / 2) * math.cos(theta[1] / 2)) ** 5


def eggbox():
    side = 10 * math.pi
    wave = np.cos((np.arange(2000) + 0.5) * side / 4000)
    heights = (2 + np.outer(wave, wave)) ** 5
    cells = np.rint((np.arange(2000) + 0.5) / 400).astype(int)
    weights = np.bincount((6 * cells[:, None] + cells).ravel(), special.softmax(heights).ravel())

    def cell(draws):
        return np.rint(draws / (2 * math.pi)).astype(int) @ [6, 1]

    evidence = special.logsumexp(heights) - math.log(heights.size)
    return Known(_eggbox, box(2, 0, side), None, evidence, cell, tuple(weights))


def _funnel(theta):
    total = -0.5 * (theta[0] / 3) ** 2 - math.log(3)
    for i in range(1, theta.size):
        total -= 0.5 * (theta[i] ** 2 * math.exp(-theta[0]) + theta[0])
    return total - theta.size / 2 * LOG_TWO_PI


def funnel(n):
    def inside(v):
        return stats.norm.pdf(v, scale=3) * math.erf(100 * math.exp(-v / 2) / math.sqrt(2)) ** (n - 1)

    evidence = math.log(integrate.quad(inside, -10, 10)[0] / 20) - (n - 1) * math.log(200)
    priors = box(n, -100, 100) | {"x0": (-10, 10)}
    neck = integrate.quad(inside, -10, -4)[0] / integrate.quad(inside, -10, 10)[0]
    return Known(_funnel, priors, None, evidence, lambda x: 1 * (x[:, 0] > -4), (neck, 1 - neck))


def _bananas(theta):
    total = 0.0
    for i in range(0, theta.size, 2):
        total -= (
            0.5 * (theta[i] ** 2 + ((theta[i + 1] - theta[i] ** 2) / 0.1) ** 2) + LOG_TWO_PI + math.log(0.1)
        )
    return total


def bananas(n):
    return Known(_bananas, box(n, -40, 40), None, -n * math.log(80))


def _cauchy(theta):
    total = 0.0
    for x in theta:
        total -= math.log(math.pi * (1 + x * x))
    return total


def heavy_tails(n):
    return Known(_cauchy, box(n, -100, 100), None, n * math.log(2 * math.atan(100) / math.pi / 200))


def _slope(theta):
    return -30.0 * theta.sum()


def against_bounds(n):
    return Known(_slope, box(n, 0, 1), None, n * math.log(-math.expm1(-30) / 30))


def _steps(theta):
    return -3.0 * math.floor(2 * np.abs(theta).max())


def steps(n):
    rings = np.arange(20)
    evidence = math.log(np.sum(np.exp(-3.0 * rings) * ((rings + 1.0) ** n - rings**n)) / 20**n)
    return Known(_steps, box(n, -10, 10), None, evidence)


def _holes(theta):
    squared = (theta * theta).sum()
    return -math.inf if squared < 2 or theta[0] * theta[1] < 0 else -0.5 * (squared + theta.size * LOG_TWO_PI)


def holes(n):
    evidence = math.log(stats.chi2.sf(2, n) / 2) - n * math.log(20)
    return Known(_holes, box(n, -10, 10), None, evidence, lambda x: 1 * (x[:, 0] > 0), (0.5, 0.5))


def _line(theta, data):
    x, y = data
    squared = 0.0
    for i in range(x.size):
        squared += (y[i] - theta[0] * x[i] - theta[1]) ** 2
    return -0.5 * squared / theta[2] ** 2 - x.size * (math.log(theta[2]) + LOG_TWO_PI / 2)


def regression(table=None):
    """A straight line with unknown noise. The box is so wide that the line integrates out exactly."""

    if table is None:
        rng = np.random.default_rng(0)
        x = rng.uniform(0, 10, 1000)
        table = np.column_stack([x, 3.5 * x + 4 + rng.normal(0, 2, 1000)])
    x, y = table.T.copy()
    half, scatter = (x.size - 2) / 2, np.sum((y - np.polyval(np.polyfit(x, y, 1), x)) ** 2)
    integral = math.lgamma(half) - half * math.log(math.pi * scatter) - math.log(2 * x.size * x.std())
    priors = {"a": (-20, 20), "b": (-50, 50), "d": LogUniform(0.01, 30)}
    return Known(_line, priors, (x, y), integral - math.log(40 * 100 * math.log(3000)))


TARGETS: dict[str, Callable[[], Known]] = {
    "regression": regression,
    "gaussian-1": lambda: gaussian(1, 1),
    "gaussian-2": lambda: gaussian(2, 1e-4),
    "gaussian-10": lambda: gaussian(10, 1e-3),
    "gaussian-50": lambda: gaussian(50, 1e-2),
    "round-30": lambda: gaussian(30, 0.5),
    "two-gaussians-10": two_gaussians,
    "unequal-widths-4": unequal_widths,
    "shells-2": lambda: shells(2),
    "shells-10": lambda: shells(10),
    "eggbox-2": eggbox,
    "funnel-6": lambda: funnel(6),
    "bananas-4": lambda: bananas(4),
    "heavy-tails-5": lambda: heavy_tails(5),
    "against-bounds-10": lambda: against_bounds(10),
    "steps-4": lambda: steps(4),
    "holes-3": lambda: holes(3),
}
