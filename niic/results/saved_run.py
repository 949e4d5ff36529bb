"""What a result is made from: a folder written by niic or by Nii-C, or a run held in memory."""

import contextlib
import json
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from niic.errors import InputError
from niic.results import nii_c
from niic.state import Matrix
from niic.stats.convergence import FEWEST_EFFECTIVE
from niic.stats.labels import Period, sort_blocks
from niic.storage import checkpoint, editions, layout
from niic.storage.layout import FORMAT
from niic.storage.lock import is_live
from niic.storage.reading import ArrayChain, Chain, NpyChain, TextChain, opened, read_history
from niic.storage.resume import FREE, MAY_RISE
from niic.storage.sinks import log_likelihood_files

History = dict[str, list[np.ndarray]]
Extras = dict[str, np.ndarray]

KEPT_HOT_BYTES = 1 << 24  # hot chains serve only one check, so larger ones are left on the disk


class Facts(NamedTuple):
    """What a reader must know of the algorithm that made the draws."""

    has_evidence: bool
    has_burn_in: bool  # the chains hold every step from the start, evenly spaced, tuning included
    independent_chains: bool  # they never swap states with each other or with hotter chains
    stops_itself: bool  # at Target_ESS, by checks of its own


FACTS = {
    "auto": Facts(has_evidence=True, has_burn_in=False, independent_chains=True, stops_itself=True),
    "classic": Facts(has_evidence=False, has_burn_in=True, independent_chains=False, stops_itself=False),
}


@dataclass(frozen=True)
class SavedRun:
    record: dict[str, Any]  # run.json, or as much of it as a folder of Nii-C's reveals
    chains: list[Chain]  # those at β = 1
    # The next two are seldom needed. They are not lambdas, so that a result can be pickled.
    hot: Callable[[], list[Chain] | None]  # the other chains, if all were saved; None if replaced since
    history: Callable[[], History]  # as `Tuner.drain` gives it
    extras: Extras
    log_likelihoods: Sequence[Chain] = ()  # ln L and any blobs for each of `chains`, if they were stored

    @property
    def names(self) -> list[str]:
        return list(self.record["names"])

    @property
    def report(self) -> dict[str, Any]:
        return self.record.get("report") or {}

    @property
    def facts(self) -> Facts:
        facts = FACTS[self.record["algorithm"]]
        # A part of a run's draws, such as one mode, is a single chain from which nothing more is left out.
        return facts._replace(has_burn_in=False, independent_chains=True) if "part" in self.record else facts

    @property
    def labels(self) -> dict[str, str]:
        return self.record.get("labels") or {}

    @property
    def units(self) -> dict[str, str]:
        return self.record.get("units") or {}

    @property
    def target_ess(self) -> int:
        return int(self.record["settings"]["target_ess"]) if self.facts.stops_itself else FEWEST_EFFECTIVE

    @cached_property
    def free(self) -> list[int]:
        return [i for i, prior in enumerate(self.record["priors"]) if not prior["fixed"]]

    @cached_property
    def may_be_discrete(self) -> list[bool]:
        """Whole numbers, and what the user's own functions make, which may rightly stay at one value."""
        return [
            bool(p.get("whole")) or p.get("kind") in ("dependent", "transform") for p in self.record["priors"]
        ]

    @cached_property
    def vectors(self) -> dict[str, list[int]]:
        """The places in theta of each name that stands for several values."""
        found: dict[str, list[int]] = {}
        for i, prior in enumerate(self.record["priors"]):
            if "vector" in prior:
                found.setdefault(prior["vector"], []).append(i)
        return found

    @cached_property
    def periods(self) -> list[Period]:
        return [(p["lower"], p["upper"]) if p.get("periodic") else None for p in self.record["priors"]]

    @cached_property
    def blocks(self) -> list[list[int]]:
        return [[self.names.index(name) for name in block] for block in self.record.get("exchangeable") or ()]

    @cached_property
    def count(self) -> int | None:
        """The place in theta of the number of blocks in use."""
        return self.names.index(self.record["count"]) if self.record.get("count") else None

    @cached_property
    def idle(self) -> list[int]:
        """The places of the blocks that are not always in use, which tables and figures leave out."""
        if self.count is None:
            return []
        prior = self.record["priors"][self.count]
        return [i for block in self.blocks[int(prior["lower"]) if prior["fixed"] else 0 :] for i in block]

    def sorted(self, thetas: Matrix) -> Matrix:
        return sort_blocks(thetas, self.blocks, self.count)


def from_memory(
    record: dict[str, Any], chains: dict[int, Matrix], history: History, extras: Extras
) -> SavedRun:
    betas = record["report"]["betas"]
    cold: list[Chain] = [ArrayChain(chains[k]) for k, beta in enumerate(betas) if k in chains and beta == 1]
    hot: list[Chain] = [ArrayChain(chains[k]) for k, beta in enumerate(betas) if k in chains and beta != 1]
    columns = [ArrayChain(chains[key]) for key in log_likelihood_files(betas) if key in chains]
    return SavedRun(record, cold, partial(list, hot), partial(dict, history), extras, columns)


