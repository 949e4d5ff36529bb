"""The self-tuning algorithm. docs/method.md explains it.

It searches, with ladders that keep their finds to themselves until they agree; refines the mixture, with
the finds shared; and samples, with everything frozen. Sampling that fails becomes one more round of tuning.
No choice but the last, to stop, looks at Target_ESS, so a longer run begins as a shorter one did.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from niic.algorithms import tuner_state
from niic.algorithms.auto import rounds, scouts, symmetries
from niic.algorithms.auto.ladder import FIRST_LEVELS, first_ladder
from niic.algorithms.auto.rounds import LADDERS, Lesson, Record, Space
from niic.algorithms.auto.search import Search, survey
from niic.algorithms.auto.stopping import Mixing, Verdict, judge, mixing
from niic.algorithms.base import Progress, Tuner
from niic.algorithms.totals import Totals, after, ladder_report, swap_rates
from niic.inputs.settings import Settings
from niic.kernel.evaluate import first_chains
from niic.kernel.loop import alone, run_leg
from niic.priors.prior_set import Priors
from niic.state import (
    ARCHIVE_RUNG,
    ARCHIVE_STATE,
    LOG_LIKELIHOOD,
    STEPS,
    Failure,
    Leg,
    Matrix,
    Plan,
    Stack,
    Target,
    new_stack,
)
from niic.stats.evidence import UNKNOWN, Estimate

SEARCHING, REFINING, SAMPLING = "searching", "refining", "sampling"
COLD_SHARE = {SEARCHING: 0.2, REFINING: 0.7, SAMPLING: 0.8}  # of the steps, at beta = 1
USUAL_ESS = 2000  # the goal by which tuning is judged, whatever the user's
ARCHIVED_DRAWS = 12_000  # of each ladder
FACTOR_STEPS = 20_000_000


@dataclass
class State:
    stack: Stack
    archive: Matrix
    trail: Matrix  # the scouts' archive
    ledger: Totals
    factor: Estimate  # ln of the mean of exp(log_prior_factor) under the priors
    scouts: Stack | None = None  # sent out once the stack is complete
    phase: str = SEARCHING
    number: int = 0  # of the round
    epoch: int = 0
    steps: int = 0  # on all rungs, in the rounds that are closed
    search: Search = Search()  # noqa: RUF009
    refinements: int = 0
    checks: int = 0
    autocorrelation: float = 1.0  # its time in saved draws, as it was before the archive left any out
    patience: int = 0  # the step at which sampling that has not passed is given up


class Auto(Tuner):
    def __init__(
        self, settings: Settings, priors: Priors, target: Target, blocks: Sequence[Sequence[int]], seed: int
    ) -> None:
        self.settings, self.priors, self.target = settings, priors, target
        self.blocks, self.seed = blocks, seed
        self.space = Space.of(target.prior, _coordinate_blocks(priors, blocks))
        self.history = {"ladder": [], "swaps": []}
        self.fresh: list[Matrix] = []  # of the archive
        self.record: Record | None = None  # the archive sorted out, until it changes
        self.verdict: Verdict | None = None
        self.judged: Record | None = None

    @property
    def stack(self) -> Stack:
        return self.state.scouts or self.state.stack

    @property
    def epoch(self) -> int:
        return self.state.epoch

    @property
    def calls(self) -> int:
        return self._totals().calls

    def start(self) -> Failure | None:
        found = first_chains(self.target, LADDERS * FIRST_LEVELS, self.seed)
        if isinstance(found, Failure):
            return found
        factor = self._normalise_factor() if self.target.factor else Estimate(0.0, 0.0)
        if isinstance(factor, Failure):
            return factor
        chains, tally, nan_at = found
        tuning = rounds.first_tuning(
            first_ladder(chains.states[:, LOG_LIKELIHOOD]), chains.states, self.space
        )
        n_free = self.space.widths.size
        plan = rounds.lay_out(FIRST_LEVELS, n_free, 1000 + 300 * n_free, COLD_SHARE[SEARCHING])
        archive = np.zeros((0, ARCHIVE_STATE + chains.states.shape[1]))
        self.state = State(
            new_stack(chains, tuning, plan),
            archive,
            archive,
            Totals.at_start(chains.states, tally, nan_at),
            factor,
        )
        self.history["ladder"].append(tuning.betas[:FIRST_LEVELS])
        return None

    def proceed(self) -> bool:
        state = self.state
        if self.stack.chains.clock[0] < self.stack.plan.end:
            return True
        if state.scouts:
            self._next_round(state.scouts)
            return True
        if state.phase == SAMPLING:
            verdict = self._judge()
            if not verdict.reasons(self.settings.target_ess):
                return False
            if state.stack.plan.end < state.patience or not verdict.reasons(USUAL_ESS):
                self._sample_on(verdict)
                return True
        searching = state.phase == SEARCHING
        state.scouts = scouts.send_out(
            state.stack, self._record(), self.target.prior, searching, self.seed, state.number
        )
        return True

    def absorb(self, leg: Leg) -> None:
        state = self.state
        if state.scouts:
            state.scouts, state.trail = after(state.scouts, leg), np.concatenate([state.trail, leg.archive])
        else:
            state.stack, self.record = after(state.stack, leg), None
            self.fresh.append(leg.archive)

    def progress(self) -> Progress:
        state = self.state
        detail = f"{self.calls:,} calls, best ln L {self._totals().best[LOG_LIKELIHOOD]:.2f}"
        if state.phase == SEARCHING:
            detail += f", {state.search.found.agreeing} of {LADDERS} ladders agree"
            detail += f", {state.search.found.seen_once:.0%} seen by only one"
        if state.phase != SAMPLING or not self.verdict:
            return Progress(state.phase, None, detail)
        (ess, rhat), goal = self.verdict.mixing, self.settings.target_ess
        detail += f", ESS {ess:.0f} of {goal}, R-hat {rhat:.3f}, ln Z error {self.verdict.evidence.error:.3f}"
        return Progress(state.phase, min(ess / goal, 0.99), detail)

    def report(self) -> dict[str, Any]:
        state, levels = self.state, self.state.stack.plan.ladder
        report = {
            "betas": [1.0] * LADDERS,
            **ladder_report(state.stack.tuning.betas[:levels], rounds.level_tally(state.stack)),
            "tuning_end": 0,
            **self._totals().report(self.target.prior),
            "log_evidence": None,
            "modes": [],
            "notes": [],
        }
        if state.phase == SEARCHING:
            reasons = ["The run stopped while it was still searching for modes, so it saved no draws."]
        elif state.phase == REFINING:
            reasons = ["The run stopped while it was still tuning, so it saved no draws."]
        elif not state.checks and self.state.stack.chains.clock[0] < self.state.stack.plan.end:
            reasons = ["The run stopped before it had drawn enough to check itself."]
        else:
            verdict = self._judge()
            reasons = verdict.reasons(self.settings.target_ess)
            report |= {"modes": verdict.modes, "notes": _notes(verdict, state.factor)}
            value, error = self._evidence(verdict)
            if math.isfinite(value + error):
                report["log_evidence"] = {"value": value, "error": error}
        if reasons:
            reasons[-1] += " Resume the run, with a larger budget if it has reached one."
        return report | {"reasons": reasons}

    def save(self) -> dict[str, np.ndarray]:
        self.state.archive = self._archive_by_rung()
        return tuner_state.flatten(self.state)

    def restore(self, saved: dict[str, np.ndarray]) -> None:
        self.state = tuner_state.rebuild(State, saved)

    def _archive(self) -> Matrix:
        if self.fresh:
            self.state.archive, self.fresh = np.concatenate([self.state.archive, *self.fresh]), []
        return self.state.archive

    def _archive_by_rung(self) -> Matrix:
        archive = self._archive()
        return archive[archive[:, ARCHIVE_RUNG].argsort(kind="stable")]

    def _totals(self) -> Totals:
        ledger = self.state.ledger.plus(self.state.stack)
        return ledger.plus(self.state.scouts) if self.state.scouts else ledger

    def _record(self) -> Record:
        if self.record is None:
            self.record = Record.of(self._archive(), self.state.stack.plan.ladder)
        return self.record

    def _judge(self) -> Verdict:
        record, prior = self._record(), self.target.prior
        if self.verdict is None or record is not self.judged:
            mixed = mixing(record, prior, self.priors, self.blocks)
            plan = self.state.stack.plan
            mixed = mixed.of_all(record, int(plan.archive_every[-1]) // plan.thin, self.state.autocorrelation)
            self.verdict, self.judged = judge(self.state.stack, record, mixed, prior), record
        return self.verdict

    def _evidence(self, verdict: Verdict) -> Estimate:
        state = self.state
        doubts = verdict.doubts(rounds.jumps_taken(state.stack))
        error = math.hypot(*doubts, state.search.found.seen_once, state.factor.error)
        return Estimate(verdict.evidence.value - state.factor.value, error)

    def _next_round(self, back: Stack) -> None:
        state, prior = self.state, self.target.prior
        stack, record, ledger = state.stack, self._record(), self._totals()
        trails = scouts.trails(stack, record, state.trail, prior)
        lesson = rounds.study(stack, record, trails, self.space)
        steps = int(stack.tally[:, STEPS].sum())
        state.steps += steps
        centre = None
        if state.phase == SEARCHING:
            state.search = state.search.after(stack, survey(stack, record, lesson), ledger, state.steps)
            size = state.search.next_size(stack, state.steps)
            if not size:
                pooled = rounds.apply(lesson, self.space, state.search.found.log_evidence)
                images, calls = symmetries.unseen(record, pooled, self.priors, self.target)
                ledger, size = replace(ledger, calls=ledger.calls + calls), 0.08 * state.steps
                if images:
                    trails = [np.vstack(both) for both in zip(trails, images)]
                    lesson = rounds.study(stack, record, trails, self.space)
                else:
                    state.phase, centre = REFINING, state.search.found.log_evidence
            plan = self._lay_out(lesson, size)
        else:
            centre, plan = self._refine_or_sample(record, lesson, steps)
        self.history["swaps"].append(np.append(self.calls, swap_rates(rounds.level_tally(stack))))
        self.history["ladder"].append(lesson.betas)
        state.number, state.ledger, state.scouts = state.number + 1, ledger, None
        state.archive = state.trail = np.zeros_like(state.archive[:0])
        chains = rounds.carry_on(stack, lesson.nearest, self.seed, state.number)
        state.stack = scouts.take_in(
            new_stack(chains, rounds.apply(lesson, self.space, centre), plan), back, prior
        )
        self.record = self.verdict = None

    def _lay_out(self, lesson: Lesson, steps: float) -> Plan:
        return rounds.lay_out(lesson.betas.size, self.space.widths.size, steps, COLD_SHARE[self.state.phase])

    def _refine_or_sample(self, record: Record, lesson: Lesson, steps: int) -> tuple[float, Plan]:
        state, stack = self.state, self.state.stack
        assert stack.tuning.moves
        value, error = rounds.bridged(record.cold, stack.tuning.moves.log_evidence[-1])
        guess = float(np.median(lesson.centres))
        centre = value if error < 0.5 and value > guess - 5 else guess
        mixed = mixing(record, self.target.prior, self.priors, self.blocks)
        state.refinements += 1
        if state.refinements < 8 and not (mixed.ess >= USUAL_ESS / 5 and mixed.rhat < 1.03):
            return centre, self._lay_out(lesson, 1.5 * steps)
        state.epoch += state.phase == SAMPLING
        state.phase, state.checks, state.refinements = SAMPLING, 0, 8
        return centre, self._sampling_plan(lesson, mixed)

    def _sampling_plan(self, lesson: Lesson, mixed: Mixing) -> Plan:
        # The ladders go on searching and check ln Z, so even an easy posterior is sampled for a while.
        plan = self._lay_out(lesson, 0.45 * self.state.steps)
        stride = LADDERS * self.state.stack.plan.end / max(mixed.ess, 100)  # steps for each effective draw
        thin = max(min(int(stride / 3), plan.end // 250), plan.end // 6000, 1)
        self.state.patience = max(3 * plan.end, int(2 * stride * USUAL_ESS / LADDERS))
        is_cold = np.arange(plan.chain.size) % plan.ladder == plan.ladder - 1
        chain = np.where(is_cold, np.arange(plan.chain.size) // plan.ladder, -1)
        every = np.where(is_cold, thin, plan.archive_every)
        return plan._replace(chain=chain, save_from=thin, thin=thin, archive_every=every)

    def _sample_on(self, verdict: Verdict) -> None:
        """Go on by a quarter, and halve what is archived once it piles up, so that memory stays bounded."""
        state, plan = self.state, self.state.stack.plan
        end, every = plan.end + math.ceil(plan.end / plan.batch / 4) * plan.batch, plan.archive_every
        # Draws that fail the usual goal are all needed to judge them, and `patience` bounds those.
        most_cold = math.inf if verdict.reasons(USUAL_ESS) else ARCHIVED_DRAWS
        most_hot = 2 * rounds.kept_rows(plan.ladder, self.space.widths.size)
        crowded = end // every > np.where(plan.chain >= 0, most_cold, most_hot)
        if crowded[-1] and every[-1] == plan.thin:
            state.autocorrelation = LADDERS * (plan.end // plan.thin) / verdict.mixing.ess
        if crowded.any():
            archive = self._archive_by_rung()
            rungs = archive[:, ARCHIVE_RUNG].astype(int)
            odd = (np.arange(rungs.size) - np.searchsorted(rungs, rungs)) % 2 == 1
            state.archive, self.record = archive[odd | ~crowded[rungs]], None
        state.checks += 1
        state.stack = state.stack._replace(plan=plan._replace(end=end, archive_every=every << crowded))

    def _normalise_factor(self) -> Estimate | Failure:
        """Take the prior's factor for a likelihood, so that its evidence is the constant wanted."""
        target = self.target._replace(likelihood=self.target.factor, factor=0)
        run = Auto(Settings.from_keywords(), self.priors, target, self.blocks, -self.seed)
        failure = run.start()
        while not failure and run.proceed():
            if run.state.steps > FACTOR_STEPS:
                return UNKNOWN
            leg, _ = run_leg(
                target, run.stack, alone(run.stack), run.stack.plan.end - int(run.stack.chains.clock[0])
            )
            failure = leg.failure
            run.absorb(leg)
        return failure or run._evidence(run._judge())


def _coordinate_blocks(priors: Priors, blocks: Sequence[Sequence[int]]) -> np.ndarray:
    coordinate = np.cumsum(priors.free) - 1
    members = [[coordinate[i] for i in block if priors.free[i]] for block in blocks]
    return np.array(members, np.int64) if members and members[0] else np.zeros((0, 1), np.int64)


def _notes(verdict: Verdict, factor: Estimate) -> list[str]:
    notes = []
    if verdict.lags:
        notes.append(
            "Few states crossed the whole ladder, so it could not confirm ln Z. "
            "ln Z counts the modes that the independent searches found."
        )
    if not math.isfinite(factor.error):
        notes.append("log_prior_factor could not be normalised, so no ln Z is given.")
    return notes
