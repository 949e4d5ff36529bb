import numpy as np
from serving import served

from niic.algorithms.auto import optimiser
from niic.algorithms.auto.space import Space
from niic.priors.prior_set import Priors


def climbed(log_likelihood, starts):
    """Return the ends of climbs in the unit cube."""
    space = Space(Priors({f"x{i}": (0, 1) for i in range(starts.shape[1])}).standard())

    def calls():
        climbers = yield from optimiser.start(space, starts, (yield from space.log_posterior(starts)))
        return (yield from optimiser.climb(space, climbers)).ends

    return served(calls(), lambda points: np.column_stack([log_likelihood(points), np.zeros(len(points))]))


def thin_gaussian(centre, rng):
    """Return ln L of a Gaussian whose 8 axes differ by 1,000 times, and the root of its covariance."""
    root = np.linalg.qr(rng.normal(size=(8, 8)))[0] * np.geomspace(1e-5, 1e-2, 8)
    return lambda x: -0.5 * (np.linalg.solve(root, (x - centre).T) ** 2).sum(axis=0), root


def test_the_axes_at_the_top_are_the_covariance():
    rng = np.random.default_rng(0)
    log_likelihood, root = thin_gaussian(0.4, rng)
    starts = rng.uniform(0.1, 0.9, (5, 8))  # where coordinates are not stretched, so ln L is quadratic
    ends = climbed(log_likelihood, starts)
    assert (ends.log_posterior > -0.05).all()
    white = np.linalg.solve(root, ends.axes[0].T)
    np.testing.assert_allclose(white @ white.T, np.eye(8), atol=0.01)


def test_climbs_that_run_into_bounds_still_reach_the_top():
    """Under 1 such climb in 2,000 stops short, so two of these do by chance about 1 time in 1,000."""
    rng = np.random.default_rng(1)
    ends = [climbed(thin_gaussian(0.15, rng)[0], rng.random((5, 8))).log_posterior for _ in range(20)]
    assert (np.array(ends) < -1).sum() <= 1


def test_a_height_is_a_value_of_the_model_even_after_a_huge_rise():
    def cliff(x):
        return -np.exp(np.minimum(3e5 * (x[:, 0] - 0.5), 600)) - 50 - 0.5 * ((x[:, 0] - 0.3) / 0.01) ** 2

    ends = climbed(cliff, np.linspace(0.5001, 0.5015, 9)[:, None])
    np.testing.assert_allclose(ends.log_posterior, cliff(ends.points))
