"""From a scipy.stats distribution to the table that `density` reads.

The table is built from the log density alone, since many of scipy's quantile functions are slow or
lose the tails. A few quantiles place the first knots, and then check the result.
"""

import math
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from niic.errors import InputError
from niic.priors import density as kernel
from niic.priors.density import FLOOR, unwarp, warp
from niic.state import Matrix, Vector

TOLERANCE = 1e-6  # of the log density, where it is near its peak
MOST_KNOTS = 400_000
LARGEST = 1e300
PROBABILITIES = np.array([0.001, 0.01, 0.1, 0.25, 0.4, 0.5, 0.6, 0.75, 0.9, 0.99, 0.999])


class Frozen(NamedTuple):
    """A distribution with its location and scale taken out, so that its bounds suffer no rounding."""

    family: str  # scipy's name, if it is one of scipy's own
    label: str
    logpdf: Callable[[Vector], Vector]
    ppf: Callable[[Vector], Vector]
    low: float
    high: float
    loc: float
    scale: float


def standardise(value: Any) -> Frozen:
    if hasattr(value, "icdf"):  # scipy's newer classes have no separate location and scale
        return Frozen("", str(value), value.logpdf, value.icdf, *support(value), 0.0, 1.0)
    import scipy.stats

    if isinstance(value, scipy.stats.rv_continuous):
        if value.numargs:
            raise InputError(f"lacks its shape. Write {value.name}({value.shapes}) with numbers.")
        value = value()
    support(value)
    names = [*(value.dist.shapes or "").replace(",", " ").split(), "loc", "scale"]
    given = {"loc": 0.0, "scale": 1.0, **dict(zip(names, value.args)), **value.kwds}
    arguments = {name: np.asarray(given[name], dtype=float).item() for name in names}
    own = type(getattr(scipy.stats, value.dist.name, None)) is type(value.dist)
    family = value.dist.name if own else ""
    listed = ", ".join(f"{name}={number!r}" for name, number in arguments.items())
    plain = value.dist(*[arguments[name] for name in names[:-2]])
    # scipy repeats this one density along the whole line.
    low, high = (-math.pi, math.pi) if family == "vonmises" else support(plain)
    label = f"{family or type(value.dist).__name__}({listed})"
    return Frozen(family, label, plain.logpdf, plain.ppf, low, high, arguments["loc"], arguments["scale"])


def support(distribution: Any, single: bool = False) -> tuple[float, float]:
    """Return the ends, which may be one and the same if `single`."""
    with np.errstate(all="ignore"):
        ends = np.array(distribution.support(), dtype=float).ravel()
    if ends.size != 2:
        raise InputError("is an array of distributions. Give each parameter an entry of its own.")
    if not (ends[0] < ends[1] or (single and ends[0] == ends[1])):
        raise InputError(
            "has arguments that scipy.stats rejects. Check its shape, and that scale is above 0."
        )
    return float(ends[0]), float(ends[1])


class Tabulated:
    """A distribution's bounds, its table, and its entries in `Prior.constants`."""

    def __init__(self, frozen: Frozen) -> None:
        # Far in the tails scipy overflows and says so; what it gives there counts as zero.
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            quantiles = np.asarray(frozen.ppf(PROBABILITIES), dtype=float)
            curve = _Curve(frozen, quantiles)
            t, g = _extend(*_refine(curve))
            table, log_mass = _integrate(t, g)
            curve.verify(table, log_mass)
            self.table = np.hstack([table, _integrate(-t[::-1], g[::-1])[0]])
        loc, scale = frozen.loc, frozen.scale
        self.lower, self.upper = loc + scale * frozen.low, loc + scale * frozen.high
        self.constants = {
            kernel.LOW: self.lower,
            kernel.HIGH: self.upper,
            kernel.CENTRE: loc + scale * curve.centre,
            kernel.SPREAD: scale * curve.spread,
            # Theta stays off the bounds, where a density, and often the likelihood too, is singular.
            kernel.LEAST: max(math.nextafter(self.lower + 1 / LARGEST, math.inf), -LARGEST),
            kernel.MOST: min(math.nextafter(self.upper - 1 / LARGEST, -math.inf), LARGEST),
            kernel.COUNT: t.size,
        }
        # A histogram or a class of the user's own has no arguments to tell it from another.
        marks = [f"{loc + scale * value:.8g}" for value in quantiles]
        self.description = {"distribution": frozen.label, **({} if frozen.family else {"quantiles": marks})}


