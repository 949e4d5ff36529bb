"""The product and its sweeps, on a prior of three blocks whose exact draws are known.

Every statistical check of correct code fails on about 1 seed in 10,000.
"""

import math

import numpy as np
import pytest
from calibration import attempt
from counts import problem
from exact import Problem, Truth
from scipy import stats
from serving import served

import niic
from niic.algorithms.auto import constants
from niic.algorithms.auto.blocks import pivots, product, sweeps
from niic.algorithms.auto.blocks.pivots import Pivots
from niic.algorithms.auto.blocks.product import Joint, Product
from niic.algorithms.auto.space import Space, in_order
from niic.kernel.gaussians import gaussians, plain_mixture
from niic.priors.prior_set import Priors

BLOCKS = np.arange(6).reshape(3, 2)
MEMBERS = {"x": niic.Normal(0, 1), "angle": niic.Uniform(0, 1, periodic=True)}
SPACE = Space(
    Priors(
        {f"{name}{k}": prior for k in range(3) for name, prior in MEMBERS.items()} | {"s": niic.Normal(0, 1)}
    ).standard()
)


def gaussian(means, widths):
    root = np.diag(widths) + 0.1 * np.triu(np.outer(widths, widths), 1)
    return plain_mixture(gaussians(np.array([means], float), root[None]), np.zeros(1))


def made_up():
    """One firm slot and two that roam, with a joint factor of each kind."""
    found = Pivots(
        BLOCKS, np.array([0, 1]), np.array([[0.5, 0.3], [-1, 0.5], [1, 0.8]]), np.full((3, 2), 0.5), 1
    )
    own = gaussian([0.4, 0.3], [0.8, 0.4]), gaussian([-0.2, 0.6], [1.3, 0.5]), gaussian([0.3], [1.2])
    joints = (
        Joint(np.array([0, 1]), gaussian([0.5, 0.3, 0.7, 0.4], [0.5, 0.3, 0.6, 0.3]), 0.2, np.zeros((1, 4))),
        Joint(np.array([3, 1]), gaussian([-0.5, -1.0, 0.2], [0.7, 0.7, 0.4]), 0.1, np.zeros((1, 3))),
        Joint(np.array([1, 2]), gaussian([-1.0, 0.1, 1.0, 0.7], [0.8, 0.4, 0.8, 0.4]), 0.2, np.zeros((0, 4))),
    )
    return Product(found, np.array([6]), own, joints, 1.0, np.ones(4, np.int64))


def on_the_prior(calls):
    """Serve a computation with the values of a model that has no data."""

    def values(points):
        log_prior = np.nan_to_num(-0.5 * (points * points) @ SPACE.normal, nan=-math.inf)
        return np.column_stack([0 * points[:, -1], log_prior])

    return served(calls, values)


def integral_of_the_prior(density):
    """Return the standard score of its estimate by importance sampling. Sorted blocks hold a sixth of it."""
    points = product.draw(made_up(), SPACE.periodic, 200_000, np.random.default_rng(1))
    possible, weights = ~np.isnan(points[:, 0]), np.zeros(len(points))
    log_prior = SPACE.log_prior(points[possible]) - 2 * math.log(2 * math.pi)
    weights[possible] = np.exp(log_prior - product.log_density(density, SPACE.periodic, points[possible]))
    return (weights.mean() - 1 / 6) / (weights.std() / math.sqrt(weights.size))


def test_the_density_of_a_product_is_that_of_its_draws():
    assert abs(integral_of_the_prior(made_up())) < 4


def test_the_same_check_sees_joint_factors_that_are_left_out():
    assert abs(integral_of_the_prior(made_up()._replace(joint=()))) > 10


def least_p_value():
    rng = np.random.default_rng(2)
    start, exact = (in_order(SPACE.draw(20_000, rng), BLOCKS) for _ in range(2))
    sample = on_the_prior(SPACE.evaluate(start))
    for _ in range(4):
        sample = on_the_prior(sweeps.sweep(SPACE, made_up(), sample, rng))
    assert np.mean(sample.points != start) > 0.9
    return SPACE.size * min(stats.ks_2samp(*pair).pvalue for pair in zip(sample.points.T, exact.T))


def test_a_sweep_keeps_the_posterior():
    assert least_p_value() > 1e-4


def test_the_same_check_sees_a_missing_hastings_ratio(monkeypatch):
    offer = sweeps.Walkers._offer
    monkeypatch.setattr(sweeps.Walkers, "_offer", lambda *args: offer(*args[:-1], 0 * args[-1]))
    assert least_p_value() < 1e-9


def test_pivots_tell_a_steady_block_from_one_that_passes_it():
    rng = np.random.default_rng(3)
    points = SPACE.draw(1000, rng)
    points[:, :4] = [0.3, 0.99, -0.5, 0.5] + 0.01 * rng.standard_normal((1000, 4))
    found = pivots.fitted(SPACE, BLOCKS, in_order(SPACE.wrap(points), BLOCKS))
    assert found.firm == 2 and found.centres[:2, 0] == pytest.approx([-0.5, 0.3], abs=0.005)
    assert np.mean(pivots.in_slots(found, in_order(points, BLOCKS))[:, 4] == points[:, 4]) > 0.98


def with_two_blocks(seed):
    arguments, log_z = problem(seed)
    options = {"exchangeable": arguments["exchangeable"]}
    return Problem(
        "",
        arguments["log_likelihood"],
        arguments["priors"] | {"n": 2},
        None,
        arguments["data"],
        options=options,
    ), Truth(log_z[2], {})


def test_a_spare_block_is_no_obstacle_at_a_fixed_size():
    outcome = attempt(*with_two_blocks(6), seed=1, max_calls=5e5)  # one line, and a spare one
    assert outcome.converged and not outcome.wrong


def test_the_search_is_not_over_until_the_scans_have_covered_every_block(monkeypatch):
    monkeypatch.setattr(constants, "PASSES", 1e9)
    assert not attempt(*with_two_blocks(6), seed=1, max_calls=1.5e5).converged
