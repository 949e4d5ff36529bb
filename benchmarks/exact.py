"""What a problem with an exact answer is, and the sums that such answers share."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import special

LN_2PI = math.log(2 * math.pi)


@dataclass
class Truth:
    log_z: float
    marginals: dict[str, tuple[np.ndarray, np.ndarray]]  # name -> points, and the CDF at them
    weights: np.ndarray | None = None  # of the modes that Problem.label numbers
    cuts: tuple[str, np.ndarray] | None = None  # or of the intervals between these values of one parameter
    error: float = 0.0  # of log_z


@dataclass
class Problem:
    source: str
    log_likelihood: Callable
    priors: dict[str, Any]
    truth: Callable[[], Truth]
    data: Any = None
    label: Callable[[np.ndarray], np.ndarray] | None = None  # draws -> the number of each one's mode
    view: Callable[[np.ndarray], np.ndarray] = np.asarray  # draws -> the columns that the marginals describe
    options: dict[str, Any] = field(default_factory=dict)  # further arguments of niic.sample


def box(n, low, high):
    return {f"x{i}": (low, high) for i in range(n)}


def cells(low, high, n):
    edges = np.linspace(low, high, n + 1)
    return edges, (edges[1:] + edges[:-1]) / 2


def cdf(edges, masses):
    return edges, np.append(0.0, np.cumsum(masses)) / masses.sum()


def empirical(values, weights):
    order = values.argsort()
    return values[order][::20], (np.cumsum(weights[order]) / weights.sum())[::20]


def normalised(log_terms):
    """Return the logarithm of the terms' mean, and their shares."""
    total = special.logsumexp(log_terms)
    return total - math.log(log_terms.size), np.exp(log_terms - total)


def peaks(name, edges, masses):
    """Return Truth's `weights` and `cuts` for the peaks of one marginal, cut at its minima."""
    dips = np.flatnonzero((masses[1:-1] < masses[:-2]) & (masses[1:-1] <= masses[2:])) + 1
    return {
        "weights": np.add.reduceat(masses, np.append(0, dips)) / masses.sum(),
        "cuts": (name, edges[dips]),
    }


def product(cdfs, grids):
    """The truth for ln L = a sum of one-dimensional log densities, under a box prior that the grids span."""
    tables = [f(x) for f, x in zip(cdfs, grids)]
    marginals = {f"x{i}": (x, (t - t[0]) / (t[-1] - t[0])) for i, (x, t) in enumerate(zip(grids, tables))}
    return sum(math.log((t[-1] - t[0]) / (x[-1] - x[0])) for x, t in zip(grids, tables)), marginals
