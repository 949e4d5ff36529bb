"""Models as people get them wrong, through whole runs of both algorithms.

G(d) is a unit Gaussian likelihood under a uniform prior on [-10, 10]^d, so ln Z = -d ln 20. Means and
evidences are held to five of their standard errors, which a correct sampler exceeds once in a million.
"""

import functools
import inspect
import json
import math
import sys

import numba
import numpy as np
import pytest
import rig
from scipy import stats

import niic
from niic.errors import InputError, ModelError
from niic.model.load import from_functions

BOX = (-10, 10)
ONE, TWO = {"x": BOX}, {"x": BOX, "y": BOX}
CLASSIC = {"n_iter": 40_000, "beta_values": [0, 0.1, 1], "n_stoptune": 10_000, "i_save_begin": 10_000}


@pytest.fixture(params=["classic", "auto"])
def sample(request):
    keys = CLASSIC if request.param == "classic" else {}
    return functools.partial(niic.sample, algorithm=request.param, seed=1, progress=False, **keys)


def gaussian(theta):
    total = 0.0
    for x in theta:
        total -= 0.5 * (x * x + math.log(2.0 * math.pi))
    return total


def plain(function):
    """Return the same function as something that is not compiled."""
    return functools.partial(function)


def assert_right(result, mean, sd, log_evidence, converged=True):
    summary = result.summary()
    x = summary["parameters"]["x"]
    assert np.isfinite(result.samples).all() and x["ess"] > 500
    assert x["mean"] == pytest.approx(mean, abs=5 * sd / math.sqrt(x["ess"]))
    assert x["sd"] == pytest.approx(sd, abs=5 * sd / math.sqrt(x["ess"]))
    if summary["algorithm"] == "auto":
        assert result.converged == converged and result.log_evidence_error < 0.1
        assert result.log_evidence == pytest.approx(log_evidence, abs=5 * result.log_evidence_error)


def test_one_parameter(sample):
    result = sample(gaussian, ONE)
    assert result.samples.shape[1:] == (1,)
    assert_right(result, 0.0, 1.0, -math.log(20))


@pytest.mark.parametrize("algorithm", ["classic", "auto"])
def test_one_parameter_on_the_command_line(tmp_path, algorithm):
    def command(*words):
        done = rig.finish(rig.start([*rig.NIIC, *words], tmp_path))
        assert done.returncode == 0, done.stderr
        return done.stdout

    keys = "N_iter: 40000\nN_beta: 3\nN_stoptune: 10000\ni_save_begin: 10000\ninit_rand_seed: 1\n"
    (tmp_path / "input.ini").write_text(f"Algorithm: {algorithm}\n{keys}x_min: -10\nx_max: 10\n")
    (tmp_path / "user_logll.py").write_text(
        f"import math\n{inspect.getsource(gaussian)}log_likelihood = gaussian"
    )
    command("run", "input.ini", "--set", "Max_calls=5000")
    assert json.loads(command("summary", "results", "--json"))["status"] == "stopped"
    command("run", "input.ini", "--resume")
    command("plot", "results")
    assert list((tmp_path / "results" / "plots").glob("corner*"))
    assert_right(niic.load(tmp_path / "results"), 0.0, 1.0, -math.log(20))


def test_minus_infinity_is_zero_probability_even_at_beta_zero(sample):
    result = sample(lambda theta: gaussian(theta) if theta[0] >= 0 else -math.inf, ONE)
    assert result["x"].min() >= 0
    assert_right(result, stats.halfnorm.mean(), stats.halfnorm.std(), -math.log(40))


def test_nan_is_rejected_counted_and_reported(sample):
    result = sample(lambda theta: math.nan if theta[0] > 1 else gaussian(theta), TWO)
    cut = stats.truncnorm(-10, 1)
    assert_right(result, cut.mean(), cut.std(), math.log(stats.norm.cdf(1) / 400), converged=False)
    report = result.run.report
    assert report["nan_calls"] > 0 and report["nan_point"][0] > 1 and report["nan_border"][0] > 1
    assert "NaN" in str(result)


def test_a_fixed_parameter_always_arrives_exactly(sample):
    result = sample(lambda theta: gaussian(theta[:2]) if theta[2] == 5.0 else math.inf, {**TWO, "z": (5, 5)})
    assert (result["z"] == 5.0).all()
    assert_right(result, 0.0, 1.0, -2 * math.log(20))
    with pytest.raises(InputError, match="prior of z"):
        sample(gaussian, {**TWO, "z": (6, 5)})


def test_a_prior_factor_is_renormalised(sample):
    def outside(theta):
        return gaussian(theta) if theta[0] > 0 else math.inf

    result = sample(outside, TWO, log_prior_factor=lambda theta: 3.0 if theta[0] > 0 else -math.inf)
    assert_right(result, stats.halfnorm.mean(), stats.halfnorm.std(), -2 * math.log(20))


def tidy(theta):
    return -0.5 * (theta[0] ** 2 + theta[1] ** 2)


def untidy(theta):
    value = tidy(theta)
    theta[:] = 999.0
    return value


