"""Every prior against scipy's own formulas, through the compiled functions."""

import json
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

from niic.compile.jit import compiled
from niic.errors import InputError
from niic.limits import MAX_PARAMETERS
from niic.priors.density import log_prior, log_prior_of, quantile, to_theta
from niic.priors.distributions import LogUniform, Normal, Uniform
from niic.priors.prior_set import Priors

PROBABILITIES = np.array([1e-12, 1e-6, 1e-3, 0.03, 0.21, 0.5, 0.77, 0.99, 1 - 1e-6])


@compiled
def _evaluate(prior, rows) -> None:
    for row in rows:
        if np.isnan(row[1]):
            row[1] = quantile(prior, 0, row[0])
        row[2] = log_prior(prior, row[1:2])
        to_theta(prior, row[1:2], row[3:])


def evaluate(prior, u=np.nan, x=np.nan):
    """Return the coordinate, its log density and theta, at the probabilities u or the coordinates x."""
    rows = np.column_stack(np.broadcast_arrays(u, x, 0.0, 0.0))
    _evaluate(prior, rows)
    return rows[:, 1:].T


EXACT = [
    (Uniform(-3, 5), stats.uniform(-3, 8)),
    ((2459000, 2459001), stats.uniform(2459000, 1)),
    (LogUniform(0.01, 30), stats.loguniform(0.01, 30)),
    (LogUniform(1e-200, 1e200), stats.loguniform(1e-200, 1e200)),
    (Normal(2, 3), stats.norm(2, 3)),
    (Normal(3, 3, -4, 7), stats.truncnorm(-7 / 3, 4 / 3, 3, 3)),
    (Normal(0, 2, lower=0), stats.halfnorm(0, 2)),
    (Normal(0, 1, 50, 60), stats.truncnorm(50, 60)),
    (Normal(0, 1, upper=-8), stats.truncnorm(-np.inf, -8)),
    (Normal(0, 1e5, 0, 1), stats.uniform(0, 1)),
    (Normal(0, 1e20, 0, 1), stats.uniform(0, 1)),
    (stats.truncnorm(-1, 2, loc=4, scale=0.5), stats.truncnorm(-1, 2, 4, 0.5)),
    (stats.loguniform(1, 10, scale=2), stats.loguniform(2, 20)),
]


@pytest.mark.parametrize(("given", "exact"), EXACT)
def test_built_in_priors_match_scipy(given, exact):
    priors = Priors({"x": given})
    x, density, theta = evaluate(priors.natural(), u=PROBABILITIES)
    assert np.array_equal(theta, np.clip(x, *np.nextafter(priors.bounds[0], [np.inf, -np.inf])))
    assert exact.cdf(x) == pytest.approx(PROBABILITIES, abs=1e-9)
    assert density == pytest.approx(exact.logpdf(x), abs=1e-9)
    z, density, theta = evaluate(priors.standard(), u=PROBABILITIES)
    assert exact.cdf(theta) == pytest.approx(PROBABILITIES, abs=1e-9)
    # The standard density must be the derivative of the same probabilities.
    nearby = evaluate(priors.standard(), u=PROBABILITIES[3:7] + 1e-5)[0]
    assert np.exp(density[3:7]) == pytest.approx(1e-5 / (nearby - z[3:7]), rel=1e-3)


def test_normal_quantiles_keep_their_digits_in_the_tail():
    u = np.geomspace(1e-300, 0.4, 200)
    assert evaluate(Priors({"x": Normal(0, 1)}).natural(), u=u)[0] == pytest.approx(
        stats.norm.ppf(u), rel=1e-13
    )


TABULATED = {
    "gamma": stats.gamma(2.5, scale=3),
    "pole at a bound": stats.chi2(1),
    "pole at both bounds": stats.beta(0.5, 0.5),
    "shifted beta": stats.beta(0.867, 3.03, loc=-2, scale=7),
    "cauchy": stats.cauchy(5, 0.01),
    "heavier than cauchy": stats.t(0.3),
    "half cauchy": stats.halfcauchy(scale=5),
    "narrow": stats.gamma(1e6),
    "wide": stats.lognorm(10),
    "upper bound only": stats.weibull_max(2, loc=3),
    "kink": stats.triang(0.3),
    "pole inside": stats.dgamma(0.5),
    "gap": stats.rv_histogram(([3, 0, 1, 4], [0.0, 1.0, 2.0, 3.0, 5.0]), density=False),
}


