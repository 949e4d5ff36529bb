"""Nii-C's algorithm: fixed-length chains, with the ladder and the widths tuned between stacks."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from niic.algorithms import tuner_state
from niic.algorithms.base import Progress, StackTuner
from niic.algorithms.classic import stored
from niic.algorithms.classic.nan_border import Border, highest_border, matters
from niic.algorithms.classic.rules import choose_widths, trial_widths, tune_ladder
from niic.algorithms.totals import Totals, acceptance, after, ladder_report, swap_rates
from niic.algorithms.tuner_state import Arrays
from niic.inputs.settings import Settings
from niic.kernel.evaluate import first_chains, thetas
from niic.kernel.rng import new_chains, new_streams
from niic.priors.prior_set import Priors
from niic.state import (
    ANY_PAIR,
    LOG_LIKELIHOOD,
    NANS,
    NEIGHBOURS,
    POINT,
    Chains,
    Failure,
    Indices,
    Leg,
    Matrix,
    Plan,
    Stack,
    Target,
    Tuning,
    Vector,
    apart,
    new_stack,
)


@dataclass
class State:
    main: Stack  # its tally runs from the start, since the chain files count every accepted move
    span_end: int  # the main stack joins several of Nii-C's where nothing is tuned between them
    span_tally: Matrix  # the tally when this span began
    tuned_tally: Matrix  # the tally when tuning last acted
    untuned: Indices  # the chains whose widths are still to be tuned, the one on trial first
    trial: Stack | None
    totals: Totals
    border: Border | None = None  # the highest found so far, once a chain at β = 1 has met NaN


class Classic(StackTuner):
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
        self.state = self._first_state(chains, Totals.at_start(chains.states, tally, nan_at))
        self.history["start"] += list(thetas(self.target.prior, chains.states[:, POINT:]))
        self.history["widths"].append(self._all_widths())
        return None

    def proceed(self) -> bool:
        state = self.state
        done = int(state.main.chains.clock[0])
        if done >= self.settings.n_iter:
            self._seek_border(state.main.tally)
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

    def known_values(self) -> tuple[Matrix, Vector]:
        states = self.stack.chains.states[np.argsort(-self.stack.tuning.betas)[:2]]
        return thetas(self.target.prior, states[:, POINT:]), states[:, LOG_LIKELIHOOD]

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
            "nan_border": self._nan_border(),
            "log_evidence": None,
            "reasons": [],
            "notes": [],
        }

    def save(self) -> Arrays:
        state = self.state
        arrays = self._views() | {
            "span_end": np.array(state.span_end),
            "untuned": np.isin(np.arange(self.settings.n_beta), state.untuned),
            "totals.calls": np.array(state.totals.calls),
            "totals.nan_calls": np.array(state.totals.nan_calls),
        }
        arrays |= tuner_state.flatten(state.border, "border.")
        return tuner_state.versioned({name: array.copy() for name, array in arrays.items()}, stored.VERSION)

    def restore(self, saved: Arrays) -> None:
        """Build a blank state from the settings, and fill in each of its arrays."""
        arrays = tuner_state.migrated(saved, stored.VERSION, stored.MIGRATIONS)
        blank = np.zeros((self.settings.n_beta, POINT + self.target.prior.lower.size))
        totals = Totals(0, 0, blank[0, POINT:].copy(), blank[0].copy())
        state = self.state = self._first_state(new_chains(blank, self.seed, ""), totals)
        counts = dict.fromkeys(["span_end", "totals.calls", "totals.nan_calls"], ())
        tuner_state.check_shapes(arrays, {**counts, "untuned": (self.settings.n_beta,)})
        _fill(self._views(), arrays)
        state.span_end, state.untuned = int(arrays["span_end"]), np.flatnonzero(arrays["untuned"])
        state.main = state.main._replace(plan=self._plan(state.span_end))
        state.totals = replace(
            totals, calls=int(arrays["totals.calls"]), nan_calls=int(arrays["totals.nan_calls"])
        )
        if "trial.clock" in arrays:
            state.trial = self._open_trial(int(state.main.chains.clock[0]))
            _fill(stored.stack_views("trial", state.trial), arrays)
        if "border.point" in arrays:
            state.border = tuner_state.rebuild(Border, arrays, "border.")

    def _first_state(self, chains: Chains, totals: Totals) -> State:
        s, end = self.settings, self._span_end(0)
        tuning = Tuning(np.array(s.beta_values, dtype=float), _first_widths(s, self.priors))
        main = new_stack(chains, tuning, self._plan(end))
        return State(main, end, main.tally.copy(), main.tally.copy(), np.zeros(0, np.int64), None, totals)

    def _views(self) -> Arrays:
        """Return the state's arrays, not copies of them, by their stored names."""
        state = self.state
        return {
            **stored.stack_views("main", state.main),
            **(stored.stack_views("trial", state.trial) if state.trial else {}),
            **stored.columns("span_tally", state.span_tally, stored.TALLY),
            **stored.columns("tuned_tally", state.tuned_tally, stored.TALLY),
            **stored.columns("totals.best", state.totals.best, stored.STATE),
            "totals.nan_at": state.totals.nan_at,
        }

    def _seek_border(self, tally: Matrix) -> None:
        """If a chain at β = 1 met NaN during this tally, see how high the posterior is where that begins."""
        state, main = self.state, self.state.main
        if (rung := self._cold_rung_with_nan(tally)) is not None:
            found = highest_border(
                self.target, np.array([main.best[rung], main.chains.states[rung]]), main.nan_at[rung]
            )
            if state.border is None or found.log_posterior > state.border.log_posterior:
                state.border = found

    def _nan_border(self) -> list[float] | None:
        main, border = self.state.main, self.state.border
        if (rung := self._cold_rung_with_nan(main.tally)) is None:
            return None
        if border and not matters(border, main.best[rung], main.chains.states[rung]):
            return None
        # A run that stopped within its first stack has not looked, so its NaN cannot be called harmless.
        point = border.point if border else main.nan_at[rung]
        return list(thetas(self.target.prior, point[None])[0].tolist())

    def _cold_rung_with_nan(self, tally: Matrix) -> int | None:
        nans = tally[:, NANS] * (self.state.main.tuning.betas == 1)
        return int(nans.argmax()) if nans.any() else None

    def _totals(self) -> Totals:
        totals = self.state.totals.plus(self.state.main)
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
            chain=np.where(saved, rungs, -1),
            save_from=s.i_save_begin,
            thin=s.thin,
        )

    def _close_span(self, done: int) -> None:
        state, s = self.state, self.settings
        tally, tuning = state.main.tally - state.span_tally, state.main.tuning
        self._seek_border(tally)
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
        tuning = Tuning(np.full(rungs.size, main.tuning.betas[chain]), widths)
        return new_stack(chains, tuning, apart(rungs.size, steps))

    def _close_trial(self, trial: Stack, done: int) -> None:
        state, chain = self.state, self.state.untuned[0]
        widths = state.main.tuning.widths.copy()
        trials = trial_widths(widths[chain], self.ranges, self.settings)
        rates = acceptance(trial.tally).reshape(trials.shape)
        heads = bool(new_streams(self.seed, f"coin {done} {chain}", 1)[0, 0] % 2)
        widths[chain] = choose_widths(widths[chain], trials, rates, self.ranges, heads, self.settings)
        state.main = state.main._replace(tuning=state.main.tuning._replace(widths=widths))
        state.totals, state.untuned, state.trial = state.totals.plus(trial), state.untuned[1:], None


def _fill(views: Arrays, arrays: Arrays) -> None:
    tuner_state.check_shapes(arrays, {name: view.shape for name, view in views.items()})
    for name, view in views.items():
        view[...] = arrays[name]


def _first_widths(settings: Settings, priors: Priors) -> Matrix:
    shares = np.full((settings.n_beta, len(priors.names)), settings.init_gp_ratio)
    if settings.step_init:
        shares = np.outer(settings.scale_step_beta, settings.init_step)
    return np.ascontiguousarray((shares * priors.ranges)[:, priors.free])
