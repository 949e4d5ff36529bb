"""Every way of writing a likelihood gives the interpreter's values, compiled where that is possible."""

import functools
import itertools
import math
import re
import threading
import types
from typing import NamedTuple

import numba
import numpy as np
import pytest
import scipy.special

import niic
from niic.compile import vectorise
from niic.errors import InputError, ModelError
from niic.model import checked
from niic.model.load import from_functions

PRIORS = {"a": (-2, 2), "b": (1, 3)}
XY = np.random.default_rng(0).uniform(0.5, 3.0, (203, 2))
POINTS = np.random.default_rng(1).uniform((-2, 1), (2, 3), (5, 2))
WEIGHTS = [0.25, 0.75]


def loop(theta, data):
    total = 0.0
    for i in range(len(data)):
        total -= (data[i, 1] - theta[0] * data[i, 0] - theta[1]) ** 2
    return total


def ramp(theta, data):
    total = 0.0
    for i in range(len(data)):  # depends on the order of the rows
        total -= i * (data[i, 1] - theta[0] * data[i, 0]) ** 2
    return total


def maths(theta, data):
    total = 0.0
    for x, y in data:
        total += math.sin(theta[0] * x) * np.exp(-y) + np.cos(y * theta[1]) * math.log(x) + x ** theta[0]
        total += math.erf(x * theta[0]) + math.atan2(y, theta[0]) + np.tanh(x * theta[1]) - math.lgamma(y)
    return total


def arrays(theta, data):
    return -np.sum((data[:, 1] - np.sin(theta[0] * data[:, 0])) ** 2 / theta[1])


def algebra(theta, data):
    x, y = data[:8, 0], data[:8, 1]
    factor = np.linalg.cholesky(np.exp(-((x[:, None] - x) ** 2)) + theta[1] * np.eye(8))
    return -(y - theta[0]) @ (y - theta[0]) - np.log(np.diag(factor)).sum()


def power(x, n):
    return 1.0 if n == 0 else x * power(x, n - 1)


def helped(theta, data, scale=3.0):
    return -sum([WEIGHTS[k] * power(theta[k] - data[0, k], len(theta)) for k in range(2)]) * scale


@numba.njit(fastmath=True)
def square(x):
    return x * x


@numba.njit
def decorated(theta, data):
    return -square(theta[0] - data[0, 0]) - square(theta[1])


def closure(width):
    def inner(x):
        return x / width

    return lambda theta, data: -(inner(theta[0]) ** 2) - theta[1]


def special(theta, data):
    return -scipy.special.gammaln(theta[1]) - theta[0] ** 2


def printing(theta, data):
    if theta[0] > 5:
        print(theta)
    return -(theta[0] ** 2)


def overflowing(theta, data):
    return -(theta[0] ** 2) * math.log(len(data) ** 12)  # beyond 64 bits


def forgiving(theta, data):
    try:
        return math.log(theta[0] + 1.99)
    except:  # noqa: E722
        return -5.0


def flat(theta, data):
    return data.flat[int(theta[1])]


def one_element(theta, data):
    return -(theta[:1] ** 2)


def check(function, data, kind, reference=None):
    model = from_functions(function, PRIORS, data)
    assert model.kind == kind, model.notes
    assert model.thread_safe == (kind == "compiled")
    for theta in POINTS:
        exact = np.ravel((reference or function)(theta, data))[0]
        assert model.log_likelihood.value(theta) == pytest.approx(exact, rel=1e-11)
    model.recheck(POINTS)
    return model


@pytest.mark.parametrize("function", [loop, ramp, maths, arrays, algebra, helped, decorated, closure(2.0)])
def test_these_are_compiled_and_keep_the_fast_build(function):
    assert check(function, XY, "compiled").notes == []


@pytest.mark.parametrize(
    ("function", "why"),
    [
        (special, "gammaln"),
        (printing, "prints"),
        (overflowing, "interpreter"),
        (forgiving, "try"),
        (flat, ".flat"),
        (one_element, "numba cannot"),
        (lambda theta, data: float(f"{theta[0]:.17g}"), "something that numba cannot compile"),
        (functools.partial(helped, scale=1.0), "partial"),
    ],
)
def test_these_run_as_plain_python_and_one_line_says_why(function, why):
    (note,) = check(function, XY, "python").notes
    assert "plain Python" in note and why in note and "which is fine" in note
    assert not re.search(r"\n|unpack|Function\(|opcode|\$\d|float64", note)  # nothing from inside numba


class Named(NamedTuple):
    x: np.ndarray
    scale: float


@pytest.mark.parametrize(
    ("data", "function"),
    [
        ((XY[:, 0], 3, 0.5), lambda theta, data: -theta[0] * data[0][data[1]] * data[2]),
        (np.arange(24).reshape(2, 3, 4).T, lambda theta, data: theta[0] * data[3, 1, 0]),
        (XY.astype(">f8"), lambda theta, data: theta[0] * data[3, 1]),
        (Named(XY[0], 2.0), lambda theta, data: theta[0] * data.x[1] * data.scale),
        (np.array([(1, 2.5)], "i4,f8"), lambda theta, data: theta[0] * data["f1"][0]),
        ([1.0, 2.0], lambda theta, data: theta[0] * data[1]),
        (2.5, lambda theta, data: theta[0] * data),
    ],
)
def test_data_arrives_in_the_shape_given(data, function):
    check(function, data, "compiled")


