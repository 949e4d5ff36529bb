"""`niic.grid` on models with exact answers."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import niic
from niic.inputs import data, ini
from niic.model import load
from niic.parallel.threads import Threads
from niic.plots import save
from niic.quadrature.evaluate import evaluate
from niic.results.grid import GridResult

LINE_FIT = Path(__file__).parents[2] / "examples" / "line_fit"
MEANS, SDS = np.array([3.17754, 0.54827]), np.array([0.17322, 0.02839])


@pytest.fixture(scope="module")
def line():
    settings = ini.read(LINE_FIT / "input.ini", [])
    return load.from_files(settings, data.read(settings.settings))


def gaussian(theta, shape):
    """A normalised Gaussian in the first two parameters. `shape` holds its means, widths and correlation."""
    u, v, rho = (theta[0] - shape[0]) / shape[2], (theta[1] - shape[1]) / shape[3], shape[4]
    if u > shape[5]:
        return np.nan
    norm = 2 * np.pi * shape[2] * shape[3] * np.sqrt(1 - rho**2)
    return -0.5 * (u * u - 2 * rho * u * v + v * v) / (1 - rho**2) - np.log(norm)


def grid(priors, means=(0, 0), sds=(1, 1), rho=0.0, nan_above=np.inf, **options):
    shape = np.array([*means, *sds, rho, nan_above], dtype=float)
    return niic.grid(gaussian, dict(zip("xyzw", priors)), data=shape, **options)


def column(result, key):
    return np.array([entry[key] for entry in result.summary()["parameters"].values()])


def test_the_line_fit_matches_its_closed_form(line):
    result = GridResult(evaluate(line, 500))
    assert result.converged and result.log_evidence == pytest.approx(-270.273, abs=1e-3)
    assert column(result, "mean") == pytest.approx(MEANS, abs=2e-5)
    assert column(result, "sd") == pytest.approx(SDS, abs=2e-5)
    assert column(result, "q84") == pytest.approx(MEANS + stats.norm.ppf(0.84) * SDS, abs=1e-4)
    assert list(result.best.values()) == pytest.approx(MEANS, abs=7 / 500)
    x, density, cdf = result.marginal("w1")
    assert density == pytest.approx(stats.norm.pdf(x, MEANS[1], SDS[1]), abs=0.005 * density.max())
    assert cdf == pytest.approx(stats.norm.cdf(x, MEANS[1], SDS[1]), abs=1e-3)
    joint = result.joint()
    assert joint.density.shape == (500, 500) and joint.mass.sum() == pytest.approx(1)
    exact = np.diff(stats.norm.cdf(np.linspace(-2, 5, 501), MEANS[1], SDS[1]))
    assert joint.density.sum(axis=0) * (7 / 500) ** 2 == pytest.approx(exact, abs=1e-4)
    json.dumps(result.summary(), allow_nan=False)


def test_a_coarse_grid_and_any_number_of_threads_give_the_same_answer(line):
    coarse = GridResult(evaluate(line, 5))
    assert coarse.log_evidence == pytest.approx(-270.273, abs=1e-3)
    assert column(coarse, "sd") == pytest.approx(SDS, rel=1e-3)
    three = evaluate(line, workers=lambda model, prior: Threads(model.target(prior), model.error, 3, None))
    assert GridResult(evaluate(line)).summary() == GridResult(three).summary()


def test_plain_metropolis_agrees_within_its_monte_carlo_error(tmp_path):
    result = niic.run(LINE_FIT / "input.ini", results_dir=tmp_path / "results", progress=False).discard(
        10_000
    )
    assert result.samples.shape == (20_000, 2)
    # Four standard errors on each of four figures: about one seed in 4,000 fails.
    errors = SDS / np.sqrt(column(result, "ess"))
    assert (np.abs(column(result, "mean") - MEANS) < 4 * errors).all()
    assert (np.abs(column(result, "sd") - SDS) < 4 * errors).all()


def test_joint_draws_keep_the_correlation_that_mean_field_draws_lose():
    result = grid([(-10, 10)] * 2, (1, 2), (0.01, 0.002), rho=0.95)
    joint, product = result.draws(20_000, seed=0), result.mean_field_draws(20_000, seed=0)
    # Each of these six checks fails on fewer than one seed in 10,000.
    assert np.corrcoef(joint.T)[0, 1] == pytest.approx(0.95, abs=0.003)
    assert np.corrcoef(product.T)[0, 1] == pytest.approx(0.0, abs=0.03)
    for scores in (*((joint - [1, 2]) / [0.01, 0.002]).T, *((product - [1, 2]) / [0.01, 0.002]).T):
        assert stats.kstest(scores, "norm").pvalue > 1e-4


@pytest.mark.parametrize("centre", [1.0, 60.0], ids=["inside the prior", "far in its tail"])
def test_normal_log_uniform_and_fixed_priors(centre):
    result = grid([niic.Normal(0, 2), niic.LogUniform(1e-3, 1e6), 7.0], (centre, 5), (1, 1e-3))
    exact = stats.norm.logpdf(centre, 0, math.sqrt(5)) - math.log(5 * math.log(1e9))
    assert result.converged and result.log_evidence == pytest.approx(exact, abs=1e-3)
    assert column(result, "mean") == pytest.approx([0.8 * centre, 5, 7], abs=1e-4)
    assert column(result, "sd") == pytest.approx([math.sqrt(0.8), 1e-3, 0], rel=1e-3)


def test_a_joint_prior_factor_is_renormalised():
    def ordered(theta):
        return 0.0 if theta[0] < theta[1] else -np.inf

    result = grid([(-10, 10)] * 2, log_prior_factor=ordered)
    assert result.log_evidence == pytest.approx(-2 * math.log(20), abs=2e-3)
    assert column(result, "mean") == pytest.approx(np.array([-1, 1]) / math.sqrt(math.pi), abs=2e-3)


def test_exchangeable_blocks_are_sorted():
    result = grid([(-10, 10)] * 2, exchangeable=[("x",), ("y",)])
    assert result.log_evidence == pytest.approx(-2 * math.log(20), abs=1e-3)
    assert column(result, "mean") == pytest.approx(np.array([-1, 1]) / math.sqrt(math.pi), abs=2e-3)


def test_nan_counts_as_zero_probability_and_is_reported():
    result = grid([(-10, 10)] * 2, nan_above=1.003)
    assert result.log_evidence == pytest.approx(stats.norm.logcdf(1.003) - 2 * math.log(20), abs=1e-3)
    assert "returned NaN" in repr(result)


def test_an_angle_on_the_seam():
    def von_mises(theta):
        return 50 * np.cos(theta[0])

    result = niic.grid(von_mises, {"phase": niic.Uniform(0, 2 * np.pi, periodic=True)})
    entry = result.summary()["parameters"]["phase"]
    assert math.remainder(entry["mean"], 2 * np.pi) == pytest.approx(0, abs=1e-6)
    assert [entry["sd"], entry["q84"] - entry["mean"]] == pytest.approx([0.142, 0.141], abs=1e-3)


@pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")
@pytest.mark.parametrize("priors", [[(-9, 9), 0.0], [(-9, 9), (-9, 9), (0, 1)]], ids=["one", "three"])
def test_figures_are_written(priors, tmp_path):
    paths = save.save_all(grid(priors, points=20).figures(), tmp_path)
    assert [path.read_bytes()[:4] for path in paths] == [b"\x89PNG"] * 2


def test_what_a_grid_cannot_do_is_refused():
    with pytest.raises(niic.InputError, match="niic run"):
        grid([(0, 1)] * 4)
    with pytest.raises(niic.InputError, match="from 5 to 251"):
        grid([(0, 1)] * 3, points=5000)
    with pytest.raises(niic.ModelError, match="finite"):
        grid([(0, 1)] * 2, nan_above=-1.0)
