"""A whole run, as the leading worker sees it."""

import contextlib
import dataclasses
import io
import math
import time
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from niic.algorithms.base import Tuner
from niic.errors import InputError, NiicError
from niic.limits import MAX_CHAINS
from niic.parallel import launcher
from niic.parallel.base import Team
from niic.parallel.signals import Signals
from niic.parallel.threads import Threads
from niic.results import extras
from niic.results.progress import Display
from niic.runs import loop, start
from niic.runs.completed import Completed
from niic.runs.job import Job
from niic.storage import files, layout
from niic.storage.results_dir import Site
from niic.storage.sinks import Memory, Sink

if TYPE_CHECKING:
    from niic.model.load import Model
    from niic.parallel.ranks import Leader


class Options(NamedTuple):
    threads: int | None = None
    resume: bool = False
    overwrite: bool = False


def lead(job: Job, options: Options, display: Display, ranks: "Leader | None") -> Completed:
    began, settings = time.monotonic(), job.settings
    _check(options, job)
    with contextlib.ExitStack() as held:
        site = held.enter_context(Site(settings.results_dir)) if settings.results_dir else None
        if site and not (options.resume or options.overwrite):
            site.refuse_results()
        model = job.load(display.note)
        if site and options.resume and site.holds_results():
            first = start.resumed(settings, model, site)
        else:
            first = start.fresh(settings, model)
        tuner = first.tuner
        team: Team = held.enter_context(_team(tuner, model, options.threads, ranks, display))
        with Signals() as signals:
            sink: Sink
            if site:
                sink = start.in_folder(first, job, model, site, options.overwrite, display.note)
            else:
                sink = start.in_memory(first, settings)
            display.announce(_headline(first, team.size, ranks is not None, options.threads is None))
            held.callback(display.clear)
            deadline = began + (settings.max_seconds or math.inf)
            limits = loop.Limits(settings.max_calls, deadline, settings.checkpoint_seconds)
            ending = loop.sample(tuner, team, sink, limits, signals, model.seconds_per_call, display.show)
            if model.interrupted:
                ending = loop.Ending("stopped", "SIGINT")
            error = _close(ending, tuner, team, sink, model)
        if isinstance(sink, Memory):
            done = Completed(sink.record, None, sink.chains(), sink.history)
        else:
            done = Completed(sink.record, settings.results_dir)
        return dataclasses.replace(done, error=error) if error else _with_extras(done, model)


def _check(options: Options, job: Job) -> None:
    threads = options.threads
    if threads is not None and not (isinstance(threads, int | np.integer) and 1 <= threads <= MAX_CHAINS):
        raise InputError(f"threads = {threads!r} must be a whole number from 1 to {MAX_CHAINS}.")
    if options.resume and options.overwrite:
        raise InputError("--resume keeps a run and --overwrite removes it. Give only one of them.")
    if options.resume and not job.settings.results_dir:
        raise InputError("resume=True needs a results_dir, where the checkpoints are kept.")


def _team(
    tuner: Tuner, model: "Model", threads: int | None, ranks: "Leader | None", display: Display
) -> contextlib.AbstractContextManager[Team]:
    if ranks:
        if threads not in (None, 1):
            display.note("Under a launcher each rank is one worker, so the number of threads has no effect.")
        return ranks.begin(tuner.target, model.error, start.coldest(tuner)[0][0])
    if threads:
        return Threads(tuner.target, model.error, int(threads), None)
    most = launcher.cores() if model.thread_safe else 1
    return Threads(tuner.target, model.error, most, model.seconds_per_call)


def _headline(first: start.Opening, workers: int, ranks: bool, at_most: bool) -> str:
    record, several = first.record, workers > 1
    team = f"{'up to ' * (at_most and several and not ranks)}{workers} {'rank' if ranks else 'thread'}"
    verb = f"Resuming after {first.tuner.calls:,} calls" if first.lengths else "Starting"
    return f"{verb}: {record['algorithm']}, seed {record['seed']}, {team}{'s' * several}."


def _close(ending: loop.Ending, tuner: Tuner, team: Team, sink: Sink, model: "Model") -> NiicError | None:
    """Check the model once more and write the last checkpoint. Return whatever went wrong first."""
    if not (ending.error or model.interrupted):
        try:
            model.recheck(np.vstack([tuner.report()["best"]["point"], start.coldest(tuner)[0]]))
        except NiicError as error:
            ending = loop.Ending("failed", None, error)
    sink.record |= {"status": ending.status, "stopped_by": ending.stopped_by}
    try:
        sink.checkpoint(tuner, team.on_each_host)
    except NiicError as error:
        return ending.error or error
    return ending.error


def _with_extras(done: Completed, model: "Model") -> Completed:
    """Add what `derived` and `predict` give, while the model is at hand."""
    if not (model.derived_names or model.predict):
        return done
    try:
        found = extras.compute(model.derived, model.derived_names, model.predict, model.table, done.result)
        done.extras = done.result.extras = found
        if done.folder and found:
            content = io.BytesIO()
            np.savez(content, **found)  # type: ignore[arg-type]
            files.replace(done.folder / layout.EXTRAS, content.getvalue())
    except NiicError as error:
        done.error = error
    return done
