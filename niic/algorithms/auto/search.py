"""When the search for modes may end."""

import math
from typing import NamedTuple

import numpy as np

from niic.algorithms.auto.rounds import LADDERS, Lesson, Record, bridged, jumps_taken
from niic.algorithms.totals import Totals
from niic.state import LOG_LIKELIHOOD, ROUND_TRIPS, Stack

SAME_EVIDENCE = 1.5  # ladders whose own ln Z differ by less have found much the same
SEEN_ONCE = 0.05  # the largest share of the posterior that may rest on one ladder's word
GROWTH = 0.45  # a round adds this share to the steps of all before it
THOROUGH = 185_000  # steps in all
EACH_RUNG = 120  # steps for each parameter
PLAIN = 0.6  # a posterior that accepts this share of the jumps is close to a few Gaussians


class Survey(NamedTuple):
    """How far the ladders agree while each searches by itself."""

    log_evidence: float  # the highest that any has found
    agreeing: int
    seen_once: float  # Good and Turing's estimate of the share of the posterior that none has seen
    modes: int

    @property
    def complete(self) -> bool:
        return self.agreeing >= LADDERS - 1 and self.seen_once < SEEN_ONCE


def survey(stack: Stack, record: Record, lesson: Lesson) -> Survey:
    assert stack.tuning.moves
    centres, rows = stack.tuning.moves.log_evidence.reshape(LADDERS, -1)[:, -1], record.settled().cold
    bridges = [bridged(rows[[ladder]], centres[ladder]) for ladder in range(LADDERS)]
    # Where few jumps land there is only the rougher guess. So too where the ladder has just found more.
    own = np.array(
        [
            value if error < 0.5 and value > guess - 3 else guess
            for (value, error), guess in zip(bridges, lesson.centres.tolist())
        ]
    )
    visits = np.array([np.bincount(lesson.modes, row) for row in lesson.visits[-1]])
    masses = (visits / visits.sum(axis=1, keepdims=True) * np.exp(own - own.max())[:, None]).max(axis=0)
    masses /= masses.sum()
    lone = np.count_nonzero(visits >= 0.5, axis=0) < 2
    agreeing = int(np.count_nonzero(own > own.max() - SAME_EVIDENCE))
    return Survey(float(own.max()), agreeing, float(masses[lone].sum()), int(np.count_nonzero(masses > 0.02)))


class Search(NamedTuple):
    found: Survey = Survey(-math.inf, 0, 1.0, 0)
    best: float = -math.inf  # ln L
    gained_at: int = 0  # the steps by which the last large gain was made

    def after(self, stack: Stack, found: Survey, ledger: Totals, steps: int) -> "Search":
        best = float(ledger.best[LOG_LIKELIHOOD])
        rose = best > self.best + 2 + math.sqrt(stack.tuning.widths.shape[1])
        moved = abs(found.log_evidence - self.found.log_evidence) > SAME_EVIDENCE
        return Search(found, best, steps if rose or moved else self.gained_at)

    def next_size(self, stack: Stack, steps: int) -> float:
        """Return the steps of the round to follow `stack`, or 0 if the search is over."""
        # Without round trips, a long quiet spell is the only sign that nothing more is within reach.
        crossed = stack.tally[:, ROUND_TRIPS].sum() >= 2 * LADDERS
        short = max(self._least(stack), (1.3 if crossed else 2.0) * self.gained_at) - steps
        size = max(GROWTH * steps, 1500.0)
        if not self.found.complete or short > 1.7 * size:
            return size
        return max(short, 0.6 * size) if short > 0 else 0.0

    def _least(self, stack: Stack) -> float:
        """Return the steps before which no search ends, since a narrow mode leaves no sign until it is hit.

        A posterior that has shown a second mode or an odd shape is likely to hide more, and gets longer.
        """
        n_rungs, n_free = stack.tuning.widths.shape
        assert stack.tuning.moves
        few = stack.tuning.moves.spans[-1, 1] <= 2 * self.found.modes
        plain = few and jumps_taken(stack) > PLAIN
        room = (min(max(n_free, 3), 10) / 10) ** 1.26
        share = max(room if plain else 3 * room, self.found.modes > 1)
        return max(THOROUGH * share, EACH_RUNG * n_free * n_rungs)
