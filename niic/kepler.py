"""Kepler's equation, E - e sin E = M, for use inside likelihoods.

Each function takes numbers or arrays, in the interpreter or in a compiled model. Angles are in radians,
and M may be any number of turns. E is accurate to 1e-12 for e up to 0.99; outside 0 <= e <= 1 it is NaN.

The solver has no branch, no iteration and no call into a maths library, so a plain loop over epochs that
calls it is vectorised on every platform.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

__all__ = ["eccentric_anomaly", "eccentric_sin_cos", "radial_velocity", "true_anomaly"]


# 2 pi in two parts. The first has 27 bits, so that its multiples are exact.
_TURN, _TURN_REST = 6.283185303211212, 3.968374318722162e-09

# With u = (E - pi/2)^2, Chebyshev interpolants of sin E / (E (pi - E)) and cos E / (pi/2 - E) on [0, pi].
_SINE = (
    0.4052847345693511,
    -0.03838665120972585,
    0.0013293401938466944,
    -2.41341770539106e-05,
    2.7049116692564e-07,
    -2.059648884942525e-09,
    1.1347745029224119e-11,
    -4.590369142551046e-14,
)
_COSINE = (
    0.9999999999999999,
    -0.16666666666666072,
    0.008333333333282756,
    -0.00019841269824861897,
    2.7557316609073673e-06,
    -2.505188194671259e-08,
    1.6048168318165643e-10,
    -7.374387503862757e-13,
)


def _exact[F: Callable[..., Any]](function: F) -> F:
    """Keep the compiler from reordering this function's arithmetic."""
    vars(function)["niic_exact"] = True
    return function


def _elementwise[F: Callable[..., Any]](outputs: int) -> Callable[[F], F]:
    """In a compiled model, make a call on an array of anomalies one loop, with no temporary arrays."""

    def mark(function: F) -> F:
        vars(function)["niic_elementwise"] = outputs
        return function

    return mark


@_exact
def _polynomial(c: tuple[float, ...], u: Any) -> Any:
    # Two short chains in place of Horner's long one, since the processor runs them side by side.
    square = u * u
    even = c[0] + square * (c[2] + square * (c[4] + square * c[6]))
    odd = c[1] + square * (c[3] + square * (c[5] + square * c[7]))
    return even + u * odd


@_exact
def _two_thirds_power(z: Any) -> Any:
    """Return z^(2/3) to 2e-5. A float's bits are nearly its logarithm, which gives z^(-1/3) to 3%."""
    bits = np.float32(np.float32(z).view(np.int32))
    guess = np.int32(np.float32(0x54A1F000) - bits * np.float32(1 / 3)).view(np.float32)
    power = z * guess
    miss = np.float32(1.0) - power * (guess * guess)
    series = np.float32(1 / 3) + miss * (np.float32(2 / 9) + miss * np.float32(14 / 81))
    return power + (power * miss) * series


@_exact
def _first_guess(anomaly: Any, e: Any) -> Any:
    """Return E for an anomaly in [0, pi], to 3 parts in 10,000, as the root of Markley's (1995) cubic.

    Single precision is enough for that, and fits twice as many epochs in a register.
    """
    m, rest = np.float32(anomaly), 1.0 - e
    slope = 1.6 * np.pi / (np.pi**2 - 6.0) / (1.0 + e)
    alpha = np.float32(3.0 * np.pi**2 / (np.pi**2 - 6.0) + np.pi * slope) - np.float32(slope) * m
    d = np.float32(3.0 * rest) + alpha * np.float32(e)
    both, square = alpha * d, m * m
    q = both * np.float32(2.0 * rest) - square
    r = m * (both * (alpha * np.float32(3.0 * e) + np.float32(6.0 * rest)) + square)
    w = _two_thirds_power(r + np.sqrt(q * q * q + r * r))
    below = w * (w + q) + q * q
    return np.float64(((r + r) * w + m * below) / (d * below))


@_exact
def _solve(mean_anomaly: Any, e: Any) -> tuple[Any, Any, Any, Any]:
    """Return whole turns, the rest of E in [-pi, pi], sin E and cos E."""
    mean_anomaly, e = np.float64(mean_anomaly), np.float64(e)
    e = e + 0.0 * np.sqrt(e * (1.0 - e))  # NaN if impossible
    turns = np.rint(mean_anomaly * (0.5 / np.pi))
    signed = mean_anomaly - turns * _TURN - turns * _TURN_REST
    m = np.abs(signed)
    guess = _first_guess(m, e)
    x = 0.5 * np.pi - guess
    sin = guess * (np.pi - guess) * _polynomial(_SINE, x * x)
    cos = x * _polynomial(_COSINE, x * x)

    # Newton's step h, then two more terms of the inverted Taylor series.
    inverse = 1.0 / (1.0 - e * cos)
    h = (m - guess + e * sin) * inverse
    a, b = (0.5 * e) * sin * inverse, (e / 6.0) * cos * inverse
    step = h - h * h * (a - h * (2.0 * a * a - b))
    square = step * step
    sin_step, cos_step = step - step * square * (1 / 6), 1.0 - 0.5 * square
    sin, cos = sin * cos_step + cos * sin_step, cos * cos_step - sin * sin_step
    return turns, np.copysign(guess + step, signed), np.copysign(sin, signed), cos


@_exact
@_elementwise(1)
def eccentric_anomaly(mean_anomaly: Any, e: Any) -> Any:
    """Return E, on the same turn as M."""
    turns, rest, _, _ = _solve(mean_anomaly, e)
    return rest + turns * _TURN_REST + turns * _TURN


@_elementwise(2)
def eccentric_sin_cos(mean_anomaly: Any, e: Any) -> tuple[Any, Any]:
    """Return sin E and cos E, at no more cost than E. In the orbit, x/a = cos E - e, y/b = sin E."""
    _, _, sin, cos = _solve(mean_anomaly, e)
    return sin, cos


@_elementwise(1)
def true_anomaly(mean_anomaly: Any, e: Any) -> Any:
    """Return the angle from periastron, in [-pi, pi]."""
    _, _, sin, cos = _solve(mean_anomaly, e)
    return np.arctan2(np.sqrt((1.0 - e) * (1.0 + e)) * sin, cos - e)


@_elementwise(1)
def radial_velocity(mean_anomaly: Any, e: Any, omega: Any, amplitude: Any) -> Any:
    """Return K [cos(f + omega) + e cos omega], where f is the true anomaly and K the semi-amplitude."""
    _, _, sin, cos = _solve(mean_anomaly, e)
    squeeze = (1.0 - e) * (1.0 + e)
    along, across = amplitude * squeeze * np.cos(omega), amplitude * np.sqrt(squeeze) * np.sin(omega)
    return (along * cos - across * sin) / (1.0 - e * cos)
