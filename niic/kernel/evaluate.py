"""The posterior at a point, and the search for points at which to start."""

import math
import time

import numpy as np

from niic.compile.jit import compiled, inline
from niic.compile.primitives import call_model
from niic.kernel.rng import new_chains, uniform
from niic.priors.density import log_prior, quantile, to_theta
from niic.state import (
    CALLS,
    INFINITE,
    LOG_LIKELIHOOD,
    LOG_PRIOR,
    N_TALLIES,
    NANS,
    NEVER_FINITE,
    OK,
    POINT,
    RAISED,
    STEPS,
    Chains,
    Failure,
    Matrix,
    Points,
    Prior,
    Scratch,
    Stream,
    Target,
    Values,
    Vector,
    new_scratch,
)

START_TRIES = 100_000
START_SECONDS = 60.0  # a slow model that is never finite must not use up the night


@inline
def fill_theta(prior: Prior, x: Vector, theta: Vector, value: Vector) -> int:
    """Fill `theta` from the coordinates and return a status. `value[0]` is 0, or NaN if it is not real."""
    to_theta(prior, x, theta)
    value[0] = 0.0
    if prior.transform == 0 or call_model(prior.transform, theta, prior.transform_data, value) == OK:
        return OK
    for j in range(prior.template.size):
        theta[j] = math.nan
    return RAISED


@inline
def evaluate(target: Target, scratch: Scratch, tally: Vector, nan_at: Vector) -> tuple[int, float, float]:
    """Return a status, ln prior and ln L at `scratch.proposal`. Where it is impossible, ln L is -inf."""
    x = scratch.proposal
    prior = log_prior(target.prior, x)
    # The factor comes first, since a point that it rules out needs no call of the likelihood.
    address = target.factor
    while prior > -math.inf:
        last = address == 0
        # Filled in afresh for each call, because the user's function may overwrite it.
        status = fill_theta(target.prior, x, scratch.theta, scratch.value)
        if status == OK and scratch.value[0] == 0.0 and (address or target.likelihood):
            scratch.calls[0] += 1.0
            status = call_model(
                target.likelihood if last else address, scratch.theta, target.data, scratch.value
            )
            scratch.calls[0] += 1.0
        value = scratch.value[0]
        tally[CALLS] += last
        if status != OK or value == math.inf:
            return (INFINITE if status == OK else status), prior, -math.inf
        if math.isnan(value):
            tally[NANS] += 1.0
            for i in range(x.size):
                nan_at[i] = x[i]
            break
        if last:
            return OK, prior, value
        prior += value
        address = 0
    return OK, prior, -math.inf


@compiled
def _fill_values(
    target: Target, scratch: Scratch, points: Matrix, rows: Matrix, tally: Vector, nan_at: Vector
) -> int:
    """Return a status. The tally's STEPS count the points that are done."""
    for row in range(len(points)):
        for i in range(points.shape[1]):
            scratch.proposal[i] = points[row, i]
        nans = tally[NANS]
        status, prior, likelihood = evaluate(target, scratch, tally, nan_at)
        if status != OK:
            return status
        rows[row, LOG_PRIOR] = prior
        rows[row, LOG_LIKELIHOOD] = likelihood if tally[NANS] == nans else math.nan
        for k in range(1, rows.shape[1] - 1):
            rows[row, LOG_PRIOR + k] = scratch.value[k] if likelihood > -math.inf else math.nan
        tally[STEPS] += 1.0
    return OK


def values_at(target: Target, points: Points) -> Values:
    """Evaluate the model at each point in turn, without leaving compiled code."""
    if points.factor_only:
        target = target._replace(likelihood=target.factor, factor=0, n_blobs=0)
    coordinates, scratch = np.ascontiguousarray(points.coordinates), new_scratch(target.prior)
    rows, tally = np.empty((len(coordinates), 2 + target.n_blobs)), np.zeros(N_TALLIES)
    status = _fill_values(target, scratch, coordinates, rows, tally, np.zeros(coordinates.shape[1]))
    failure = None
    if status != OK:
        failure = Failure(status, int(tally[STEPS]), thetas(target.prior, scratch.proposal[None])[0])
    return Values(rows, int(tally[CALLS]), failure)


@inline
def place(state: Vector, x: Vector, prior: float, likelihood: float) -> None:
    state[LOG_LIKELIHOOD] = likelihood
    state[LOG_PRIOR] = prior
    for i in range(x.size):
        state[POINT + i] = x[i]


@compiled
def _try_start(
    target: Target, scratch: Scratch, stream: Stream, draws: int, state: Vector, tally: Vector, nan_at: Vector
) -> int:
    """Try up to so many draws from the prior, or with none, `scratch.proposal`. The tally counts misses."""
    x, status = scratch.proposal, OK
    for _ in range(max(draws, 1)):
        for i in range(x.size if draws else 0):
            x[i] = quantile(target.prior, i, uniform(stream))
        status, prior, likelihood = evaluate(target, scratch, tally, nan_at)
        place(state, x, prior, likelihood)
        if status != OK or likelihood > -math.inf:
            break
        tally[STEPS] += 1.0
    return status


def first_chains(
    target: Target, n_rungs: int, seed: int, point: Vector | None = None
) -> tuple[Chains, Vector, Vector] | Failure:
    """Start every rung at `point`, or at a draw from the prior where the posterior is not zero.

    Return the chains, one row of tally for the calls spent, and a point that gave NaN if it counts any.
    """
    scratch = new_scratch(target.prior)
    n_free = scratch.proposal.size
    chains = new_chains(np.zeros((n_rungs, POINT + n_free)), seed, "rungs")
    states = chains.states
    tally, nan_at = np.zeros(N_TALLIES), np.zeros(n_free)
    if point is not None:
        scratch.proposal[:] = point
    limit, deadline = START_TRIES if point is None else 1, time.monotonic() + START_SECONDS
    for rung, (state, stream) in enumerate(zip(states, chains.streams)):
        status, state[LOG_LIKELIHOOD] = OK, -math.inf
        while status == OK and state[LOG_LIKELIHOOD] == -math.inf and tally[STEPS] < limit:
            draws = min(int(tally[STEPS]) // 4 + 1, 1000) if point is None else 0
            status = _try_start(target, scratch, stream, draws, state, tally, nan_at)
            if rung == 0 and tally[STEPS] >= 100 and time.monotonic() > deadline:
                break
        if status == OK and state[LOG_LIKELIHOOD] > -math.inf:
            continue
        if status != OK or rung == 0:
            theta = thetas(target.prior, scratch.proposal[None])[0]
            return Failure(NEVER_FINITE if status == OK else status, rung, theta)
        # So little of the prior is possible that the other rungs share the points found.
        states[rung:] = np.resize(states[:rung], states[rung:].shape)
        break
    return chains, tally, nan_at


@compiled
def _fill_thetas(prior: Prior, points: Matrix, out: Matrix, value: Vector) -> None:
    for row in range(len(points)):
        fill_theta(prior, points[row], out[row], value)


def thetas(prior: Prior, points: Matrix) -> Matrix:
    """Return the user's parameters, shape (n, n_parm), at points in the chains' coordinates."""
    out = np.empty((len(points), prior.template.size))
    _fill_thetas(prior, np.ascontiguousarray(points), out, np.zeros(1))
    return out
