"""exp and ln of many numbers in place, with no branch and no call, so that the loops vectorise.

Both are good to about 1e-11.
"""

import math

import numpy as np

from niic.compile.jit import fused
from niic.state import Vector

LN_2 = math.log(2.0)
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest whole number in the last bits
_ROUNDER_BITS, _ROOT_HALF_BITS = 0x4338000000000000, 0x3FE6A09E667F3BCD
_LARGEST = 300.0  # e^-x is taken as 0 beyond this, so that no product of two is a slow subnormal number


@fused
def decays(values: Vector, count: int) -> None:
    """Replace each x by e^-|x|."""
    for m in range(count):
        x = abs(values[m])
        shifted = _ROUNDER - x * (1.0 / LN_2)
        r = (_ROUNDER - shifted) * LN_2 - x
        s = r * r
        low = 1.0 + r + s * (1 / 2 + r * (1 / 6))
        high = 1 / 24 + r * (1 / 120) + s * (1 / 720 + r * (1 / 5040) + s * (1 / 40320 + r * (1 / 362880)))
        scale = np.int64((np.float64(shifted).view(np.int64) + 1023) << 52).view(np.float64)
        values[m] = (low + s * s * high) * scale if x < _LARGEST else 0.0


@fused
def logs(values: Vector, count: int) -> None:
    """Replace each x, which is at least 1, by ln x."""
    for m in range(count):
        bits = np.float64(values[m]).view(np.int64)
        twos = np.int64(np.uint64(bits - _ROOT_HALF_BITS) >> np.uint64(52))
        rest = np.int64(bits - (twos << 52)).view(np.float64)
        z = (rest - 1.0) / (rest + 1.0)
        s = z * z
        series = (
            1.0 + s * (1 / 3 + s * (1 / 5)) + s * s * s * (1 / 7 + s * (1 / 9 + s * (1 / 11 + s * (1 / 13))))
        )
        values[m] = 2.0 * z * series + (np.int64(twos + _ROUNDER_BITS).view(np.float64) - _ROUNDER) * LN_2
