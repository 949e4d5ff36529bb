"""`auto` with default settings, on posteriors whose answers are exact.

A correct run misses by over five of its stated errors about 1 time in 10,000, allowing for the noise in
the error itself.
"""

import math

import numpy as np
import pytest
import targets
from calibration import attempt
from scipy import stats

import niic
from niic.algorithms.auto import search, stopping, symmetries
from niic.priors.prior_set import Priors
from niic.stats.evidence import Estimate

SLICE = ["regression", "gaussian-10", "two-gaussians-10", "unequal-widths-4", "eggbox-2", "holes-3"]


def assert_evidence(result, exact):
    assert result.converged
    assert abs(result.log_evidence - exact) < 5 * result.log_evidence_error <= 0.25


@pytest.mark.parametrize("name", SLICE)
def test_a_slice_of_the_calibration(name):
    known = targets.TARGETS[name]()
    outcome = attempt(known, seed=1, threads=1)
    assert outcome.converged
    assert abs(outcome.miss) < 5 * outcome.error <= 0.25
    # A weight's error is at most 0.011 at 2,000 effective draws.
    assert outcome.weight_miss < 0.045
    assert not attempt(known, seed=1, threads=1, max_calls=outcome.calls // 10).converged


def test_separate_modes_are_listed_with_their_weights():
    known = targets.unequal_widths()
    modes = niic.sample(known.log_likelihood, known.priors, known.data, seed=2, threads=1).summary()["modes"]
    assert len(modes) == 3
    for mode, weight in zip(modes, [0.5, 0.3, 0.2]):
        assert abs(mode["weight"] - weight) < 5 * mode["error"] < 0.0625


def unit_gaussian(theta):
    return -0.5 * (theta * theta).sum() - 0.5 * theta.size * math.log(2 * math.pi)


def test_one_mode_is_listed_as_one_and_the_draws_follow_it():
    result = niic.sample(unit_gaussian, {"x": (-10, 10)}, seed=3)
    assert len(result.summary()["modes"]) == 1
    assert_evidence(result, -math.log(20))
    # Every tenth draw is independent for practical purposes, so correct code fails 1 time in 10,000.
    assert stats.kstest(result["x"][::10], "norm").pvalue > 1e-4


def test_a_flat_likelihood_gives_back_the_prior():
    result = niic.sample(lambda theta: -7.0, {"x": niic.Normal(2, 3), "y": niic.LogUniform(1, 100)}, seed=4)
    assert_evidence(result, -7.0)


def test_a_narrow_factor_of_the_prior_is_normalised():
    # The factor turns the box into a normal prior of sd 0.001 on x - y.
    def tie(theta):
        return -0.5 * ((theta[0] - theta[1]) / 1e-3) ** 2

    result = niic.sample(unit_gaussian, targets.box(2, -10, 10), log_prior_factor=tie, seed=5)
    assert_evidence(result, -math.log(20 * 2 * math.sqrt(math.pi)))


def test_a_longer_run_begins_as_a_shorter_one_did():
    short, long = (niic.sample(unit_gaussian, {"x": (-10, 10)}, seed=6, target_ess=n) for n in (2000, 30_000))
    assert long.summary()["parameters"]["x"]["ess"] >= 30_000
    first = short["x"].reshape(4, -1)
    np.testing.assert_array_equal(long["x"].reshape(4, -1)[:, : first.shape[1]], first)


def test_the_checkpoint_does_not_grow_with_the_goal(tmp_path):
    sizes = []
    for goal in (250_000, 1_500_000):
        keys = {"results_dir": tmp_path, "chain_format": "npy", "resume": True, "target_ess": goal}
        result = niic.sample(unit_gaussian, {"x": (-10, 10)}, seed=8, **keys)
        assert result.converged and goal <= result.summary()["parameters"]["x"]["ess"] < 2 * goal
        sizes.append((tmp_path / "checkpoint").stat().st_size)
    assert sizes[1] < 2 * sizes[0]


def two_spikes(theta):
    """Two mirror modes, so narrow that only a scout gets to the bottom of either."""
    apart = (theta[0] - 3) ** 2 + (theta[1] + 3) ** 2, (theta[0] + 3) ** 2 + (theta[1] - 3) ** 2
    return -0.5 * min(apart) / 0.01**2 - math.log(2 * 2 * math.pi * 0.01**2)


def test_a_mirror_mode_that_no_ladder_found_is_still_counted(monkeypatch):
    # The likelihood hides the second mode until the search is about to end.
    hidden = np.ones(1)

    def hiding(theta):
        hash(object())  # keeps it in the interpreter, where it sees `hidden` change
        return -math.inf if hidden[0] and theta[0] < 0 else two_spikes(theta)

    def reveal(*args, unseen=symmetries.unseen):
        hidden[0] = 0
        images, calls = unseen(*args)
        found.append(len(images))
        return images, calls

    found = []
    monkeypatch.setattr(symmetries, "unseen", reveal)
    result = niic.sample(hiding, targets.box(2, -10, 10), seed=7)
    assert found[0] > 0
    assert_evidence(result, -2 * math.log(20))


ANGLE = niic.Uniform(0, 360, periodic=True)


@pytest.mark.parametrize(
    ("priors", "source"),
    [
        ({"P1": (1, 9), "K1": (0, 5), "P2": (1, 9), "K2": (0, 5), "jitter": (0, 5)}, [2, 3, 0, 1, 4]),
        ({"P_b": (1, 9), "P_c": (1, 9), "fixed": 2, "g_a": (0, 1), "g_b": (0, 1)}, [1, 0, 2, 3]),
        (dict(zip("abcdefg", [ANGLE, ANGLE, (0, 2), (1, 9), ANGLE, ANGLE, (1, 9)])), [4, 5, 2, 6, 0, 1, 3]),
    ],
)
def test_the_usual_layouts_of_blocks_are_tried(priors, source):
    priors = Priors(priors)
    assert source in [mirror.source.tolist() for mirror in symmetries.candidates(priors, priors.standard())]


GOOD = stopping.Verdict(
    stopping.Mixing(5000, 1.001), Estimate(-3.0, 0.01), Estimate(-3.1, 0.1), [{"error": 0.005}]
)


@pytest.mark.parametrize(
    "change",
    [
        {"mixing": stopping.Mixing(1999, 1.001)},
        {"mixing": stopping.Mixing(math.nan, 1.001)},
        {"mixing": stopping.Mixing(5000, 1.01)},
        {"mixing": stopping.Mixing(5000, math.nan)},
        {"bridge": Estimate(math.nan, math.inf)},
        {"stones": Estimate(-2.3, 0.1)},
        {"modes": [{"error": 0.005}, {"error": 0.1}]},
        {"modes": [{"error": 0.005}, {"error": math.nan}]},
    ],
)
def test_each_check_alone_bars_convergence(change):
    assert not GOOD.reasons(2000)
    assert len(GOOD._replace(**change).reasons(2000)) == 1


def test_the_search_is_incomplete_while_the_ladders_differ():
    assert search.Survey(0.0, 3, 0.01, 1).complete
    assert not search.Survey(0.0, 2, 0.01, 1).complete
    assert not search.Survey(0.0, 4, 0.5, 2).complete
    assert not search.Survey(0.0, 4, math.nan, 2).complete
