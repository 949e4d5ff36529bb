"""What the loop of a run asks of an algorithm."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from niic.state import Failure, Leg, Matrix, Points, Stack, Target, Values, Vector


class Progress(NamedTuple):
    phase: str  # one word, such as "tuning" or "sampling"
    fraction: float | None  # of the whole run, where that is known
    detail: str  # the best ln L, and how far each check has to go


class Tuner(Protocol):
    """A state machine that hands out work and learns from its outcome. Only the leading worker has one.

        tuner.start()  # or tuner.restore(saved)
        while tuner.proceed():
            tuner.absorb(the outcome of some of its work, done on tuner.target)

    It can be saved between any two of these calls, and never looks at the budgets or the time.

    Draws reach a sink as a dictionary of rows by chain number. ln L at the rows of β = 1 chain k goes in the
    same dictionary, as a column of shape (n, 1) under `state.log_likelihood_key(k)`.
    """

    target: Target
    # Rows that tell how the run was tuned. It has a key from the outset for each kind that it will give:
    #   "ladder"  the betas as each stack begins
    #   "swaps"   the step, then the swap rate of each pair of neighbours since the last such row, or NaN
    #   "start"   each chain's first theta
    #   "widths"  (n_chains, n_parm), first at the outset and then as each stack begins
    #   "rounds"  the calls so far, the best ln L, the number of peaks known, ln Z and its error, or NaN
    history: dict[str, list[np.ndarray]]

    @property
    def calls(self) -> int:
        """Likelihood calls so far, tuning included."""

    def start(self) -> Failure | None:
        """Make the first state."""

    def proceed(self) -> bool:
        """Have work ready to hand out, tuning if need be. Return False once the run is complete."""

    def known_values(self) -> tuple[Matrix, Vector]:
        """Return a few thetas and ln L there, at which to see whether the model is still the same."""

    def drain(self) -> dict[str, list[np.ndarray]]:
        """Hand over the rows of `history` that arose since the last call."""
        rows, self.history = self.history, {kind: [] for kind in self.history}
        return rows

    def draws_by_count(self) -> dict[int, dict[int, Matrix]]:
        """Return any draws that were made for each number of blocks alone, by that number."""
        return {}

    def progress(self) -> Progress: ...

    def report(self) -> dict[str, Any]:
        """Return what the chain files cannot tell, fit for JSON. What is unknown is None.

        betas              of each saved-or-savable chain, by its number
        ladder             the betas that acceptance and swap_rates refer to
        acceptance         by rung, since tuning ended, or over the whole run if it has not
        swap_rates         by pair of neighbours, likewise
        round_trips        likewise
        tuning_end         the last iteration that tuning reads, even if still to come; 0 if there is none
        likelihood_calls
        nan_calls, nan_point
        nan_border         a theta that gives NaN right beside the posterior, which bars convergence
        best               {"log_likelihood", "point": theta as a list}
        log_evidence       {"value", "error"}
        provisional        True if the draws and ln Z are only the best so far; False if left out
        search             {"level", "smallest_basin", "unseen_mass", "sentence": all that in words}
        reasons            the algorithm's own checks that have not passed, in words, with what to do
        counts             for each number of blocks, as the summary gives them, if they were counted
        block_key          the place in theta of the first block's member that tells the blocks apart
        notes              what a reader should know although it does not bar convergence
        """

    def save(self) -> dict[str, np.ndarray]:
        """Return the whole state as plain arrays, whose size does not grow with the run."""

    def restore(self, saved: dict[str, np.ndarray]) -> None:
        """Take up what `save` gave in this or any earlier version, or raise `tuner_state.UnfitState`."""


class StackTuner(Tuner, Protocol):
    """Hands out stacks of Metropolis steps. The draws come out of their legs, and are only ever added to."""

    @property
    def stack(self) -> Stack: ...

    def absorb(self, leg: Leg) -> None:
        """Take in the joined result of a leg that did not fail."""


class PointTuner(Tuner, Protocol):
    """Hands out batches of points. It keeps its draws in its state, and replaces them whole."""

    @property
    def points(self) -> Points:
        """Those whose values it is waiting for."""

    @property
    def budgeted_calls(self) -> int:
        """Calls so far at points of that kind. Those with `factor_only` have a budget of their own."""

    @property
    def edition(self) -> int:
        """Changes whenever `draws` does, and is 0 until there are any."""

    def absorb(self, values: Values) -> None:
        """Take in the values of any leading part of `points`."""

    def draws(self) -> dict[int, Matrix]:
        """Return all the draws, which take the place of any earlier ones. This may take 0.1 s."""


AnyTuner = StackTuner | PointTuner
