"""What to tell the user when the model gives NaN right beside the posterior."""

import math
import traceback
from typing import TYPE_CHECKING

import numpy as np

from niic.model.errors import show_point
from niic.state import Vector

if TYPE_CHECKING:
    from niic.model.checked import Routine
    from niic.model.model import Model


def reasons(model: Model, point: list[float] | None) -> list[str]:
    """Return why a result is not converged, given a theta at the border of the NaN, if there is one."""
    if point is None:
        return []
    theta, routine, factor = np.array(point), model.log_likelihood, model.log_prior_factor
    with np.errstate(all="ignore"):
        if factor and math.isnan(factor.callback(theta) or 0.0):
            routine = factor
    return [
        f"{routine.name} gives NaN right beside the posterior, at {show_point(model.priors.names, theta)}, "
        f"so a part of the posterior may be cut off.{_in_python(routine, theta)} Mend the model there, or "
        "return -inf if such points are meant to be impossible."
    ]


def _in_python(routine: Routine, theta: Vector) -> str:
    """Machine code goes on with NaN where the interpreter says what went wrong."""
    if routine.source is None or routine.too_slow_to_interpret:
        return ""
    try:
        with np.errstate(all="raise", under="ignore"):
            return f" Python returns {routine.source(theta)} there."
    except (Exception, SystemExit) as error:
        line = traceback.extract_tb(error.__traceback__)[-1]
        verb = (
            "NumPy reports"
            if isinstance(error, FloatingPointError)
            else f"Python raises {type(error).__name__}:"
        )
        return f" There {verb} {error} ({line.name}, line {line.lineno})."
