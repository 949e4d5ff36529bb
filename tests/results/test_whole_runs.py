"""Summaries of real runs, on the problems where other samplers' summaries have gone wrong."""

import math
from pathlib import Path

import numpy as np
import pytest
from scipy.special import i0e

import niic

ROOT = Path(__file__).parents[2]
VON_MISES_NORM = math.log(2 * math.pi * i0e(50))


def von_mises(theta):
    return 50 * (np.cos(theta[0]) - 1) - VON_MISES_NORM


def twins(theta):
    one, other = (theta[0] + 3) ** 2 + (theta[1] - 3) ** 2, (theta[0] - 3) ** 2 + (theta[1] + 3) ** 2
    return np.logaddexp(-one / 0.08, -other / 0.08) - np.log(4 * np.pi * 0.04)


def ordered(theta):
    return np.log(2.0) if theta[0] < theta[1] else -np.inf


def assert_near(entry, mean, sd, turn=math.inf):
    """Four and a half standard errors: with every use below, about one seed in 5,000 fails."""
    error = 4.5 * sd / math.sqrt(entry["ess"])
    assert abs(math.remainder(entry["mean"] - mean, turn)) < error and abs(entry["sd"] - sd) < error


def assert_evidence(result, exact):
    assert result.converged and abs(result.log_evidence - exact) < 4.5 * result.log_evidence_error < 0.25


@pytest.mark.parametrize("algorithm", ["auto", "classic"])
def test_an_angle_on_the_seam_is_summarised_about_its_direction(algorithm):
    prior = {"phase": niic.Uniform(0, 2 * np.pi, periodic=True)}
    result = niic.sample(von_mises, prior, algorithm=algorithm, n_iter=60_000, seed=1, progress=False)
    entry = result.summary()["parameters"]["phase"]
    assert_near(entry, 0.0, 0.142, turn=2 * np.pi)
    assert entry["q84"] - entry["q16"] == pytest.approx(0.283, abs=0.04)
    assert abs((result["phase"] < np.pi).mean() - 0.5) < 4.5 * 0.5 / math.sqrt(entry["ess"])
    if algorithm == "auto":
        assert_evidence(result, -math.log(2 * math.pi))


@pytest.mark.parametrize("factor", [None, ordered], ids=["exchangeable", "ordering prior"])
def test_two_planets_are_told_apart(factor):
    options = {"log_prior_factor": factor} if factor else {"exchangeable": [("P1",), ("P2",)]}
    result = niic.sample(twins, {"P1": (-10, 10), "P2": (-10, 10)}, seed=1, progress=False, **options)
    parameters = result.summary()["parameters"]
    assert_near(parameters["P1"], -3.0, 0.2)
    assert_near(parameters["P2"], 3.0, 0.2)
    assert_evidence(result, -2 * math.log(20))
    assert (result.unsorted_samples[:, 0] < 0).mean() == pytest.approx(1.0 if factor else 0.5, abs=0.05)


def test_metropolis_chains_trapped_in_two_modes_are_not_converged():
    keys = {"algorithm": "classic", "beta_values": [1.0] * 12, "n_iter": 40_000, "n_stoptune": 0}
    result = niic.sample(
        twins, {"a": (-10, 10), "b": (-10, 10)}, init_gp_ratio=0.01, seed=1, progress=False, **keys
    )
    assert 0 < (result["a"] < 0).mean() < 1  # all twelve start on one side for one seed in 2,000
    assert not result.converged and "only trade places" in " ".join(result.reasons)


def test_auto_stopped_during_tuning_has_a_summary_and_no_draws(tmp_path):
    prior = {"phase": niic.Uniform(0, 2 * np.pi, periodic=True)}
    niic.sample(von_mises, prior, max_calls=500, seed=1, progress=False, results_dir=tmp_path / "results")
    result = niic.load(tmp_path / "results")
    assert result.samples.shape == (0, 1) and result.summary()["parameters"]["phase"]["mean"] is None
    assert not result.converged and result.log_evidence is None and "no draws" in str(result)


def test_nii_cs_regression_settings_are_not_converged_because_tuning_comes_last(tmp_path):
    keys = {"n_iter": 400_000, "n_beta": 4, "beta_values": [0.001, 0.01, 0.1, 1], "n_iter_a_stack": 5000}
    keys |= {"tune_ladder": 1, "n_stoptuneladder": 300_000, "n_begintune": 300_000, "n_stoptune": 400_000}
    keys |= {"n_iter_a_batch_base": 20, "n_iter_a_batch_rand": 5, "n_swap": 1, "n_iter_in_tune": 1000}
    keys |= {"i_save_begin": 100_000, "init_gp_ratio": 0.1, "thin": 1, "save_chains": "cold", "seed": 20}
    result = niic.run(ROOT / "input.ini", results_dir=tmp_path / "results", progress=False, **keys)
    assert not result.converged and "Tuning went on until iteration 395,000" in result.reasons[0]
    assert "NOT CONVERGED" in repr(result)
