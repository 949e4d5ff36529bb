"""Derived quantities that the likelihood returns after ln L."""

import math

import numpy as np
import pytest

import niic
from niic import InputError, ModelError, Vector
from niic.model.load import from_functions
from niic.parallel.batches import evaluate_piece
from niic.state import Points

UNIT = {"a": (0, 1), "b": (0, 1)}
POINTS = np.array([[0.25, 0.5], [0.875, 0.5], [2.0, 0.5], [0.5, 0.125]])


def compiled(a, b):
    return (-a if a < 0.75 else -math.inf), a * b, a > b


def plain(theta):
    a, b = theta
    return (-a, np.array([a * b, a > b])) if a < 0.75 else -math.inf


def columns(a, b):
    return np.where(a < 0.75, -a, -math.inf), a * b, a > b


def rows(theta):
    return [compiled(*each) for each in theta]


@pytest.mark.parametrize(
    ("function", "kind", "vectorized"),
    [(compiled, "compiled", 0), (plain, "python", 0), (columns, "python", 3), (rows, "python", 3)],
)
def test_blobs_come_with_the_values_of_a_batch(function, kind, vectorized):
    model = from_functions(function, UNIT, derived_names=["product", "above"], vectorized=vectorized)
    values = evaluate_piece(model.target(model.priors.standard()), model.error, Points(POINTS)).values
    assert model.kind == kind and values.calls == 3
    assert values.rows[:, 0].tolist() == [-0.25, -math.inf, -math.inf, -0.5]
    assert (
        values.rows[[0, 3], 2:].tolist()
        == model.derived(POINTS[[0, 3]]).tolist()
        == [[0.125, 0], [0.0625, 1]]
    )


def test_a_vectorized_function_takes_a_vector_by_name():
    priors = {"unused": (0, 1), "z": Vector((0, 1), 2)}
    model = from_functions(lambda z: z.sum(axis=1), priors, vectorized=True)
    assert model.log_likelihood.value(np.array([0.5, 0.25, 0.125])) == 0.375


class Counting:
    calls = 0

    def __call__(self, a, b):
        self.calls += 1
        return compiled(a, b)


@pytest.mark.parametrize("in_folder", [False, True])
def test_auto_keeps_the_blobs_of_each_draw_with_no_further_call(in_folder, tmp_path):
    keys = {"results_dir": tmp_path} if in_folder else {"log_prior_factor": Returns(0.0)}
    names, function = ["product", "above"], Counting()
    result = niic.sample(function, UNIT, derived_names=names, seed=1, progress=False, search="quick", **keys)
    result = niic.load(tmp_path) if in_folder else result
    assert result["product"] == pytest.approx(result["a"] * result["b"])
    assert result.log_likelihood == pytest.approx(-result["a"])
    checks = 200  # calls before and after the run
    assert function.calls < result.summary()["likelihood_calls"] + checks


def test_classic_asks_for_the_blobs_of_its_draws():
    keys = {"algorithm": "classic", "n_iter": 2000, "n_beta": 2, "seed": 1, "progress": False}
    result = niic.sample(compiled, UNIT, derived_names=["product", "above"], **keys)
    assert result["product"] == pytest.approx(result["a"] * result["b"])


class Returns:
    def __init__(self, value):
        self.value = value

    def __call__(self, theta):
        return self.value


@pytest.mark.parametrize(
    ("value", "names", "words"),
    [
        ((0.0, 1.0), [], "unless derived_names or DERIVED names the others"),
        (0.0, ["c"], "a real number for each derived name: 1"),
        ((0.0, 1.0, 2.0), ["c"], "a real number for each derived name: 1"),
        ((0.0, "text"), ["c"], "a real number for each derived name: 1"),
    ],
)
def test_blobs_must_match_their_names(value, names, words):
    with pytest.raises(ModelError, match=words):
        from_functions(Returns(value), UNIT, derived_names=names)


def test_nii_cs_form_has_no_blobs(files):
    with pytest.raises(InputError, match="go together"):
        files.load("NIIC_COMPILE = 'off'\nDERIVED = ['c']\ndef logll_beta(theta, n, data, beta): return 0.0")
