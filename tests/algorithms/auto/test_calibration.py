"""`auto` with default settings, on posteriors whose answers are exact.

`wrong` allows ln Z four errors and each marginal 0.05, which a correct run exceeds about 1 time in 3,000.
test_safeguards.py shows that it can fail.
"""

import math

import numpy as np
import pytest
from calibration import attempt, builders
from scipy import stats
from signals import random_search

import niic

SLICE = ["regression", "two-gaussians-10", "bananas-4", "holes-3", "labels-6-declared"]


@pytest.mark.parametrize("name", [*SLICE, 3, 7])
def test_a_slice_of_the_calibration(name):
    problem = builders(None)[name]() if name in SLICE else random_search(name)
    outcome = attempt(problem, problem.truth(), seed=1)
    assert outcome.converged and not outcome.wrong
    assert outcome.lost <= outcome.unseen <= 0.01 and outcome.error < 0.05


def unit_gaussian(theta):
    return -0.5 * (theta * theta).sum() - 0.5 * theta.size * math.log(2 * math.pi)


def assert_evidence(result, exact):
    assert result.converged and abs(result.log_evidence - exact) < 4 * result.log_evidence_error < 0.15


def test_a_flat_likelihood_gives_back_the_prior():
    result = niic.sample(lambda theta: -7.0, {"x": niic.Normal(2, 3), "y": niic.LogUniform(1, 100)}, seed=4)
    assert_evidence(result, -7.0)
    # Draws this far apart are independent for practical purposes, so correct code fails 1 time in 10,000.
    assert stats.kstest(result["x"][::40], stats.norm(2, 3).cdf).pvalue > 1e-4


def test_a_narrow_factor_of_the_prior_is_normalised():
    def tie(theta):
        return -0.5 * ((theta[0] - theta[1]) / 1e-3) ** 2

    result = niic.sample(unit_gaussian, {"x": (-10, 10), "y": (-10, 10)}, log_prior_factor=tie, seed=5)
    assert_evidence(result, -math.log(20 * 2 * math.sqrt(math.pi)))


def test_rounding_beside_a_pole_at_the_upper_bound_adds_no_evidence():
    # Doubles are sparse near 1, and 0.06% of the mass is beyond the last of them.
    assert_evidence(
        niic.sample(lambda theta: -0.8 * np.log1p(-theta).sum(), {"x": (0, 1), "y": (0, 1)}, seed=6),
        math.log(25),
    )


def test_the_summary_says_how_deep_the_search_went():
    results = {
        level: niic.sample(unit_gaussian, {"x": (-10, 10)}, seed=7, search=level)
        for level in ("quick", "normal", "deep")
    }
    quick, normal, deep = (result.summary()["search"] for result in results.values())
    assert (
        quick["smallest_basin"]
        > 0.1
        > normal["smallest_basin"]
        == pytest.approx(100 * deep["smallest_basin"])
    )
    assert quick["unseen_mass"] > 0.01 > normal["unseen_mass"] > 0
    assert results["quick"].log_evidence_error > quick["unseen_mass"] / 2
    assert "looked less far" in " ".join(str(results["quick"]).split())


def test_a_quick_search_that_meets_two_modes_goes_on_as_a_normal_one():
    problem = builders(None)["two-gaussians-10"]()
    result = niic.sample(problem.log_likelihood, problem.priors, problem.data, seed=8, search="quick")
    assert_evidence(result, problem.truth().log_z)
    assert result.summary()["search"]["level"] == "normal"
