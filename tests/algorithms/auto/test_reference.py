import numpy as np

from niic.algorithms.auto.gaussians import Cloud
from niic.algorithms.auto.reference import learn_mixture


def learn(points, periodic=None):
    n, n_free = points.shape
    flags = np.array(periodic or [0] * n_free)
    return learn_mixture(Cloud(points, np.ones(n), 1.0, flags, np.ones(n_free)), 64, 2)


def test_one_gaussian_keeps_its_thinnest_side():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(4000, 3)) * [1, 1e-2, 1e-5] @ np.linalg.qr(rng.normal(size=(3, 3)))[0]
    (whitener,) = learn(points).parts.whiteners
    np.testing.assert_allclose(np.cov(whitener[:3, :3] @ points.T), np.eye(3), atol=0.01)


def test_a_small_mode_that_differs_in_one_of_many_coordinates_gets_a_component():
    points = np.random.default_rng(1).normal(size=(3000, 12))
    points[:90, 7] += 40
    assert sorted(learn(points).sizes[0].round()) == [90, 2910]


def test_a_lattice_is_taken_apart():
    rng = np.random.default_rng(2)
    points = rng.integers(4, size=(4000, 2)) + 0.03 * rng.normal(size=(4000, 2))
    fit = learn(points)
    assert len(np.unique(fit.parts.means.round(), axis=0)) == 16
    assert fit.parts.roots.max() < 0.05


def test_a_mode_on_the_seam_stays_whole():
    fit = learn(np.random.default_rng(3).normal(0, 0.02, (2000, 1)) % 1, [1])
    assert fit.parts.roots.shape[0] == 1
    assert fit.parts.roots.max() < 0.03
