import numpy as np
import pytest

import niic
from niic import kepler
from niic.model.load import from_functions

ECCENTRICITIES = [0.0, 1e-9, 0.1, 0.5, 0.9, 0.97, 0.99]
SMALL = np.geomspace(1e-12, 1.0, 2001)
MEANS = np.concatenate(
    [np.linspace(-7.0, 7.0, 4001), SMALL, -SMALL, 200 * np.pi + SMALL, [0.0, np.pi, 1e-300]]
)


def exact(mean, e):
    """Return E less its whole turns, by bisection, and those turns."""
    turns = np.rint(mean / (2 * np.pi))
    # 2 pi in three parts, which keeps the reduction exact where long double is no wider than double.
    rest = mean - turns * 6.28125 - turns * 0.0019353071693331003 - turns * 1.0253376606378076e-11
    low, high = np.full(mean.shape, -4.0), np.full(mean.shape, 4.0)
    for _ in range(60):
        middle = 0.5 * (low + high)
        above = middle - e * np.sin(middle) > rest
        low, high = np.where(above, low, middle), np.where(above, middle, high)
    return low, turns


@pytest.mark.parametrize("e", ECCENTRICITIES)
def test_it_is_accurate_in_the_interpreter(e):
    anomaly, turns = exact(MEANS, e)
    close = {"rel": 0, "abs": 1e-12}
    assert kepler.eccentric_anomaly(MEANS, e) == pytest.approx(anomaly + 2 * np.pi * turns, **close)
    sin, cos = kepler.eccentric_sin_cos(MEANS, e)
    assert sin == pytest.approx(np.sin(anomaly), **close) and cos == pytest.approx(np.cos(anomaly), **close)
    # At periastron f moves 14 times as fast as E, for e = 0.99.
    true = 2 * np.arctan(np.sqrt((1 + e) / (1 - e)) * np.tan(anomaly / 2))
    assert abs(np.exp(1j * kepler.true_anomaly(MEANS, e)) - np.exp(1j * true)).max() < 2e-11
    velocity = 3 * (np.cos(true + 1) + e * np.cos(1))
    assert abs(kepler.radial_velocity(MEANS, e, 1.0, 3.0) - velocity).max() < 6e-11


def in_a_loop(theta, data):
    means, anomalies = data
    misses = 0.0
    for i in range(means.size):
        misses += not abs(niic.kepler.eccentric_anomaly(means[i], theta[0]) - anomalies[i]) < 1e-12
    return misses


def on_arrays(theta, data):
    means, anomalies = data
    sin, _ = kepler.eccentric_sin_cos(means, theta[0])
    error = np.abs(kepler.eccentric_anomaly(means, theta[0]) - anomalies) + np.abs(sin - np.sin(anomalies))
    return means.size - np.sum(error < 1e-12)


@pytest.mark.parametrize("function", [in_a_loop, on_arrays])
def test_it_is_as_accurate_when_compiled(function):
    for e in ECCENTRICITIES:
        anomaly, turns = exact(MEANS, e)
        model = from_functions(function, {"e": e, "idle": (0, 1)}, (MEANS, anomaly + 2 * np.pi * turns))
        assert (model.kind, model.notes) == ("compiled", [])
        assert model.log_likelihood.value(np.array([e, 0.0])) == 0


def test_numbers_lists_and_broadcasting():
    assert kepler.eccentric_anomaly(0, 0.5) == 0.0
    table = kepler.eccentric_anomaly([1, 2], np.array([[0.0], [0.5]]))
    assert table - np.array([[0.0], [0.5]]) * np.sin(table) == pytest.approx(np.array([[1, 2], [1, 2]]))


@pytest.mark.parametrize(
    ("mean", "e"), [(1.0, -0.1), (1.0, 1.1), (np.nan, 0.1), (np.inf, 0.1), (1.0, np.nan)]
)
def test_an_impossible_orbit_gives_nan(mean, e):
    with np.errstate(all="ignore"):
        assert np.isnan(kepler.eccentric_anomaly(mean, e)) and np.isnan(kepler.radial_velocity(mean, e, 1, 1))
