"""The product and its sweeps, on a prior of three blocks whose exact draws are known.

Every statistical check of correct code fails on about 1 seed in 10,000.
"""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from calibration import attempt
from counts import problem
from exact import Problem, Truth
from scipy import stats
from serving import served

import niic
from niic.algorithms.auto import constants
from niic.algorithms.auto.blocks import births, pivots, product, ridges, sweeps
from niic.algorithms.auto.blocks.pivots import Pivots
from niic.algorithms.auto.blocks.product import Joint, Product
from niic.algorithms.auto.sampling import WALKERS, PooledDraws, Weighed
from niic.algorithms.auto.space import Sample, Space, in_order
from niic.kernel.gaussians import gaussians, plain_mixture
from niic.priors.prior_set import Priors
from niic.stats.jackknife import Estimate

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


def least_p_value(monkeypatch):
    monkeypatch.setattr(constants, "FOLLOWING_STEPS", 1)  # which still gives each ridge five
    rng = np.random.default_rng(2)
    start, exact = (in_order(SPACE.draw(20_000, rng), BLOCKS) for _ in range(2))
    sample = on_the_prior(SPACE.evaluate(start))
    for _ in range(4):
        sample = on_the_prior(sweeps.sweep(SPACE, made_up(), sample, rng))
    assert np.mean(sample.points != start) > 0.9
    return SPACE.size * min(stats.ks_2samp(*pair).pvalue for pair in zip(sample.points.T, exact.T))


def test_a_sweep_keeps_the_posterior(monkeypatch):
    assert least_p_value(monkeypatch) > 1e-4


def test_the_same_check_sees_a_missing_hastings_ratio(monkeypatch):
    accept = sweeps.Walkers._accept

    def by_heights_alone(walkers, offer, own, passed):
        gains = offer.log_posterior - walkers.sample.log_posterior
        return accept(walkers, offer, own, -walkers.rng.standard_exponential(gains.size) < gains)

    monkeypatch.setattr(sweeps.Walkers, "_accept", by_heights_alone)
    assert least_p_value(monkeypatch) < 1e-9


def test_pivots_tell_a_steady_block_from_one_that_passes_it():
    rng = np.random.default_rng(3)
    points = SPACE.draw(1000, rng)
    points[:, :4] = [0.3, 0.99, -0.5, 0.5] + 0.01 * rng.standard_normal((1000, 4))
    found = pivots.fitted(SPACE, BLOCKS, in_order(SPACE.wrap(points), BLOCKS))
    assert found.firm == 2 and found.centres[:2, 0] == pytest.approx([-0.5, 0.3], abs=0.005)
    assert np.mean(pivots.in_slots(found, in_order(points, BLOCKS))[:, 4] == points[:, 4]) > 0.98


def test_the_likeliest_pair_of_block_and_pivot_is_matched_first():
    rng, blocks = np.random.default_rng(4), np.arange(10).reshape(5, 2)
    given = Pivots(blocks, np.array([0, 1]), rng.random((5, 2)), rng.uniform(0.01, 0.3, (5, 2)), 5)
    points = rng.random((37, 10))
    for point, order in zip(points, pivots.matches(given, points), strict=True):
        offsets = point[blocks] - given.centres[:, None]
        offsets -= given.periodic * np.rint(offsets)
        likelihoods = stats.cauchy.pdf(offsets, scale=given.widths[:, None]).prod(axis=2)
        for _ in blocks:
            slot, block = np.unravel_index(likelihoods.argmax(), likelihoods.shape)
            assert order[slot] == block
            likelihoods[slot] = likelihoods[:, block] = 0


def births_weights():
    """Add a third block to exact draws of the prior of two, whose integral is (2 pi)^1.5 over all orders."""
    rng, kept = np.random.default_rng(4), [0, 1, 2, 3, 6]
    points = SPACE.draw(20_000, rng)[:, kept]
    sample = Sample(points, -0.5 * (points * points) @ SPACE.normal[kept], points[:, :0])
    trace, evidence = Weighed(sample, sample.log_posterior), Estimate(1.5 * math.log(2 * math.pi), 0.0)
    made = births.proposed(
        SPACE, BLOCKS, SimpleNamespace(trace=trace, product=None, evidence=lambda: evidence), rng
    )
    return made, np.exp(on_the_prior(SPACE.log_posterior(made.points)) - made.log_densities)


def test_births_weigh_as_much_as_the_larger_model():
    weights = births_weights()[1] / (2 * math.pi) ** 2
    error = math.hypot(weights.std(), 0.4) / math.sqrt(weights.size)  # the share that is kept varies too
    assert abs(weights.mean() - 1) < 4 * error < 0.03


@pytest.mark.parametrize(("log_evidence", "adopted"), [(-5.0, True), (5.0, False)])
def test_births_replace_only_draws_that_hold_less_evidence(log_evidence, adopted):
    stuck = on_the_prior(SPACE.evaluate(np.zeros((500, SPACE.size))))
    pool = PooledDraws(stuck, np.ones(500), np.arange(500))
    state = SimpleNamespace(
        births=births_weights()[0], pool=pool, blocks=BLOCKS, log_evidence=log_evidence, annealed=False
    )
    on_the_prior(births.adopt(SimpleNamespace(space=SPACE), state, np.random.default_rng(5)))
    assert (np.diff(state.pool.sample.points[:, BLOCKS[:, 0]]) >= 0).all()
    spread = np.average(state.pool.sample.points[:, 6] ** 2, weights=state.pool.weights)
    assert (
        state.births is None
        and state.annealed == adopted
        and spread == pytest.approx(float(adopted), abs=0.1)
    )


@pytest.mark.parametrize(("one", "other", "partner"), [(0, 4, 0), (2, 4, 2), (6, 4, 3), (6, 6, -1)])
def test_a_spare_block_is_paired_with_the_slot_that_it_trades_with(one, other, partner):
    """Two coordinates must stay equal. They are 0 in typical draws, and large in those of high weight."""
    rng, far = np.random.default_rng(6), 1.0 if one != other else 0.0
    apart = made_up().pivots._replace(
        centres=np.array([[0.5, 0.1], [0, 0.5], [0, 0.8]]), widths=np.tile([9, 1e-3], (3, 1))
    )
    typical = np.tile([0, 0.1, 0, 0.5, 0, 0.8, 0], (WALKERS, 1))
    points = typical + far * np.isin(SPACE.columns, [one, other])

    def values(points):
        # The angle tells the blocks apart, wherever they are put.
        x = np.take_along_axis(points[:, :6:2], points[:, 1:6:2].argsort(axis=1), axis=1)
        x = np.column_stack([x, points[:, 6]])
        return np.column_stack([-50 * (x[:, one // 2] - x[:, other // 2]) ** 2, 0 * points[:, 0]])

    last = SimpleNamespace(trace=Weighed(served(SPACE.evaluate(points), values), np.zeros(WALKERS)))
    worst, partners = served(
        ridges._worst_served(SPACE, made_up()._replace(pivots=apart), last, typical, rng), values
    )
    assert (partners == partner).all() and (worst[:, 2] == far).all()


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
