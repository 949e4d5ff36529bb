"""On_error: reject treats an exception in the likelihood exactly as NaN."""

import functools
import math
import sys

import numpy as np
import pytest

import niic
from niic.errors import ModelError
from niic.kernel.evaluate import values_at
from niic.model.load import from_functions
from niic.state import LOG_LIKELIHOOD, Points

BOX = {"x": (-10, 10), "y": (-10, 10)}
CLASSIC = {"algorithm": "classic", "n_iter": 4000, "n_beta": 2, "i_save_begin": 0}


def raising(theta):
    x, y = theta
    theta[:] = 0.0  # allowed, and must not mislead a second try
    if 3.0 < x < 3.1:
        raise ValueError("no such star")
    return -0.5 * (x * x + y * y)


def giving_nan(theta):
    x, y = theta
    return math.nan if 3.0 < x < 3.1 else -0.5 * (x * x + y * y)


@pytest.mark.parametrize("keys", [CLASSIC, {"algorithm": "auto", "target_ess": 200}], ids=["classic", "auto"])
def test_a_run_that_stopped_at_an_exception_resumes_as_if_it_were_nan(tmp_path, keys):
    sample = functools.partial(niic.sample, priors=BOX, seed=1, progress=False, chain_format="npy", **keys)
    with pytest.raises(ModelError, match=r"(?s)no such star.*On_error"):
        sample(raising, results_dir=tmp_path)
    resumed = sample(raising, results_dir=tmp_path, resume=True, on_error="reject")
    assert len(resumed.samples) and np.array_equal(resumed.samples, sample(giving_nan).samples)


@pytest.mark.parametrize("function", [raising, functools.partial(raising)], ids=["compiled", "python"])
def test_a_batch_of_points_goes_on_past_an_exception(function):
    model = from_functions(function, BOX, reject=True)
    points = Points(np.array([[0.5, 0.5], [13.05 / 20, 0.5], [0.6, 0.5]]))
    values = values_at(model.target(model.priors.standard()), points)
    assert values.failure is None and not model.log_likelihood.callback.raised
    np.testing.assert_allclose(values.rows[:, LOG_LIKELIHOOD], [0.0, math.nan, -2.0], atol=1e-12)


def test_what_only_machine_code_fails_at_is_not_rejected():
    model = from_functions(lambda theta: math.log10(10 ** int(theta[0])), {"n": (0, 19.001)}, reject=True)
    assert model.kind == "compiled" and model.log_likelihood.value(np.array([19.0005])) == 19.0


def test_code_that_would_leak_arrays_at_each_exception_is_not_compiled():
    model = from_functions(lambda theta: np.sin(np.arange(theta[1] + 11))[int(theta[0])], BOX, reject=True)
    assert model.kind == "python" and "often raises" in model.notes[0]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda theta: None, "returned None"),
        (lambda theta: sys.exit(0), "sys.exit"),
        (lambda theta: misspelt, r"(?s)never finite.*NameError"),  # noqa: F821
    ],
)
def test_mistakes_are_still_shown(function, message):
    with pytest.raises(ModelError, match=message):
        niic.sample(functools.partial(function), BOX, on_error="reject", progress=False, **CLASSIC)
