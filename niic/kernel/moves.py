"""The proposals. Each fills in `scratch.proposal` and gives its log Hastings ratio, -inf to be refused."""

import math
from typing import NamedTuple

from niic.compile.jit import inline
from niic.kernel.bounds import reflect, wrap
from niic.kernel.mixture import CLAIM, DISTANCE, fold, scatter, spread, turn, unfold, weigh
from niic.kernel.rng import below, normal, uniform
from niic.kernel.robust_adaptive import climb
from niic.priors.density import log_prior_of, quantile
from niic.state import (
    BRIDGE_BACK,
    BRIDGE_THERE,
    CLIMB,
    CREEP,
    HALF_TURN,
    JUMP,
    JUMPS,
    MOVE_CALLS,
    MOVE_DISTANCE,
    NUDGE,
    PERMUTE,
    REDRAW,
    SHUFFLE,
    SWAY,
    SWING,
    Indices,
    Matrix,
    Moves,
    Prior,
    Scratch,
    Stream,
    Vector,
)

HERE, THERE = 0, 1  # the mixture's terms at the current point and at the proposal


class Offer(NamedTuple):
    move: int
    log_hastings: float
    distance: float  # squared, in units of the local spread
    weighed: bool  # whether the terms at the current point are known


@inline
def step_along(prior: Prior, i: int, x: float, width: float, stream: Stream) -> float:
    """Take a Gaussian step along one axis, wrapped or mirrored into range. It is symmetric."""
    x += width * normal(stream)
    if prior.lower[i] <= x < prior.upper[i]:
        return x
    if prior.periodic[i]:
        return wrap(x, prior.lower[i], prior.upper[i])
    return reflect(x, prior.lower[i], prior.upper[i])


@inline
def mirror(prior: Prior, x: Vector, y: Vector, widths: Vector, stream: Stream) -> None:
    """Take Nii-C's step: every coordinate at once, each by its own width."""
    for i in range(x.size):
        y[i] = step_along(prior, i, x[i], widths[i], stream)


@inline
def pick(cumulative: Vector, stream: Stream) -> int:
    u, i = uniform(stream) * cumulative[cumulative.size - 1], 0
    while i < cumulative.size - 1 and cumulative[i] <= u:
        i += 1
    return i


def jump(prior: Prior, moves: Moves, rung: int, stream: Stream, scratch: Scratch) -> float:
    """Draw afresh from the rung's mixture, wherever the chain is."""
    y, order, (first, count) = scratch.proposal, scratch.order, moves.spans[rung]
    u, m = uniform(stream) - math.exp(moves.log_shares[rung, 0]), 0
    while u > 0.0 and m < count:
        m += 1
        u -= math.exp(moves.log_shares[rung, m])
    if m == 0:
        for i in range(y.size):
            y[i] = quantile(prior, i, uniform(stream))
    else:
        for block in range(order.size):
            other = below(stream, block + 1)
            order[block] = order[other]
            order[other] = block
        near, _ = scatter(
            moves.components, first + m - 1, prior.periodic, 0.0, spread(stream), stream, scratch
        )
        if not (
            near and unfold(moves.blocks, moves.warped[rung], scratch.folded, order, y) and inside(prior, y)
        ):
            return -math.inf
    weigh(prior, moves, rung, y, scratch, scratch.terms[THERE])
    return scratch.terms[HERE, CLAIM, 0] - scratch.terms[THERE, CLAIM, 0]


def glide(
    prior: Prior,
    moves: Moves,
    rung: int,
    x: Vector,
    keep: float,
    scale: float,
    stream: Stream,
    scratch: Scratch,
) -> tuple[float, float]:
    """Step with the shape of a component that could have made x.

    With `keep` at 1 this is a random walk. Below 1 it is a Crank-Nicolson step, which leaves the
    component's Gaussian invariant and so stays long in many dimensions. Also return its squared length.
    """
    y, terms, (first, count) = scratch.proposal, scratch.terms, moves.spans[rung]
    m = 1
    u = uniform(stream) - terms[HERE, CLAIM, m]
    while u > 0.0 and m < count:
        m += 1
        u -= terms[HERE, CLAIM, m]
    fold(moves.blocks, moves.warped[rung], x, scratch.folded, scratch.order)
    near, squared = scatter(moves.components, first + m - 1, prior.periodic, keep, scale, stream, scratch)
    if not (
        (near or keep == 1.0)
        and unfold(moves.blocks, moves.warped[rung], scratch.folded, scratch.order, y)
        and inside(prior, y)
    ):
        return -math.inf, squared
    weigh(prior, moves, rung, y, scratch, terms[THERE])
    log_hastings = math.log(terms[THERE, CLAIM, m] / terms[HERE, CLAIM, m])
    log_hastings += terms[HERE, DISTANCE, 0] - terms[THERE, DISTANCE, 0]
    if keep < 1.0:
        log_hastings += 0.5 * (terms[THERE, DISTANCE, m] - terms[HERE, DISTANCE, m])
    return log_hastings, squared


