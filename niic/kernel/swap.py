"""Exchanges of states between rungs. Every worker makes all of them, with the same random numbers."""

import math

from niic.compile.jit import inline
from niic.kernel.rng import below, uniform
from niic.state import (
    ANY_PAIR,
    LOG_LIKELIHOOD,
    MARK,
    ROUND_TRIPS,
    SWAPS_TAKEN,
    SWAPS_TRIED,
    Chains,
    Matrix,
    Plan,
    Vector,
)

# A state's mark says which end of the ladder it last touched, once it has touched the hot end.
COOLING, WARMING = 1.0, 2.0


@inline
def swap(chains: Chains, betas: Vector, plan: Plan, tally: Matrix, hottest: float, coldest: float) -> None:
    """Offer the swaps that follow a batch. ln L is stored untempered, so they cost no call."""
    states, stream = chains.states, chains.shared
    n_rungs = betas.size
    for _ in range(plan.n_swaps):
        i = below(stream, n_rungs - 1)
        j = i + 1
        if plan.swap_rule == ANY_PAIR:
            j = below(stream, n_rungs - 1)
            j += j >= i
        gain = (betas[i] - betas[j]) * (states[j, LOG_LIKELIHOOD] - states[i, LOG_LIKELIHOOD])
        taken = uniform(stream) < math.exp(min(gain, 0.0))
        if abs(i - j) == 1:
            pair = min(i, j)
            tally[pair, SWAPS_TRIED] += 1.0
            tally[pair, SWAPS_TAKEN] += taken
        if taken:
            for column in range(states.shape[1]):
                states[i, column], states[j, column] = states[j, column], states[i, column]
    for rung in range(n_rungs if hottest < coldest else 0):
        if betas[rung] == hottest:
            tally[rung, ROUND_TRIPS] += states[rung, MARK] == WARMING
            states[rung, MARK] = COOLING
        elif betas[rung] == coldest and states[rung, MARK] == COOLING:
            states[rung, MARK] = WARMING
