"""The error of a statistic, from the scatter between stretches of independent chains."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

STRETCHES = 8


class Estimate(NamedTuple):
    value: float
    error: float


UNKNOWN = Estimate(math.nan, math.inf)


def stretch_sums(series: np.ndarray) -> np.ndarray:
    """Sum (chains, n, ...) over consecutive stretches, giving (chains, at most STRETCHES, ...)."""
    n = series.shape[1]
    return np.add.reduceat(series, np.unique(np.arange(STRETCHES) * n // STRETCHES), axis=1)


def jackknife(sums: np.ndarray, statistic: Callable[[np.ndarray], np.ndarray]) -> Estimate:
    """Return a statistic of the total of `sums`, shape (chains, stretches, ...), with its error.

    Leaving out stretches gives a steady error. Leaving out whole chains also sees what is slower than a
    stretch. The larger is taken.
    """
    total = sums.sum(axis=(0, 1))
    errors = []
    with np.errstate(divide="ignore", invalid="ignore"):
        value = float(statistic(total[None])[0])
        for parts in (sums.reshape(-1, *total.shape), sums.sum(axis=1)):
            if len(parts) > 1:
                errors.append(float(np.sqrt((len(parts) - 1) * statistic(total - parts).var())))
    return Estimate(value, max(errors)) if errors and math.isfinite(value + sum(errors)) else UNKNOWN
