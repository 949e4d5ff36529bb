"""Whether the draws of `auto` can be believed, with the evidence and the modes that they give."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from niic.algorithms.auto.rounds import COORDINATES, LADDERS, LIKELIHOOD, Record, bridged, height
from niic.kernel.evaluate import thetas
from niic.kernel.mixture import claims_on
from niic.priors.prior_set import Priors
from niic.state import ARCHIVE_STATE, ROUND_TRIPS, Moves, Prior, Stack
from niic.stats import modes
from niic.stats.convergence import diagnose
from niic.stats.evidence import Estimate, stepping_stones
from niic.stats.labels import sort_blocks

RHAT = 1.0095  # with this margin, and that on the ESS, rounding in the chain files cannot undo a verdict
ESS_MARGIN = 1.005
EVIDENCE_ERROR = 0.05
WEIGHT_ERROR = 0.0125
# Allowances in ln Z, sized by the scatter between seeds on funnels and on planet searches.
UNREACHED = 0.025  # for thin tails, if the mixture fits so badly that no jump is taken
UNCONFIRMED = 0.03  # for small modes, if the ladders cannot vouch for the result
WELL_TRAVELLED = 50  # round trips
SMALLEST_MODE = 0.002


class Mixing(NamedTuple):
    ess: float  # the least over the free parameters
    rhat: float  # the largest

    def of_all(self, record: Record, stride: int, autocorrelation: float) -> "Mixing":
        """Return the mixing of all saved draws, of which this judged every `stride`-th.

        Those few cannot show a short autocorrelation time, so the one measured earlier stands unless they
        show a long one. The margin covers the error of that measurement.
        """
        if stride == 1 or not self.ess:
            return self
        judged = LADDERS * record.cold.shape[1]
        if judged > 1.3 * self.ess:
            autocorrelation = max(autocorrelation, stride * (judged / self.ess - 1) + 1)
        return self._replace(ess=judged * stride / autocorrelation / 1.15)


def mixing(record: Record, prior: Prior, priors: Priors, blocks: Sequence[Sequence[int]]) -> Mixing:
    points = record.cold[..., COORDINATES:]
    draws = thetas(prior, points.reshape(-1, points.shape[2])).reshape(LADDERS, -1, priors.free.size)
    found = diagnose(draws, priors.periods, blocks)
    return Mixing(float(found.ess[priors.free].min()), float(found.rhat[priors.free].max()))


class Verdict(NamedTuple):
    mixing: Mixing
    bridge: Estimate
    stones: Estimate
    modes: list[dict[str, Any]]
    round_trips: int = 0

    @property
    def evidence(self) -> Estimate:
        """The bridge, unless the mixture fits so badly that a well-travelled ladder does better."""
        by_stones = self.round_trips >= WELL_TRAVELLED and self.stones.error < self.bridge.error
        return self.stones if by_stones else self.bridge

    @property
    def leaks(self) -> bool:
        """Whether the ladders, which see the whole prior, hold more evidence than the known modes do."""
        excess = self.stones.value - self.bridge.value
        return excess > 0.1 + 3.5 * math.hypot(self.stones.error, self.bridge.error)

    @property
    def lags(self) -> bool:
        """Whether they hold less, as when few states cross an abrupt transition."""
        slack = 0.5 + 3.5 * math.hypot(min(self.stones.error, 1.0), self.bridge.error)
        return not self.stones.value > self.evidence.value - slack

    def doubts(self, jumps_taken: float) -> list[float]:
        """Return the parts of the error of ln Z. Scatter alone cannot show mass that no chain has reached."""
        excess = self.stones.value - self.bridge.value
        disagreement = excess if self.leaks else UNCONFIRMED if self.lags else 0.0
        return [self.evidence.error, UNREACHED * (1 - jumps_taken), disagreement]

    def reasons(self, target_ess: int) -> list[str]:
        """Return the checks that have not passed. Each is written so that a NaN fails it."""
        ess, rhat = self.mixing
        worst = np.max([mode["error"] for mode in self.modes], initial=0.0)
        checks = [
            (
                ess >= ESS_MARGIN * target_ess,
                f"A parameter has only {ess:.0f} of {target_ess} effective draws.",
            ),
            (rhat < RHAT, f"The independent ladders do not agree yet: R-hat is {rhat:.3f}."),
            (worst <= WEIGHT_ERROR, f"The ladders give the modes different weights, by {worst:.3f}."),
            (self.evidence.error <= EVIDENCE_ERROR, f"The error of ln Z is above {EVIDENCE_ERROR}."),
            (not self.leaks, "The ladders hold more evidence than the modes found, so one may be missing."),
        ]
        return [reason for passed, reason in checks if not passed]


def judge(stack: Stack, record: Record, mixed: Mixing, prior: Prior) -> Verdict:
    moves, levels = stack.tuning.moves, stack.plan.ladder
    assert moves
    # The hottest rung holds only the part of the prior where L > 0, and its own bridge measures that part.
    hottest = bridged(record.hot[:, 0], moves.log_evidence[0])
    heights = record.by_level(record.cold.shape[1])[..., LIKELIHOOD]
    rise = stepping_stones(stack.tuning.betas[:levels], heights.transpose(0, 2, 1))
    stones = Estimate(hottest.value + rise.value, math.hypot(hottest.error, rise.error))
    cold = bridged(record.cold, moves.log_evidence[levels - 1])
    round_trips = int(stack.tally[:, ROUND_TRIPS].sum())
    return Verdict(mixed, cold, stones, _modes(record, prior, moves, levels - 1), round_trips)


def _modes(record: Record, prior: Prior, moves: Moves, rung: int) -> list[dict[str, Any]]:
    rows = record.cold.reshape(-1, record.cold.shape[2])
    points = rows[:, COORDINATES:]
    claims = claims_on(prior, moves, np.full(len(points), rung), points)[:, 1:]
    labels = modes.group_components(claims, height(rows[:, ARCHIVE_STATE:]))[claims.argmax(axis=1)]
    found = []
    for label in np.flatnonzero(np.bincount(labels) >= SMALLEST_MODE * labels.size):
        inside = labels == label
        best = np.flatnonzero(inside)[rows[inside, LIKELIHOOD].argmax()]
        weight, error = modes.weight(inside.reshape(LADDERS, -1))
        point = thetas(prior, sort_blocks(points[[best]], moves.blocks))[0].tolist()
        found.append(
            {
                "weight": weight,
                "error": error,
                "log_likelihood": float(rows[best, LIKELIHOOD]),
                "point": point,
            }
        )
    return sorted(found, key=lambda mode: -mode["weight"])
