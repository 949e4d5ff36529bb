import numpy as np
import pytest
from scipy.signal import lfilter

from niic.stats.convergence import RHAT_LIMIT, autocorrelation_time, burn_in, diagnose, mixing


def autoregressive(coefficient, shape, seed=0):
    """Return stationary AR(1) series of unit variance, whose tau is (1 + c) / (1 - c)."""
    noise = np.random.default_rng(seed).normal(size=shape)
    noise[..., 1:] *= np.sqrt(1 - coefficient**2)
    return lfilter([1.0], [1.0, -coefficient], noise)


SERIES = {
    "independent": autoregressive(0.0, (4, 1000)),
    "slow": autoregressive(0.97, (4, 3001)),
    "antithetic": autoregressive(-0.6, (3, 500)),
    "skewed": np.exp(3 * autoregressive(0.8, (2, 2000))),
    "with rejections": np.repeat(autoregressive(0.5, (4, 400)), 5, axis=1),
    "apart": autoregressive(0.5, (4, 800)) + np.arange(4)[:, None],
    "of unequal width": autoregressive(0.5, (2, 800)) * np.array([[1.0], [3.0]]),
    "short": autoregressive(0.3, (2, 20)),
}


@pytest.mark.parametrize("name", SERIES)
def test_ess_and_rhat_are_those_of_arviz(name):
    arviz = pytest.importorskip("arviz")
    series = SERIES[name]
    found = mixing(series)
    assert found.bulk == pytest.approx(arviz.ess(series, method="bulk"), rel=1e-4)
    assert found.tail == pytest.approx(arviz.ess(series, method="tail", prob=(0.05, 0.95)), rel=1e-4)
    assert found.rhat == pytest.approx(arviz.rhat(series), rel=1e-5)


def test_a_long_series_gives_its_exact_autocorrelation_time():
    # The estimate's standard error is about 4%, so 15% fails on about one seed in a thousand.
    found = autocorrelation_time(autoregressive(0.99, 2_000_000))
    assert found.tau == pytest.approx(199, rel=0.15)
    assert found.reliable


def test_short_series_are_flagged_as_unreliable():
    assert not any(autocorrelation_time(series).reliable for series in autoregressive(0.99, (200, 500)))


def test_chains_trapped_in_different_modes_fail_every_check():
    series = autoregressive(0.0, (2, 5000)) + np.array([[-10.0], [10.0]])
    found = diagnose(series[:, :, None])
    assert found.rhat[0] > 1.5 and found.ess[0] < 10
    assert not autocorrelation_time(series).reliable


@pytest.mark.parametrize("frozen", [slice(None), slice(0, 1)], ids=["every chain", "one chain"])
def test_a_parameter_that_never_moved_is_stuck_and_passes_nothing(frozen):
    draws = np.random.default_rng(0).normal(size=(4, 1000, 2))
    draws[frozen, :, 1] = 0.1
    found = diagnose(draws)
    assert found.stuck.tolist() == [False, True]
    assert found.ess[1] == 0 and not found.rhat[1] < RHAT_LIMIT
    assert autocorrelation_time(draws[0, :, 1]) == (np.inf, False)


@pytest.mark.parametrize("n", [0, 1, 7])
def test_too_few_draws_pass_nothing(n):
    found = diagnose(np.random.default_rng(0).normal(size=(4, n, 1)), [(0.0, 1.0)])
    assert found.ess[0] == 0 and not found.rhat[0] < RHAT_LIMIT


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_rescaling_changes_nothing(scale):
    series = autoregressive(0.8, (4, 2000))
    assert autocorrelation_time(series * scale).tau == pytest.approx(autocorrelation_time(series).tau)
    assert mixing(series * scale)[:3] == pytest.approx(mixing(series)[:3], rel=1e-5)


def test_an_angle_is_judged_the_same_on_the_seam_as_away_from_it():
    series = 5 * autoregressive(0.9, (4, 2000))[:, :, None]
    on_seam, away = diagnose(series % 360, [(0, 360)]), diagnose(series + 180)
    assert on_seam.ess == pytest.approx(away.ess) and on_seam.rhat == pytest.approx(away.rhat, rel=1e-5)


def test_chains_that_differ_only_in_the_order_of_blocks_agree():
    draws = np.random.default_rng(0).normal([-9, 1, 9, 2], size=(4, 2000, 4))
    expected = diagnose(draws)
    draws[:2] = draws[:2][..., [2, 3, 0, 1]]
    assert diagnose(draws).rhat[0] > 1.5
    assert np.array_equal(diagnose(draws, None, [(0, 1), (2, 3)]).rhat, expected.rhat)


def test_a_climb_is_a_burn_in_and_a_settled_chain_has_none():
    settled = -0.5 * (autoregressive(0.5, (3, 2000)) ** 2).sum(axis=0, keepdims=True)
    climb = 1e4 * np.exp(-np.arange(2000) / 10)
    assert climb[burn_in(settled - climb)] < 0.01
    assert burn_in(settled - climb) < 400
    assert burn_in(settled) == 0
    assert burn_in(np.zeros((1, 100))) == 0


def test_a_whole_number_passes_if_it_is_pinned_but_not_if_chains_disagree():
    draws = np.full((4, 1000, 3), 3.0)
    draws[0, ::100, 1] = 2.0  # rare, and in one chain only
    draws[0, :, 2] = 4.0
    assert list(diagnose(draws).passed(400)) == [True, True, False]
    assert list(diagnose(draws + 0.25, computed=[0, 2]).passed(400)) == [True, False, False]