class _Curve:
    """The log density g of the warped variable t."""

    def __init__(self, frozen: Frozen, quantiles: Vector) -> None:
        self.frozen = frozen
        low, high = frozen.low, frozen.high
        bounded = math.isfinite(low) or math.isfinite(high)
        self.centre = float(quantiles[5])
        self.spread = 1.0 if bounded else float(quantiles[7] - quantiles[3])
        self.frame = (low, high, self.centre, self.spread)
        # Past these points doubles are too coarse, and the density goes on as a power law.
        size = min(high - low, 1.0)
        gaps = [max(1e-11 * min(abs(end), size), 64 * math.ulp(end), 1e-290) for end in (low, high)]
        ends = [max(low + gaps[0], -1e290) if low > -math.inf else -1e290]
        ends += [min(high - gaps[1], 1e290) if high < math.inf else 1e290]
        self.first, self.last = warp(*self.frame, np.array(ends))[0]
        marks = warp(*self.frame, quantiles)[0]
        self.known = (marks > self.first) & (marks < self.last)
        self.marks = marks[self.known]
        if self.marks.size < 2 or not self.marks[0] < self.marks[-1]:
            raise self.refusal("its quantiles cannot be told apart in double precision")

    def at(self, t: Vector) -> tuple[Vector, Vector]:
        """Return the nearest points that are doubles before warping, and g there; NaN where unknown."""
        x = unwarp(*self.frame, t)
        t, stretch = warp(*self.frame, x)
        g = self._logpdf(x) - stretch
        return t, np.where(g < math.inf, np.maximum(g, FLOOR), math.nan)

    def _logpdf(self, x: Vector) -> Vector:
        try:
            return np.asarray(self.frozen.logpdf(x), dtype=float)
        except ArithmeticError:  # one extreme point spoils the whole array
            if x.size == 1:
                return np.array([math.nan])
            return np.concatenate([self._logpdf(half) for half in np.array_split(x, 2)])

    def verify(self, table: Matrix, log_mass: float) -> None:
        if not abs(log_mass) < 1e-4:
            raise self.refusal(f"its density integrates to {np.exp(log_mass):.6g}, not 1")
        cumulative = np.interp(self.marks, table[kernel.KNOT], np.exp(table[kernel.LOG_CUMULATIVE]))
        if not np.abs(cumulative - PROBABILITIES[self.known]).max() < 1e-3:
            raise self.refusal("its density and its quantiles disagree")

    def refusal(self, reason: str) -> InputError:
        return InputError(
            f"is {self.frozen.label}, which cannot be tabulated: {reason}. "
            "Use a Uniform, and put the density in log_prior_factor."
        )


