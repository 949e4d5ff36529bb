"""On_error: reject treats an exception in the likelihood exactly as NaN."""

import concurrent.futures
import functools
import math
import sys
import tracemalloc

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


def factorising(theta):
    """Raises inside LAPACK's wrapper, while arrays are alive both there and here."""
    for _ in range(100):  # more arrays come and go than there are slots for
        theta = np.sort(theta)
    covariance = np.eye(100) * (9.99 - theta[1])
    return np.linalg.cholesky(covariance)[0, 0] + covariance[1, 1]


def test_compiled_code_that_raises_leaves_no_arrays_behind():
    model = from_functions(factorising, BOX, reject=True)
    target, points = (
        model.target(model.priors.standard()),
        Points(np.tile([[0.5, 0.9999], [0.5, 0.5]], (50, 1))),
    )
    tracemalloc.start()  # numba takes its memory from Python
    try:
        with concurrent.futures.ThreadPoolExecutor(3) as threads:
            found = list(threads.map(lambda _: values_at(target, points).rows[:, LOG_LIKELIHOOD], range(3)))
        left, most = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert model.kind == "compiled" and left < 100 * 100 * 8 < most
    np.testing.assert_allclose(found, np.tile([math.nan, math.sqrt(9.99) + 9.99], (3, 50)))


def test_code_that_would_often_leak_a_list_is_not_compiled():
    def listing(theta):
        values = [k * theta[1] for k in range(int(theta[1]) + 11)]
        return values[int(theta[0]) + 10]

    model = from_functions(listing, BOX, reject=True)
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
