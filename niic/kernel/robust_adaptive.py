"""A random walk that reshapes itself at every step (Vihola 2012), and so follows a thin, bent ridge.

It forgets its past and so has no exact target. Only scouts use it, and none of their steps is saved.
"""

import math

from niic.kernel.bounds import wrap
from niic.kernel.rng import normal
from niic.state import Matrix, Prior, Scratch, Stream, Vector

GOAL = 0.25  # acceptance rate
GAIN = 0.8


def climb(prior: Prior, x: Vector, shape: Matrix, stream: Stream, scratch: Scratch) -> None:
    y, noise, step = scratch.proposal, scratch.noise, scratch.offset
    for i in range(x.size):
        noise[i] = normal(stream)
        step[i] = 0.0
    for j in range(x.size):
        for i in range(x.size):
            step[i] += shape[j, i] * noise[j]
    for i in range(x.size):
        y[i] = wrap(x[i] + step[i], 0.0, 1.0) if prior.periodic[i] else x[i] + step[i]


def reshape(shape: Matrix, log_ratio: float, scratch: Scratch) -> None:
    """Stretch the walk along its last step if that was easily accepted, and shrink it there if not."""
    noise, step, squared = scratch.noise, scratch.offset, 0.0
    for j in range(len(shape)):
        squared += noise[j] * noise[j]
    stretch = math.expm1(GAIN * (math.exp(min(log_ratio, 0.0)) - GOAL)) / squared
    for j in range(len(shape)):
        for i in range(len(shape)):
            shape[j, i] += stretch * noise[j] * step[i]
