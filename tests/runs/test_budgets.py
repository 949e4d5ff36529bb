"""All the work of `auto` obeys its limits."""

import numpy as np
import pytest

import niic
from niic.algorithms.auto import forecast


@pytest.mark.parametrize("budget", [1, 2, 777, 3001])
def test_it_stops_exactly_at_max_calls(project, budget):
    niic.run(project.configure("auto").ini, max_calls=budget)
    assert (project.calls(), project.record()["stopped_by"]) == (budget, "Max_calls")


class Counted:
    """A plain Python function of theta that counts its calls."""

    def __init__(self, function):
        self.function, self.calls = function, 0

    def __call__(self, theta):
        self.calls += 1
        return self.function(theta)


def test_normalising_a_prior_factor_obeys_the_budget_too():
    def calls_of_the_factor(budget):
        factor = Counted(lambda theta: -50 * np.sum(np.diff(theta) ** 2))
        priors = {f"z{i}": (-5, 5) for i in range(40)}
        likelihood = Counted(lambda theta: -0.5 * theta @ theta)
        result = niic.sample(likelihood, priors, log_prior_factor=factor, max_calls=budget, seed=1)
        assert (result.status, result.converged) == ("stopped", False)
        return factor.calls

    # One call goes with each of the likelihood, and at most as many normalise it. The first run's are checks.
    checks = calls_of_the_factor(1)
    assert 3000 <= calls_of_the_factor(3000) <= checks + 2 * 3000


def test_too_many_parameters_are_refused_before_anything_is_written(project):
    more = {
        f"p{i}_{end}": value for i in range(forecast.largest_size) for end, value in (("min", 0), ("max", 1))
    }
    with pytest.raises(niic.InputError, match=f"takes at most {forecast.largest_size}"):
        niic.run(project.configure("auto", **more).ini)
    assert not (project.folder / "results").exists()


@pytest.mark.parametrize("search", ["quick", "normal"])
def test_niic_check_foretells_the_calls_of_a_simple_fit(project, search):
    from niic.cli import check
    from niic.runs import job

    said = check.describe(job.from_ini(project.configure("auto", Target_ESS=2000).ini, []), print)
    foretold = int(said.split(f"{search}: about ")[1].split()[0].replace(",", ""))
    niic.run(project.ini, search=search)
    assert 0.8 * foretold <= project.calls() <= 3 * foretold
