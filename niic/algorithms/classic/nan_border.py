"""Whether the places where the model gives NaN cut into the posterior.

That a chain at β = 1 proposed a NaN proves nothing, because its steps may be many standard deviations long.
So the line from a good point to the NaN is halved down to where NaN begins, and the density there is judged.
"""

from typing import NamedTuple

import numpy as np

from niic.kernel.evaluate import values_at
from niic.state import LOG_LIKELIHOOD, LOG_PRIOR, POINT, Matrix, Points, Target, Vector

HALVINGS = 12  # bring a step of ten standard deviations down to a four-hundredth of one
NEGLIGIBLE = 1e-3  # the share of a Gaussian posterior that lies below the lowest density that matters


class Border(NamedTuple):
    point: Vector  # where the model gives NaN
    log_posterior: float  # right beside that point


def highest_border(target: Target, states: Matrix, nan_at: Vector) -> Border:
    """Return the highest of the places where NaN begins on the lines from `states` to `nan_at`."""
    inside, densities = states[:, POINT:].copy(), log_posterior(states)
    outside = np.tile(nan_at, (len(states), 1))
    for _ in range(HALVINGS):
        middle = (inside + outside) / 2
        values = values_at(target, Points(middle))
        if values.failure:
            break
        found = log_posterior(values.rows)
        nan = np.isnan(found)
        outside[nan], inside[~nan], densities[~nan] = middle[nan], middle[~nan], found[~nan]
    return Border(outside[densities.argmax()], float(densities.max()))


def matters(border: Border, best: Vector, cold: Vector) -> bool:
    """Say whether the posterior is high at the border, given the best and the present state at β = 1."""
    from scipy.special import chdtri

    highest, present = log_posterior(np.array([best, cold]))
    peak = max(highest, present)
    # A posterior with a sharp peak and broad flanks goes lower than a Gaussian, as its chain shows.
    return bool(border.log_posterior >= min(peak - chdtri(border.point.size, NEGLIGIBLE) / 2, present))


def log_posterior(states: Matrix) -> Vector:
    return states[:, LOG_LIKELIHOOD] + states[:, LOG_PRIOR]
