"""What a run stores besides its draws, on a model whose answers are known exactly."""

import numpy as np
import pytest
from scipy import stats

import niic

Y = np.random.default_rng(0).normal(1.0, 1.0, 30)
X = np.arange(30.0)
PRIOR_SD = 2.0
KEYS = {
    "algorithm": "classic",
    "beta_values": [0.5, 1],
    "n_iter": 20_000,
    "n_stoptune": 0,
    "init_gp_ratio": 0.03,
}


def pointwise(theta, data):
    return -0.5 * (data[1] - theta[0]) ** 2 - 0.5 * np.log(2 * np.pi)


def log_likelihood(theta, data):
    return pointwise(theta, data).sum()


def fit(**options):
    text = {"labels": {"mean": r"$\mu$"}, "units": {"mean": "m", "x": "d"}}
    functions = {"pointwise": pointwise, "predict": lambda theta, x: theta[0]}
    priors = {"mean": niic.Normal(0, PRIOR_SD)}
    return niic.sample(log_likelihood, priors, (X, Y), seed=1, progress=False, **text, **functions, **options)


@pytest.fixture(scope="module", params=["in memory", "in a folder"])
def result(request, tmp_path_factory):
    if request.param == "in memory":
        return fit(**KEYS)
    folder = tmp_path_factory.mktemp("run") / "results"
    fit(**KEYS, results_dir=folder, max_calls=15_000)
    fit(**KEYS, results_dir=folder, resume=True)
    return niic.load(folder)


def test_ln_l_is_known_at_each_draw(result):
    for each in (result, result.discard(5000), result.mode(0)):
        exact = stats.norm.logpdf(Y, each["mean"][:, None]).sum(axis=1)
        assert each.log_likelihood == pytest.approx(exact, abs=1e-9)
    assert result.summary()["modes"][0]["log_likelihood"] <= result.summary()["best"]["log_likelihood"]


def test_loo_is_the_exact_leave_one_out(result, tmp_path):
    arviz = pytest.importorskip("arviz")
    result.export(tmp_path / "draws.nc")
    data = arviz.from_netcdf(tmp_path / "draws.nc")
    variance = 1 / (Y.size - 1 + PRIOR_SD**-2)  # of the mean, given the other observations
    exact = stats.norm.logpdf(Y, (Y.sum() - Y) * variance, np.sqrt(1 + variance)).sum()
    # At 2,000 effective draws the Monte Carlo error is about 0.022, so one seed in 100,000 fails.
    # Scoring each observation without leaving it out would be 0.6 too high.
    assert float(arviz.loo(data).elpd) == pytest.approx(exact, abs=0.1)
    within = np.log(np.exp(data.log_likelihood["y"].values).mean(axis=(0, 1))).sum()
    assert within > exact + 0.3
    assert np.array_equal(data.observed_data["y"], Y) and np.array_equal(data.observed_data["x"], X)


def test_a_pair_of_arrays_is_plotted_and_labels_are_stored(result, tmp_path):
    upper, lower = result.plot_predict().axes
    assert (
        np.array_equal(upper.lines[0].get_xydata(), np.column_stack([X, Y])) and lower.get_xlabel() == "x (d)"
    )
    result.export(tmp_path / "table.md")
    assert r"| $\mu$ | m | Normal(0, 2) |" in (tmp_path / "table.md").read_text(encoding="utf-8")
