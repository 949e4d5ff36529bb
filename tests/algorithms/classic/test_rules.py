"""Both tuning rules, against cases worked out by hand."""

import math

import numpy as np
import pytest

from niic.algorithms.classic.rules import choose_widths, trial_widths, tune_ladder
from niic.inputs.settings import Settings

SETTINGS = Settings.from_keywords(
    algorithm="classic",
    n_beta=2,
    sigma_scale_half_ratio=8,
    sigma_scale_min=1e-4,
    sigma_scale_max=0.2,
    sigma_jumpin_ratio=1000,
    init_gp_ratio=0.1,
)
RANGES, WIDTHS = np.array([10.0, 100.0]), np.array([0.5, 0.7])
TRIALS = np.array([[1.0, 2, 3, 4], [5, 6, 7, 8]])


@pytest.mark.parametrize(
    ("width", "expected"),
    [
        (0.08, [0.01, 0.04, 0.16, 0.64]),  # from width / 8 to width * 8, at least four of them
        (0.004, [0.001, 0.01, 0.1, 1]),  # the smallest is under the floor
        (1.0, [0.002, 0.02, 0.2, 2]),  # the largest is over the ceiling
    ],
)
def test_trial_widths(width, expected):
    np.testing.assert_allclose(trial_widths(np.array([width]), RANGES[:1], SETTINGS), [expected])


def test_a_span_lifted_off_the_floor_still_keeps_under_the_ceiling():
    settings = Settings.from_keywords(
        algorithm="classic", n_beta=5, sigma_scale_min=0.01, sigma_jumpin_ratio=81
    )
    expected = [[2 / 81, 2 / 27, 2 / 9, 2 / 3, 2]]
    np.testing.assert_allclose(trial_widths(np.array([0.01]), RANGES[:1], settings), expected)


@pytest.mark.parametrize(
    ("rates", "if_heads", "if_tails"),
    [
        ([[0.9, 0.6, 0.3, 0.0], [0.3, 0.24, 0.2, 0.1]], [3, 0.7], [0.5, 6]),  # both candidates are good
        ([[0.9, 0.6, 0.5, 0.0], [0.3, 0.24, 0.2, 0.1]], [0.5, 6], [0.5, 6]),  # only the nearest of all
        ([[0.9, 0.6, 0.5, 0.0], [0.1, 0.12, 0.0, 0.0]], [1, 10], [4, 6]),  # neither
        ([[0.5, 0.25, 0.25, 0.0], [0.5, 0.25, 0.25, 0.0]], [2, 0.7], [2, 0.7]),  # ties go to the first
    ],
)
def test_choice_of_widths(rates, if_heads, if_tails):
    for heads, expected in ((True, if_heads), (False, if_tails)):
        np.testing.assert_allclose(
            choose_widths(WIDTHS, TRIALS, np.array(rates), RANGES, heads, SETTINGS), expected
        )


@pytest.mark.parametrize(
    ("old", "rates", "new"),
    [
        ([100, 10, 1], [0.2, 0.6], [100, 19, 1]),  # d = 1/2: up by 90 * 0.5 * 0.2
        ([100, 10, 1], [0.6, 0.2], [100, 9.1, 1]),  # d = -1/2: down by 9 * 0.5 * 0.2
        ([100, 40, 1], [0.3, 0.3], [100, 10, 1]),  # d = 0: the geometric middle
        ([100, 99.5, 1], [0.2, 0.6], [100, 99, 1]),  # at most 0.99 of the hotter
        ([100, 1.005, 1], [0.6, 0.2], [100, 1.01, 1]),  # at least 1.01 of the colder
        ([1000, 100, 10, 4, 1], [0.5, 0.0, 0.5, 0.5], [1000, 19, 91, 91 / 10**0.5, 1]),  # |d| = 1; they cross
        (
            [1000, 100, 10, 1],
            [0.005, 0.5, 0.5],
            [1000, 1000 - 0.1 * (1000 - 90.1), 90.1, 1],
        ),  # hot end blocked
        ([1000, 100, 10, 1], [0.2, 0.6, 0.005], [1000, 190, 190 - 0.9 * 189, 1]),  # cold end blocked
        ([1000, 100, 10, 1], [0.2, 0.6, math.nan], [1000, 190, 10, 1]),  # a pair with no data
        ([100, 1.008, 1.004, 1], [0.6, 0.2, 0.6], [100, 1.01 * 1.004, 1.004, 1]),  # would pass beta = 1
    ],
)
def test_ladder_rule(old, rates, new):
    betas = tune_ladder(1 / np.array(old, dtype=float), np.array(rates), gain=0.2, stretch=0.1)
    np.testing.assert_allclose(1 / betas, sorted(new, reverse=True))
