"""NaN that cuts into the posterior bars convergence, and NaN far from it does not."""

import math

import numpy as np
import pytest

import niic


def overflowing(theta, data):
    """A Gaussian at `data[0]`, but exp overflows beyond a = 0.887, and the weight is NaN from there on."""
    weight = math.exp(800 * theta[0]) / (1 + math.exp(800 * theta[0]))
    return -0.5 * ((theta[0] * weight - data[0]) / 0.05) ** 2 - 0.5 * np.sum(theta[1:] ** 2)


def fit(method, centre, others=0, **keys):
    priors = {"a": (0, 2), **{f"x{i}": (-10, 10) for i in range(others)}}
    if method == "grid":
        return niic.grid(overflowing, priors, np.array([centre]), points=60)
    if method == "classic":
        keys |= {"algorithm": "classic", "n_iter": 300_000, "thin": 20, "beta_values": (0.1, 0.2, 0.5, 1)}
    return niic.sample(overflowing, priors, np.array([centre]), seed=1, **keys)


CASES = [("auto", 0), ("auto", 4), ("classic", 0), ("classic", 4), ("grid", 0), ("grid", 1)]


@pytest.mark.parametrize(("method", "others"), CASES)
@pytest.mark.parametrize("centre", [0.9, 0.8])
def test_nan_beside_the_posterior_bars_convergence(method, others, centre):
    summary = fit(method, centre, others).summary()
    reason = next(reason for reason in summary["reasons"] if "NaN" in reason)
    assert not summary["converged"]
    assert "OverflowError: math range error" in reason and "return -inf" in reason
    assert float(reason.split("a = ")[1].split(",")[0]) == pytest.approx(0.887, abs=0.03)


@pytest.mark.parametrize(("method", "others"), CASES)
def test_nan_seven_deviations_away_is_harmless(method, others):
    summary = fit(method, 0.537, others).summary()
    assert summary["nan_calls"] > 0 and summary["converged"]


def test_the_reason_is_stored_and_does_not_depend_on_stopping(tmp_path):
    whole = fit("classic", 0.9)
    assert "NaN" in fit("classic", 0.9, results_dir=tmp_path, max_calls=150_000).reasons[0]
    fit("classic", 0.9, results_dir=tmp_path, resume=True)
    assert niic.load(tmp_path).reasons == whole.reasons
