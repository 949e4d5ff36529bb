"""Numbers written with the digits that their errors justify."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

QUANTILES = {"q2.5": 0.025, "q16": 0.16, "q50": 0.5, "q84": 0.84, "q97.5": 0.975}


def rounded(value: float | None, spread: float | None, digits: int = 2) -> str:
    """Write `value` to the decimal place of the last of `digits` significant figures of `spread`."""
    if value is None:
        return "-"
    if not spread:
        return f"{value:.10g}"
    place = math.floor(math.log10(float(f"{spread:.{digits - 1}e}"))) - digits + 1
    if -9 <= place <= 3:
        return f"{round(value, -place):z.{max(-place, 0)}f}"
    size = math.floor(math.log10(abs(value))) if value else place - 1
    return f"{value:.{min(size - place, 16)}e}" if size >= place else "0"


def quantile(value: float | None, entry: Mapping[str, Any], digits: int = 2) -> str:
    """Write one of the quantiles in `entry`, as finely as the bulk of the distribution deserves."""
    if value is None:
        return "-"
    # Heavy tails inflate the standard deviation, and must not cost the quantiles their figures.
    spread = entry["sd"] and min(entry["sd"], entry["q84"] - entry["q16"] or math.inf)
    if spread and (entry["q2.5"] > 0 or entry["q97.5"] < 0):  # a value of one sign never rounds to zero
        spread = min(spread, abs(value) * 10 ** (digits - 2))
    return rounded(value, spread, digits)


def coordinate(value: float, spread: float | None) -> str:
    """Write a coordinate of a point with at least six figures and, for dates, three decimals."""
    return rounded(
        value, min(spread or math.inf, abs(value) / 1000, 0.1 if abs(value) < 1e9 else math.inf), 3
    )


class Interval(NamedTuple):
    """A median and its distances to the ends of an interval, all times ten to the `power`."""

    median: str
    above: str
    below: str
    power: int

    def text(self) -> str:
        power = f"e{self.power}" if self.power else ""
        return f"{self.median}{power} (+{self.above}{power}, -{self.below}{power})"

    def math(self) -> str:
        """Return the same for LaTeX and matplotlib."""
        body = f"{self.median}^{{+{self.above}}}_{{-{self.below}}}"
        return f"$({body}) \\times 10^{{{self.power}}}$" if self.power else f"${body}$"


def interval(low: float, median: float, high: float) -> Interval:
    """Round to two figures of the smaller error. An error ten times as large keeps only its own two."""
    errors = high - median, median - low
    if all(float(value).is_integer() and abs(value) < 1e9 for value in (low, median, high)):
        return Interval(f"{median:z.0f}", f"{errors[0]:.0f}", f"{errors[1]:.0f}", 0)
    least = min((error for error in errors if error > 0), default=abs(median) * 1e-8)
    if low > 0 and errors[0] > 3 * errors[1] > 0:  # it spans decades, and must not seem to reach zero
        least = min(least, max(10 * low, least / 100))
    size = max(abs(median), least)
    power = math.floor(math.log10(size)) if size < 1e-3 or least >= 1e4 else 0

    def written(value: float, spread: float) -> str:
        decimals = 1 - math.floor(math.log10(float(f"{spread / 10.0**power:.1e}")))
        return f"{round(value / 10.0**power, decimals):z.{max(decimals, 0)}f}"

    above, below = (written(error, error if error > 10 * min(errors) > 0 else least) for error in errors)
    return Interval(written(median, least), above, below, power)