@pytest.mark.parametrize("name", TABULATED)
def test_tabulated_priors_match_scipy(name):
    exact = TABULATED[name]
    priors = Priors({"x": exact})
    u = PROBABILITIES[1:] * (1 - 1e-3)  # off the median, where one density has a pole
    x, density, _ = evaluate(priors.natural(), u=u)
    assert exact.cdf(x) == pytest.approx(u, rel=1e-5)
    assert density == pytest.approx(exact.logpdf(x), abs=1e-5)
    z, density, theta = evaluate(priors.standard(), u=u)
    assert z == pytest.approx(stats.norm.ppf(u)) and density == pytest.approx(stats.norm.logpdf(z))
    assert theta == pytest.approx(x, rel=1e-9)
    assert np.all(np.diff(evaluate(priors.standard(), x=np.linspace(-500, 500, 100_001))[2]) >= 0)


@pytest.mark.parametrize("exact", [stats.gamma(3), stats.t(3), stats.lognorm(1), stats.laplace()])
def test_tabulated_tails_hold_out_to_thirty_sigma(exact):
    z = np.array([6.0, 10.0, 20.0, 30.0])
    priors = Priors({"x": exact})
    high, low = evaluate(priors.standard(), x=z)[2], evaluate(priors.standard(), x=-z)[2]
    assert exact.logsf(high) == pytest.approx(stats.norm.logsf(z), rel=1e-5)
    assert exact.logcdf(low) == pytest.approx(stats.norm.logsf(z), rel=1e-5)
    assert evaluate(priors.natural(), x=high)[1] == pytest.approx(exact.logpdf(high), rel=1e-5)


def test_mass_nearer_a_bound_than_doubles_reach_is_kept():
    exact = stats.gamma(0.001, scale=1000)  # half of it lies below 1e-300
    u = np.array([0.1, 0.6, 0.9, 0.999])
    theta = evaluate(Priors({"x": exact}).standard(), u=u)[2]
    assert 0 < theta[0] < 1e-299
    assert exact.cdf(theta[1:]) == pytest.approx(u[1:], abs=1e-6)


def test_density_is_zero_outside_and_in_gaps_and_finite_on_a_pole():
    assert list(evaluate(Priors({"x": TABULATED["gap"]}).natural(), x=[-0.1, 1.5, 5.1])[1]) == [-np.inf] * 3
    assert np.isfinite(evaluate(Priors({"x": stats.beta(0.5, 0.5)}).natural(), x=[0.0, 1.0])[1]).all()
    assert log_prior_of(Priors({"x": (0, 1)}).natural(), 0, np.nan) == -np.inf


def test_von_mises_covers_one_turn():
    assert Priors({"x": stats.vonmises(2, loc=1)}).bounds[0] == pytest.approx([1 - np.pi, 1 + np.pi])


def test_rounding_never_carries_theta_past_a_bound():
    for shape in (Uniform(0.1, 0.3), LogUniform(0.1, 3000), Normal(0.1, 0.7, -0.3, 0.9)):
        prior = Priors({"x": shape}).standard()
        theta = evaluate(prior, x=[prior.lower[0], prior.upper[0]])[2]
        assert shape.lower <= theta[0] < theta[1] <= shape.upper


def test_a_mixed_set():
    mixed = {"a": stats.gamma(2), "b": 5, "c": Uniform(0, 360, periodic=True), "d": (7, 7)}
    priors = Priors(mixed | {"e": stats.beta(2, 5), "f": Normal(1, 2)})
    assert list(priors.free) == [True, False, True, False, True, True]
    assert priors.periods == [None, None, (0, 360), None, None, None]
    gamma_span = np.ptp(stats.gamma(2).interval(0.999))
    assert priors.ranges == pytest.approx([gamma_span, 0, 360, 0, 1, 4 * stats.norm.ppf(0.9995)], rel=1e-5)
    assert list(priors.standard().periodic) == [0, 1, 0, 0]
    thetas = priors.draw(4000, np.random.default_rng(3))
    assert np.all(thetas[:, [1, 3]] == [5, 7])
    # Four tests of independent draws at 1e-4 each: correct code fails on one seed in 2,500.
    for column, exact in zip(
        (0, 2, 4, 5), (mixed["a"], stats.uniform(0, 360), stats.beta(2, 5), stats.norm(1, 2))
    ):
        assert stats.kstest(thetas[:, column], exact.cdf).pvalue > 1e-4
    assert priors.draw(6000, np.random.default_rng(3))[:4000] == pytest.approx(thetas, rel=1e-12)  # compiled


