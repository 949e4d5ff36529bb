"""Parameters by name, and emcee's args and kwargs."""

import math

import numpy as np
import pytest

import niic
from niic import InputError, Integer, Normal, Vector
from niic.model.load import from_functions

NIIC_COMPILE = "off"  # how a function is called is the same either way; one test below compiles
TWO = {"a": (0, 1), "b": (2, 3)}
THETA = np.array([0.5, 2.25])
X = np.arange(3.0)


def value(function, priors=TWO, data=None, theta=THETA, **more):
    return from_functions(function, priors, data, **more).log_likelihood.value(theta)


class Callable:
    def __call__(self, b, a):
        return a - b


@pytest.mark.parametrize(
    ("function", "data", "more", "expected"),
    [
        (lambda b, a: a - b, None, {}, -1.75),
        (lambda b: math.log(b), None, {}, math.log(2.25)),
        (lambda data, b, a: a - b + data[2], X, {}, 0.25),
        (lambda a, c=7.0, b=0.0, *, data: a - b + c + data[1], X, {}, 6.25),
        (lambda a, b: np.sum(a) - np.sum(b), X[:0], {}, -1.75),
        (Callable(), None, {}, -1.75),
        (lambda theta, x, c: theta[0] * x[2] + c, None, {"args": [X, 4]}, 5.0),
        (lambda theta, a, b: theta[0] * a[2] + b, None, {"args": (X, 4)}, 5.0),
        (
            lambda theta, data, c, d=1, e=2: data[1] + c + 10 * d + e,
            X,
            {"args": (4,), "kwargs": {"e": 0.5}},
            15.5,
        ),
        (lambda a, x, b, **more: a * x[2] + b + more["c"], None, {"args": (X,), "kwargs": {"c": 1}}, 4.25),
        # Functions of theta keep their meaning, although their arguments have the names of parameters.
        (lambda a: a[0] - a[1], None, {}, -1.75),
        (lambda a: np.sum(a), None, {}, 2.75),
        (lambda a, b: a[1], X[:0], {}, 2.25),
        (lambda a, b: a[1] * b[2], X, {}, 4.5),
        (lambda theta, b: theta[1] * b[2], X, {}, 4.5),
    ],
)
def test_each_argument_gets_its_value(function, data, more, expected):
    assert value(function, data=data, **more) == expected


def test_a_function_that_works_both_ways_is_told_which_it_got():
    assert "all of theta" in from_functions(lambda a: np.sum(a), TWO).notes[0]


def test_vectors_and_whole_numbers_arrive_as_such_in_compiled_code():
    scope = {"np": np}
    exec("def f(z, data, *, k, n, c=1.0): return z[n] * data[k[1]] + np.sum(z) + c", scope)
    priors = {
        "n": Integer(0, 1),
        "unused": (0, 1),
        "z": Vector(Normal(0, 1), 2),
        "k": Vector(Integer(0, 2), 2),
    }
    model = from_functions(scope["f"], priors, X)
    assert model.kind == "compiled" and model.priors.names[2:] == ["z[0]", "z[1]", "k[0]", "k[1]"]
    assert model.log_likelihood.value(np.array([1, 0.5, 3.0, 4.0, 0, 2])) == 16.0


def test_the_other_functions_take_names_too():
    model = from_functions(
        lambda theta, data: 0.0,
        TWO,
        X,
        log_prior_factor=lambda b: -b,
        derived=lambda a, b: [a * b],
        derived_names=["product"],
        predict=lambda t, b, a: a * t + b,
    )
    assert model.log_prior_factor.value(THETA) == -2.25
    assert model.derived(THETA[None]).tolist() == [[1.125]]
    assert model.predict(THETA[None], X).tolist() == [[2.25, 2.75, 3.25]]
    assert any("predict will not be used" in note for note in model.notes)


def test_annotations_may_name_what_only_a_type_checker_imports():
    def by_name(a: Unimported, b) -> Unimported:  # noqa: F821
        return a * b

    def by_theta(theta: Unimported):  # noqa: F821
        return theta[0] * theta[1]

    for function in (by_name, by_theta):
        assert from_functions(function, TWO).log_likelihood.value(THETA) == 1.125


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("def log_likelihood(b, a, data): return a - b + len(data)", 18.25),
        ("def log_likelihood(a, b): return a - b", -1.75),
        ("ARGS = (3,)\nKWARGS = {'d': 4}\ndef log_likelihood(theta, c, d): return theta[0] * c + d", 5.5),
        ("ARGS = ['--mine']\ndef log_likelihood(theta, data): return theta[0] + len(data)", 20.5),
    ],
)
def test_the_same_forms_work_in_a_file(files, text, expected):
    assert files.load(f"NIIC_COMPILE = 'off'\n{text}").log_likelihood.value(THETA) == expected


@pytest.mark.parametrize(
    ("function", "data", "more", "words"),
    [
        (lambda a, c: a - c, None, {}, r"takes c, which is not the name of a prior \(a, b\)"),
        (lambda a, c: a - c, X, {}, "takes c, which is not .* may take is data"),
        (lambda a, b, data: a, None, {}, "no data was given"),
        (lambda theta, x, y: 0.0, None, {}, "passed with args="),
        (lambda theta, x, y: 0.0, None, {"args": (X,)}, r"would be called with \(theta, 1 args\)"),
        (lambda a, b: 0.0, None, {"kwargs": {"c": 1}}, "not all of args and kwargs"),
        (lambda theta, x: 0.0, None, {"args": X}, "must be a tuple"),
    ],
)
def test_a_call_that_cannot_be_made_is_refused(function, data, more, words):
    with pytest.raises(InputError, match=words):
        value(function, data=data, **more)


def test_args_count_as_data_when_runs_are_compared():
    hashes = [from_functions(lambda theta, c: c, TWO, args=(c,)).hashes["data"] for c in (1.0, 1.0, 2.0)]
    assert hashes[0] == hashes[1] != hashes[2]


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"priors": TWO, "p0": [0, 0]}, "start="),
        ({"priors": TWO, "n_jobs": 2}, "processes="),
        ({"priors": np.exp, "data": 2}, "prior_transform="),
        ({"priors": TWO, "prior_transform": np.exp}, "not both"),
        ({"priors": TWO, "names": ["a", "b"]}, "goes with prior_transform"),
    ],
)
def test_the_forms_of_other_samplers_are_answered_with_ours(keywords, words):
    with pytest.raises(InputError, match=words):
        niic.sample(lambda theta: 0.0, **keywords)
