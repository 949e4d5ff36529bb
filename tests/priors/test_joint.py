"""Whole numbers, vectors and priors that tie parameters together, against scipy's own formulas."""

import json
import math

import numpy as np
import pytest
from scipy import stats

from niic import Integer, LogUniform, Normal, Ordered, Uniform, Vector
from niic.errors import InputError, ModelError
from niic.kernel.evaluate import thetas
from niic.priors.density import log_prior_of
from niic.priors.prior_set import Priors
from niic.priors.unit_cube import PriorTransform

COVARIANCE = np.array([[4.0, 1.0, -1.0], [1.0, 2.0, 0.5], [-1.0, 0.5, 3.0]])
ALPHA = np.array([0.4, 2.0, 5.0])


def at(priors, units):
    """Return the standard coordinates at these prior probabilities, and the thetas there."""
    prior = priors.standard()
    points = np.where(np.isinf(prior.lower), stats.norm.ppf(units), units)
    return points, thetas(prior, points)


WHOLE = {
    "integer": (Integer(-2, 4), stats.randint(-2, 5)),
    "randint": (stats.randint(3, 6),) * 2,
    "poisson": (stats.poisson(3.5, loc=-1),) * 2,
    "bernoulli": (stats.bernoulli(0.2),) * 2,
    "both tails": (stats.dlaplace(0.7),) * 2,
    "gaps": (stats.rv_discrete(values=([1, 4, 9], [0.5, 0.3, 0.2])),) * 2,
}


@pytest.mark.parametrize("name", WHOLE)
def test_whole_numbers_have_scipys_quantiles_and_map_to_the_middle_of_their_steps(name):
    given, exact = WHOLE[name]
    priors, u = Priors({"n": given}), np.array([1e-9, 0.013, 0.21, 0.47, 0.77, 0.99, 1 - 1e-9])
    values = at(priors, u[:, None])[1]
    assert list(values[:, 0]) == list(exact.ppf(u))
    middles = at(priors, exact.cdf(values) - exact.pmf(values) / 2)[0]
    assert priors.coordinates(values) == pytest.approx(middles, abs=1e-5)
    assert np.isnan(priors.coordinates([[values[3, 0] + 0.3], [-1e9]])).all()
    # `classic` moves in the value itself, whose density on each step is that step's probability.
    natural = priors.natural()
    densities = [log_prior_of(natural, 0, value + 0.4) for value in values[:, 0]]
    assert densities == pytest.approx(exact.logpmf(values[:, 0]))
    assert set(priors.draw(50, np.random.default_rng(0)).flat) <= set(range(-20, 20))


def uniforms_of_ordered(exact):
    return lambda x: [stats.beta(k + 1, 3 - k).cdf(exact.cdf(x[:, k])) for k in range(3)]


def uniforms_of_gaussian(x):
    return stats.norm.cdf(np.linalg.solve(np.linalg.cholesky(COVARIANCE), (x[:, -3:] - [1, 2, 3]).T))


def uniforms_of_weights(x):
    return [stats.beta(a, ALPHA.sum() - a).cdf(w) for a, w in zip(ALPHA, x[:, -3:].T)]


