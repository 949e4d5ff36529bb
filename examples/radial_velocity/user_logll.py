"""Radial velocities of a star with any number of planets, from any number of instruments.

theta holds (P, K, e, ω, λ) for each planet that there may be, then (offset, jitter) for each instrument, and
last the number of planets that there are. λ is the mean longitude at the mean time of the data.
"""

import math

import numpy as np

from niic import kepler


def prepare(table):
    """The columns are time, velocity, error and, if there are several, the instrument."""
    times, velocities, errors = table.T[:3]
    codes = table[:, 3] if table.shape[1] > 3 else np.zeros(len(table))
    names, instrument = np.unique(codes, return_inverse=True)
    return times - times.mean(), velocities, errors**2, instrument, names.size


def signal(orbits, times):
    """Return the star's velocity at these times, given five numbers for each planet."""
    velocity = np.zeros(times.size)
    for first in range(0, orbits.size, 5):
        period, amplitude, e, omega, longitude = orbits[first : first + 5]
        for i in range(times.size):
            mean_anomaly = 2.0 * math.pi / period * times[i] + longitude - omega
            velocity[i] += kepler.radial_velocity(mean_anomaly, e, omega, amplitude)
    return velocity


def log_likelihood(theta, data):
    times, velocities, variances, instrument, n_instruments = data
    split = theta.size - 1 - 2 * n_instruments
    if split < 0 or split % 5:
        raise ValueError("the key `instruments` is not the number of instruments in the data")
    model = signal(theta[: 5 * int(theta[-1])], times)
    offsets, jitters = theta[split:-1:2], theta[split + 1 :: 2]
    total = 0.0
    for i in range(times.size):
        variance = variances[i] + jitters[instrument[i]] ** 2
        residual = velocities[i] - model[i] - offsets[instrument[i]]
        total += residual**2 / variance + math.log(2.0 * math.pi * variance)
    return -0.5 * total