def _refine(curve: _Curve) -> tuple[Vector, Vector]:
    """Halve every segment whose middle is off the straight line between its ends."""
    width = curve.marks[-1] - curve.marks[0]
    reach = width * np.geomspace(1e-3, max(2e3 / width, 1.0), 200)
    seeds = [curve.marks, np.linspace(curve.marks[0], curve.marks[-1], 2001)]
    seeds += [curve.marks[0] - reach, curve.marks[-1] + reach, [curve.first + 1.0, curve.last - 1.0]]
    t, g = _tidy(*curve.at(np.clip(np.concatenate(seeds), curve.first, curve.last)))
    if t.size < 2 or g.max() <= FLOOR:
        raise curve.refusal("it has no finite density")
    peak = np.median(np.interp(curve.marks, t, g))
    t, g = _trim(t, g, curve, peak)
    knots, heights = [t], [g]
    left, right = np.array([t[:-1], g[:-1]]), np.array([t[1:], g[1:]])
    while left.size and sum(map(len, knots)) < MOST_KNOTS:
        middle = np.array(curve.at(left[0] + 0.499 * (right[0] - left[0])))  # off-centre misses a pole at 0
        span = right[0] - left[0]
        error = np.abs(left[1] + (right[1] - left[1]) * (middle[0] - left[0]) / span - middle[1])
        depth = np.maximum(peak - np.maximum(left[1], right[1]), 0.0)
        allowed = np.minimum(TOLERANCE * (1.0 + (depth / 10.0) ** 2), TOLERANCE + 1e-5 * depth)
        # Jumps and poles are chased until they hold no mass to speak of, and rounding noise not far.
        finest = np.minimum(1e-4 * min(width, 10.0), 1e-10 * np.exp(-np.maximum(left[1], right[1])))
        split = (error > allowed) & (span > finest) & (left[0] < middle[0]) & (middle[0] < right[0])
        middle = middle[:, split]
        knots.append(middle[0])
        heights.append(middle[1])
        left, right = np.hstack([left[:, split], middle]), np.hstack([middle, right[:, split]])
    return _tidy(np.concatenate(knots), np.concatenate(heights))


def _tidy(t: Vector, g: Vector) -> tuple[Vector, Vector]:
    known = np.isfinite(t) & np.isfinite(g)
    t, order = np.unique(t[known], return_index=True)
    return t, g[known][order]


def _trim(t: Vector, g: Vector, curve: _Curve, peak: float) -> tuple[Vector, Vector]:
    """End each tail where it reaches zero for good, or where a formula breaks down and rises again."""
    keep = np.ones(t.size, dtype=bool)
    for outward in (np.flatnonzero(t <= curve.marks[0])[::-1], np.flatnonzero(t >= curve.marks[-1])):
        tail = g[outward]
        lowest = np.minimum.accumulate(tail)
        far = np.abs(t[outward] - curve.marks.mean()) > curve.marks[-1] - curve.marks[0] + 10.0
        broken = np.flatnonzero((tail > lowest) & (lowest < peak - 25.0) & far)
        end = broken[0] if broken.size else tail.size
        alive = np.flatnonzero(tail[:end] > FLOOR)
        keep[outward[min(end, alive[-1] + 2 if alive.size else 1) :]] = False
    return t[keep], g[keep]


def _extend(t: Vector, g: Vector) -> tuple[Vector, Vector]:
    """Continue both tails in straight lines down to zero density."""
    for _ in range(2):
        if g[0] > FLOOR:
            inner = min(int(np.searchsorted(t, t[0] + 0.5)), t.size - 1)
            slope = (g[inner] - g[0]) / (t[inner] - t[0])
            step = (g[0] - FLOOR) / slope if slope > 0.0 else 1.0
            t, g = np.append(t[0] - step, t), np.append(FLOOR, g)
        t, g = -t[::-1], g[::-1]
    return t, g


def log_segment_mass(start: Vector, end: Vector, length: Vector) -> Vector:
    """Return ln of the mass over which the log density runs straight from `start` to `end`."""
    drop = np.maximum(np.abs(end - start), 1e-300)
    return np.maximum(start, end) + np.log(length) + np.log(-np.expm1(-drop) / drop)


def _integrate(t: Vector, g: Vector) -> tuple[Matrix, float]:
    """Return the normalised table, and the log of the mass that it had."""
    pieces = log_segment_mass(g[:-1], g[1:], np.diff(t))
    cumulative = np.logaddexp.accumulate(np.append(-math.inf, pieces))
    log_mass = float(cumulative[-1])
    g = np.where(g > FLOOR, g - log_mass, FLOOR)
    return np.array([t, g, np.append(np.diff(g) / np.diff(t), 0.0), cumulative - log_mass]), log_mass
