"""The names under which `classic` stores its state, and the migration of earlier checkpoints.

Every column has a name of its own here, so the kernel may add, drop or reorder its columns and fields
without changing what a checkpoint means.
"""

from collections.abc import Mapping

import numpy as np

from niic import state as kernel
from niic.algorithms.tuner_state import Arrays
from niic.state import Stack

VERSION = 2

Columns = Mapping[str, int | slice]

STATE: Columns = {
    "log_likelihood": kernel.LOG_LIKELIHOOD,
    "log_prior": kernel.LOG_PRIOR,
    "heading": kernel.MARK,  # which end of the ladder the state last touched
    "point": slice(kernel.POINT, None),
}
TALLY: Columns = {
    "steps": kernel.STEPS,
    "accepted": kernel.ACCEPTED,
    "calls": kernel.CALLS,
    "nans": kernel.NANS,
    "swaps_tried": kernel.SWAPS_TRIED,
    "swaps_taken": kernel.SWAPS_TAKEN,
    "round_trips": kernel.ROUND_TRIPS,
}


def columns(prefix: str, table: np.ndarray, names: Columns) -> Arrays:
    """Return a view of each named column."""
    return {f"{prefix}.{name}": table[..., column] for name, column in names.items()}


def stack_views(prefix: str, stack: Stack) -> Arrays:
    """Return views of all that a stack has come to. Its plan follows from the settings."""
    return {
        **columns(f"{prefix}.state", stack.chains.states, STATE),
        **columns(f"{prefix}.best", stack.best, STATE),
        **columns(f"{prefix}.tally", stack.tally, TALLY),
        f"{prefix}.streams": stack.chains.streams,
        f"{prefix}.shared_stream": stack.chains.shared,
        f"{prefix}.clock": stack.chains.clock,
        f"{prefix}.betas": stack.tuning.betas,
        f"{prefix}.widths": stack.tuning.widths,
        f"{prefix}.nan_at": stack.nan_at,
    }


def _from_version_1(old: Arrays) -> Arrays:
    """Version 1 held the kernel's own records, whose columns then had these numbers."""
    state: Columns = {"log_likelihood": 0, "log_prior": 1, "heading": 2, "point": slice(3, None)}
    tally = {"steps": 0, "accepted": 1, "calls": 2, "nans": 3, "swaps_tried": 4, "swaps_taken": 5}
    tally["round_trips"] = 7
    new = {
        "span_end": old["span_end"],
        "untuned": np.isin(np.arange(len(old["span_tally"])), old["untuned"]),
        **columns("span_tally", old["span_tally"], tally),
        **columns("tuned_tally", old["tuned_tally"], tally),
        **{f"totals.{name}": old[f"ledger.{name}"] for name in ("calls", "nan_calls", "nan_at")},
        **columns("totals.best", old["ledger.best"], state),
    }
    for stack in ("main", "trial") if "trial.tally" in old else ("main",):
        new |= {
            **columns(f"{stack}.state", old[f"{stack}.chains.states"], state),
            **columns(f"{stack}.best", old[f"{stack}.best"], state),
            **columns(f"{stack}.tally", old[f"{stack}.tally"], tally),
            f"{stack}.streams": old[f"{stack}.chains.streams"],
            f"{stack}.shared_stream": old[f"{stack}.chains.shared"],
            f"{stack}.clock": old[f"{stack}.chains.clock"],
            f"{stack}.betas": old[f"{stack}.tuning.betas"],
            f"{stack}.widths": old[f"{stack}.tuning.widths"],
            f"{stack}.nan_at": old[f"{stack}.nan_at"],
        }
    return new


MIGRATIONS = {1: _from_version_1}
