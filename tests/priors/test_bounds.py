"""No continuous prior hands its bound to the model, which may be singular there."""

import math

import numpy as np
import pytest

import niic
from niic.kernel.evaluate import thetas
from niic.priors.prior_set import Priors

PRIORS = {
    "unit": (0, 1),
    "negative": (-1, 0),
    "epoch": (2457582.0, 2457583.0),
    "angle": niic.Uniform(0, 360, periodic=True),
    "scale": niic.LogUniform(0.01, 30),
    "cut": niic.Normal(1, 2, 0, 3),
}


@pytest.mark.parametrize("coordinates", ["standard", "natural"])
def test_the_ends_of_the_coordinates_lie_just_inside_the_bounds(coordinates):
    priors = Priors(PRIORS)
    prior = getattr(priors, coordinates)()
    ends = thetas(prior, np.array([prior.lower, prior.upper])).T
    gaps = (ends - priors.bounds) * [1, -1]
    assert (gaps > 0).all() and (gaps < 1e-15 * np.abs(priors.bounds).max(axis=1)[:, None]).all()


def test_an_end_is_no_nearer_to_a_bound_of_zero_than_the_coordinate_can_resolve():
    prior = Priors(PRIORS).standard()
    assert thetas(prior, prior.upper[None])[0, 1] == pytest.approx(-1e-16, rel=0.2, abs=0)


def singular(theta):
    return -0.85 * math.log(1.0 - theta[0])


def test_a_likelihood_that_is_infinite_on_a_bound_is_integrated():
    """Z is 1 / 0.15, of which 0.4% lies nearer to the bound than any float."""
    result = niic.sample(singular, {"x": (0, 1)}, seed=1, progress=False)
    # Five errors are exceeded by chance once in a million.
    assert result.log_evidence == pytest.approx(-math.log(0.15), abs=0.004 + 5 * result.log_evidence_error)
    assert result.log_evidence_error < 0.1
    grid = niic.grid(singular, {"x": (0, 1)})
    assert abs(grid.log_evidence + math.log(0.15)) < grid.log_evidence_error < 0.2


def test_classic_can_start_on_that_bound():
    keys = {"n_iter": 2000, "n_beta": 2, "loci_init": True, "init_loci": [1.0], "i_save_begin": 0}
    result = niic.sample(singular, {"x": (0, 1)}, algorithm="classic", seed=1, progress=False, **keys)
    assert 1 - 1e-15 < result["x"].max() < 1
