"""Likelihoods that take many points at once."""

import math

import numpy as np
import pytest

import niic
from niic.parallel.threads import Threads
from niic.runs import job
from niic.state import Points

PRIORS = {"slope": (-3, 3), "offset": niic.Normal(0, 2)}
X = np.linspace(-1, 1, 128)  # as many as a call has points, so that a wrong axis gives the right shape
DATA = np.column_stack([X, 0.5 * X + np.cos(40 * X)])
SHORT = {"algorithm": "classic", "n_beta": 2, "n_iter": 100, "n_stoptune": 0, "i_save_begin": 0, "seed": 1}
NIIC_COMPILE = "off"


def one(theta, data):
    return -0.5 * ((data[:, 1] - theta[0] * data[:, 0] - theta[1]) ** 2).sum()


def many(theta, data):
    return -0.5 * ((data[:, 1] - theta[:, :1] * data[:, 0] - theta[:, 1:]) ** 2).sum(axis=1)


def factor(theta):
    return -math.inf if theta[0] < -1 else -0.1 * theta[0]


def evaluate(function, coordinates, vectorized, **keys):
    inputs = job.from_functions(keys, function, PRIORS, DATA, factor, vectorized=vectorized)
    model = inputs.load(lambda note: None)
    return Threads(model.target(model.priors.standard()), model.error, 1, None).evaluate(Points(coordinates))


@pytest.mark.parametrize(("vectorized", "size"), [(True, 128), (50, 50)])
def test_a_batch_gets_the_values_of_single_calls_from_calls_of_one_size(vectorized, size):
    def counting(theta, data):
        assert (theta[:, 0] >= -1).all()
        sizes.append(len(theta))
        return many(theta, data)

    sizes, coordinates = [], np.random.default_rng(1).uniform(size=(1000, 2))
    found, exact = evaluate(counting, coordinates, vectorized), evaluate(one, coordinates, False)
    assert found.rows.tobytes() == exact.rows.tobytes() and found.calls == exact.calls < 700
    assert set(sizes) == {1, size} and sizes.count(1) < 100


def test_an_exception_is_traced_to_its_point_or_rejects_only_that_point():
    def fragile(theta, data):
        if (theta[:, 1] > 9).any():
            raise ArithmeticError
        return many(theta, data)

    coordinates = np.array([[0.5, 0.0], [0.5, 5.0], [0.6, 0.0]])
    with pytest.raises(niic.ModelError, match=r"ArithmeticError at slope = 0\.0, offset = 10"):
        evaluate(fragile, coordinates, True)
    rows = evaluate(fragile, coordinates, True, on_error="reject").rows
    assert np.isnan(rows[:, 0]).tolist() == [False, True, False]


def test_classic_the_grid_and_a_model_file_take_it_too(project):
    plain, vectorized = (
        niic.sample(one, PRIORS, DATA, **SHORT),
        niic.sample(many, PRIORS, DATA, vectorized=True, **SHORT),
    )
    assert plain.samples.tobytes() == vectorized.samples.tobytes()
    grid = niic.grid(many, PRIORS, DATA, points=20, vectorized=True)
    assert grid.summary() == niic.grid(one, PRIORS, DATA, points=20).summary()
    project.model.write_text(
        "VECTORIZED = True\ndef log_likelihood(theta):\n    return -(theta**2).sum(axis=1)\n"
    )
    assert niic.run(project.ini, n_iter=50).status == "finished"


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (one, r"theta\[:, 0\]"),
        (lambda theta, data: many(theta, data).sum(), r"shape \(\) for theta"),
        (lambda theta, data: many(theta, data) - theta.max(), "wrong axis"),
    ],
)
def test_a_function_that_is_not_vectorized_is_refused(function, message):
    with pytest.raises(niic.NiicError, match=message):
        niic.sample(function, PRIORS, DATA, vectorized=True)
