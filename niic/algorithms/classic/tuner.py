"""Nii-C's algorithm: fixed-length chains, with the ladder and the widths tuned between stacks."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from niic.algorithms import tuner_state
from niic.algorithms.base import Progress, Tuner
from niic.algorithms.classic.rules import choose_widths, trial_widths, tune_ladder
from niic.algorithms.totals import Totals, acceptance, after, ladder_report, swap_rates
from niic.inputs.settings import Settings
from niic.kernel.evaluate import first_chains, thetas
from niic.kernel.rng import new_chains, new_streams
from niic.priors.prior_set import Priors
from niic.state import (
    ANY_PAIR,
    LOG_LIKELIHOOD,
    NEIGHBOURS,
    POINT,
    Failure,
    Indices,
    Leg,
    Matrix,
    Plan,
    Stack,
    Target,
    Tuning,
    apart,
    new_stack,
)

ALWAYS = 2**40  # an effort longer than any batch


@dataclass
class State:
    main: Stack  # its tally runs from the start, since the chain files count every accepted move
    span_end: int  # the main stack joins several of Nii-C's where nothing is tuned between them
    span_tally: Matrix  # the tally when this span began
    tuned_tally: Matrix  # the tally when tuning last acted
    untuned: Indices  # the chains whose widths are still to be tuned, the one on trial first
    trial: Stack | None
    ledger: Totals


class Classic(Tuner):
    epoch = 0

    def __init__(self, settings: Settings, priors: Priors, target: Target, seed: int) -> None:
        self.settings, self.priors, self.target, self.seed = settings, priors, target, seed
        self.ranges = priors.ranges[priors.free]
        self.history = {"ladder": [], "swaps": [], "start": [], "widths": []}

    @property
    def stack(self) -> Stack:
        return self.state.trial or self.state.main

    @property
    def calls(self) -> int:
        return self._totals().calls

    def start(self) -> Failure | None:
        s = self.settings
        point = self.priors.natural_coordinates(np.array(s.init_loci, dtype=float)) if s.loci_init else None
        if point is not None and np.isnan(point).any():
            raise s.refusal("init_loci", "is a point that the priors rule out. Move it inside them.")
        found = first_chains(self.target, s.n_beta, self.seed, point)
        if isinstance(found, Failure):
            return found
        chains, tally, nan_at = found
        tuning = Tuning(np.array(s.beta_values, dtype=float), _first_widths(s, self.priors), None)
        end = self._span_end(0)
        main = new_stack(chains, tuning, self._plan(end))
        ledger = Totals.at_start(chains.states, tally, nan_at)
        self.state = State(main, end, main.tally, main.tally, np.zeros(0, np.int64), None, ledger)
        self.history["start"] += list(thetas(self.target.prior, chains.states[:, POINT:]))
        self.history["widths"].append(self._all_widths())
        return None

    def proceed(self) -> bool:
        state = self.state
        done = int(state.main.chains.clock[0])
        if done >= self.settings.n_iter:
            return False
        if done == state.span_end:
            self._close_span(done)
        if state.trial and state.trial.chains.clock[0] == state.trial.plan.end:
            self._close_trial(state.trial, done)
        if state.untuned.size and not state.trial:
            state.trial = self._open_trial(done)
        return True

    def absorb(self, leg: Leg) -> None:
        state, length = self.state, self.settings.n_iter_a_stack
        if state.trial:
            state.trial = after(state.trial, leg)
            return
        begun = int((leg.chains.clock[0] - 1) // length - (state.main.chains.clock[0] - 1) // length)
        state.main = after(state.main, leg)
        self.history["widths"] += [self._all_widths()] * begun
        self.history["ladder"] += [state.main.tuning.betas] * begun
        if leg.chains.clock[0] == state.span_end:
            self.history["swaps"].append(np.append(state.span_end, swap_rates(leg.tally - state.span_tally)))

    def progress(self) -> Progress:
        done, n_iter = int(self.state.main.chains.clock[0]), self.settings.n_iter
        phase = "tuning" if done < self._tuning_end() or self.state.trial else "sampling"
        best = self._totals().best[LOG_LIKELIHOOD]
        return Progress(phase, done / n_iter, f"step {done:,} of {n_iter:,}, best ln L {best:.2f}")

    def report(self) -> dict[str, Any]:
        main, tuning_end = self.state.main, self._tuning_end()
        tally = main.tally - self.state.tuned_tally if main.chains.clock[0] > tuning_end else main.tally
        return {
            "betas": main.tuning.betas.tolist(),
            **ladder_report(main.tuning.betas, tally),
            "tuning_end": tuning_end,
            **self._totals().report(self.target.prior),
            "log_evidence": None,
            "modes": [],
            "reasons": [],
            "notes": [],
        }

    def save(self) -> dict[str, np.ndarray]:
        return tuner_state.flatten(self.state)

    def restore(self, saved: dict[str, np.ndarray]) -> None:
        self.state = tuner_state.rebuild(State, saved)
        self.state.main = self.state.main._replace(plan=self._plan(self.state.span_end))

    def _totals(self) -> Totals:
        totals = self.state.ledger.plus(self.state.main)
        return totals.plus(self.state.trial) if self.state.trial else totals

    def _all_widths(self) -> Matrix:
        widths = np.zeros((self.settings.n_beta, self.priors.free.size))
        widths[:, self.priors.free] = self.state.main.tuning.widths
        return widths

    def _windows(self) -> tuple[range, range]:
        """Return the steps after which the ladder, and the widths, are tuned if the run goes on."""
        s, length = self.settings, self.settings.n_iter_a_stack
        ladder = range(length, s.n_stoptuneladder if s.tune_ladder and s.n_beta > 2 else 0, length)
        return ladder, range((s.n_begintune // length + 1) * length, s.n_stoptune, length)

    def _tuning_end(self) -> int:
        within = (range(w.start, min(w.stop, self.settings.n_iter), w.step) for w in self._windows())
        return max((window[-1] for window in within if window), default=0)

    def _span_end(self, done: int) -> int:
        """Run on by a tenth, unless a stack that is tuned comes first: that one is a span of its own."""
        length = self.settings.n_iter_a_stack
        end = done + max(1, done // length // 10) * length
        for window in self._windows():
            if window and done < window[-1]:
                end = min(end, max(window.start - length, done + length))
        return end

    def _plan(self, span_end: int) -> Plan:
        s, rungs = self.settings, np.arange(self.settings.n_beta)
        saved = (np.array(s.beta_values) == 1) | (s.save_chains == "all")
        return Plan(
            end=min(span_end, s.n_iter),
            cut=s.n_iter_a_stack,
            batch=s.n_iter_a_batch_base,
            jitter=s.n_iter_a_batch_rand,
            swap_rule=ANY_PAIR if s.swapmode else NEIGHBOURS,
            n_swaps=s.n_swap if s.n_beta > 1 else 0,
            ladder=s.n_beta,
            effort=np.full(s.n_beta, ALWAYS),
            chain=np.where(saved, rungs, -1),
            save_from=s.i_save_begin,
            thin=s.thin,
            archive_every=np.zeros_like(rungs),
        )

    def _close_span(self, done: int) -> None:
        state, s = self.state, self.settings
        tally, tuning = state.main.tally - state.span_tally, state.main.tuning
        ladder_due, widths_due = (done in window for window in self._windows())
        if ladder_due:
            betas = tune_ladder(tuning.betas, swap_rates(tally), s.scale_tune_ladder, s.zero_stretch)
            tuning = tuning._replace(betas=betas)
        if widths_due:
            rates = acceptance(tally)
            state.untuned = np.flatnonzero((rates <= s.ar_ok_lower) | (rates >= s.ar_ok_upper))
        if ladder_due or widths_due:
            state.tuned_tally = state.main.tally
        state.span_end, state.span_tally = self._span_end(done), state.main.tally
        state.main = state.main._replace(tuning=tuning, plan=self._plan(state.span_end))

    def _open_trial(self, done: int) -> Stack:
        """Return a stack of copies of one chain, each with one width changed, that never swap."""
        main, chain, steps = self.state.main, self.state.untuned[0], self.settings.n_iter_in_tune
        trials = trial_widths(main.tuning.widths[chain], self.ranges, self.settings)
        rungs = np.arange(trials.size)
        widths = np.tile(main.tuning.widths[chain], (rungs.size, 1))
        widths[rungs, rungs // trials.shape[1]] = trials.ravel()
        chains = new_chains(main.chains.states[[chain] * rungs.size], self.seed, f"trial {done} {chain}")
        tuning = Tuning(np.full(rungs.size, main.tuning.betas[chain]), widths, None)
        return new_stack(chains, tuning, apart(rungs.size, steps))

    def _close_trial(self, trial: Stack, done: int) -> None:
        state, chain = self.state, self.state.untuned[0]
        widths = state.main.tuning.widths.copy()
        trials = trial_widths(widths[chain], self.ranges, self.settings)
        rates = acceptance(trial.tally).reshape(trials.shape)
        heads = bool(new_streams(self.seed, f"coin {done} {chain}", 1)[0, 0] % 2)
        widths[chain] = choose_widths(widths[chain], trials, rates, self.ranges, heads, self.settings)
        state.main = state.main._replace(tuning=state.main.tuning._replace(widths=widths))
        state.ledger, state.untuned, state.trial = state.ledger.plus(trial), state.untuned[1:], None


def _first_widths(settings: Settings, priors: Priors) -> Matrix:
    shares = np.full((settings.n_beta, len(priors.names)), settings.init_gp_ratio)
    if settings.step_init:
        shares = np.outer(settings.scale_step_beta, settings.init_step)
    return np.ascontiguousarray((shares * priors.ranges)[:, priors.free])
