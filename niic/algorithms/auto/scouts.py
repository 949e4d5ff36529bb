"""Walks at beta = 1, between rounds, from the states that the mixtures explain least.

A narrow mode holds almost none of a hot rung's mass, so a chain that strays into its basin mostly strays out
again before the ladder has cooled it. Short scouts take such states straight down. A curved ridge is learnt
only as far as the chains have crept along it, so on each ladder one long scout runs ahead. What scouts find
is then weighed by the chains, like any other find.
"""

import numpy as np

from niic.algorithms.auto.move_weights import by_move
from niic.algorithms.auto.rounds import COORDINATES, LADDERS, LIKELIHOOD, Record, height
from niic.kernel.mixture import claims_on
from niic.kernel.rng import new_chains
from niic.state import (
    ARCHIVE_RUNG,
    ARCHIVE_STATE,
    CLIMB,
    LOG_LIKELIHOOD,
    NUDGE,
    POINT,
    STEPS,
    Matrix,
    Prior,
    Stack,
    Tuning,
    Vector,
    apart,
    new_stack,
)
from niic.stats.labels import sort_blocks

MOST = 16  # short scouts on each ladder
SHORT_SHARE, LONG_SHARE = 0.2, 0.2  # steps, beside those of the round before
ODDS = by_move({CLIMB: 0.75, NUDGE: 0.25})
NEW_GROUND, NEW_MODE = 1.5, 4.0  # by how much, in ln density, a state must outdo the mixture


def outliers(done: Stack, record: Record, prior: Prior) -> np.ndarray:
    """Return each ladder's oddest hot states, oddest first, in shape (LADDERS, MOST, columns).

    A state is set against the mixture of the level at which its ln L is usual. It is odd if the density
    there is low beside that of the other states which are about as high.
    """
    moves, levels = done.tuning.moves, done.plan.ladder
    assert moves
    rows = record.hot.reshape(LADDERS, -1, record.hot.shape[3])
    heights = rows[..., LIKELIHOOD]
    usual = np.sort(record.hot[:, :, -1, LIKELIHOOD].mean(axis=0))
    rungs = (np.searchsorted(usual, heights).clip(1) + levels * np.arange(LADDERS)[:, None]).ravel()
    ranks = heights.argsort(axis=None, kind="stable").argsort(kind="stable").astype(float)

    def centred(values: np.ndarray) -> np.ndarray:
        return values - (np.bincount(rungs, values) / np.bincount(rungs).clip(1))[rungs]

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(rungs, values)[rungs] + 1e-12

    points = rows[..., COORDINATES:].reshape(rungs.size, -1)
    x, y = centred(ranks), centred(claims_on(prior, moves, rungs, points)[:, 0])
    shortfall = x * total(x * y) / total(x * x) - y
    oddness = (shortfall / np.sqrt(total(shortfall**2) / np.bincount(rungs)[rungs])).reshape(heights.shape)
    chosen = []
    for ladder in range(LADDERS):
        order = (-oddness[ladder]).argsort(kind="stable")[: 20 * MOST]
        distinct = np.sort(np.unique(heights[ladder, order], return_index=True)[1])
        chosen.append(rows[ladder, np.resize(order[distinct], MOST), ARCHIVE_STATE:])
    return np.array(chosen)


def send_out(done: Stack, record: Record, prior: Prior, searching: bool, seed: int, number: int) -> Stack:
    """Return the scouts that follow a round. Each ladder's long one comes first."""
    moves, n_free = done.tuning.moves, prior.lower.size
    assert moves
    budget = done.tally[:, STEPS].sum() / LADDERS
    short_steps = 30 * (n_free + 1)
    long_steps = max(int(LONG_SHARE * budget), short_steps)
    n_short = min(int(SHORT_SHARE * budget / short_steps), MOST) if searching else 0
    late = record.cold[:, -200:, ARCHIVE_STATE:]
    starts = np.array(
        [
            rows[[surprise(done.tuning, _cold_rung(done, ladder), rows, prior).argmax()]]
            for ladder, rows in enumerate(late)
        ]
    )
    if n_short:
        starts = np.concatenate([starts, outliers(done, record, prior)[:, :n_short]], axis=1)
    starts = starts.reshape(-1, starts.shape[2])
    starts[:, POINT:] = sort_blocks(starts[:, POINT:], moves.blocks)
    is_long = np.arange(len(starts)) % (1 + n_short) == 0
    cold = np.repeat([_cold_rung(done, ladder) for ladder in range(LADDERS)], 1 + n_short)

    nearest = moves.spans[cold, 0] + claims_on(prior, moves, cold, starts[:, POINT:])[:, 1:].argmax(axis=1)
    shapes = moves.components.roots[nearest, :n_free, :n_free].transpose(0, 2, 1) / np.sqrt(n_free)
    unwarping = np.where(moves.warped[cold], starts[:, POINT:] * (1 - starts[:, POINT:]) + 1e-12, 1.0)
    chains = new_chains(starts, seed, f"scouts {number}")
    chains = chains._replace(shapes=np.ascontiguousarray(shapes * unwarping[:, None]))
    moves = moves.of(cold)._replace(odds=np.tile(np.cumsum(ODDS), (len(starts), 1)))
    plan = apart(len(starts), long_steps)._replace(
        effort=np.where(is_long, long_steps, short_steps),
        archive_every=is_long * max(2 * long_steps // min(record.cold.shape[1], 3000), 2),
    )
    return new_stack(chains, Tuning(np.ones(len(starts)), done.tuning.widths[cold], moves), plan)


def trails(done: Stack, record: Record, archive: Matrix, prior: Prior) -> list[Matrix]:
    """Return the states, by ladder, where its long scout stood high and beyond the round's mixture."""
    found = []
    for ladder, rung in enumerate(np.unique(archive[:, ARCHIVE_RUNG])):
        states = archive[archive[:, ARCHIVE_RUNG] == rung, ARCHIVE_STATE:]
        heights = height(states)
        top = max(heights.max(), np.median(height(record.cold[ladder, :, ARCHIVE_STATE:])))
        wanted = (heights > top - 8 - prior.lower.size) & (
            surprise(done.tuning, _cold_rung(done, ladder), states, prior) > NEW_GROUND
        )
        found.append(states[wanted])
    return found


def take_in(coming: Stack, scouts: Stack, prior: Prior) -> Stack:
    """Put the scouts that found something new on their ladders, where the states are about as high."""
    states = coming.chains.states.copy()
    ladders = states.reshape(LADDERS, coming.plan.ladder, -1)
    for ladder, (rungs, found) in enumerate(zip(ladders, np.split(scouts.chains.states, LADDERS))):
        news = found[surprise(coming.tuning, _cold_rung(coming, ladder), found, prior) > NEW_MODE]
        for state in news[news[:, LOG_LIKELIHOOD].argsort(kind="stable")][-2:]:
            lower = np.flatnonzero(rungs[:, LOG_LIKELIHOOD] < state[LOG_LIKELIHOOD])
            if lower.size:
                rungs[lower[-1]] = state
    return coming._replace(chains=coming.chains._replace(states=states))


def _cold_rung(stack: Stack, ladder: int) -> int:
    return (ladder + 1) * stack.plan.ladder - 1


def surprise(tuning: Tuning, rung: int, states: Matrix, prior: Prior) -> Vector:
    """Return ln of the posterior's density over that of the mixture of a rung at beta = 1."""
    assert tuning.moves
    expected = claims_on(prior, tuning.moves, np.full(len(states), rung), states[:, POINT:])[:, 0]
    return height(states) - expected - tuning.moves.log_evidence[rung]