@inline
def inside(prior: Prior, y: Vector) -> bool:
    within = True
    for i in range(y.size):
        within &= prior.lower[i] <= y[i] <= prior.upper[i]
    return within


def redraw(prior: Prior, i: int, y: Vector, stream: Stream) -> float:
    """Draw one coordinate afresh from its prior."""
    before = log_prior_of(prior, i, y[i])
    y[i] = quantile(prior, i, uniform(stream))
    return before - log_prior_of(prior, i, y[i])


def half_turn(periodic: Indices, y: Vector, stream: Stream) -> None:
    """Turn one or two periodic coordinates half way round, which often leads to a mirror mode."""
    count = 0
    for i in range(y.size):
        count += periodic[i]
    one, other = below(stream, count), below(stream, count)
    seen = 0
    for i in range(y.size):
        if periodic[i] and seen in (one, other):
            y[i] += 0.5 if y[i] < 0.5 else -0.5
        seen += periodic[i]


def permute(blocks: Indices, y: Vector, stream: Stream) -> None:
    """Exchange two blocks."""
    one = below(stream, len(blocks))
    other = below(stream, len(blocks) - 1)
    other += other >= one
    for member in range(blocks.shape[1]):
        i, j = blocks[one, member], blocks[other, member]
        y[i], y[j] = y[j], y[i]


def propose(
    prior: Prior,
    moves: Moves,
    rung: int,
    x: Vector,
    widths: Vector,
    shape: Matrix,
    stream: Stream,
    scratch: Scratch,
    weighed: bool,
) -> Offer:
    """Choose a move by the rung's odds, never by where the chain is, and make its proposal."""
    y, n_free = scratch.proposal, x.size
    move = pick(moves.odds[rung], stream)
    if move <= SWAY:
        if not weighed:
            weigh(prior, moves, rung, x, scratch, scratch.terms[HERE])
        if move == JUMP:
            return Offer(move, jump(prior, moves, rung, stream, scratch), 2.0 * n_free, True)
        if move >= SWING:
            keep = 0.8 if move == SWING else 0.97
            scale = math.sqrt(1.0 - keep * keep)
        else:
            keep, scale = 1.0, 2.38 / math.sqrt(n_free) * (0.6 + 0.8 * uniform(stream))
            scale *= (
                10.0 ** (-1.0 - 3.0 * uniform(stream)) if move == CREEP else 0.3 if move == SHUFFLE else 1.0
            )
        log_hastings, squared = glide(prior, moves, rung, x, keep, scale, stream, scratch)
        return Offer(move, log_hastings, squared, True)
    for i in range(n_free):
        y[i] = x[i]
    log_hastings = squared = 0.0
    if move <= REDRAW:
        if move == NUDGE:
            i = below(stream, n_free)
            # Mostly near the spread seen so far, and sometimes at any scale, in case that was wrong.
            u = uniform(stream)
            width = widths[i] * 10.0 ** (0.7 - 2.5 * u) if u < 0.75 else 10.0 ** (-24.0 * (u - 0.75))
            y[i] = step_along(prior, i, x[i], width, stream)
        else:
            i = pick(moves.picks, stream)
            log_hastings = redraw(prior, i, y, stream)
        squared = min((turn(y[i] - x[i], prior.periodic[i]) / widths[i]) ** 2, 4.0)
    elif move == HALF_TURN:
        half_turn(prior.periodic, y, stream)
    elif move == CLIMB:
        climb(prior, x, shape, stream, scratch)
    elif move == PERMUTE:
        permute(moves.blocks, y, stream)
    else:
        for i in moves.blocks[below(stream, len(moves.blocks))]:
            log_hastings += redraw(prior, i, y, stream)
    return Offer(move, log_hastings, squared, weighed)


def book(
    moves: Moves,
    rung: int,
    offer: Offer,
    here: float,
    there: float,
    taken: bool,
    tally: Vector,
    scratch: Scratch,
) -> bool:
    """Tally a step between these two tempered ln posteriors. Return whether the terms HERE still hold.

    A jump pairs a draw from the rung with a draw from the mixture, which is all that bridge sampling needs:
    the rung's evidence is exp(log_evidence) * BRIDGE_THERE / BRIDGE_BACK.
    """
    terms = scratch.terms
    tally[MOVE_CALLS + offer.move] += 1.0 if offer.log_hastings > -math.inf else 0.1
    tally[MOVE_DISTANCE + offer.move] += offer.distance * taken
    if offer.move == JUMP:
        centre = moves.log_evidence[rung]
        tally[JUMPS] += 1.0
        tally[BRIDGE_BACK] += 1.0 / (1.0 + math.exp(here - terms[HERE, CLAIM, 0] - centre))
        if there > -math.inf:
            tally[BRIDGE_THERE] += 1.0 / (1.0 + math.exp(centre - there + terms[THERE, CLAIM, 0]))
    if not taken:
        return offer.weighed
    if offer.move > SWAY:
        return False
    for m in range(moves.spans[rung, 1] + 1):
        terms[HERE, CLAIM, m] = terms[THERE, CLAIM, m]
        terms[HERE, DISTANCE, m] = terms[THERE, DISTANCE, m]
    return True