def from_folder(folder: Path) -> SavedRun:
    if not folder.is_dir():
        problem = "is not a folder" if folder.exists() else "does not exist"
        raise InputError(f"{folder} {problem}. Give the folder that a run wrote, its results_dir.")
    if not (folder / layout.RECORD).exists():
        record, chains, others, history = nii_c.read(folder, _history(folder))
        hot = partial(nii_c.last_run, others, len(record["names"]) + 3)
        return SavedRun(record, chains, hot, partial(dict, history), {})
    while True:
        record = _record(folder / layout.RECORD)
        run = _from_record(folder, record)
        if _record(folder / layout.RECORD).get(editions.DIGEST) == record.get(editions.DIGEST):
            return run  # otherwise a live run replaced its draws while they were being opened


def _from_record(folder: Path, record: dict[str, Any]) -> SavedRun:
    if record["status"] == "running" and not is_live(folder):
        record["killed"] = True
    cold = [folder / entry["file"] for entry in record["chains"] if entry["beta"] == 1]
    chains = [editions.opened(path, record, partial(_chain, record=record)) for path in cold]
    if record["status"] != "running":
        record["reasons"] = [*_cut_short(folder, record), *record.get("reasons", ())]
    extras = _extras(folder / layout.EXTRAS)
    names = log_likelihood_files((record.get("report") or {}).get("betas") or []).values()
    paths = [folder / name for name in names if name in record.get("lengths", ())]
    found = (editions.opened(path, record, _column) for path in paths)
    columns = [column for column in found if column]
    history = partial(_own_history, folder, record)
    return SavedRun(record, chains, _hot(folder, record), history, extras, columns)


def _column(path: Path) -> Chain | None:
    return NpyChain(path, None) if path.exists() else None


def _cut_short(folder: Path, record: dict[str, Any]) -> list[str]:
    """Return a reason for each file of draws that is shorter than the run left it."""
    lengths = record.get("lengths", {})
    if record["format"] == 1:  # which gave them only in the checkpoint
        with contextlib.suppress(checkpoint.Damaged, OSError):
            lengths = {
                name: end for name, (end, _) in checkpoint.read(folder / layout.CHECKPOINT).ends.items()
            }
    paths = [folder / entry["file"] for entry in record["chains"] if entry["beta"] == 1]
    return [
        f"{path.name} has only {size:,} of the {lengths[path.name]:,} bytes that the run wrote, so draws are "
        "missing. Copy the file again."
        for path in paths
        if (size := editions.opened(path, record, _size)) < lengths.get(path.name, 0)
    ]


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _still_holds(folder: Path, record: dict[str, Any]) -> bool:
    """Say whether the run of this record is still in its folder, perhaps resumed since."""
    try:
        now = _record(folder / layout.RECORD)
    except InputError:
        return False
    was, settings = record["settings"], now["settings"]
    alike = all(was.get(key, value) == value for key, value in settings.items() if key not in FREE | MAY_RISE)
    return alike and all(now.get(key) == record.get(key) for key in ("seed", "hashes"))


def _record(path: Path) -> dict[str, Any]:
    with opened(path) as file:
        record = json.load(file)
        if isinstance(record, dict) and isinstance(record.get("format"), int) and record["format"] > FORMAT:
            raise InputError(
                f"{path} has format {record['format']}, and this niic reads format {FORMAT}. Upgrade niic."
            )
        for key in ("format", "algorithm", "status", "settings", "names", "priors", "chains"):
            if not isinstance(record, dict) or key not in record:
                raise ValueError(f'it has no "{key}"')
        if record["algorithm"] not in FACTS:
            raise ValueError("it names no algorithm of niic's")
    return dict(record)


def _chain(path: Path, record: dict[str, Any], keep: bool = True) -> Chain:
    columns = len(record["names"]) + 3
    if record["status"] != "finished" and not path.exists():
        return ArrayChain(np.empty((0, columns)))
    if record["settings"].get("chain_format") == "npy":
        return NpyChain(path, columns, keep)
    return TextChain(path, columns, evenly=FACTS[record["algorithm"]].has_burn_in, keep=keep)


def _hot(folder: Path, record: dict[str, Any]) -> Callable[[], list[Chain] | None]:
    paths = [folder / entry["file"] for entry in record["chains"] if entry["beta"] != 1]
    if not all(map(Path.exists, paths)):
        return list
    if sum(path.stat().st_size for path in paths) <= KEPT_HOT_BYTES:
        return partial(list, [_chain(path, record) for path in paths])
    return partial(_hot_if_still_there, folder, paths, record)


def _hot_if_still_there(folder: Path, paths: list[Path], record: dict[str, Any]) -> list[Chain] | None:
    return [_chain(path, record, keep=False) for path in paths] if _still_holds(folder, record) else None


def _own_history(folder: Path, record: dict[str, Any]) -> History:
    return _history(folder) if _still_holds(folder, record) else {}


def _history(folder: Path) -> History:
    widths: list[list[np.ndarray]] = []
    while (path := folder / layout.widths_file(len(widths))).exists():
        widths.append(read_history(path))
    # An appended run of Nii-C's may have had another number of parameters, or fewer chains.
    alike = [rows for rows in zip(*widths) if len({row.size for row in rows}) == 1]
    return {
        "ladder": read_history(folder / layout.LADDER),
        "swaps": read_history(folder / layout.SWAP_RATES),
        "widths": [np.array(rows) for rows in alike],
        "rounds": read_history(folder / layout.ROUNDS),
    }


def _extras(path: Path) -> Extras:
    if not path.exists():
        return {}
    with opened(path) as file:
        try:
            return dict(np.load(file, allow_pickle=False))
        except (zipfile.BadZipFile, EOFError) as error:
            raise ValueError(error) from error
