"""How often each move is tried: a fixed part for all, and the rest by the distance that a call has bought."""

import numpy as np

from niic.state import (
    CREEP,
    HALF_TURN,
    JUMP,
    MOVE_CALLS,
    MOVE_DISTANCE,
    N_MOVES,
    NUDGE,
    PERMUTE,
    REDRAW,
    REPLACE,
    SHUFFLE,
    SWAY,
    SWING,
    WALK,
    Indices,
    Matrix,
    Vector,
)


def by_move(odds: dict[int, float]) -> Vector:
    return np.array([odds.get(move, 0.0) for move in range(N_MOVES)])


# The moves that find new modes seldom succeed, so distance alone would starve them.
BELOW_POSTERIOR = by_move(
    {JUMP: 0.06, WALK: 0.06, SHUFFLE: 0.02, CREEP: 0.02, SWING: 0.01, SWAY: 0.01, NUDGE: 0.1}
    | {REDRAW: 0.2, HALF_TURN: 0.02, PERMUTE: 0.005, REPLACE: 0.15}
)
AT_POSTERIOR = by_move(
    {JUMP: 0.15, WALK: 0.02, SHUFFLE: 0.01, CREEP: 0.005, SWING: 0.005, SWAY: 0.005, NUDGE: 0.015}
    | {REDRAW: 0.01, HALF_TURN: 0.02, PERMUTE: 0.005, REPLACE: 0.005}
)
AT_OUTSET = by_move({JUMP: 0.05, WALK: 0.05, SHUFFLE: 0.1, CREEP: 0.2, NUDGE: 0.4, REDRAW: 0.2})


def learn_odds(tally: Matrix, periodic: Indices, blocks: Indices) -> Matrix:
    """Return cumulative odds for each level, the last being beta = 1, from each level's tally."""
    fixed = np.tile(BELOW_POSTERIOR, (len(tally), 1))
    fixed[-1] = AT_POSTERIOR
    fixed[:, HALF_TURN] *= periodic.any()
    fixed[:, [PERMUTE, REPLACE]] *= len(blocks) > 1
    calls, distance = tally[:, MOVE_CALLS:][:, :N_MOVES], tally[:, MOVE_DISTANCE:][:, :N_MOVES]
    merit = (distance / (calls + 5)) ** 2 + 1e-30 * fixed
    learnt = merit / merit.sum(axis=1, keepdims=True) * (1 - fixed.sum(axis=1, keepdims=True))
    return np.cumsum(fixed + learnt, axis=1)


def redraw_picks(cold_widths: Vector, prior_widths: Vector) -> Vector:
    """Return cumulative odds of redrawing each coordinate. The sharpest need most tries to hit a peak."""
    sharpness = np.minimum(prior_widths / cold_widths, 1e4) ** 0.7
    return np.cumsum(0.7 * sharpness / sharpness.sum() + 0.3 / sharpness.size)