def test_other_data_goes_to_plain_python_as_it_is():
    masked = np.ma.array([1.0, 100.0], mask=[False, True])
    check(lambda theta, data: theta[0] * data.sum(), masked, "python")
    assert "dict" in check(lambda theta, data: theta[0] * data["x"], {"x": 2.0}, "python").notes[0]


def test_the_callers_data_is_left_writeable_but_the_model_cannot_write():
    def scribble(theta, data):
        data[0, 0] = theta[0]
        return 0.0

    mine = XY.copy()
    with pytest.raises(ModelError, match=r"(?s)data\[0, 0\] = theta\[0\].*read-only"):
        from_functions(scribble, PRIORS, mine)
    assert mine.flags.writeable and np.array_equal(mine, XY)


def test_the_arguments_must_match_the_data():
    with pytest.raises(InputError, match="no data was given"):
        from_functions(loop, PRIORS)
    with pytest.raises(InputError, match="takes only theta"):
        from_functions(lambda theta: 0.0, PRIORS, XY)


def test_a_function_without_a_source_file_is_compiled():
    cell = {"__name__": "__main__"}
    exec("def f(x):\n    return x * x\ndef model(theta, data):\n    return -f(theta[0])", cell)
    check(cell["model"], XY, "compiled")


def test_the_fast_build_keeps_nan_and_infinity():
    def guarded(theta, data):
        total = 0.0
        for i in range(len(data)):
            total += np.log(theta[0] * data[i, 0])
        return -1.0 if np.isnan(total) else -2.0 if total == -np.inf else 0.0

    model = from_functions(guarded, PRIORS, XY)
    assert model.notes == []
    assert [model.log_likelihood.value(np.array([a, 2.0])) for a in (-1, 0, 1)] == [-1, -2, 0]


def test_the_math_module_follows_ieee_rules_once_compiled():
    model = from_functions(lambda theta: math.log(math.exp(-1e3 * theta[0] ** 2)), PRIORS)
    assert model.kind == "compiled"
    assert model.log_likelihood.value(np.array([0.1, 2.0])) == pytest.approx(-10.0)


def compensated(theta, data):
    total, lost = 1e15, 0.0
    for i in range(len(data)):
        term = -((data[i, 1] - theta[0]) ** 2) - lost
        ahead = total + term
        lost = (ahead - total) - term
        total = ahead
    return (total - 1e15) - lost


def test_the_fast_build_is_dropped_where_exact_rounding_matters():
    (note,) = check(compensated, XY, "compiled").notes
    assert "fast build is dropped" in note


def test_harmless_rounding_of_large_epochs_keeps_the_fast_build():
    def transit(theta, data):
        total = 0.0
        for i in range(len(data)):
            total -= (data[i, 1] - math.sin(2 * math.pi * (data[i, 0] - theta[0]) / theta[1])) ** 2 / 1e-4
        return total

    model = from_functions(transit, {"t0": (2459000, 2459003), "P": (0.5, 3)}, XY + np.array([2459000, 0]))
    assert model.notes == []


def test_the_last_check_sees_rounding_that_the_first_could_not():
    def sly(theta, data):
        return compensated(theta, data) if abs(theta[1] - 2.0) < 1e-6 else 0.0

    model = from_functions(sly, PRIORS, XY)
    assert model.notes == []
    with pytest.raises(ModelError, match='NIIC_COMPILE = "strict"'):
        model.recheck(np.array([[0.3, 2.0]]))


@pytest.mark.parametrize(("mode", "kind"), [("strict", "compiled"), ("off", "python")])
def test_the_user_can_choose_the_build(monkeypatch, mode, kind):
    monkeypatch.setitem(globals(), "NIIC_COMPILE", mode)
    built = check(loop, XY, kind).log_likelihood
    assert built.value(POINTS[0]) == loop(POINTS[0], XY)


def test_a_call_too_slow_to_interpret_is_abandoned(monkeypatch):
    def long(theta):
        x = theta[0]
        for _ in range(20_000_000):
            x = 0.5 * x + 0.1
        return x

    monkeypatch.setattr(checked, "MOST_LINES", 1000)
    model = from_functions(long, PRIORS)
    assert model.kind == "compiled" and model.log_likelihood.too_slow_to_interpret


def test_a_model_compiles_without_a_vector_maths_library(monkeypatch):
    def waves(theta, data):
        return np.sin(theta[0] * data[:, 0]).sum() + 0.125

    monkeypatch.setattr(vectorise, "variants", tuple)
    check(waves, XY, "compiled")


def test_the_choice_of_build_does_not_depend_on_the_clock(monkeypatch):
    def on_a_tenth(theta, data):
        return compensated(theta, data) - 1e6 if theta[1] > 2.8 else 0.0

    hours = itertools.count(0.0, 3600.0)
    monkeypatch.setattr(checked, "time", types.SimpleNamespace(perf_counter=lambda: next(hours)))
    assert from_functions(on_a_tenth, PRIORS, XY).builds == {"log_likelihood": "strict"}


def test_two_threads_never_share_a_plain_python_model(capsys):
    callers = set()

    def keeping_state(theta):
        callers.add(threading.get_ident())
        return -(theta[0] ** 2)

    niic.sample(keeping_state, PRIORS, algorithm="classic", n_iter=500, n_beta=4, threads=2, progress=True)
    assert len(callers) == 1 and "processes=2" in capsys.readouterr().err
