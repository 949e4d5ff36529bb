"""The stated error must cover the truth at its nominal rate."""

import math

import numpy as np
from scipy import stats

from niic.stats.jackknife import jackknife, stretch_sums


def ratio(above, below):
    return jackknife(stretch_sums(np.stack([above, below], axis=-1)), lambda total: total[:, 0] / total[:, 1])


def test_the_truth_lies_within_two_errors_about_95_times_in_100():
    rng = np.random.default_rng(0)
    found = [ratio(rng.exponential(3, (4, 400)), rng.exponential(2, (4, 400))) for _ in range(600)]
    misses = [abs(value - 1.5) / error for value, error in found]
    # Each bound fails under 1 time in 10,000 if the errors are right, or up to a fifth too large.
    assert stats.binomtest(sum(miss < 2 for miss in misses), 600, 0.945, alternative="less").pvalue > 1e-4
    assert np.median(misses) > 0.45


def test_chains_that_disagree_widen_the_error():
    assert ratio(np.ones((4, 80)) * [[1], [1], [1], [3]], np.ones((4, 80))).error > 0.45


def test_a_statistic_that_is_not_finite_gives_no_figure():
    assert ratio(np.ones((4, 80)), np.zeros((4, 80))).error == math.inf
