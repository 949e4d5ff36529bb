"""Nii-C's two tuning rules, as functions of the rates that they read."""

import math

import numpy as np

from niic.inputs.settings import Settings
from niic.state import Matrix, Vector

FEWEST_TRIALS = 4
BLOCKED = 0.01  # an end pair that swaps less often than this has its gap narrowed at once


def trial_widths(widths: Vector, ranges: Vector, settings: Settings) -> Matrix:
    """Return the widths to try, shape (n_free, n_trials)."""
    floor, ceiling = settings.sigma_scale_min * ranges, settings.sigma_scale_max * ranges
    low, high = widths / settings.sigma_scale_half_ratio, widths * settings.sigma_scale_half_ratio
    low, high = np.where(low < floor, (floor, floor * settings.sigma_jumpin_ratio), (low, high))
    low, high = np.where(high > ceiling, (ceiling / settings.sigma_jumpin_ratio, ceiling), (low, high))
    return low[:, None] * (high / low)[:, None] ** np.linspace(0, 1, max(settings.n_beta, FEWEST_TRIALS))


def choose_widths(
    widths: Vector, trials: Matrix, rates: Matrix, ranges: Vector, heads: bool, settings: Settings
) -> Vector:
    """Return a chain's new widths, given the acceptance rate of each trial and a fair coin."""
    misses = np.abs(rates - settings.ar_best)
    nearest = misses.argmin(axis=1)
    most_sensitive, closest = rates.std(axis=1).argmax(), misses.min(axis=1).argmin()
    good = [i for i in (most_sensitive, closest) if misses[i, nearest[i]] < settings.ar_accept_diff]
    own = trials[np.arange(widths.size), nearest]
    if not good:
        return settings.init_gp_ratio * ranges if heads else own
    return np.where(np.arange(widths.size) == good[0 if heads else -1], own, widths)


def tune_ladder(betas: Vector, rates: Vector, gain: float, stretch: float) -> Vector:
    """Move each inner rung towards the neighbour with which it swaps less. A NaN rate means no data."""
    old = (1 / betas).tolist()
    new = list(old)
    for i in range(1, len(old) - 1):
        colder, hotter = float(rates[i]), float(rates[i - 1])
        d = (colder - hotter) / (colder + hotter) if colder + hotter else 0.0
        share = 1 - stretch if abs(d) == 1 else abs(d) * gain
        if d > 0:
            new[i] = min(new[i] + (old[i - 1] - old[i]) * share, 0.99 * old[i - 1])
        elif d < 0:
            new[i] = max(new[i] - (old[i] - old[i + 1]) * share, 1.01 * old[i + 1])
        elif d == 0:
            new[i] = new[i - 1] / math.sqrt(old[i - 1] / old[i + 1])
        if rates[0] < BLOCKED:
            new[1] = new[0] - stretch * (new[0] - new[2])
        if rates[-1] < BLOCKED:
            new[-2] = new[-3] - (1 - stretch) * (new[-3] - new[-1])
    inner = np.array(new[1:-1])
    # Where rungs are crowded the rule can overshoot an end of the ladder, and so pass beta = 1.
    moves = ~np.isnan(rates[:-1] + rates[1:]) & (old[-1] < inner) & (inner < old[0])
    return np.concatenate([betas[:1], np.sort(np.where(moves, 1 / inner, betas[1:-1])), betas[-1:]])
