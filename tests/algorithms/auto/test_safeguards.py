"""Each safeguard gives the right answer on a problem that needs it, and without it the run fails."""

import math

import numpy as np
import published
import pytest
from calibration import as_problem, attempt, builders
from exact import Problem, Truth, box
from needles import needle
from scipy import special
from targets import shells

import niic
from niic.algorithms.auto import constants, method, mirroring, verdict


def slab():
    return published.round_mixture([1, 1], np.zeros((2, 20)), [0.1, 0.01], 0.5, "")


def _arc(theta):
    """A thin ring, which a climb can reach only by a ramp that leads to one place on it."""
    ring = -0.5 * ((math.hypot(theta[0], theta[1]) - 1) / 2e-4) ** 2
    return max(ring, -30 - 3 * math.hypot(theta[0] - 1, theta[1]))


def arc():
    truth = Truth(math.log(2 * math.pi * math.sqrt(2 * math.pi) * 2e-4 / 16), {}, np.full(2, 0.5))
    return Problem(
        "",
        _arc,
        box(2, -2, 2),
        lambda: truth,
        label=lambda x: 1 * (x[:, 0] > 0),
        options={"search": "quick", "start": [[1.0, 0.0]]},
    )


def _noisy(theta, y):
    return -0.5 * np.sum((y - theta[1:]) ** 2) / 9


def hierarchy(n=60):
    """Latent values that the data hardly fix, so that the peak is at no scatter, far from the mass."""
    y, variances = np.random.default_rng(1).normal(0, math.hypot(2, 3), n), 9 + np.linspace(0, 10, 2001) ** 2
    log_z = special.logsumexp(-0.5 * (y @ y) / variances + n / 2 * np.log(9 / variances), b=1 / 2000)
    priors = {"tau": (0, 10), "z": lambda tau: niic.Vector(niic.Normal(0, tau), n)}
    return Problem("", _noisy, priors, lambda: Truth(log_z, {}), y)


def named(name):
    return builders(None)[name]


def no_bound(patch):
    patch.setattr(
        verdict,
        "lacks_witnesses",
        lambda problem, state: state.rough.columns.size and not state.landings.values.size,
    )


def no_symmetries(patch):
    patch.setattr(mirroring, "is_due", lambda state: False)


def setting(**values):
    return lambda patch: [patch.setattr(constants, name, value) for name, value in values.items()]


# The problem, the calls that it may take, and how to switch the safeguard off.
SAFEGUARDS = {
    "scans": (named("sine-aliases"), 1.5e6, setting(BUMPS=99)),
    "the bound on unseen mass": (named("sine-aliases"), 1.5e6, no_bound),
    "small basins": (lambda: as_problem(needle(4, 1e-3)), 3e5, setting(DEPTHS={"normal": 0})),
    "draws beside a ridge": (named("rings"), 3e6, setting(NEARBY_DRAWS=0)),
    "symmetries": (named("labels-6"), 1.5e5, no_symmetries),
    "the climbs' paths": (slab, 1.5e5, setting(SHOULDERS=0)),
    "following a ridge": (arc, 8e4, setting(RIDGE_STEPS=0)),
    "annealing": (lambda: as_problem(shells(24)), 4.2e5, setting(TROUBLE=99)),
    "centring": (hierarchy, 3.5e5, lambda patch: patch.setattr(method, "CENTRE", method.ANNEAL)),
}


@pytest.mark.parametrize("name", SAFEGUARDS)
def test_it_is_needed(name, monkeypatch):
    make, calls, switch_off = SAFEGUARDS[name]
    problem = make()
    truth = problem.truth()

    def is_right(seed):
        outcome = attempt(problem, truth, seed, max_calls=calls)
        return outcome.converged and not outcome.wrong

    # Luck finds the small ring about four times in five, so thirty seeds all have it 1 time in 800.
    with monkeypatch.context() as patch:
        switch_off(patch)
        failed = next((seed for seed in range(1, 31) if not is_right(seed)), None)
    assert failed and is_right(failed)
