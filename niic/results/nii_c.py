"""Work out from the files that Nii-C writes what niic would have put in run.json."""

import itertools
import re
from pathlib import Path
from typing import Any

import numpy as np

from niic.errors import InputError
from niic.state import Matrix, Vector
from niic.storage import reading
from niic.storage.reading import ACCEPTED, ITERATION, LOG_POSTERIOR, Chain, TextChain, opened

# Iteration 0 and no move accepted: the end of the random first row, with which every run begins.
_START = b"  0  0  "
_ENDINGS = 40_000_000  # bytes read in all from the ends of the chain files, to look for swaps


def read(
    folder: Path, history: dict[str, list[np.ndarray]]
) -> tuple[dict[str, Any], list[Chain], list[Path], dict[str, list[np.ndarray]]]:
    """Return the record, the β = 1 chains, the other chains' files and the history of the last run."""
    if not history["ladder"] or not history["widths"]:
        raise InputError(
            f"{folder} holds no results: it has neither niic's run.json nor Nii-C's Beta_Values_in_stack.dat "
            "and gaussian_prop.chain0, which tell the chains apart. Give the results_dir of a run."
        )
    betas, n_parm = history["ladder"][-1], history["widths"][-1].shape[1]
    paths = _chain_files(folder, betas.size, n_parm + 3)
    cold = [path for path, beta in zip(paths, betas) if beta == 1]
    if not cold:
        raise InputError(
            f"No chain in {folder} has β = 1, so none samples the posterior. Put 1 in Beta_Values."
        )
    runs = [_runs(path) for path in cold]
    chains: list[Chain] = [TextChain(path, n_parm + 3, begin) for path, (begin, _) in zip(cold, runs)]
    earlier = runs[0][1]
    last = int(chains[0].take(range(chains[0].size)[-1:])[:, ITERATION].max(initial=0))

    # The files do not give the length of a stack, but the ladder has a row for each.
    stack, remainder = divmod(sum(earlier) + last, len(history["ladder"]))
    calm = min(_unchanged(history["ladder"]), _unchanged(history["widths"]))
    untuned = calm >= len(history["ladder"])
    tuning_end = 0 if untuned else max(last - (calm - 1 if remainder else calm) * stack, 0)
    if earlier:
        own = max(round(last / max(stack, 1)), 1)
        history = {"ladder": history["ladder"][-own:], "widths": history["widths"][-own - 1 :], "swaps": []}

    notes = ["Nii-C wrote this folder, so parameters go by number. Its random first row is left out."]
    if earlier:
        notes.append(
            f"The chain files hold {len(earlier) + 1} runs, one after another. Only the last is used."
        )
    endings = [_ending(path, _ENDINGS // len(paths), n_parm + 3, tuning_end) for path in paths]
    record = {
        "algorithm": "classic",
        "status": None if remainder else "finished",
        "settings": {},
        "names": [f"para{i}" for i in range(n_parm)],
        "priors": [{"fixed": bool(width == 0)} for width in history["widths"][-1].max(axis=0)],
        "report": {
            "ladder": betas.tolist(),
            "acceptance": [_acceptance(rows) for rows in endings],
            "tuning_end": tuning_end,
            "reasons": _broken_ladder(betas, endings),
            "notes": notes,
        },
    }
    return record, chains, [path for path in paths if path not in cold], history


def last_run(paths: list[Path], columns: int) -> list[Chain]:
    return [TextChain(path, columns, _runs(path)[0], keep=False) for path in paths]


def _chain_files(folder: Path, count: int, columns: int) -> list[Path]:
    """Find {FoutPre}{k}{FoutSuf} for every chain k, whatever those two settings were."""
    for first in sorted(folder.iterdir()):
        for zero in re.finditer("0", first.name):
            before, after = first.name[: zero.start()], first.name[zero.end() :]
            paths = [folder / f"{before}{k}{after}" for k in range(count)]
            if all(path.is_file() for path in paths):
                with opened(first) as file:
                    rows = reading.read_ending(file, 0, 64 * columns)[0].splitlines()
                if rows and len(rows[-1].split()) == columns:
                    return paths
    raise InputError(
        f"{folder} lacks Nii-C's chain files: there should be {count}, numbered from 0, "
        f"with {columns} columns."
    )


def _runs(path: Path) -> tuple[int, list[int]]:
    """Return where the last run's draws begin, and the last iteration of each earlier run."""
    begin, earlier, offset = 0, [], 0
    with opened(path) as file:
        before = b""
        for block in reading.blocks(file):
            block += file.readline()
            found = block.find(_START)
            while found >= 0:
                # A killed run's torn row shares its line with the next run's first.
                line = block.rfind(b"\n", 0, found) + 1
                if previous := (before + block[:line])[-65536:].splitlines()[-1:]:
                    earlier.append(int(reading.parse(previous)[0, ITERATION]))
                begin = offset + (block.find(b"\n", found) + 1 or len(block))
                found = block.find(_START, found + 1)
            before, offset = block[-65536:], offset + len(block)
    return begin, earlier


def _unchanged(rows: list[np.ndarray]) -> int:
    """Count the rows at the end that equal the last."""
    return sum(1 for _ in itertools.takewhile(lambda row: np.array_equal(row, rows[-1]), reversed(rows)))


def _ending(path: Path, length: int, columns: int, tuning_end: int) -> Matrix:
    """Return the last rows of a chain, without those made during tuning if there are others."""
    with opened(path) as file:
        text, _ = reading.read_ending(file, 0, length)
        lines = text.rpartition(_START)[2].splitlines()
        rows = reading.parse(line for line in lines if line.strip()).reshape(-1, columns)
    tuned = rows[rows[:, ITERATION] > tuning_end]
    return tuned if len(tuned) > 1 else rows


def _acceptance(rows: Matrix) -> float | None:
    if len(rows) < 2:
        return None
    change = rows[-1] - rows[0]
    return float(change[ACCEPTED] / change[ITERATION])


def _broken_ladder(betas: Vector, endings: list[Matrix]) -> list[str]:
    """Look for a temperature that no swap crosses. A swap shows as the same point in two chains."""
    points = [{row.tobytes() for row in np.ascontiguousarray(rows[:, :LOG_POSTERIOR])} for rows in endings]
    steps = min(len(rows) for rows in endings)
    levels = sorted(set(betas.tolist()), reverse=True)
    for cooler, hotter in itertools.pairwise(levels):
        above = [seen for seen, beta in zip(points, betas) if beta >= cooler]
        below = [seen for seen, beta in zip(points, betas) if beta <= hotter]
        if all(one.isdisjoint(other) for one in above for other in below):
            return [
                f"The ladder is broken: in the last {steps:,} steps no point passed between β = {hotter:.3g} "
                f"and β = {cooler:.3g}, so the β = 1 chain may have missed modes. Add values between the two "
                "to Beta_Values, and check that N_swap is not 0 and that both chains accept moves."
            ]
    return []