@pytest.mark.parametrize("given", [given for given, _ in EXACT] + list(TABULATED.values()))
def test_coordinates_undo_the_map_to_theta(given):
    priors = Priors({"x": given})
    x, _, theta = evaluate(priors.standard(), u=PROBABILITIES[2:] * (1 - 1e-3))
    assert priors.coordinates(theta[:, None])[:, 0] == pytest.approx(x, abs=1e-8)


def test_coordinates_wrap_angles_ignore_fixed_values_and_mark_what_is_outside():
    priors = Priors({"a": Uniform(0, 360, periodic=True), "b": 5, "c": Normal(1, 2), "d": TABULATED["gap"]})
    thetas = [[-90, np.nan, 3, 2.5], [0, 5, np.inf, 0.5], [0, 5, 0, 1.5], [0, 5, 0, 6], [np.nan, 5, 0, 0.5]]
    points = priors.coordinates(thetas)
    assert points[0] == pytest.approx([0.75, 1.0, stats.norm.ppf(3.5 / 8)], abs=1e-5)
    assert np.isnan(points[1:]).all()
    assert priors.coordinates(np.empty((0, 4))).shape == (0, 3)


def test_descriptions_are_equal_only_for_equal_priors():
    def described(value):
        return json.dumps(Priors({"x": value}).describe(), allow_nan=False)

    histograms = [stats.rv_histogram((counts, [0.0, 1.0, 2.0])) for counts in ([1, 2], [2, 1])]
    different = [(1, 2), Uniform(1, 2, periodic=True), LogUniform(1, 2), Normal(1, 2), Normal(1, 2, 1, 2)]
    different += [stats.gamma(2), stats.gamma(3), stats.gamma(2, scale=2), *histograms]
    assert len(set(map(described, different))) == len(different)
    assert described(stats.gamma(2, 0, 3)) == described(stats.gamma(a=2.0, scale=3))
    assert described([1, 2]) == described(Uniform(1.0, 2.0))


class Unnormalised(stats.rv_continuous):
    def _pdf(self, x):
        return 2.0 + 0.0 * x


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ((3, 1), "above its maximum"),
        ((0, np.inf), "cannot be normalised"),
        ((0, np.nan), "where a number belongs"),
        (("0", "1"), "where a number belongs"),
        (LogUniform(0, 1), "Raise the minimum"),
        (Normal(0, 0), "sd above 0"),
        (Uniform(0, 1, 5), "True or False"),
        (np.inf, "finite"),
        ("uniform", "Give"),
        ((1, 2, 3), "Give"),
        (stats.wishart(3, np.eye(2)), "a single variable"),
        (stats.gamma, "lacks its shape"),
        (stats.Normal, "Call it"),
        (stats.gamma(-1), "rejects"),
        (stats.norm([0, 1]), "array of distributions"),
        (Unnormalised(a=0, b=1), "integrates to 2"),
    ],
)
def test_bad_priors_are_refused_by_name(value, words):
    with pytest.raises(InputError, match=f"The prior of mass .*{words}"):
        Priors({"a": (0, 1), "mass": value})


@pytest.mark.parametrize(
    ("mapping", "words"),
    [
        ({}, "dictionary"),
        ([(0, 1)], "dictionary"),
        ({3: (0, 1)}, "cannot name"),
        ({"a": 1.0}, "nothing to sample"),
        ({f"p{i}": (0, 1) for i in range(MAX_PARAMETERS + 1)}, "at most 1,000"),
    ],
)
def test_bad_sets_are_refused(mapping, words):
    with pytest.raises(InputError, match=words):
        Priors(mapping)


def test_built_in_priors_import_neither_scipy_nor_numba():
    code = (
        "import sys, numpy; from niic import *; from niic.priors.prior_set import Priors;"
        "priors = Priors({'a': Normal(0, 1), 'b': LogUniform(1, 2)});"
        "priors.coordinates(priors.draw(100, numpy.random.default_rng(0)));"
        "assert not {'scipy', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
