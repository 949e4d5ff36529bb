"""Each local move leaves a posterior as it is. Every check of correct code fails on 1 seed in 10,000."""

import numpy as np
import pytest
from made_up_mixtures import mixture
from scipy import stats

import niic
from niic.algorithms.auto import moves
from niic.algorithms.auto.space import Space
from niic.priors.prior_set import Priors

NO_BLOCKS = np.zeros((0, 1), np.int64)
ANGLE = niic.Uniform(0, 1, periodic=True)


def least_p_value(move, hastings=1.0):
    """Step from exact draws of a prior that has a bound, a normal and an angle, and test each marginal."""
    space = Space(Priors({"a": (0, 1), "b": niic.Normal(0, 1), "c": ANGLE}).standard())
    rng = np.random.default_rng(3)
    points = space.draw(30_000, rng)
    for _ in range(8):
        moved, log_hastings, _ = move(space, points, rng)
        log_ratios = space.log_prior(moved) - space.log_prior(points)
        log_ratios += np.where(np.isfinite(log_hastings), hastings * np.nan_to_num(log_hastings), -np.inf)
        points = np.where((np.log(rng.random(len(points))) < log_ratios)[:, None], moved, points)
    laws = ("uniform", "norm", "uniform")
    return 3 * min(stats.kstest(column, law).pvalue for column, law in zip(space.standard(points)[0].T, laws))


MOVES = {
    "component": lambda space, points, rng: moves.component_step(space.periodic, mixture(), points, rng),
    "coordinate": lambda space, points, rng: moves.one_coordinate(space, NO_BLOCKS, mixture(), points, rng),
}


@pytest.mark.parametrize("name", MOVES)
def test_a_move_keeps_the_posterior(name):
    assert least_p_value(MOVES[name]) > 1e-4


@pytest.mark.parametrize("name", MOVES)
def test_the_same_check_sees_a_missing_hastings_ratio(name):
    assert least_p_value(MOVES[name], hastings=0.0) < 1e-9
