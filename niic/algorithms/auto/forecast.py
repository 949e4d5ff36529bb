"""What a run of `auto` costs at the least, which is known before it starts."""

from niic.algorithms.auto import constants

largest_size = 400  # free parameters; a Laplace approximation takes n²/2 calls, and a draw n² operations


def prior_draws(n_free: int, search: str) -> int:
    """Return how many independent draws from the prior the search examines."""
    usual = min(constants.LEAST_DRAWS + constants.DRAWS_PER_PARAMETER * n_free, constants.MOST_DRAWS)
    return constants.DEPTHS[search] * usual


def search_calls(draws: int) -> int:
    """Return the cost of examining so many draws from the prior, with the tempered ones beside them."""
    return draws + draws // constants.TEMPERED_RATIO


def climb_calls(n_free: int) -> int:
    """Return the usual cost of a climb that measures its own axes."""
    return 100 + 60 * n_free + 3 * n_free**2


def least_calls(n_free: int, search: str, target_ess: int) -> int:
    """Return about what a Gaussian posterior takes. A harder one takes more."""
    climbs = min(constants.FIRST_CLIMBS * climb_calls(n_free), 4 * n_free**2 + 200 * n_free)
    draws = max(constants.FIRST_DRAWS, search_calls(prior_draws(n_free, search)))
    steps = max(2.2 * target_ess, constants.WALKERS * (constants.FIRST_STEPS + n_free // 4))
    return int(climbs + draws + 2 * constants.LINE_POINTS * n_free + steps)
