"""The mixture's density is that of its draws, with periodic cuts and a flow."""

import numpy as np
import pytest
from made_up_mixtures import PERIODIC, mixture
from scipy import stats

from niic.kernel import elementary, flow
from niic.kernel.gaussians import LOG_DENSITY, LOG_RESPONSIBILITY, densities, draw, gaussians, highest


def share_in_a_box(of_draws, of_density):
    """Return the standard score of the draws in a box, against the integral of a density over it."""
    rng, n = np.random.default_rng(1), 400_000
    points, inside = draw(of_draws, PERIODIC, n, rng), rng.uniform([-1, -1, 0], [1, 2, 1], (n, 3))
    counted = ((points[:, :2] > [-1, -1]) & (points[:, :2] < [1, 2])).all(axis=1)
    heights = 6 * np.exp(densities(of_density, PERIODIC, inside)[0][:, LOG_DENSITY])
    return (counted.mean() - heights.mean()) / np.sqrt((counted.var() + heights.var()) / n)


def test_the_density_is_that_of_the_draws():
    # Correct code fails on 1 seed in 15,000.
    assert abs(share_in_a_box(mixture(), mixture())) < 4


def test_the_same_check_sees_a_flow_that_is_left_out():
    assert abs(share_in_a_box(mixture(), mixture()._replace(flow=flow.identity(3)))) > 10


def test_a_component_is_drawn_by_its_responsibility():
    n, point = 20_000, np.array([[0.1, 0.4, 0.9]])
    shares = np.exp(
        densities(mixture(), PERIODIC, point.repeat(3, axis=0), np.arange(3))[0][:, LOG_RESPONSIBILITY]
    )
    _, labels = densities(mixture(), PERIODIC, point.repeat(n, axis=0), np.random.default_rng(2).random(n))
    assert shares.sum() == pytest.approx(1) and shares.min() > 0.01
    assert stats.chisquare(np.bincount(labels), n * shares).pvalue > 1e-4


def test_the_highest_gaussian_is_found_the_short_way_round():
    parts = gaussians(np.array([[0.0, 0.0, 0.02], [0.0, 0.0, 0.7]]), np.tile(0.1 * np.eye(3), (2, 1, 1)))
    labels, values = highest(
        parts, np.array([0.0, 1.0]), PERIODIC, np.array([[0.0, 0.0, 0.98], [5.0, 0.0, 0.7]]), -9.0
    )
    assert labels.tolist() == [0, -1] and values[0] == pytest.approx(-0.08)


def test_the_loops_for_exp_and_ln_are_accurate():
    x = np.append(np.geomspace(1e-9, 299, 500), 0.0)
    falls, rises, beyond = x.copy(), np.exp(x), np.array([-400.0, np.inf])
    with np.errstate(all="ignore"):
        for function, values in (
            (elementary.decays, falls),
            (elementary.decays, beyond),
            (elementary.logs, rises),
        ):
            function(values, values.size)
    assert falls == pytest.approx(np.exp(-x), rel=1e-10, abs=0) and not beyond.any()
    assert rises == pytest.approx(x, abs=1e-10)
