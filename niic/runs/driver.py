"""A whole run, as the leading worker sees it."""

import contextlib
import dataclasses
import functools
import io
import math
import signal
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from niic import watchdog
from niic.algorithms.base import Tuner
from niic.errors import InputError, NiicError, option
from niic.parallel.base import Team
from niic.parallel.signals import Signals
from niic.results import extras
from niic.results.progress import Display
from niic.results.result import Result
from niic.runs import Options, loop, nan_border, start
from niic.runs.job import Job
from niic.runs.workers import Workers
from niic.state import Matrix
from niic.storage import files, layout
from niic.storage.results_dir import ResultsDir
from niic.storage.sinks import Memory, Sink

if TYPE_CHECKING:
    from niic.model.load import Model
    from niic.parallel.ranks import Leader

QUIET_SECONDS = 1.0  # by default a run that is over sooner shows no progress


@dataclasses.dataclass
class Completed:
    """What a run leaves behind, in a form that can be sent to the other ranks."""

    record: dict[str, Any]  # as in run.json; empty if the run was refused
    folder: Path | None = None  # without one, the draws are in the fields below
    chains: dict[int, Matrix] = dataclasses.field(default_factory=dict)
    history: dict[str, list[np.ndarray]] = dataclasses.field(default_factory=dict)
    extras: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    error: NiicError | None = None
    signal: int = 0  # one that asked the run to stop, even if it came too late to shorten it

    @functools.cached_property
    def result(self) -> Result:
        if self.folder:
            return Result.from_folder(self.folder)
        return Result.from_memory(self.record, self.chains, self.history, self.extras)

    def __reduce__(self) -> tuple[Any, ...]:
        return Completed, tuple(getattr(self, field.name) for field in dataclasses.fields(self))


def lead(make_job: Callable[[], Job], options: Options, ranks: Leader | None) -> Completed:
    display = Display(options.progress is not False, 0.0 if options.progress else QUIET_SECONDS, bool(ranks))
    try:
        return _run(make_job(), options, display, ranks)
    except NiicError as error:
        return Completed({}, error=error)


@watchdog.watching()
def _run(job: Job, options: Options, display: Display, ranks: Leader | None) -> Completed:
    began, settings = time.monotonic(), job.settings
    _check(options, job)
    workers = Workers(job, options, ranks, display.note)
    with contextlib.ExitStack() as held:
        results = held.enter_context(ResultsDir(settings.results_dir)) if settings.results_dir else None
        if results and not (options.resume or options.overwrite):
            results.refuse_results()
        model = job.load(display.note, options.resume)
        if results and options.resume and results.holds_results():
            first = start.resumed(job, model, results, display.note)
        else:
            first = start.fresh(job, model, display.note)
        if first.complete:
            return Completed(first.record, settings.results_dir)
        tuner = first.tuner
        chains = settings.n_beta if settings.reads("n_beta") else None
        team = held.enter_context(workers.team(model, tuner.target.prior, chains))
        with Signals() as signals:
            sink = start.open_sink(first, job, model, results, options.overwrite, display.note)
            display.announce(_headline(first, workers.description))
            held.callback(display.clear)
            deadline = began + (settings.max_seconds or math.inf)
            limits = loop.Limits(settings.max_calls, deadline, settings.checkpoint_seconds)
            stop = loop.sample(tuner, team, sink, limits, signals, model.seconds_per_call, display.show)
            # Ctrl-C also reaches the workers of a pool, and what then fails there is no fault.
            if model.interrupted or (stop.error and options.pool and signals.received == signal.SIGINT):
                stop = loop.Stop("stopped", "SIGINT")
            error = _close(stop, tuner, team, sink, model)
        if isinstance(sink, Memory):
            done = Completed(sink.record, None, sink.chains(), sink.history)
        else:
            done = Completed(sink.record, settings.results_dir)
        done.error, done.signal = error, signal.SIGINT if stop.stopped_by == "SIGINT" else signals.received
        return done if error else _with_extras(done, model, tuner)


def _check(options: Options, job: Job) -> None:
    if options.resume and options.overwrite:
        raise InputError(
            f"{option('resume')} keeps a run and {option('overwrite')} removes it. Give only one."
        )
    if options.resume and not job.settings.results_dir:
        raise InputError("resume=True needs a results_dir, where the checkpoints are kept.")


def _headline(first: start.Start, workers: str) -> str:
    verb = f"Resuming after {first.tuner.calls:,} calls" if first.lengths else "Starting"
    return f"{verb}: {first.record['algorithm']}, seed {first.record['seed']}, {workers}."


def _close(stop: loop.Stop, tuner: Tuner, team: Team, sink: Sink, model: Model) -> NiicError | None:
    """Check the model once more and write the last checkpoint. Return whatever went wrong first."""
    if not (stop.error or model.interrupted):
        report = tuner.report()
        sink.record["reasons"] = nan_border.reasons(model, report.get("nan_border"))
        best = [report["best"]["point"]] if report["best"] else []
        try:
            model.recheck(np.vstack([*best, tuner.known_values()[0]]))
        except NiicError as error:
            stop = loop.Stop("failed", None, error)
    sink.record |= {"status": stop.status, "stopped_by": stop.stopped_by}
    try:
        sink.checkpoint(tuner, team.on_each_host)
    except NiicError as error:
        return stop.error or error
    return stop.error


def _with_extras(done: Completed, model: Model, tuner: Tuner) -> Completed:
    """Add the data, and what `derived`, `predict` and `pointwise` give, while the model is at hand."""
    if not (model.derived_names or model.predict or model.pointwise or model.observed or model.count):
        return done
    try:
        found = extras.compute(model.derived, model.derived_names, model.predict, model.table, done.result)
        found |= extras.observations(model.pointwise, model.observed, done.result)
        for n, rows in tuner.draws_by_count().items():
            done.result.extras = own = extras.given(n, rows)
            some = extras.compute(
                model.derived, model.derived_names, model.predict, model.table, done.result.given(n)
            )
            found |= own | {f"given{n}.{key}": value for key, value in some.items()}
        done.extras = done.result.extras = found
        if done.folder and found:
            content = io.BytesIO()
            np.savez(content, **found)  # type: ignore[arg-type]
            files.replace(done.folder / layout.EXTRAS, content.getvalue())
    except NiicError as error:
        done.error = error
    return done
