"""The bookkeeping that both algorithms share."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from niic.kernel.evaluate import thetas
from niic.state import (
    ACCEPTED,
    CALLS,
    LOG_LIKELIHOOD,
    NANS,
    POINT,
    ROUND_TRIPS,
    STEPS,
    SWAPS_TAKEN,
    SWAPS_TRIED,
    Leg,
    Matrix,
    Prior,
    Stack,
    Vector,
)


@dataclass(frozen=True)
class Totals:
    """What the start and the closed stacks have spent and found.

    Only whole stacks are entered, so nothing here depends on how they were cut into legs.
    """

    calls: int
    nan_calls: int
    nan_at: Vector
    best: Vector  # the state of highest ln L

    @classmethod
    def at_start(cls, states: Matrix, tally: Vector, nan_at: Vector) -> Totals:
        return cls(int(tally[CALLS]), int(tally[NANS]), nan_at, highest(states))

    def plus(self, stack: Stack) -> Totals:
        nans = stack.tally[:, NANS]
        return Totals(
            self.calls + int(stack.tally[:, CALLS].sum()),
            self.nan_calls + int(nans.sum()),
            self.nan_at if self.nan_calls else stack.nan_at[nans.argmax()].copy(),
            highest(np.vstack([self.best, stack.best])),
        )

    def report(self, prior: Prior) -> dict[str, Any]:
        best, nan_point = thetas(prior, np.array([self.best[POINT:], self.nan_at])).tolist()
        return {
            "likelihood_calls": self.calls,
            "nan_calls": self.nan_calls,
            "nan_point": nan_point if self.nan_calls else None,
            "best": {"log_likelihood": float(self.best[LOG_LIKELIHOOD]), "point": best},
        }


def highest(states: Matrix) -> Vector:
    return states[states[:, LOG_LIKELIHOOD].argmax()].copy()


def after(stack: Stack, leg: Leg) -> Stack:
    return stack._replace(chains=leg.chains, tally=leg.tally, best=leg.best, nan_at=leg.nan_at)


def rate(events: np.ndarray, tries: np.ndarray) -> np.ndarray:
    """Return events / tries, and NaN where there was no try."""
    return np.divide(events, tries, out=np.full(events.shape, np.nan), where=tries > 0)


def acceptance(tally: Matrix) -> Vector:
    return rate(tally[:, ACCEPTED], tally[:, STEPS])


def swap_rates(tally: Matrix) -> Vector:
    return rate(tally[:-1, SWAPS_TAKEN], tally[:-1, SWAPS_TRIED])


def ladder_report(betas: Vector, tally: Matrix) -> dict[str, Any]:
    def listed(rates: Vector) -> list[float | None]:
        return [None if np.isnan(value) else value for value in rates.tolist()]

    return {
        "ladder": betas.tolist(),
        "acceptance": listed(acceptance(tally)),
        "swap_rates": listed(swap_rates(tally)),
        "round_trips": int(tally[:, ROUND_TRIPS].sum()),
    }