SCALE = {"s": (1, 2)}
# Each prior, with the functions of its draws that are uniform on [0, 1] if the draws are right.
JOINT = {
    "vector": ({"z": Vector(Normal([1, 5], 2), 2)}, lambda x: stats.norm([1, 5], 2).cdf(x).T),
    "ordered": ({"z": Ordered((2, 6), 3)}, uniforms_of_ordered(stats.uniform(2, 4))),
    "ordered scipy": ({"z": Ordered(stats.gamma(2), 3)}, uniforms_of_ordered(stats.gamma(2))),
    "gaussian": ({"z": stats.multivariate_normal([1, 2, 3], COVARIANCE)}, uniforms_of_gaussian),
    "dirichlet": ({"w": stats.dirichlet(ALPHA)}, uniforms_of_weights),
    "hierarchy": (
        {"mu": Normal(0, 5), "tau": (0, 3), "z": lambda tau, mu: Vector(Normal(mu, tau), 2)},
        lambda x: stats.norm(x[:, 0], x[:, 1]).cdf(x[:, 2:].T),
    ),
    "chain": (
        SCALE | {"a": lambda s: (0, s), "b": lambda a, s: LogUniform(a, 3 * s)},
        lambda x: [x[:, 1] / x[:, 0], np.log(x[:, 2] / x[:, 1]) / np.log(3 * x[:, 0] / x[:, 1])],
    ),
    "cut normal": (
        SCALE | {"a": lambda s: Normal(0, 1, 4 * s, 9)},
        lambda x: [stats.truncnorm(4 * x[:, 0], 9).cdf(x[:, 1])],
    ),
    "dependent order": (
        SCALE | {"z": lambda s: Ordered(Normal(0, s), 3)},
        lambda x: uniforms_of_ordered(stats.norm)(x[:, 1:] / x[:, :1]),
    ),
    "dependent scipy": (
        SCALE | {"a": lambda s: stats.gamma(s)},
        lambda x: [stats.gamma(x[:, 0]).cdf(x[:, 1])],
    ),
    "dependent gaussian": (
        SCALE | {"z": lambda s: stats.multivariate_normal(s * np.array([1, 2, 3]), s * s * COVARIANCE)},
        lambda x: uniforms_of_gaussian(x / x[:, :1]),
    ),
    "dependent dirichlet": (SCALE | {"w": lambda: stats.dirichlet(ALPHA)}, uniforms_of_weights),
    "unit cube": (
        PriorTransform(lambda u: [1 - u[0], (1 - u[0]) * u[1] ** 2], ["a", "b"]),
        lambda x: [x[:, 0], np.sqrt(x[:, 1] / x[:, 0])],
    ),
}


def least_p_value(uniforms):
    return min(stats.kstest(column, "uniform").pvalue for column in uniforms)


@pytest.mark.parametrize("name", JOINT)
def test_draws_follow_the_prior_and_coordinates_undo_them(name):
    given, to_uniforms = JOINT[name]
    priors = Priors(given)
    _, drawn = at(priors, np.random.default_rng(4).random((300, priors.free.sum())))
    # About 35 tests of independent draws at 1e-5 each: correct code fails on one seed in 3,000.
    assert least_p_value(to_uniforms(drawn)) > 1e-5
    assert thetas(priors.standard(), priors.coordinates(drawn[:10])) == pytest.approx(drawn[:10], rel=1e-7)
    json.dumps(priors.describe(), allow_nan=False)


def test_the_same_check_catches_order_made_by_nested_ranges():
    nested = Priors({"a": (2, 6), "b": lambda a: (a, 6), "c": lambda b: (b, 6)})
    assert least_p_value(JOINT["ordered"][1](nested.draw(300, np.random.default_rng(4)))) < 1e-9


def test_exchangeable_weights_are_a_dirichlet_too():
    priors = Priors({"w": stats.dirichlet(ALPHA)}, exchangeable=["w"])
    drawn = priors.draw(300, np.random.default_rng(4))
    assert priors.free.all() and least_p_value(uniforms_of_weights(drawn)) > 1e-5
    assert thetas(priors.standard(), priors.coordinates(drawn)) == pytest.approx(drawn, rel=1e-7)


@pytest.mark.parametrize(
    "given",
    [Ordered(Integer(0, 1), 3), Ordered(stats.bernoulli(0.5), 3), lambda: Ordered(stats.bernoulli(0.5), 3)],
)
def test_ordered_whole_numbers_may_tie(given):
    priors = Priors({"k": given})
    drawn = priors.draw(400, np.random.default_rng(4))
    assert (np.diff(drawn) >= 0).all()
    assert stats.chisquare(np.bincount(drawn.sum(axis=1).astype(int)), [50, 150, 150, 50]).pvalue > 1e-4
    assert np.array_equal(thetas(priors.standard(), priors.coordinates(drawn[:20])), drawn[:20])


