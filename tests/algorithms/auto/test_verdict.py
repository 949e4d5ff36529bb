"""Each check alone bars convergence, and the two that watch for lost mass can see it."""

import dataclasses
import math

import numpy as np
import pytest
from serving import served

from niic.algorithms.auto import constants, method, peaks, proposal, sampling, scouting, verdict, walking
from niic.algorithms.auto.optimiser import Climbers
from niic.algorithms.auto.records import stack, take
from niic.algorithms.auto.space import Space
from niic.algorithms.auto.tuner import Auto
from niic.inputs.settings import Settings
from niic.kernel.evaluate import values_at
from niic.kernel.gaussians import gaussians, plain_mixture
from niic.model.load import from_functions
from niic.priors.prior_set import Priors
from niic.state import Points


@pytest.fixture(scope="module")
def done():
    """A finished run on a Gaussian of width 0.02 in the unit square."""
    model = from_functions(
        lambda theta: -0.5 * (((theta - 0.5) / 0.02) ** 2).sum(), {"x": (0, 1), "y": (0, 1)}
    )
    tuner = Auto(Settings.from_keywords(), model.priors, model.target(model.priors.standard()), [], 1)
    tuner.model = model
    tuner.start()
    while tuner.proceed():
        tuner.absorb(values_at(tuner.target, tuner.points))
    return tuner


@pytest.mark.parametrize("bad", [math.nan, None])
@pytest.mark.parametrize(("name", "value"), [("ess", 1999), ("rhat", 1.01), ("far", 0.006), ("drift", 3.6)])
def test_each_check_alone_bars_convergence(done, name, value, bad):
    state = done.stored.main
    assert not verdict.failures(done.problem, state, state.draws)
    draws = state.draws._replace(checks=state.draws.checks._replace(**{name: bad or value}))
    assert list(verdict.failures(done.problem, state, draws)) == [name]
    assert method.next_phase(done.problem, dataclasses.replace(state, latest=draws, better=None))


def test_evidence_that_an_earlier_walk_held_is_not_forgotten(done):
    state = dataclasses.replace(done.stored.main, least_evidence=done.stored.main.log_evidence + 0.1)
    assert list(verdict.failures(done.problem, state, state.draws)) == ["lost"]


def test_a_peak_found_after_the_walk_bars_it_and_needs_witnesses(done):
    state = done.stored.main
    found = peaks.of_climbers(
        Climbers(np.full((1, 2), 0.8), np.zeros(1), 0.005 * np.eye(2)[None]), state.blocks, 99
    )
    state = dataclasses.replace(state, peaks=stack([state.peaks, found]))
    assert list(verdict.failures(done.problem, state, state.draws)) == ["new"]
    assert (
        verdict.lacks_witnesses(done.problem, state)
        and verdict.evidence_error(done.problem, state, state.draws) > 0.05
    )


def answered(tuner, calls):
    return served(calls, lambda points: values_at(tuner.target, Points(points)).rows)


def walked(tuner, width, local_share):
    """Return a walk under one Gaussian, which is too narrow if `width` is below 0.02."""
    space, blocks = tuner.problem.space, tuner.stored.main.blocks
    mixture = plain_mixture(gaussians(np.full((1, 2), 0.5), np.diag([width, 0.02])[None]), np.zeros(1))
    nothing = take(tuner.stored.main.draws.walk.walkers.sample, slice(0))
    offered, rng = sampling.Proposal(mixture), np.random.default_rng(2)
    return answered(tuner, sampling.begin(space, blocks, offered, None, nothing, 40, local_share, rng))[0]


def test_local_steps_reveal_a_mixture_that_lacks_part_of_its_mode(done):
    good, narrow = (walking.check(done.problem, walked(done, width, 0.2)) for width in (0.02, 0.003))
    assert good.far == 0 and good.drift < constants.SCORE_LIMIT
    assert narrow.far > 10 * constants.FAR_SHARE and narrow.drift > constants.SCORE_LIMIT


def test_scouts_weigh_a_tail_that_the_walkers_hardly_entered(done):
    def scouted(width):
        walk, state = walked(done, width, 0.02), done.stored.main
        draws = state.draws._replace(walk=walk, scouted=None)
        state = dataclasses.replace(state, latest=draws, better=None)
        answered(done, scouting.scout(done.problem, state, np.random.default_rng(3)))
        return state.draws.beyond, verdict.failures(done.problem, state, draws), state

    assert scouted(0.02)[0] == 0
    beyond, unscouted, state = scouted(0.006)
    assert beyond > constants.FAR_SHARE
    assert "far" not in unscouted and "far" in verdict.failures(done.problem, state, state.draws)


def test_scouts_weigh_tails_that_lie_far_apart():
    """One Gaussian through both would put almost none of its draws on either."""
    space, rng = Space(Priors({"x": (0, 1), "y": (0, 1)}).standard()), np.random.default_rng(4)
    tops = Climbers(np.array([[0.2, 0.2], [0.8, 0.8]]), np.zeros(2), np.tile(1e-3 * np.eye(2), (2, 1, 1)))
    points = np.repeat(tops.points + 3e-3, 7, axis=0) + 1e-3 * rng.normal(size=(14, 2))
    around = scouting._around(space, peaks.of_climbers(tops, np.zeros((0, 1), int)), points)
    draws = sampling.Proposal(around).draw(space, 1000, rng)
    assert min((abs(draws - top).max(axis=1) < 0.01).mean() for top in tops.points) > 0.15


def test_patches_reach_the_draws_that_a_fit_left_out(done):
    space, pool, rng = done.problem.space, done.stored.main.pool, np.random.default_rng(5)
    narrow, log_evidence = walked(done, 0.006, 0.02).mixture, done.stored.main.log_evidence

    def thin_share(mixture):
        excess = sampling.weigh(space, sampling.Proposal(mixture), pool.sample).log_weights - log_evidence
        return np.average(excess > math.log(constants.FAR_WEIGHT), weights=pool.weights)

    assert thin_share(proposal.patched(space, narrow, pool, log_evidence, rng)) < thin_share(narrow) / 5


def test_walkers_that_stay_beyond_the_mixture_count_and_short_visits_do_not():
    log_weights, far = np.zeros((10, 30)), math.log(constants.FAR_WEIGHT) + 1
    fringe = math.log(constants.FRINGE_WEIGHT)
    log_weights[0, -6:] = log_weights[1, :6] = log_weights[2, ::2] = far
    assert not sampling.stranded(log_weights, fringe).any()
    log_weights[3, -12:] = far
    log_weights[3, -6] = fringe + 0.1  # not far, but not back either
    assert sampling.stranded(log_weights, fringe).sum() == 11
