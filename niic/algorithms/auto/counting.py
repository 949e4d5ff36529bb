"""`auto` for a model whose number of blocks is unknown: one run for each number, which help each other.

Each run has the count and the unused blocks fixed, so it is an ordinary one, with its own checks and ln Z.
"""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from niic.algorithms import tuner_state
from niic.algorithms.auto import constants, counts, stored
from niic.algorithms.auto.blocks import births
from niic.algorithms.auto.sizes import Size
from niic.algorithms.auto.tuner import progress
from niic.algorithms.base import Progress, Tuner
from niic.algorithms.tuner_state import Arrays
from niic.inputs.settings import Settings
from niic.model.count import Count
from niic.parallel import blas_threads
from niic.priors.prior_set import Priors
from niic.state import Failure, Matrix, Points, Target, Values, Vector
from niic.stats.convergence import diagnose
from niic.stats.labels import sort_blocks


@dataclass
class Plan:
    """What a checkpoint holds besides the runs."""

    current: int  # the run that has a step in hand, or -1
    weights: Vector  # of each run's share of Target_ESS and of the tolerances, when that step began
    hinted: (
        Matrix  # (sizes, 2), how high the best peaks of the sizes below and above were when last passed on
    )
    stretch: float  # of Target_ESS, if the draws of all the runs together fell short of it


