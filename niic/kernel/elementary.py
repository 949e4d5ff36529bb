"""exp and ln of lanes, with no branch and no call. Both are good to about 1e-11."""

import math

from niic.compile.jit import fused, inline
from niic.compile.lanes import Lanes, exponent_of_two, nearest_whole, power_of_two, where

LN_2, ROOT_2 = math.log(2.0), math.sqrt(2.0)
_LARGEST = 300.0  # e^-x is taken as 0 beyond this, so that no product of two is a slow subnormal number


@inline
@fused
def decay(values: Lanes) -> Lanes:
    """Return e^-|x|, or 0 for NaN."""
    in_range = abs(values) < _LARGEST
    x = where(in_range, abs(values), 0.0)
    twos = nearest_whole(x * (-1.0 / LN_2))
    r = twos * -LN_2 - x
    s = r * r
    low = 1.0 + r + s * (1 / 2 + r * (1 / 6))
    high = 1 / 24 + r * (1 / 120) + s * (1 / 720 + r * (1 / 5040) + s * (1 / 40320 + r * (1 / 362880)))
    return where(in_range, (low + s * s * high) * power_of_two(twos), 0.0)


@inline
@fused
def ln(values: Lanes) -> Lanes:
    """Return ln x, for x of at least 1."""
    twos = exponent_of_two(values * ROOT_2)
    nearest = power_of_two(twos)
    z = (values - nearest) / (values + nearest)
    s = z * z
    series = 1.0 + s * (1 / 3 + s * (1 / 5)) + s * s * s * (1 / 7 + s * (1 / 9 + s * (1 / 11 + s * (1 / 13))))
    return 2.0 * z * series + twos * LN_2
