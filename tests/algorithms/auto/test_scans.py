"""A scan must give every alias the same chance, or the witnesses of one say nothing of the next."""

import numpy as np
import pytest
from serving import served

import niic
from niic.algorithms.auto import scans
from niic.algorithms.auto.space import Space
from niic.priors.prior_set import Priors
from niic.state import LOG_LIKELIHOOD

SPACE = Space(Priors({"P": niic.LogUniform(1, 100), "K": (0, 1)}).standard())


def answered(calls, bumps=2.0, trend=0.0):
    """ln L has 990 equal bumps, evenly spaced in frequency."""

    def values(points):
        rows = np.zeros((len(points), 2))
        rows[:, LOG_LIKELIHOOD] = bumps * np.cos(2000 * np.pi / 100 ** points[:, 0]) - trend * points[:, 0]
        return rows

    return served(calls, values)


def test_equal_bumps_are_found_about_equally_often_up_to_the_bounds():
    rng, start = np.random.default_rng(1), np.full(2, 0.5)
    rough = answered(scans.measure(SPACE, start, 0, rng, SPACE.columns))
    best = answered(scans.scanned(SPACE, rough, 0, np.tile(start, (5000, 1)), 50, rng))
    counts = np.histogram(1 / SPACE.thetas(best.points)[:, 0], np.linspace(0.1, 1, 10))[0]
    assert counts.min() > 0.4 * counts.max()


@pytest.mark.parametrize(("bumps", "rough"), [(2.0, [0]), (0.0, [])])
def test_bumps_are_seen_on_a_trend_that_hides_them_from_points_far_apart(bumps, rough):
    line = scans.bumpy_columns(SPACE, np.full(2, 0.5), SPACE.columns, np.random.default_rng(2))
    assert answered(line, bumps, trend=400.0).tolist() == rough
