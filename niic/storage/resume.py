"""Finding the checkpoint to go on from, and making sure that it is of the same run."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from niic.errors import InputError, option
from niic.inputs.settings import KEYS, SEARCHES, Settings
from niic.storage import checkpoint, layout
from niic.storage.checkpoint import Checkpoint, Damaged
from niic.storage.folder import tail_checksum

# These do not shape the draws. The hash of the data answers for how the table was read.
FREE = {"max_calls", "max_seconds", "checkpoint_seconds", "results_dir", "model_dir", "fout_len", "n_parm"}
FREE |= {"data_file", "data_columns", "ndim_data", "delimiter", "init_rand_seed"}
FREE |= {"on_error"}  # it matters only from the point at which the run would have stopped
FREE |= {"start"}  # the checkpoint holds its points
MAY_RISE = {"n_iter", "target_ess", "search"}
FOLLOW_N_ITER = {"n_iter_a_stack", "n_stoptune", "n_stoptuneladder", "i_save_begin"}  # by default


def latest(folder: Path) -> tuple[Checkpoint, str | None]:
    """Return the newest checkpoint that is whole and fits the files, and what is wrong with a newer one."""
    faults: list[str] = []
    for name in (layout.CHECKPOINT, layout.PREVIOUS_CHECKPOINT):
        try:
            found = checkpoint.read(folder / name)
            _check_files(folder, found, name)
        except Damaged as fault:
            faults.append(str(fault))
        else:
            return found, faults[0] if faults else None
    raise unusable(folder, faults)


def is_record(folder: Path, record: dict[str, Any]) -> bool:
    """Say whether run.json holds this record, so that no run has touched the folder since its checkpoint."""
    try:
        return bool(json.loads((folder / layout.RECORD).read_bytes()) == record)
    except OSError, ValueError:
        return False


def unusable(folder: Path, faults: list[str]) -> InputError:
    return InputError(
        f"Cannot resume {folder}: {', and '.join(faults)}. Nothing was touched. "
        f"Restore the folder from a copy, or start again with {option('overwrite')} or another results_dir."
    )


def _check_files(folder: Path, found: Checkpoint, name: str) -> None:
    if found.record["format"] > layout.FORMAT:
        raise InputError(f"{folder} was written by niic {found.record['niic']}. Upgrade niic to resume it.")
    for file, (length, checksum) in found.ends.items():
        path = folder / file
        if Path(file).name != file:
            raise Damaged(f"{name} names a file outside the folder")
        if length and (not path.is_file() or path.stat().st_size < length):
            raise Damaged(f"{file} is missing or shorter than {name} records")
        if tail_checksum(path, length) != checksum:
            raise Damaged(f"{file} has changed since {name} was written")


def with_old_defaults(settings: Settings, old: dict[str, Any]) -> Settings:
    """Keep the defaults that the run began with, which a larger N_iter or a newer niic might change."""
    chosen = {*settings.given, *(set(old["given"]) - FOLLOW_N_ITER), *FREE, *MAY_RISE, "algorithm"}
    kept = {name: value for name, value in old["settings"].items() if name in KEYS.keys() - chosen}
    kept |= {name: tuple(value) for name, value in kept.items() if isinstance(value, list)}
    return dataclasses.replace(settings, **kept)


def check_same_run(folder: Path, old: dict[str, Any], new: dict[str, Any], settings: Settings) -> None:
    """Refuse, naming each difference, unless the record `new` continues the record `old`."""
    changes = [*_changed_inputs(old, new), *_changed_settings(old["settings"], settings)]
    if new["seed"] != old["seed"]:
        changes.append(f"init_rand_seed was {old['seed']} and is now {new['seed']}")
    if changes:
        refuse(folder, changes)


def refuse(folder: Path, changes: list[str]) -> None:
    raise InputError(
        f"Cannot resume {folder}: {'; '.join(changes)}. Nothing was touched. Put that back as it was "
        f"(run.json and inputs/ show how), or start again with {option('overwrite')} or another results_dir."
    )


def _changed_inputs(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    parts = [part for part in ("data", "model", "prior") if old["hashes"][part] != new["hashes"][part]]
    unlike = [before["name"] for before, now in zip(old["priors"], new["priors"]) if before != now]
    named = {"prior": f"prior of {', '.join(unlike)}"} if unlike else {}
    counted = ["COUNT has changed"] * (old.get("count") != new["count"])
    return counted + [f"the {named.get(part, part)} has changed" for part in parts]


def _changed_settings(old: dict[str, Any], settings: Settings) -> list[str]:
    if old["algorithm"] != settings.algorithm:
        return [f"Algorithm was {old['algorithm']} and is now {settings.algorithm}"]
    changes = []
    for name, now in settings.to_json().items():
        before = old.get(name, now)
        if before != now and settings.reads(name) and name not in FREE and not _rises(name, before, now):
            rule = ", but may only rise" * (name in MAY_RISE)
            changes.append(f"{KEYS[name]['spelling']} was {before} and is now {now}{rule}")
    return changes


def _rises(name: str, before: Any, now: Any) -> bool:
    if name == "search":
        return SEARCHES.index(now) > SEARCHES.index(before)
    return name in MAY_RISE and now > before
