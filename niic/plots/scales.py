"""How a quantity is laid along an axis: in its logarithm or not, over what range, and in how many bins."""

import math
from typing import Any, NamedTuple

import numpy as np
from matplotlib.ticker import FixedLocator, LogFormatterSciNotation, MaxNLocator, NullLocator

from niic.plots.canvas import PlainDigits, length
from niic.state import Vector
from niic.stats.modes import Modes, spans_decades

TAIL = 4  # widths of the central 68% that are shown beyond it, at most; a Cauchy then keeps 96% in view
LIGHTEST = 0.005  # the weight of a peak that must be in view
FAR_APART = 30  # a ratio at which the lower peak would have to share the first bin with zero
MOST_BINS = 300  # more would be finer than the ink


class Scale(NamedTuple):
    log: bool
    limits: tuple[float, float]
    bins: int
    whole: bool = False  # the bins are centred on whole numbers

    def ticks(self, most: int = 4) -> Vector:
        """Return round values, clear of the next panel."""
        low, high = np.log10(self.limits) if self.log else self.limits
        for count in range(most, most + 5):
            steps = [1, 2, 3, 5, 10] if self.log else [1, 2, 5, 10]
            found = np.asarray(
                MaxNLocator(count, steps=steps, integer=self.log or self.whole).tick_values(low, high)
            )
            found = found[np.abs(found - (low + high) / 2) < 0.46 * (high - low)]
            if found.size > 2 - self.whole:
                break
        return 10**found if self.log else found

    def room(self) -> float:
        """Return the inches that the longest number on the axis takes."""
        numbers = PlainDigits().format_ticks(list(self.ticks()))
        return 0.07 * (4 if self.log else max(map(length, numbers), default=1))

    def mark(self, axis: Any, most: int = 4, every: int = 1) -> None:
        axis.set_major_locator(FixedLocator(list(self.ticks(most)[::every])))
        axis.set_major_formatter(LogFormatterSciNotation() if self.log else PlainDigits())
        axis.set_minor_locator(NullLocator())


def scale(samples: list[Vector], log: bool | None = None) -> Scale:
    """Return a scale that suits each of these samples of one quantity."""
    samples = [values[np.isfinite(values)] for values in samples]
    pooled = np.concatenate(samples)
    distinct = min(np.unique(values).size for values in samples)  # repeats tell nothing of the shape
    bins = int(np.clip(1.1 * distinct ** (1 / 3), 12, 45))
    whole = (pooled == pooled.round()).all() and np.abs(pooled).max() < 1e9
    if log is None:
        log = bool(not whole and pooled.min() > 0) and (
            any(map(spans_decades, samples)) or _far_apart(samples)
        )
    peaks = [peak for values in samples for peak in _peaks(np.log10(values) if log else values)]
    low, high = min(peak[0] for peak in peaks), max(peak[1] for peak in peaks)
    if whole and not log:  # each bin holds as many whole numbers as the next
        low, high = (low - 1, high + 1) if high == low else (low, high)
        low, size = math.floor(low) - 0.5, math.ceil((high - low + 1) / 60)
        count = math.ceil((high + 0.5 - low) / size)
        return Scale(False, (low, low + count * size), count, whole=True)
    if low == high:
        low, high = low - (abs(low) * 1e-3 or 1.0), high + (abs(low) * 1e-3 or 1.0)
    # Three bins span the central 68% of the narrowest peak, where there are several or the tails are long.
    narrowest = min(
        (width for _, _, width, weight in peaks if weight > 0.3 * max(p[3] for p in peaks) and width),
        default=math.inf,
    )
    fine = int(np.clip(3 * (high - low) / narrowest, bins, MOST_BINS))
    return Scale(log, (10**low, 10**high) if log else (low, high), fine)


def _far_apart(samples: list[Vector]) -> bool:
    """Say whether the runs, or the peaks of one, lie at values of quite different sizes."""
    ends = [peak[1] for values in samples for peak in _peaks(np.log(values))]
    return max(ends) - min(ends) > math.log(FAR_APART)


def _peaks(values: Vector) -> list[tuple[float, float, float, float]]:
    """Return the ends of the bulk, the width and the weight of each peak that matters."""
    column = values[:, None]
    labels = Modes(column, np.zeros(values.size), [None]).peaks(column).get(0, np.zeros(values.size, int))
    weights, found = np.bincount(labels) / values.size, []
    for k in np.flatnonzero(weights >= min(LIGHTEST, weights.max() / 10)):
        least, low, high, most = np.quantile(values[labels == k], [0.0005, 0.16, 0.84, 0.9995])
        reach = TAIL * (high - low) or math.inf
        least, most = max(least, low - reach), min(most, high + reach)
        found.append((least, most, high - low, weights[k]))
    pad = 0.04 * (max(peak[1] for peak in found) - min(peak[0] for peak in found))
    # One peak that ends at a bound is not padded, since an empty bin there would look like a fall.
    ends = (values.min(), values.max()) if len(found) == 1 else (-math.inf, math.inf)
    return [(max(peak[0] - pad, ends[0]), min(peak[1] + pad, ends[1]), peak[2], peak[3]) for peak in found]
