"""The unit normal distribution, for compiled code and for Python. SciPy takes too long to load."""

import math

LOG_ROOT_TWO_PI = 0.5 * math.log(2.0 * math.pi)
ROOT_HALF = math.sqrt(0.5)


def log_normal_cdf(z: float) -> float:
    if z > -35.0:
        return math.log(0.5 * math.erfc(-z * ROOT_HALF))
    r = 1.0 / (z * z)
    series = 1.0 - r * (1.0 - 3.0 * r * (1.0 - 5.0 * r * (1.0 - 7.0 * r * (1.0 - 9.0 * r))))
    return -0.5 * z * z - LOG_ROOT_TWO_PI + math.log(series) - math.log(-z)


def normal_quantile(log_p: float) -> float:
    """Return the z below which lies the probability exp(log_p), which is at most about a half."""
    # Hastings's approximation is within 5e-4, and each of Halley's steps triples the digits.
    t = math.sqrt(-2.0 * log_p)
    z = (2.515517 + t * (0.802853 + t * 0.010328)) / (1.0 + t * (1.432788 + t * (0.189269 + t * 0.001308)))
    z -= t
    for _ in range(3):
        log_cdf = log_normal_cdf(z)
        slope = math.exp(-0.5 * z * z - LOG_ROOT_TWO_PI - log_cdf)
        step = (log_cdf - log_p) / (slope + 0.5 * (log_cdf - log_p) * (z + slope))
        z -= step
        if step * step < 1e-11:
            break
    return z
