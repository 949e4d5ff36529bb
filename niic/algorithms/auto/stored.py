"""The version of what a checkpoint of `auto` holds, and the migration of earlier checkpoints."""

import functools
import math

import numpy as np

from niic.algorithms import tuner_state
from niic.algorithms.auto.replay import Journal
from niic.algorithms.auto.state import Problem, first_state
from niic.algorithms.tuner_state import Arrays
from niic.state import Target

VERSION = 2
OLD_POINTS = 1000  # of a migrated run's start; so many show every mode that holds 1% of them


def migrated(saved: Arrays, problem: Problem, target: Target) -> Arrays:
    return tuner_state.migrated(saved, VERSION, {1: functools.partial(_from_version_1, problem, target)})


def _from_version_1(problem: Problem, target: Target, old: Arrays) -> Arrays:
    """Begin a new run at the points of the ladders that version 1 held, and go on counting their calls."""
    # A state was ln L, ln prior, a mark and the point. The archive had its rung first, and the state from 4.
    space, point, archived_state, calls, nans = problem.space, 3, 4, 2, 3
    tuner_state.check_shapes(old, {"ledger.best": (point + space.size,), "ledger.calls": ()})
    stacks = ["stack", "scouts"] if "scouts.tally" in old else ["stack"]
    tally = np.vstack([old[f"{stack}.tally"] for stack in stacks])
    highest = np.vstack([old["ledger.best"], *(old[f"{stack}.best"] for stack in stacks)])
    best = highest[highest[:, 0].argmax()]

    cold, archive = old["stack.tuning.betas"] == old["stack.tuning.betas"].max(), old["archive"]
    archived = archive[cold[archive[:, 0].astype(int)], archived_state:]
    archived = archived[:: max(math.ceil(len(archived) / OLD_POINTS), 1)]
    states = np.vstack([best, old["stack.chains.states"][cold], old["stack.best"][cold], archived])
    start = space.stretch(states[:, point:], space.columns)

    main = first_state(problem, start, start[:1])
    main.calls = int(old["ledger.calls"] + tally[:, calls].sum())
    nan_at = np.vstack([old[f"{stack}.nan_at"] for stack in stacks])[tally[:, nans].argmax()]
    return {
        **tuner_state.flatten(main, "main."),
        **tuner_state.flatten(
            first_state(problem, start[:0], start[:1]) if target.factor else None, "factor."
        ),
        **tuner_state.flatten(Journal(np.zeros(0, np.int64), np.zeros((0, 2 + target.n_blobs))), "journal."),
        "step_calls": np.array(0),
        "best": np.append(best[0], best[point:]),
        "nan_calls": np.array(int(old["ledger.nan_calls"] + tally[:, nans].sum())),
        "nan_at": old["ledger.nan_at"] if old["ledger.nan_calls"] else nan_at,
    }
