"""`auto` as the loop of a run sees it: points to evaluate, and a state that can be saved at any time."""

import dataclasses
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from niic.algorithms import tuner_state
from niic.algorithms.auto import constants, method, report, stored, verdict
from niic.algorithms.auto.replay import Journal, ResumableStep
from niic.algorithms.auto.space import Space
from niic.algorithms.auto.state import Problem, State, first_state
from niic.algorithms.base import Progress, Tuner
from niic.algorithms.tuner_state import Arrays
from niic.inputs.settings import Settings
from niic.kernel.evaluate import START_SECONDS, START_TRIES, thetas, values_at
from niic.parallel import blas_threads
from niic.priors.prior_set import Priors
from niic.state import LOG_LIKELIHOOD, NEVER_FINITE, Failure, Matrix, Points, Target, Values, Vector
from niic.stats.jackknife import Estimate

FACTOR_ESS = 2000  # the factor's own draws are thrown away, and this many give its mean to about 1%


@dataclass
class Stored:
    """All that a checkpoint holds."""

    main: State
    factor: State | None  # a run with log_prior_factor as its likelihood, whose evidence normalises the prior
    journal: Journal  # of the step in hand
    step_calls: int  # that it has made
    best: Vector  # the highest ln L seen, and then its point in the standard coordinates
    nan_calls: int
    nan_at: Vector


