"""The version of what a checkpoint of `auto` holds."""

from niic.algorithms import tuner_state
from niic.algorithms.tuner_state import Arrays

VERSION = 2


def migrated(saved: Arrays) -> Arrays:
    return tuner_state.migrated(saved, VERSION, {})
