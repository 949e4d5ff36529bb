"""Each move must leave exact draws exact.

The target has two exchangeable blocks of a bounded and a periodic coordinate, with mass against the bounds
and across the seam, and a coordinate with a normal prior. Every statistic, joint ones too, is compared
before and after one step on the same independent draws, so even a tiny step is tested sharply.
"""

import itertools
import math

import numpy as np
import pytest
from scipy import special, stats

from niic import state
from niic.algorithms.auto.gaussians import Cloud, refine
from niic.compile.jit import compiled
from niic.kernel.moves import mirror, propose
from niic.kernel.rng import new_streams
from niic.priors.distributions import Normal, Uniform
from niic.priors.prior_set import Priors
from niic.stats.labels import sort_blocks

ANGLE = Uniform(0, 1, periodic=True)
PRIOR = Priors({"u": (0, 1), "a": ANGLE, "v": (0, 1), "b": ANGLE, "z": Normal(0, 1)}).standard()
BLOCKS = np.array([[0, 1], [2, 3]])
WIDTHS = np.array([0.7, 0.4, 0.7, 0.4, 0.8])
NAMES = ["MIRROR", "JUMP", "WALK", "SHUFFLE", "CREEP", "SWING", "SWAY"]
NAMES += ["NUDGE", "REDRAW", "HALF_TURN", "PERMUTE", "REPLACE"]


def log_likelihood(x):
    """At most 0, and not the same for the two blocks, so that exchanging them is a real move."""
    u, a, v, b, z = x.T
    turns = np.cos(2 * np.pi * a) + 0.5 * np.cos(2 * np.pi * (b - a)) - 1.5
    return turns - 1.5 * u - 2 * (v - u) ** 2 - 0.3 * (z - v) ** 2


def log_posterior(x):
    inside = ((x[:, :4] >= 0) & (x[:, :4] <= 1)).all(axis=1)
    return np.where(inside, log_likelihood(x) - 0.5 * x[:, 4] ** 2, -np.inf)


@pytest.fixture(scope="module")
def exact():
    rng = np.random.default_rng(5)
    x = np.column_stack([rng.uniform(size=(1_200_000, 4)), rng.normal(size=1_200_000)])
    return x[rng.uniform(size=len(x)) < np.exp(log_likelihood(x))]


@pytest.fixture(scope="module")
def moves(exact):
    # Overlapping components of unlike size, which fit badly, so that every Hastings ratio matters.
    points = sort_blocks(exact[:3000], BLOCKS)
    claims = np.array([points[:, 4] > 0, points[:, 2] < 0.25, np.abs(points[:, 4] + 0.5) < 0.3], dtype=float)
    points[:, 0] = special.logit(points[:, 0])
    parts = refine(Cloud(points, np.ones(len(points)), 1.0, PRIOR.periodic, WIDTHS), claims, 1).parts
    warped = np.array([[1, 0, 0, 0, 0]])
    shares, picks = np.log([[0.1, 0.3, 0.3, 0.3]]), np.cumsum([0.1, 0.1, 0.2, 0.1, 0.5])
    return state.Moves(
        np.ones((1, state.N_MOVES)), np.array([[0, 3]]), shares, warped, np.zeros(1), picks, BLOCKS, parts
    )


@compiled
def offer(prior, moves, widths, shape, stream, scratch, x, y, log_hastings) -> None:
    for k in range(len(x)):
        if moves.odds[0, state.MIRROR]:
            mirror(prior, x[k], scratch.proposal, widths, stream)
        else:
            log_hastings[k] = propose(
                prior, moves, 0, x[k], widths, shape, stream, scratch, False
            ).log_hastings
        for i in range(widths.size):
            y[k, i] = scratch.proposal[i]


def statistics(x):
    u, a, v, b, z = x.T
    simple = [u, v, z, *(f(2 * np.pi * angle) for f in (np.cos, np.sin) for angle in (a, b))]
    edges = [np.exp(-20 * gap) for t in (u, a, v, b) for gap in (t, 1 - t)]
    return np.array(
        [*simple, *edges, *(p * q for p, q in itertools.combinations_with_replacement(simple, 2))]
    )


def invariance(name, exact, moves, fault=None):
    """Return the least p-value of the statistics, times their number."""
    moves = moves._replace(odds=1.0 * (np.arange(state.N_MOVES) >= getattr(state, name))[None])
    y, log_hastings = np.empty_like(exact), np.zeros(len(exact))
    stream = new_streams(3, name, 1)[0]
    offer(
        PRIOR,
        moves,
        WIDTHS,
        np.zeros((0, 0)),
        stream,
        state.new_scratch(PRIOR, moves),
        exact,
        y,
        log_hastings,
    )
    if fault:
        log_hastings = fault(exact, y, log_hastings)
    log_ratio = log_posterior(y) - log_posterior(exact) + log_hastings
    taken = np.log(np.random.default_rng(6).uniform(size=len(y))) < log_ratio
    assert taken.mean() > 0.05
    change = statistics(y[taken]) - statistics(exact[taken])
    scores = change.sum(axis=1) / np.sqrt((change**2).sum(axis=1) + 1e-12)
    return 2 * stats.norm.sf(np.abs(scores).max()) * scores.size


def test_every_move_that_can_reach_the_saved_draws_is_listed():
    assert sorted(getattr(state, name) for name in [*NAMES, "CLIMB"]) == list(range(state.N_MOVES))


@pytest.mark.parametrize("name", NAMES)
def test_a_move_leaves_the_posterior_invariant(name, exact, moves):
    # A correct move fails at most 1 time in 10,000.
    assert invariance(name, exact, moves) > 1e-4


@pytest.mark.parametrize("name", NAMES)
def test_the_check_catches_a_move_that_leans_one_way(name, exact, moves):
    def lean(x, y, log_hastings):
        def height(points):
            return points[:, 0] + np.cos(2 * np.pi * points[:, 1])

        return log_hastings + np.where(height(y) < height(x), math.log(0.7), 0.0)

    assert invariance(name, exact, moves, lean) < 1e-9


@pytest.mark.parametrize("name", ["JUMP", "WALK", "SHUFFLE", "SWING", "SWAY", "REDRAW"])
def test_the_check_catches_a_missing_hastings_ratio(name, exact, moves):
    assert invariance(name, exact, moves, lambda x, y, ratio: np.where(ratio > -np.inf, 0.0, ratio)) < 1e-9
