"""What a run of `auto` is given, and all that it knows between two steps."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from niic.algorithms.auto import constants, forecast, peaks, scans
from niic.algorithms.auto.blocks import landings
from niic.algorithms.auto.blocks.landings import BlockSearch, Stakes
from niic.algorithms.auto.peaks import Peaks
from niic.algorithms.auto.sampling import Checks, PooledDraws, Walk
from niic.algorithms.auto.scans import Landings, Rough
from niic.algorithms.auto.space import Space
from niic.algorithms.auto.symmetries import Maps
from niic.priors.prior_set import Priors
from niic.state import Indices, Matrix, Vector
from niic.stats.labels import Blocks


class Problem(NamedTuple):
    space: Space
    priors: Priors
    blocks: Blocks  # as declared, by their places in theta
    search: str
    target_ess: int
    weight: float = 1.0  # less for one number of blocks that holds little of the posterior

    @property
    def is_large(self) -> bool:
        return self.space.size > constants.SPLIT_DIMENSIONS and not self.blocks

    @property
    def draws_first(self) -> bool:
        """Whether the search is so dear that the first provisional draws come before the rest of it."""
        return self.search == "quick" or self.is_large


class Scouted(NamedTuple):
    steps: int  # of the walk, when the scouts went out
    beyond: float  # share of the posterior that they found beyond the mixture, and the walkers had not


class Births(NamedTuple):
    """Draws of the model with a block less, to each of which a block was added."""

    points: Matrix
    log_densities: Vector


class CheckedWalk(NamedTuple):
    walk: Walk
    checks: Checks
    born: int  # the step that made its mixture
    edition: int  # the step that last added to it
    background: np.ndarray | None = None  # see landings.in_background
    scouted: Scouted | None = None

    @property
    def beyond(self) -> float:
        return self.scouted.beyond if self.scouted else 0.0

    @property
    def rough_members(self) -> int:
        """Of the blocks, that were known when the walk last went on."""
        return 0 if self.background is None else len(self.background)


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
    no_signal: Vector | None = None  # for each coordinate, the usual height once a trial has forgotten it
    block_search: BlockSearch | None = None  # if members of the blocks are rough; `rough` has only the others
    rebuilds: int | None = None  # how often the blocks were found afresh
    centred: Peaks | None = None  # Gaussians that stand for the peaks in proposals; empty if none was found
    hints: Matrix | None = None  # points like the best peaks of the models with a block more or less
    births: Births | None = None  # that are yet to be weighed
    parent_evidence: float | None = None  # ln Z of the draws that the latest births came from

    # The sampling
    latest: CheckedWalk | None = None
    better: CheckedWalk | None = None  # earlier draws that are still the best
    pool: PooledDraws | None = None
    walked_at: int = 0  # the calls of the run when the latest walk last went on
    planned_steps: int = 0  # of the latest walk
    total_steps: int = 0  # of all walks on the present modes
    trouble: int = 0  # walks that did not settle
    anneals: int = 0
    annealed: bool = False  # or given births, since the latest walk, so that the next starts from the pool
    least_evidence: float = -math.inf  # a lower bound on ln Z from the walks that settled

    @property
    def draws(self) -> CheckedWalk | None:
        return self.better or self.latest

    @property
    def log_evidence(self) -> float:
        """Of one order of the blocks, or -inf while it is unknown."""
        return self.draws.walk.evidence().value if self.draws else -math.inf

    @property
    def seeds(self) -> Peaks:
        """What the proposals are built on."""
        return self.centred if self.centred and self.centred.log_posterior.size else self.peaks

    def shares(self) -> np.ndarray:
        return self.peaks.shares(self.log_evidence)

    @property
    def rough_columns(self) -> Indices:
        """All the coordinates that are scanned, in blocks or not."""
        if not self.block_search:
            return self.rough.columns
        return np.append(
            self.blocks[:, np.isin(self.blocks[0], self.block_search.rough.columns)], self.rough.columns
        )

    def stakes(self, space: Space) -> list[Stakes]:
        """Return those of each rough member of the blocks, or none until a walk has told of them all."""
        search, draws = self.block_search, self.draws
        if not (search and draws and draws.rough_members == search.rough.columns.size):
            return []
        assert draws.background is not None
        return [
            landings.stakes(space, search, row, draws.walk, each) for row, each in enumerate(draws.background)
        ]

    @property
    def is_small(self) -> bool:
        """Whether work on all the coordinates costs little more than on one block."""
        whole, block = map(forecast.climb_calls, (self.possible.shape[1], self.blocks.shape[1]))
        return whole < constants.SMALL * block

    @property
    def by_blocks(self) -> bool:
        """Whether the next walk moves one exchangeable block at a time."""
        return bool(self.block_search or (len(self.blocks) and self.trouble))


def first_state(problem: Problem, start: Matrix, possible: Matrix) -> State:
    free, size = problem.priors.free, problem.space.size
    members = [[free[:i].sum() for i in block if free[i]] for block in problem.blocks]
    blocks = np.array(members, np.int64) if members and members[0] else np.zeros((0, 1), np.int64)
    return State(blocks, peaks.none(size), peaks.none(size), scans.no_rough(size), start, possible)
