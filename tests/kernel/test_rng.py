import math

import numpy as np
import pytest
from scipy import stats

from niic.compile.jit import compiled
from niic.kernel.bounds import reflect, wrap
from niic.kernel.rng import TAIL, accepts, bits, new_streams, normal, uniform


@compiled
def draw(stream, log_ratio, out) -> None:
    for i in range(out.shape[1]):
        out[0, i] = uniform(stream)
        out[1, i] = normal(stream)
        out[2, i] = accepts(stream, log_ratio)


def draws(n, log_ratio=0.0):
    out = np.empty((3, n))
    draw(new_streams(1, "test", 1)[0], log_ratio, out)
    return out


def test_the_generator_is_xoshiro256_plus_plus():
    # The first outputs of its authors' reference code from the state 1, 2, 3, 4.
    stream = np.array([1, 2, 3, 4], np.uint64)
    assert [int(bits(stream)) for _ in range(4)] == [41943041, 58720359, 3588806011781223, 3591011842654386]


def test_uniforms_and_normals_have_their_distributions():
    # Three tests of independent draws, each with a false-alarm rate of 1 in 10,000.
    uniforms, normals, _ = draws(2_000_000)
    assert stats.kstest(uniforms, "uniform").pvalue > 1e-4
    assert stats.kstest(normals, "norm").pvalue > 1e-4
    edges = np.array([-np.inf, -4.2, -TAIL, -3, -2, 0, 2, 3, TAIL, 4.2, np.inf])
    expected = np.diff(stats.norm.cdf(edges)) * normals.size
    assert stats.chisquare(np.histogram(normals, edges)[0], expected).pvalue > 1e-4


@pytest.mark.parametrize("log_ratio", [-0.01, -0.7, -3.0, -8.0])
def test_the_metropolis_rule_accepts_at_its_rate(log_ratio):
    # Correct code fails 1 time in 10,000.
    taken = draws(300_000, log_ratio)[2]
    assert stats.binomtest(int(taken.sum()), taken.size, math.exp(log_ratio)).pvalue > 1e-4


@pytest.mark.parametrize("log_ratio", [math.nan, -math.inf])
def test_the_metropolis_rule_refuses_the_impossible(log_ratio):
    assert not draws(1000, log_ratio)[2].any()


def test_neighbouring_seeds_share_no_stream():
    words = np.concatenate(
        [new_streams(seed, purpose, 16) for seed in (20, 21) for purpose in ("rungs", "shared")]
    )
    assert np.unique(words).size == words.size


@pytest.mark.parametrize(
    ("x", "inside"), [(-0.25, 0.25), (1.25, 0.75), (2.25, 0.25), (-7.75, 0.25), (11.25, 0.75)]
)
def test_reflection_mirrors_as_often_as_needed(x, inside):
    assert reflect(x, 0.0, 1.0) == inside


def test_bounds_that_are_open_or_periodic():
    assert reflect(-3.0, 0.0, math.inf) == 3.0
    assert [wrap(x, 0.0, 360.0) for x in (-10.0, 360.0, 725.0, -1e-30)] == [350.0, 0.0, 5.0, 0.0]
