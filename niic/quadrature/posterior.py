"""The posterior as a density on the unit cube."""

import math
from typing import TYPE_CHECKING

import numpy as np

from niic.errors import NiicError
from niic.parallel.base import Team
from niic.state import LOG_LIKELIHOOD, LOG_PRIOR, Matrix, Points, Prior, Vector

if TYPE_CHECKING:
    from niic.model.model import Model

# Python takes over this often, and so can notice Ctrl-C.
SLICE_SECONDS = 0.2
SLICE_POINTS = (16, 1 << 15)  # for each worker, the least that keeps all busy and the most


class CubeDensity:
    """The cube spans `lower` to `upper` in the coordinates of `prior`."""

    def __init__(
        self, model: Model, team: Team, prior: Prior, lower: Vector, upper: Vector, factor_only: bool
    ) -> None:
        self.model, self.team, self.prior, self.factor_only = model, team, prior, factor_only
        self.lower, self.span = lower, upper - lower
        self.calls = 0
        self.nans: list[Matrix] = []  # the points of the cube where the model gave NaN

    def __call__(self, units: Matrix) -> Vector:
        each = np.clip(SLICE_SECONDS / max(self.model.seconds_per_call, 1e-9), *SLICE_POINTS)
        size, heights = int(each) * self.team.size, np.empty(len(units))
        for first in range(0, len(units), size):
            heights[first : first + size] = self._heights(
                self.lower + units[first : first + size] * self.span
            )
        if (nan := np.isnan(heights)).any():
            self.nans.append(units[nan])
        return np.where(nan, -math.inf, heights) + math.log(self.span.prod())

    def _heights(self, coordinates: Matrix) -> Vector:
        try:
            values = self.team.evaluate(Points(coordinates, self.factor_only))
        except NiicError:
            if self.model.interrupted:
                raise KeyboardInterrupt from None
            raise
        self.calls += values.calls
        return values.rows[:, LOG_PRIOR] + values.rows[:, LOG_LIKELIHOOD]
