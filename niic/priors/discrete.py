"""From a discrete scipy.stats distribution to a table.

Each whole number owns the step of width 1 around it. The table holds a density that is flat on each
step, so it is read like any other, and theta is the rounded value.
"""

import math
import warnings
from typing import Any

import numpy as np

from niic.errors import InputError
from niic.priors import density as kernel
from niic.priors import tabulate

REACH = 100_000  # values on either side of the median; the table then takes at most 13 MB


def is_discrete(value: Any) -> bool:
    if isinstance(value, type) or not all(hasattr(value, method) for method in ("logpmf", "support")):
        return False
    # scipy's newer classes have logpmf whether they are discrete or not.
    return not hasattr(value, "icdf") or bool(np.any(value.logpmf(value.median()) > -math.inf))


class Discrete(tabulate.Tabulated):
    def __init__(self, value: Any) -> None:
        if getattr(value, "numargs", 0):
            raise InputError(f"lacks its shape. Write {value.name}({value.shapes}) with numbers.")
        self.lower, self.upper = tabulate.support(value, single=True)
        label = _label(value)
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            middle = np.floor(value.median())
            values = np.arange(max(np.floor(self.lower), middle - REACH), min(self.upper, middle + REACH) + 1)
            heights = np.fmax(value.logpmf(values), kernel.FLOOR)
        mass = np.exp(heights[values % 1 == 0]).sum()
        if not abs(mass - 1.0) < tabulate.TOLERANCE:
            raise InputError(
                f"is {label}, but the whole numbers within {REACH:,} of its median hold {mass:.7g} of its "
                "probability, not 1. Use an Integer, and put the probabilities in log_prior_factor."
            )
        first, last = np.flatnonzero(heights > kernel.FLOOR)[[0, -1]]
        values, heights = values[first : last + 1], heights[first : last + 1]
        self.table = np.hstack([_steps(values, heights), _steps(-values[::-1], heights[::-1])])
        self.constants = {kernel.LEAST: values[0], kernel.MOST: values[-1], kernel.COUNT: values.size + 1}
        self.description = {"distribution": label, "mean": f"{(values * np.exp(heights)).sum():.8g}"}


def _steps(values: np.ndarray, heights: np.ndarray) -> np.ndarray:
    edges = np.append(values - 0.5, values[-1] + 0.5)
    cumulative = np.logaddexp.accumulate(np.append(-math.inf, heights))
    return np.array([edges, np.append(heights, kernel.FLOOR), np.zeros(edges.size), cumulative])


def _label(value: Any) -> str:
    family = getattr(value, "dist", value)
    if hasattr(family, "xk"):
        return f"rv_discrete(values=({family.xk.tolist()}, {family.pk.tolist()}))"
    if family is value:
        return str(getattr(value, "name", value))
    given = [*map(str, value.args), *(f"{name}={number}" for name, number in value.kwds.items())]
    return f"{family.name}({', '.join(given)})"
