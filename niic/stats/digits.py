"""Numbers written with the digits that their errors justify."""

import math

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