@pytest.mark.parametrize("kind", [lambda function: function, plain], ids=["compiled", "python"])
def test_overwriting_theta_changes_nothing(sample, kind):
    one, other = (sample(kind(function), TWO).samples for function in (tidy, untidy))
    assert len(one) and np.array_equal(one, other)


def rarely(theta):
    """Say whether this is the part of the peak that the checks before a run are unlikely to meet."""
    return abs(theta[0]) < 0.05 and abs(theta[1]) < 0.5


def infinite(theta):
    return math.inf if rarely(theta) else tidy(theta)


def nothing(theta):
    if not rarely(theta):
        return tidy(theta)


def array(theta):
    return theta if rarely(theta) else tidy(theta)


def raising(theta):
    if rarely(theta):
        raise ValueError("no such star")
    return tidy(theta)


def exiting(theta):
    if rarely(theta):
        sys.exit(0)
    return tidy(theta)


def unassigned(theta):
    if not rarely(theta):
        value = tidy(theta)
    return value


def past_theta(theta):
    return theta[2] if rarely(theta) else tidy(theta)


@numba.njit
def decorated_past_theta(theta):
    return (
        theta[10**9 * int(abs(theta[0]) < 0.05 and abs(theta[1]) < 0.5)] * 0.0 - theta[0] ** 2 - theta[1] ** 2
    )


CODES = np.array([0, 1, -1, -2] * 10 + [2])


def past_by_lookup(theta):
    total = 0.0
    for i in range(CODES.size if rarely(theta) else 40):
        total += theta[CODES[i]] ** 2
    return -total / 40


@pytest.mark.parametrize(
    ("function", "kind", "message"),
    [
        (infinite, "compiled", r"\+inf"),
        (nothing, "compiled", "returned None"),
        (array, "python", r"an array of shape \(2,\)"),
        (raising, "compiled", r'(?s)line \d+, in raising.*raise ValueError\("no such star"\)'),
        (exiting, "python", r"(?s)called sys.exit.*in exiting"),
        (unassigned, "compiled", "UnboundLocalError"),
        (past_theta, "compiled", r"(?s)theta\[2\] if rarely.*IndexError"),
        (decorated_past_theta, "compiled", r"(?s)in decorated_past_theta.*IndexError"),
        (past_by_lookup, "compiled", r"(?s)theta\[CODES\[i\]\].*IndexError"),
    ],
)
def test_a_fault_in_mid_run_stops_it_and_shows_the_point(sample, function, kind, message):
    assert from_functions(function, TWO).kind == kind
    with pytest.raises(ModelError, match=message) as caught:
        sample(function, TWO)
    assert "x = " in str(caught.value) and "niic/model" not in str(caught.value)


def test_a_function_with_state_keeps_its_traceback(sample):
    calls = []

    def tiring(theta):
        calls.append(None)
        if len(calls) == 3000:
            raise RuntimeError("worn out")
        return tidy(theta)

    with pytest.raises(ModelError, match=r"(?s)in tiring.*worn out"):
        sample(tiring, TWO)


def test_never_finite_names_the_nan_in_the_data(sample):
    with pytest.raises(ModelError, match=r"never finite.*x = .*nan at index \[1\]"):
        sample(lambda theta, data: -((theta[0] - data[1]) ** 2), ONE, np.array([1.0, np.nan]))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda theta, data: None, "returned None"),
        (lambda theta, data: 1j, "returned 1j"),
        (lambda theta, data: math.inf if theta[0] > 1 else 0.0, r"\+inf"),
        (lambda theta, data: data[3] * theta[0], r"(?s)data\[3\].*IndexError"),
        (lambda theta, data: undefined * theta[0], "NameError"),  # noqa: F821
    ],
)
def test_a_plain_fault_is_found_before_the_run(function, message):
    with pytest.raises(ModelError, match=message):
        from_functions(function, TWO, np.zeros(3))


def test_a_decorated_helper_of_plain_python_is_checked_for_stray_indices():
    helper = numba.njit(lambda theta: theta[2] * 0.0)
    with pytest.raises(ModelError, match="IndexError"):
        from_functions(lambda theta: stats.norm.logpdf(theta[0]) + helper(theta), TWO)


def test_different_values_for_one_point_are_said_before_the_run():
    before = np.random.get_state()
    model = from_functions(lambda theta: tidy(theta) + np.random.normal(), TWO)
    assert any("for the same point" in note for note in model.notes)
    np.testing.assert_equal(np.random.get_state(), before)


@pytest.mark.parametrize(
    ("blocks", "message"),
    [
        ([("x",), ("w",)], "'w'"),
        ([("x",), ("x",)], "twice"),
        ([("x", "y"), ("z",)], "differ in length"),
        ([("x",), ("z",)], "priors differ"),
        ([("x",), ("y",)], "changes ln L"),
    ],
)
def test_blocks_that_cannot_trade_places_are_refused(blocks, message):
    with pytest.raises(InputError, match=message):
        from_functions(lambda theta: -(theta[0] ** 2), {**TWO, "z": (0, 1)}, exchangeable=blocks)
