"""The mixture's density is that of its draws, with periodic cuts and a flow."""

import numpy as np
import pytest
from made_up_mixtures import PERIODIC, mixture
from scipy import stats

from niic.compile import LANES
from niic.compile.jit import compiled
from niic.compile.lanes import load_lanes, store_lanes
from niic.kernel import flow
from niic.kernel.elementary import decay, ln
from niic.kernel.gaussians import (
    LOG_DENSITY,
    LOG_RESPONSIBILITY,
    TAIL_SHARE,
    densities,
    draw,
    gaussians,
    highest,
    plain_mixture,
)
from niic.state import Matrix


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


@pytest.mark.parametrize("n_free", [1, 2, 5, 12])
@pytest.mark.parametrize("n", [0, 1, LANES, 2 * LANES + 3])
def test_each_point_has_the_density_that_scipy_gives(n_free, n):
    rng = np.random.default_rng([n_free, n])
    roots = np.triu(0.3 * rng.normal(size=(4, n_free, n_free)), 1) + np.eye(n_free)
    means, weights = rng.normal(size=(4, n_free)), rng.dirichlet(np.ones(4))
    means[3] += 1e3  # beyond the cut
    points, labels = rng.normal(size=(n, n_free)), rng.integers(3, size=n)
    terms = np.zeros((3, n))
    for term, mean, root, weight in zip(terms, means, roots, weights):
        core, tail = (
            stats.multivariate_normal(mean, root.T @ root),
            stats.multivariate_t(mean, root.T @ root, df=4),
        )
        term[:] = [weight * ((1 - TAIL_SHARE) * core.pdf(x) + TAIL_SHARE * tail.pdf(x)) for x in points]
    made = plain_mixture(gaussians(means, roots), np.log(weights))
    found, _ = densities(made, np.zeros(n_free, np.int64), points, labels)
    assert np.exp(found[:, LOG_DENSITY]) == pytest.approx(terms.sum(axis=0), rel=1e-8, abs=0)
    assert np.exp(found[:, LOG_RESPONSIBILITY]) == pytest.approx(
        terms[labels, np.arange(n)] / terms.sum(axis=0)
    )


def test_a_point_beyond_every_component_leaves_its_neighbours_alone():
    points = np.array([[0.1, 0.4, 0.9], [np.nan, 0.0, 0.0], [1e4, 0.0, 0.0], [np.inf, 0.0, 0.0]])
    found, labels = densities(mixture(), PERIODIC, points, np.full(4, 0.5))
    assert (found[0] == densities(mixture(), PERIODIC, points[:1], np.full(1, 0.5))[0]).all()
    assert (found[1:, :2] == -np.inf).all() and (labels[1:] == -1).all()


@compiled
def decays_and_logs(falls: Matrix, rises: Matrix) -> None:
    for row in range(len(falls)):
        store_lanes(falls, row, decay(load_lanes(falls, row)))
        store_lanes(rises, row, ln(load_lanes(rises, row)))


def test_exp_and_ln_of_lanes_are_accurate():
    x = np.append(0.0, np.geomspace(1e-9, 299, 32 * LANES - 1)).reshape(-1, LANES)
    falls, rises, beyond = -x, np.exp(x), np.resize([-400.0, np.inf, np.nan], (1, LANES))
    decays_and_logs(falls, rises)
    decays_and_logs(beyond, np.ones((1, LANES)))
    assert falls == pytest.approx(np.exp(-x), rel=1e-10, abs=0) and not beyond.any()
    assert rises == pytest.approx(x, abs=1e-10)
