import numpy as np
from scipy import special

from niic.algorithms.auto import ladder


def test_barriers_are_the_share_refused_when_small_and_add_up_when_large():
    # For Gaussian ln L a barrier b refuses erf(b sqrt(pi) / 2) of the swaps.
    gaps = np.array([0.01, 0.5, 1.0, 2.0])
    np.testing.assert_allclose(ladder.barriers(special.erfc(gaps * np.sqrt(np.pi) / 2)), gaps)


def test_a_barrier_that_is_even_in_ln_beta_gives_a_geometric_ladder():
    betas = np.array([0.0, 1e-4, 2e-4, 1e-2, 0.5, 1.0])
    gaps = np.append(ladder.SPACING, np.diff(np.log10(betas[1:])) * ladder.SPACING) * 0.999
    new, nearest = ladder.respace(betas, gaps)
    np.testing.assert_allclose(new, [0, 1e-4, 1e-3, 1e-2, 1e-1, 1])
    assert (nearest[0], nearest[-1]) == (0, 5)


def test_the_number_of_rungs_follows_the_barrier():
    betas = np.linspace(0, 1, 9)
    assert [ladder.respace(betas, np.full(8, gap))[0].size for gap in (1e-6, 0.29, 2.0)] == [3, 5, 12]
