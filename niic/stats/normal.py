"""The unit normal distribution, for compiled code and for Python. SciPy takes too long to load."""

import math

LOG_ROOT_TWO_PI = 0.5 * math.log(2.0 * math.pi)
ROOT_HALF = math.sqrt(0.5)
LEAST_LOG = -1e5  # stands for a probability of 0, so that a value on its bound has a finite score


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


def normal_score(log_below: float, log_above: float) -> float:
    """Return the z that has these log probabilities below and above it, working from the nearer tail."""
    if math.isnan(log_below + log_above):
        return math.nan
    z = normal_quantile(max(min(log_below, log_above), LEAST_LOG))
    return z if log_below < log_above else -z


def log_normal_mass(a: float, b: float) -> float:
    """Return ln of the probability between a and b."""
    near, far = (b, a) if a < -b else (-a, -b)
    log_near = log_normal_cdf(near)
    share = -math.expm1(log_normal_cdf(far) - log_near)
    return log_near + math.log(share) if share > 0.0 else -math.inf


def is_flat(a: float, b: float) -> bool:
    """Say whether a to b is so thin a slice of the bell that its mass would be lost to rounding."""
    return (b - a) * max(abs(a), abs(b)) < 1e-8
