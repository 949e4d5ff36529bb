"""The first state of a run and its sink, new or from a checkpoint. Every refusal comes before any writing."""

import os
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from niic.algorithms.base import Tuner
from niic.algorithms.choose import new_tuner
from niic.errors import InputError
from niic.inputs.settings import Settings
from niic.kernel.evaluate import thetas
from niic.runs.job import Job, Say, new_record
from niic.state import LOG_LIKELIHOOD, POINT, Matrix, Vector
from niic.storage import files, layout, resume, space
from niic.storage.folder import Folder, growing_files
from niic.storage.results_dir import Site
from niic.storage.sinks import Memory, update

if TYPE_CHECKING:
    from niic.model.load import Model


class Opening(NamedTuple):
    """A run that has passed its checks, and has yet to touch the disk."""

    tuner: Tuner
    record: dict[str, Any]
    lengths: dict[str, int] | None = None  # of the files, if it goes on from a checkpoint
    fault: str | None = None  # of the newest checkpoint, if that is not the one


def fresh(settings: Settings, model: "Model") -> Opening:
    seed = settings.init_rand_seed if settings.init_rand_seed > 0 else 1 + int.from_bytes(os.urandom(6))
    tuner = _tuner(settings, model, seed)
    if failure := tuner.start():
        raise model.error(failure)
    return Opening(tuner, new_record(settings, model, seed))


def resumed(settings: Settings, model: "Model", site: Site) -> Opening:
    found, fault = resume.latest(site.path)
    old = found.record
    settings = resume.with_old_defaults(settings, old)
    record = new_record(
        settings, model, settings.init_rand_seed if settings.init_rand_seed > 0 else old["seed"]
    )
    resume.check_same_run(site.path, old, record)
    lengths = {name: length for name, (length, _) in found.ends.items()}
    space.check(settings, len(record["names"]), site.path, sum(lengths.values()))
    tuner = _tuner(settings, model, record["seed"])
    tuner.restore(found.state)
    if not model.reproduces(*coldest(tuner)):
        resume.refuse(site.path, ["the model has changed, or a file that it reads: ln L is not what it was"])
    return Opening(tuner, old | record, lengths, fault)


def in_memory(opening: Opening, settings: Settings) -> Memory:
    space.check(settings, len(opening.record["names"]), None)
    return Memory(opening.record)


def in_folder(opening: Opening, job: Job, model: "Model", site: Site, overwrite: bool, say: Say) -> Folder:
    folder = _reopen(opening, site, say) if opening.lengths else _create(opening, job, model, site, overwrite)
    if site.lock and not site.lock.enforced:
        say(f"The file system of {site.path} has no locks, so a second run there would not be refused.")
    return folder


def _create(opening: Opening, job: Job, model: "Model", site: Site, overwrite: bool) -> Folder:
    tuner, record = opening.tuner, opening.record
    update(record, tuner)
    copies = job.copies(model)
    record["files"] = names = [*growing_files(record), *copies]
    if not overwrite:
        site.refuse_results(names)
    old = site.replaced(names)
    inputs = {source.resolve() for source in copies.values()}
    for path in (site.path / name for name in old):
        if path.resolve() in inputs or path.is_dir():
            raise InputError(f"The run would replace {path}, which is not a result. Set another results_dir.")
    freed = sum((site.path / name).lstat().st_size for name in old)
    copied = sum(source.stat().st_size for source in copies.values())
    space.check(job.settings, len(record["names"]), site.nearest(), freed - copied)

    site.claim()
    if not overwrite:
        site.refuse_results(names)  # another run may have come and gone in the meantime
    site.clear(old, names, copies)
    folder = Folder(site.path, record)
    folder.checkpoint(tuner, lambda action: action())
    site.settle()
    return folder


def _reopen(opening: Opening, site: Site, say: Say) -> Folder:
    site.claim()
    with files.writing(site.path):
        (site.path / layout.EXTRAS).unlink(missing_ok=True)
        if opening.fault:
            say(f"In {site.path}, {opening.fault}. Going on from the checkpoint before it.")
            (site.path / layout.CHECKPOINT).unlink(missing_ok=True)
    folder = Folder(site.path, opening.record, opening.lengths)
    folder.write_record()
    return folder


def coldest(tuner: Tuner) -> tuple[Matrix, Vector]:
    """Return where the two coldest rungs are, and ln L there."""
    states = tuner.stack.chains.states[np.argsort(-tuner.stack.tuning.betas)[:2]]
    return thetas(tuner.target.prior, states[:, POINT:]), states[:, LOG_LIKELIHOOD]


def _tuner(settings: Settings, model: "Model", seed: int) -> Tuner:
    return new_tuner(settings, model.priors, model.likelihood, model.factor, model.data, model.blocks, seed)
