"""The first state of a run and its sink, new or from a checkpoint. Every refusal comes before any writing."""

import os
from typing import TYPE_CHECKING, Any, NamedTuple

from niic.algorithms.base import AnyTuner
from niic.algorithms.choose import new_tuner
from niic.algorithms.tuner_state import UnfitState
from niic.errors import InputError
from niic.inputs.settings import Settings
from niic.runs import start_points
from niic.runs.job import Job, Say
from niic.storage import editions, files, layout, resume, space
from niic.storage.folder import Folder, empty_files
from niic.storage.results_dir import ResultsDir
from niic.storage.sinks import Memory, Sink, edited, update
from niic.version import __version__

if TYPE_CHECKING:
    from niic.model.load import Model


class Start(NamedTuple):
    """A run that has passed its checks, and has yet to touch the disk."""

    tuner: AnyTuner
    record: dict[str, Any]
    lengths: dict[str, int] | None = None  # of the files, if it goes on from a checkpoint
    fault: str | None = None  # what is wrong with the newest checkpoint, if it goes on from the one before
    complete: bool = False  # the folder already holds all that is asked for, and is to be left as it is


def fresh(job: Job, model: Model, say: Say) -> Start:
    settings = job.settings
    points = None if job.start is None else start_points.read(job.start, settings, model.priors, say)
    seed = settings.init_rand_seed if settings.init_rand_seed > 0 else 1 + int.from_bytes(os.urandom(6))
    tuner = new_tuner(settings, model.priors, model.target, model.blocks, seed, points, model.count)
    if failure := tuner.start():
        raise model.error(failure)
    return Start(
        tuner, new_record(settings, model, seed) | {"start_points": 0 if points is None else len(points)}
    )


def resumed(job: Job, model: Model, results: ResultsDir, say: Say) -> Start:
    found, fault = resume.latest(results.path)
    old = found.record
    settings = resume.with_old_defaults(job.settings, old)
    record = new_record(
        settings, model, settings.init_rand_seed if settings.init_rand_seed > 0 else old["seed"]
    )
    resume.check_same_run(results.path, old, record, settings)
    if job.start is not None and not old.get("start_points"):
        resume.refuse(results.path, ["it began without a Start, which only a new run can take"])
    if job.start is not None and record["settings"]["start"] != old["settings"]["start"]:
        say("The run keeps the start that it began with, so the new Start has no effect.")
    lengths = {name: length for name, (length, _) in found.ends.items()}
    space.check(settings, len(record["names"]), results.path, sum(lengths.values()))
    tuner = new_tuner(settings, model.priors, model.target, model.blocks, record["seed"], count=model.count)
    try:
        tuner.restore(found.state)
    except UnfitState as unfit:
        raise resume.unusable(
            results.path, [f"the checkpoint does not fit this niic, since {unfit}"]
        ) from None
    # This sees what no hash can, such as an edit to a file that the model reads.
    if change := model.log_likelihood.changed(*tuner.known_values()):
        resume.refuse(results.path, [f"the model has changed, or a file that it reads: {change}"])
    if old["format"] == 1 and edited(tuner):  # which begins anew, so its draws would not be the same
        same_goal = settings.target_ess == old["settings"]["target_ess"] and settings.search != "deep"
        if old["status"] == "finished" and same_goal and not fault and resume.is_record(results.path, old):
            return Start(tuner, old, lengths, complete=True)
        if lengths[old["chains"][0]["file"]] > empty_files(old, tuner)[old["chains"][0]["file"]]:
            record |= editions.inherit(old)
    return Start(tuner, {"lengths": lengths} | old | record, lengths, fault)


def open_sink(
    start: Start, job: Job, model: Model, results: ResultsDir | None, overwrite: bool, say: Say
) -> Sink:
    """Return where the draws go. This is the first step that changes the disk."""
    if results is None:
        space.check(job.settings, len(start.record["names"]), None)
        return Memory(start.record)
    if start.lengths:
        folder = _reopen(start, start.lengths, results, say)
    else:
        folder = _create(start, job, model, results, overwrite)
    if results.lock and not results.lock.enforced:
        say(f"The file system of {results.path} has no locks, so a second run there would not be refused.")
    return folder


def _create(start: Start, job: Job, model: Model, results: ResultsDir, overwrite: bool) -> Folder:
    tuner, record = start.tuner, start.record
    update(record, tuner)
    copies, lengths = job.copies(model), empty_files(record, tuner)
    record["files"] = names = [*lengths, *copies]
    if not overwrite:
        results.refuse_results()
    old = results.replaced(lengths, copies)
    inputs = {source.resolve() for source in copies.values()}
    for path in (results.path / name for name in old):
        if path.resolve() in inputs:
            raise InputError(
                f"The run would remove {path}, which is among its inputs. Set another results_dir."
            )
    freed = sum((results.path / name).lstat().st_size for name in old)
    copied = sum(source.stat().st_size for source in copies.values())
    space.check(job.settings, len(record["names"]), results.nearest(), freed - copied)

    results.claim()
    if not overwrite:
        results.refuse_results()  # another run may have come and gone in the meantime
    results.clear(old, names, copies)
    folder = Folder(results.path, record, lengths, tuner)
    folder.checkpoint(tuner, lambda action: action())
    results.settle()
    return folder


def _reopen(start: Start, lengths: dict[str, int], results: ResultsDir, say: Say) -> Folder:
    if edited(start.tuner):  # which writes more kinds of file than it did in format 1
        empty = empty_files(start.record, start.tuner)
        results.replaced(added := [name for name in empty if name not in start.record["files"]])
        start.record["files"], lengths = [*start.record["files"], *added], empty | lengths
    results.claim()
    with files.writing(results.path):
        (results.path / layout.EXTRAS).unlink(missing_ok=True)
        if start.fault:
            say(f"In {results.path}, {start.fault}. Going on from the checkpoint before it.")
            (results.path / layout.CHECKPOINT).unlink(missing_ok=True)
    folder = Folder(results.path, start.record, lengths, start.tuner)
    folder.write_record()
    return folder


def new_record(settings: Settings, model: Model, seed: int) -> dict[str, Any]:
    """Return the content of run.json, but for what the tuner adds."""
    names = list(model.priors.names)
    return {
        "format": layout.FORMAT,
        "niic": __version__,
        "algorithm": settings.algorithm,
        "status": "running",
        "stopped_by": None,
        "reasons": [],
        "settings": settings.to_json(),
        "given": sorted(settings.given),
        "seed": seed,
        "names": names,
        "priors": model.priors.describe(),
        "exchangeable": [[names[i] for i in block] for block in model.blocks],
        "count": model.count and model.count.name,
        "labels": model.labels,
        "units": model.units,
        "hashes": model.hashes,
        "builds": model.builds,
    }
