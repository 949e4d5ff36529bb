"""What a run of `auto` is given, and all that it knows between two steps."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from niic.algorithms.auto import peaks, scans
from niic.algorithms.auto.peaks import Peaks
from niic.algorithms.auto.sampling import Checks, PooledDraws, Walk
from niic.algorithms.auto.scans import Landings, Rough
from niic.algorithms.auto.space import Space
from niic.algorithms.auto.symmetries import Maps
from niic.priors.prior_set import Priors
from niic.state import Indices, Matrix
from niic.stats.labels import Blocks


class Problem(NamedTuple):
    space: Space
    priors: Priors
    blocks: Blocks  # as declared, by their places in theta
    search: str
    target_ess: int


class CheckedWalk(NamedTuple):
    walk: Walk
    checks: Checks
    born: int  # the step that made its mixture
    edition: int  # the step that last added to it


@dataclass
class State:
    """A step replaces fields, and never changes an array in place, so a shallow copy is a snapshot."""

    blocks: Indices  # exchangeable coordinates; their order is that of their first members
    peaks: Peaks
    shoulders: Peaks  # quadratics met on the way up, which describe slabs, necks and tails
    rough: Rough
    start: Matrix  # the user's points, until the first walk has used them
    possible: Matrix  # one point where the posterior is not zero
    landings: Landings = field(default_factory=scans.no_landings)
    step: int = 0
    calls: int = 0

    # The search
    search_calls: int = 0
    prior_draws: int = 0  # that were examined for small basins
    climbs: int = 0
    stalls: int = 0  # recent rounds of climbs that hardly lowered the unseen mass
    last_unseen: float = 1.0
    escalated: bool = False  # a quick search has met signs of several modes
    examined_height: float = -math.inf  # of the best peak, when the lines through it were examined
    maps: Maps | None = None  # the symmetries found
    mirrored_height: float = -math.inf  # of the best peak, when those were sought
    mirrored_step: int = 0

    # The sampling
    latest: CheckedWalk | None = None
    better: CheckedWalk | None = None  # earlier draws that are still the best
    pool: PooledDraws | None = None
    walked_at: int = 0  # the calls of the run when the latest walk last went on
    planned_steps: int = 0  # of the latest walk
    total_steps: int = 0  # of all walks on the present modes
    trouble: int = 0  # walks that did not settle
    anneals: int = 0
    annealed: bool = False  # since the latest walk
    least_evidence: float = -math.inf  # a lower bound on ln Z from the walks that settled

    @property
    def draws(self) -> CheckedWalk | None:
        return self.better or self.latest

    @property
    def log_evidence(self) -> float:
        """Of one order of the blocks, or -inf while it is unknown."""
        return self.draws.walk.evidence().value if self.draws else -math.inf

    def shares(self) -> np.ndarray:
        return self.peaks.shares(self.log_evidence)

    def like(self, column: int) -> Indices:
        """Return the coordinates that can trade places with this one, itself included."""
        rows, members = np.nonzero(self.blocks == column)
        return self.blocks[:, members[0]] if rows.size else np.array([column])


def first_state(problem: Problem, start: Matrix, possible: Matrix) -> State:
    free, size = problem.priors.free, problem.space.size
    members = [[free[:i].sum() for i in block if free[i]] for block in problem.blocks]
    blocks = np.array(members, np.int64) if members and members[0] else np.zeros((0, 1), np.int64)
    return State(blocks, peaks.none(size), peaks.none(size), scans.no_rough(size), start, possible)