class Auto(Tuner):
    def __init__(
        self,
        settings: Settings,
        priors: Priors,
        target: Target,
        blocks: Sequence[Sequence[int]],
        seed: int,
        start: Matrix | None = None,
    ) -> None:
        self.target, self.seed, self._start = target, seed, start
        self.problem = Problem(Space(target.prior), priors, blocks, settings.search, settings.target_ess)
        self.history: dict[str, list[np.ndarray]] = {"rounds": []}
        self._factor_problem = self.problem._replace(search="normal", target_ess=FACTOR_ESS)
        self._step: ResumableStep | None = None
        self._phase, self.on_factor = method.FIRST_CLIMBS, False
        self._known: dict[tuple[Any, bool], tuple[State, Any, Any]] = {}

    @property
    def points(self) -> Points:
        assert self._step
        return Points(self._step.points, self.on_factor)

    @property
    def calls(self) -> int:
        return self.stored.main.calls + self.stored.step_calls * (not self.on_factor)

    @property
    def factor_calls(self) -> int:
        return self.stored.factor.calls + self.stored.step_calls * self.on_factor if self.stored.factor else 0

    @property
    def budgeted_calls(self) -> int:
        return self.factor_calls if self.on_factor else self.calls

    @property
    def edition(self) -> int:
        return self.stored.main.draws.edition if self.stored.main.draws else 0

    def start(self) -> Failure | None:
        """Find one point where the posterior is not zero, among the user's or else in the prior."""
        space, rng = self.problem.space, np.random.default_rng([self.seed, 0])
        start = self._start_points(rng)
        calls, tries, deadline, given = 0, 0, time.monotonic() + START_SECONDS, start
        while True:
            size = min(tries // 4 + 1, 1000)
            points, given = (given[:size], given[size:]) if len(given) else (space.draw(size, rng), given)
            standard = space.standard(points)[0]
            rows, spent, failure = values_at(self.target, Points(standard))
            calls, tries = calls + spent, tries + len(points)
            if failure:
                return failure
            if (possible := np.flatnonzero(rows[:, LOG_LIKELIHOOD] > -math.inf)).size:
                break
            if tries >= START_TRIES or (tries >= 100 and time.monotonic() > deadline):
                return Failure(NEVER_FINITE, 0, thetas(self.target.prior, standard)[-1])
        main = first_state(self.problem, start, points[possible[:1]])
        factor = first_state(self.problem, start[:0], main.possible) if self.target.factor else None
        main.calls = calls
        best = np.append(rows[possible[0], LOG_LIKELIHOOD], standard[possible[0]])
        self.stored = Stored(main, factor, Journal(np.zeros(0, np.int64), rows[:0]), 0, best, 0, 0 * best[1:])
        return None

    @property
    def phase_name(self) -> str:
        return "normalising" if self.on_factor else self._phase.name

    def proceed(self) -> bool:
        while not self.is_waiting():
            if not self.open_step():
                return False
        return True

    def is_waiting(self) -> bool:
        """Say whether a step is in hand that needs values. One that needs no more is closed."""
        if self._step and not len(self._step.points):
            self._close_step()
        return self._step is not None

    def has_work(self) -> bool:
        return self._choose() is not None

    def open_step(self) -> bool:
        """Return False if the run is complete."""
        if chosen := self._choose():
            self._next = dataclasses.replace(chosen[1])
            self._step = ResumableStep(
                method.take_step(chosen[0], self._next, self._phase, self.seed), self.stored.journal
            )
        return bool(chosen)

    def absorb(self, values: Values) -> None:
        assert self._step
        kept, log_likelihoods = self.stored, values.rows[:, LOG_LIKELIHOOD]
        kept.step_calls += values.calls
        if not self.on_factor:
            if math.isnan(log_likelihoods.max()):
                nans = np.isnan(log_likelihoods)
                kept.nan_at = kept.nan_at if kept.nan_calls else self._step.points[nans.argmax()].copy()
                kept.nan_calls, log_likelihoods = (
                    kept.nan_calls + int(nans.sum()),
                    np.fmax(log_likelihoods, -math.inf),
                )
            if log_likelihoods[top := log_likelihoods.argmax()] > kept.best[0]:
                kept.best = np.append(log_likelihoods[top], self._step.points[top])
        # The factor has no blobs, but its rows share the journal with those that do.
        padding = ((0, 0), (0, kept.journal.rows.shape[1] - values.rows.shape[1]))
        self._step.absorb(np.pad(values.rows, padding) if padding[1][1] else values.rows)

    def draws(self, to_thetas: Callable[[Matrix], Matrix] | None = None) -> dict[int, Matrix]:
        if not (draws := self.stored.main.draws):
            return {}
        rng = np.random.default_rng([self.seed, draws.edition, 1])
        return report.chain_rows(self.problem, draws, to_thetas or self.problem.space.thetas, rng)

    def known_values(self) -> tuple[Matrix, Vector]:
        points, values = self.stored.best[None, 1:], self.stored.best[:1]
        if draws := self.stored.main.draws:
            walker = draws.walk.walkers.sample
            points = np.vstack([self.problem.space.standard(walker.points[:1])[0], points])
            values = np.append(walker.values[0, LOG_LIKELIHOOD], values)
        return thetas(self.target.prior, points), values

    def calls_left(self) -> int:
        return (
            self.stored.main.calls
            + self._remembered(report.calls_left, self.problem, self.stored.main)
            - self.calls
        )

    def progress(self) -> Progress:
        found, draws = (
            progress(self.phase_name, self.calls, self.calls_left(), self.stored.best[0]),
            self.stored.main.draws,
        )
        ess = f", ESS {draws.checks.ess:.0f} of {self.problem.target_ess}" if draws else ""
        return found._replace(detail=found.detail + ess)

    def evidences(self) -> tuple[Estimate | None, Estimate | None]:
        """Return ln of the integral of the posterior, and of that of the prior with its factor."""
        main, factor = self.stored.main, self.stored.factor
        return self._remembered(report.evidence, self.problem, main), (
            self._remembered(report.evidence, self._factor_problem, factor) if factor else Estimate(0.0, 0.0)
        )

    def report(self) -> dict[str, Any]:
        kept, problem, main = self.stored, self.problem, self.stored.main
        best, nan_point = thetas(self.target.prior, np.array([kept.best[1:], kept.nan_at])).tolist()
        with blas_threads.one_thread(), np.errstate(all="ignore"):
            failed = verdict.failures(problem, main, main.draws) if main.draws else {}
            reasons, evidence, search = (
                report.search_reasons(problem, main),
                self._evidence(),
                report.search(problem, main),
            )
            provisional = bool(main.draws and (reasons or not verdict.settled(failed)))
            reasons += failed.values()
            if not reasons and self._remembered(method.next_phase, problem, main):
                reasons, provisional = ["The search for modes is not complete."], True
            if kept.factor and method.next_phase(self._factor_problem, kept.factor):
                reasons.append("log_prior_factor has not been normalised yet, and ln Z depends on that.")
        if reasons:
            reasons[-1] += " " + report.RESUME
        return {
            "betas": [1.0] * constants.CHAINS,
            **dict.fromkeys(["ladder", "acceptance", "swap_rates", "round_trips"]),
            "tuning_end": 0,
            "likelihood_calls": self.calls,
            "nan_calls": kept.nan_calls,
            "nan_point": nan_point if kept.nan_calls else None,
            "nan_border": report.nan_border(problem, main),
            "best": {"log_likelihood": float(kept.best[0]), "point": best},
            "log_evidence": evidence and evidence._asdict(),
            "provisional": provisional,
            "search": search,
            "reasons": reasons,
            "notes": [],
            "block_key": int(problem.space.prior.slot[main.blocks[0, 0]]) if len(main.blocks) else None,
        }

    def save(self) -> Arrays:
        kept = dataclasses.replace(self.stored, journal=self._step.journal()) if self._step else self.stored
        return tuner_state.versioned(tuner_state.flatten(kept), stored.VERSION)

    def restore(self, saved: Arrays) -> None:
        arrays = stored.migrated(saved, self.problem, self.target)
        tuner_state.check_shapes(
            arrays, {"best": (1 + self.problem.space.size,), "main.possible": (1, self.problem.space.size)}
        )
        self.stored = tuner_state.rebuild(Stored, arrays)
        self._choose()

    def _start_points(self, rng: np.random.Generator) -> Matrix:
        """Return the user's points that lie in the prior, with draws from it for the values they lack."""
        space, given = self.problem.space, self._start
        if given is None:
            return np.zeros((0, space.size))
        if np.isnan(given).any():
            given = np.resize(given, (max(len(given), constants.FIRST_CLIMBS), given.shape[1]))
            given = np.where(np.isnan(given), self.problem.priors.draw(len(given), rng), given)
        standard = self.problem.priors.coordinates(given)
        # A best fit often lies on a bound, which is infinitely far away once the margin is stretched.
        standard = standard[~np.isnan(standard[:, 0])].clip(space.limits[0] + 1e-12, space.limits[1] - 1e-12)
        return space.stretch(standard, space.columns)

    def _choose(self) -> tuple[Problem, State] | None:
        """Set the next phase. The factor's run keeps pace with the main one, so that ln Z is known early."""
        main, factor = self.stored.main, self.stored.factor
        phase = self._remembered(method.next_phase, self.problem, main)
        other = (
            factor
            and (factor.calls < main.calls or not phase)
            and self._remembered(method.next_phase, self._factor_problem, factor)
        )
        self._phase, self.on_factor = other or phase or method.WALK, bool(other)
        return (self._factor_problem, factor) if other and factor else (self.problem, main) if phase else None

    def _close_step(self) -> None:
        kept, state = self.stored, self._next
        method.count_calls(state, self._phase, kept.step_calls)
        kept.journal, kept.step_calls, self._step = (
            Journal(np.zeros(0, np.int64), kept.journal.rows[:0]),
            0,
            None,
        )
        if self.on_factor:
            kept.factor = state
            return
        kept.main = state
        evidence = self._evidence() or (math.nan, math.nan)
        self.history["rounds"].append(
            np.array([state.calls, kept.best[0], state.peaks.log_posterior.size, *evidence])
        )

    def _evidence(self) -> Estimate | None:
        whole, factor = self.evidences()
        return (
            whole and factor and Estimate(whole.value - factor.value, math.hypot(whole.error, factor.error))
        )

    def _remembered[T](self, function: Callable[[Problem, State], T], problem: Problem, state: State) -> T:
        """A state is replaced and never changed, so what is worked out from it holds until then."""
        key, goal = (function, state is self.stored.factor), (problem.target_ess, problem.weight)
        if key not in self._known or self._known[key][0] is not state or self._known[key][1] != goal:
            with blas_threads.one_thread(), np.errstate(all="ignore"):
                self._known[key] = state, goal, function(problem, state)
        return cast(T, self._known[key][2])


def progress(phase: str, calls: int, left: int, best: float) -> Progress:
    left = max(left, calls // 50, 1)
    made = "1 call" if calls == 1 else f"{calls:,} calls"
    detail = f"{made}, about {round(left, 2 - len(str(left))):,} to go, best ln L {best:.2f}"
    return Progress(phase, calls / (calls + left), detail)
