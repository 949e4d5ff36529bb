"""The posterior as a density on the unit cube, evaluated in compiled code on several threads."""

import math
from concurrent.futures import Executor
from typing import TYPE_CHECKING

import numpy as np

from niic.compile.jit import compiled
from niic.kernel.evaluate import evaluate, thetas
from niic.state import CALLS, N_TALLIES, NANS, OK, Failure, Matrix, Scratch, Target, Vector, new_scratch

if TYPE_CHECKING:
    from niic.model.model import Model

# Python takes over this often, and so can notice Ctrl-C.
TASK_SECONDS = 0.05
TASK_POINTS = 1 << 15


class Posterior:
    """The cube spans `lower` to `upper` in the coordinates of the target's prior."""

    def __init__(self, model: "Model", target: Target, lower: Vector, upper: Vector, pool: Executor | None):
        self.model, self.target, self.lower, self.span, self.pool = model, target, lower, upper - lower, pool
        self.calls = self.nan_calls = 0
        self.nan_point: Vector | None = None

    def __call__(self, units: Matrix) -> Vector:
        heights = np.empty(len(units))
        size = int(np.clip(TASK_SECONDS / max(self.model.seconds_per_call, 1e-9), 1, TASK_POINTS))

        def task(first: int) -> tuple[int, Scratch, Vector, Vector]:
            scratch = new_scratch(self.target.prior, None)
            tally, nan_at = np.zeros(N_TALLIES), np.zeros(self.lower.size)
            part = slice(first, first + size)
            box = self.lower, self.span
            status = _fill(self.target, scratch, box, units[part], heights[part], tally, nan_at)
            return status, scratch, tally, nan_at

        if not self.calls:
            task(len(units))  # compiles, in this thread alone
        firsts = range(0, len(units), size)
        spread = self.pool.map if self.pool and len(firsts) > 1 else map
        for status, scratch, tally, nan_at in spread(task, firsts):
            if status != OK and self.model.interrupted:
                raise KeyboardInterrupt
            if status != OK:
                raise self.model.error(
                    Failure(status, 0, thetas(self.target.prior, scratch.proposal[None])[0])
                )
            if tally[NANS] and not self.nan_calls:
                self.nan_point = thetas(self.target.prior, nan_at[None])[0]
            self.calls += int(tally[CALLS])
            self.nan_calls += int(tally[NANS])
        return heights + math.log(self.span.prod())


@compiled
def _fill(
    target: Target,
    scratch: Scratch,
    box: tuple[Vector, Vector],
    units: Matrix,
    heights: Vector,
    tally: Vector,
    nan_at: Vector,
) -> int:
    lower, span = box
    for row in range(heights.size):
        for i in range(lower.size):
            scratch.proposal[i] = lower[i] + units[row, i] * span[i]
        status, prior, likelihood = evaluate(target, scratch, tally, nan_at)
        if status != OK:
            return status
        heights[row] = prior + likelihood
    return OK