@pytest.mark.parametrize(
    ("given", "theta"),
    [
        (JOINT["ordered"][0], [3, 5, 4]),
        (JOINT["ordered"][0], [3, 4, 7]),
        (JOINT["ordered scipy"][0], [-1, 1, 2]),
        (JOINT["dirichlet"][0], [0.2, 0.2, 0.2]),
        (JOINT["hierarchy"][0], [0, -1, 0, 0]),
        (JOINT["chain"][0], [1.5, 1.6, 2]),
        (JOINT["dependent scipy"][0], [1.5, -1]),
        (JOINT["unit cube"][0], [0.5, 0.6]),
        ({"n": Integer(1, 5), "k": lambda n: Integer(0, n)}, [2, 3]),
    ],
)
def test_a_theta_outside_the_prior_has_no_coordinates(given, theta):
    assert np.isnan(Priors(given).coordinates([theta])).all()


def test_a_whole_number_of_a_prior_transform_maps_to_the_middle_of_its_step():
    priors = Priors(PriorTransform(lambda u: [np.floor(4 * u[0]), stats.norm.ppf(u[1])], ["n", "x"]))
    assert priors.coordinates([[2, 1.5]])[0] == pytest.approx([0.625, stats.norm.cdf(1.5)])
    assert np.isfinite(thetas(priors.standard(), np.array([[0.0, 0.0], [1.0, 1.0]]))).all()


def test_far_tails_stay_ordered_finite_and_off_the_bounds():
    priors = Priors({"z": Ordered((2, 6), 3), "a": lambda z: Normal(0, 1, z[2]), "w": stats.dirichlet(ALPHA)})
    found = thetas(
        priors.standard(), np.random.default_rng(0).choice([-40.0, -9.0, 0.0, 9.0, 40.0], (200, 6))
    )
    assert (np.diff(found[:, :4]) >= 0).all() and (found[:, 0] > 2).all() and (found[:, 2] < 6).all()
    assert (found[:, 4:] > 0).all() and found[:, 4:].sum(axis=1) == pytest.approx(1.0)


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (Integer(0.5, 3), "whole numbers"),
        (stats.poisson, "lacks its shape"),
        (stats.poisson(-1), "rejects"),
        (stats.zipf(1.2), "hold 0.9"),
        (stats.poisson(3, loc=0.5), "hold 0 of"),
        (Vector((0, 1), 0), "length 0"),
        (Vector(Normal([0, 1], 1), 3), r"mean has shape \(2,\)"),
        (Vector(Vector((0, 1), 2), 2), "vector inside"),
        (Vector(lambda a: (0, a), 2), "Put it outside"),
        (Ordered(Uniform(0, 1, periodic=True), 2), "not fixed or periodic"),
        (stats.multivariate_normal([0, 0], np.ones((2, 2)), allow_singular=True), "singular"),
        (lambda last: (0, last), "depends on last, which comes after it"),
        (lambda mass: (0, mass), "depends on itself"),
        (lambda b: (0, b), r"function of b, which is not .*\(a\)"),
        (
            lambda a: Normal(0, a - 0.2),
            r"gives mass = nan at a = 0\.[01].*, where it is Normal\(mean=0, sd=-",
        ),
        (lambda a: Normal(np.array([a, a]), 1), r"shape \(2,\)"),
        (lambda a: Vector((0, 1), 1 + (a > 0.5)), "length cannot change"),
        (lambda a: None, "must return"),
    ],
)
def test_bad_priors_are_refused_by_name(value, words):
    with pytest.raises(InputError, match=f"^The prior of mass .*{words}"):
        Priors({"a": (0, 1), "mass": value, "last": (0, 1)})


@pytest.mark.parametrize(
    ("function", "names", "words"),
    [
        (lambda u: u[:1], ["a", "b"], r"shape \(1,\), but there are 2 names"),
        (lambda u: None, ["a"], "returned None"),
        (lambda u: np.log(u - 0.1), ["a"], r"gives a = nan at u = \[0\.0"),
        (lambda u: u * 1j, ["a"], "real numbers"),
        (lambda u: u, None, "needs the names"),
        (lambda u: u, ["a", "a"], "names two"),
    ],
)
def test_bad_transforms_are_refused(function, names, words):
    with pytest.raises(InputError, match=words):
        Priors(PriorTransform(function, names))


def test_an_exception_in_a_prior_shows_the_point_and_the_users_line():
    with pytest.raises(ModelError, match=r"(?s)prior of b raised ValueError at a = -.*math\.sqrt\(a\)"):
        Priors({"a": (-1, 1), "b": lambda a: (0, math.sqrt(a))})
