"""The values of a likelihood that takes many points in one call."""

import math

import numpy as np

from niic.kernel.evaluate import thetas, values_at
from niic.state import CALLBACK, INFINITE, LOG_LIKELIHOOD, LOG_PRIOR, Failure, Points, Target, Values


def vectorized_values_at(target: Target, points: Points) -> Values:
    """Do as `values_at` does. Every call has the same number of points, the last filled up with repeats.

    The last digits of a matrix product depend on its shape, and JAX compiles for each shape that it meets.
    """
    found = values_at(target._replace(likelihood=0), points)
    allowed = np.flatnonzero(found.rows[:, LOG_LIKELIHOOD] == 0.0)
    if found.failure or not allowed.size:
        return found
    size, call = target.points_per_call, CALLBACK(target.vectorized)
    given = thetas(target.prior, points.coordinates[allowed])
    given = np.concatenate([given, np.repeat(given[-1:], -len(given) % size, axis=0)])
    values = np.empty((len(given), 1 + target.n_blobs))
    source, out = given.ctypes.data, values.ctypes.data
    for first in range(0, len(given), size):
        call(source + first * given.strides[0], target.data, out + first * values.strides[0])
        if (failed := values[first : first + size, 0] == math.inf).any():
            k = min(first + int(failed.argmax()), allowed.size - 1)
            return found._replace(failure=Failure(INFINITE, int(allowed[k]), given[k]))
    found.rows[allowed, LOG_LIKELIHOOD] = values[: allowed.size, 0]
    found.rows[allowed, LOG_PRIOR + 1 :] = values[: allowed.size, 1:]
    return found