class Counting(Tuner):
    def __init__(
        self,
        settings: Settings,
        priors: Priors,
        target: Target,
        count: Count,
        seed: int,
        start: Matrix | None = None,
    ) -> None:
        self.target, self.priors, self.count, self.seed, self.target_ess = (
            target,
            priors,
            count,
            seed,
            settings.target_ess,
        )
        self.sizes = [Size(settings, priors, target, count, n, seed, start) for n in count.values]
        self.plan = Plan(-1, np.ones(len(self.sizes)), np.full((len(self.sizes), 2), -math.inf), 1.0)
        self.history: dict[str, list[np.ndarray]] = {"rounds": []}
        self._checked: tuple[int, bool] = (0, False)  # an edition, and whether its draws are enough

    @property
    def points(self) -> Points:
        return self.sizes[self.plan.current].points

    @property
    def calls(self) -> int:
        return sum(size.run.calls for size in self.sizes)

    @property
    def budgeted_calls(self) -> int:
        on_factor = self.sizes[self.plan.current].run.on_factor
        return sum(size.run.factor_calls for size in self.sizes) if on_factor else self.calls

    @property
    def edition(self) -> int:
        steps = sum(size.run.stored.main.step for size in self.sizes)  # any may change the probabilities
        return steps if self._shares().any() else 0

    def start(self) -> Failure | None:
        return next(filter(None, (size.run.start() for size in self.sizes)), None)

    def proceed(self) -> bool:
        while not (self.plan.current >= 0 and self.sizes[self.plan.current].run.is_waiting()):
            if self.plan.current >= 0:
                self.plan.current = -1
                self._record()
            with blas_threads.one_thread(), np.errstate(all="ignore"):
                self.plan.current = self._choose()
            if self.plan.current < 0:
                return False
            self.sizes[self.plan.current].run.open_step()
        return True

    def absorb(self, values: Values) -> None:
        self.sizes[self.plan.current].absorb(values)

    def draws(self) -> dict[int, Matrix]:
        rng = np.random.default_rng([self.seed, self.edition])
        return counts.mixed([size.draws() for size in self.sizes], self._shares(), rng)

    def draws_by_count(self) -> dict[int, dict[int, Matrix]]:
        return {size.n: size.draws() for size in self.sizes if size.run.edition}

    def known_values(self) -> tuple[Matrix, Vector]:
        thetas, values = zip(*(size.run.known_values() for size in self.sizes))
        return np.vstack(thetas), np.concatenate(values)

    def progress(self) -> Progress:
        now = self.sizes[max(self.plan.current, 0)]
        found = progress(
            now.run.phase_name, self.calls, sum(size.run.calls_left() for size in self.sizes), self._best()
        )
        return found._replace(detail=f"{found.detail}, now with {self.count.name} = {now.n}")

    def report(self) -> dict[str, Any]:
        found = counts.report(self.count, self.sizes)
        if not found["reasons"] and not self._are_enough():
            found["reasons"] = ["The draws of all the numbers together are not yet enough. Resume the run."]
        return found

    def save(self) -> Arrays:
        arrays = tuner_state.flatten(self.plan, "plan.")
        for k, size in enumerate(self.sizes):
            arrays |= {f"size{k}.{name}": array for name, array in size.run.save().items()}
        return tuner_state.versioned(arrays, stored.VERSION)

    def restore(self, saved: Arrays) -> None:
        arrays = tuner_state.migrated(saved, stored.VERSION, {})
        tuner_state.check_shapes(arrays, {"plan.weights": (len(self.sizes),)})
        self.plan = tuner_state.rebuild(Plan, arrays, "plan.")
        self._set_goals()
        for k, size in enumerate(self.sizes):
            prefix = f"size{k}."
            size.run.restore(
                {name.removeprefix(prefix): saved[name] for name in saved if name.startswith(prefix)}
            )
        if self.plan.current >= 0 and not self.sizes[self.plan.current].run.open_step():
            self.plan.current = -1

    def _choose(self) -> int:
        """Return the size that takes the next step: the smallest without draws, else the most behind."""
        # A size's weight is its probability, rounded up so that its goals seldom change.
        self.plan.weights = 2 ** (np.ceil(2 * np.log2(self._shares().clip(constants.MINOR_SIZE, 1.0))) / 2)
        self._set_goals()
        first = next((k for k, size in enumerate(self.sizes) if not size.run.edition), None)
        for k in range(len(self.sizes) if first is None else first + 1):
            self._pass_hints(k)
            self._pass_draws(k)
        if first is not None:
            return first
        if waiting := [k for k, size in enumerate(self.sizes) if size.run.has_work()]:
            return min(waiting, key=self._lead)
        if self._are_enough():
            return -1
        self.plan.stretch *= constants.LEAST_EXTENSION
        return self._choose()

    def _lead(self, k: int) -> float:
        """Return how far a size is ahead of its share of the calls."""
        run = self.sizes[k].run
        if run.stored.main.births or run.stored.main.annealed:  # its weight may be about to leap
            return 0.0
        # An unfinished run puts ln Z too low, which must not starve a size beside a likely one.
        return float(run.calls / self.plan.weights[max(k - 1, 0) : k + 2].max())

    def _set_goals(self) -> None:
        for size, weight in zip(self.sizes, self.plan.weights.tolist()):
            goal = math.ceil(
                max(weight * self.target_ess, min(self.target_ess, constants.MINOR_ESS)) * self.plan.stretch
            )
            size.run.problem = size.run.problem._replace(target_ess=goal, weight=weight)

    def _pass_hints(self, k: int) -> None:
        """Tell a size of the best peaks of its neighbours, whenever those have risen much."""
        size, state = self.sizes[k], self.sizes[k].run.stored.main
        for side, other in enumerate((k - 1, k + 1)):
            if 0 <= other < len(self.sizes) and self.sizes[other].run.edition:
                best = self.sizes[other].run.stored.main.peaks.best
                if best > self.plan.hinted[k, side] + constants.MUCH_HIGHER:
                    self.plan.hinted[k, side] = best
                    hints = size.hints(
                        self.sizes[other], np.random.default_rng([self.seed, k, side, state.step])
                    )
                    hints = hints if state.hints is None else np.vstack([state.hints, hints])
                    size.run.stored.main = state = dataclasses.replace(state, hints=hints)

    def _pass_draws(self, k: int) -> None:
        """Offer a size the draws of the one below, if their ln Z has grown and is above its own."""
        size, below = self.sizes[k], self.sizes[k - 1]
        state, theirs = size.run.stored.main, below.run.stored.main
        if not (below.n == size.n - 1 and len(state.blocks) and state.draws and theirs.draws):
            return
        earlier = -math.inf if state.parent_evidence is None else state.parent_evidence
        if theirs.log_evidence > max(state.log_evidence, earlier + constants.MORE_EVIDENCE):
            rng = np.random.default_rng([self.seed, k, 2, state.step])
            offer = births.proposed(size.run.problem.space, state.blocks, theirs.draws.walk, rng)
            size.run.stored.main = dataclasses.replace(
                state, births=offer, parent_evidence=theirs.log_evidence
            )

    def _shares(self) -> Vector:
        return counts.probabilities(self.count, self.sizes)[0]

    def _are_enough(self) -> bool:
        if self._checked[0] != self.edition:
            rows = self.draws()
            thetas = np.array([rows[k][:, : len(self.priors.names)] for k in range(constants.CHAINS)])
            ordered = sort_blocks(thetas, self.count.blocks, self.count.place)
            found, free = diagnose(ordered, self.priors.periods, (), self.priors.computed), self.priors.free
            enough = (found.ess[free] >= constants.ESS_MARGIN * self.target_ess).all()
            self._checked = self.edition, bool(enough and (found.rhat[free] < constants.RHAT).all())
        return self._checked[1]

    def _best(self) -> float:
        return max(float(size.run.stored.best[0]) for size in self.sizes)

    def _record(self) -> None:
        for size in self.sizes:
            size.run.drain()
        peaks = sum(size.run.stored.main.peaks.log_posterior.size for size in self.sizes)
        evidence = counts.evidence(self.count, self.sizes) or (math.nan, math.nan)
        self.history["rounds"].append(np.array([self.calls, self._best(), peaks, *evidence]))
