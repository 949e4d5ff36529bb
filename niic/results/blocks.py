"""What the summary says of exchangeable blocks: how many are in use, and which signals they stand for."""

import math
import re
from typing import Any

import numpy as np

from niic.results import modes
from niic.results.posterior import Posterior
from niic.results.saved_run import SavedRun
from niic.results.selection import Draws
from niic.state import Matrix
from niic.stats import signals as grouping
from niic.stats.estimates import estimates
from niic.stats.labels import fullest_direction, unwrap
from niic.stats.modes import weight


def counts(posterior: Posterior, draws: Draws) -> list[dict[str, Any]] | None:
    """Take the algorithm's figures, or else the shares of the draws."""
    run = posterior.run
    if run.count is None or run.report.get("counts"):
        return run.report.get("counts")
    values = draws.thetas[:, :, run.count]
    shares = {int(n): weight(values == n) for n in np.unique(values)}
    return [
        {"count": n, "probability": share, "error": error, "log_evidence": None}
        for n, (share, error) in shares.items()
    ]


def member_names(run: SavedRun) -> list[str]:
    """Return what the names of each member have in common, such as P for P1 and P2, or else the first's."""
    names = [[run.names[i] for i in places] for places in zip(*run.blocks)]
    stems = [{re.sub(r"(?<=.)(\[\d+\]|[_ ]?\d+|[_ ][a-z])$", "", name) for name in each} for each in names]
    distinct = all(len(each) == 1 for each in stems) and len(set.union(*stems)) == len(stems)
    return [min(each) for each in stems] if distinct else [each[0] for each in names]


def key_member(run: SavedRun) -> int:
    """Return the member that tells the blocks apart: the one that `auto` chose, or the first that varies."""
    key = run.report.get("block_key")
    return (
        run.blocks[0].index(key) if key in run.blocks[0] else int(np.isin(run.blocks[0], run.free).argmax())
    )


def in_use(run: SavedRun, points: Matrix) -> Matrix:
    """Return the blocks of sorted points, shape (draws, blocks, members), with NaN for the unused ones."""
    values = points[:, np.array(run.blocks)]
    if run.count is not None:
        values[np.arange(len(run.blocks)) >= points[:, [run.count]]] = math.nan
    return values


def is_logarithmic(run: SavedRun) -> bool:
    prior = run.record["priors"][run.blocks[0][key_member(run)]]
    return bool(
        prior.get("kind") == "log-uniform" or 0 < 100 * (prior["lower"] or 0) <= (prior["upper"] or 0)
    )


def signals(posterior: Posterior, draws: Draws) -> list[dict[str, Any]] | None:
    run = posterior.run
    if not run.blocks:
        return None
    if not draws.count:
        return []
    values, key = in_use(run, posterior.points(draws)), key_member(run)
    prior, period = run.record["priors"][run.blocks[0][key]], run.periods[run.blocks[0][key]]
    keys, used = values[:, :, key].copy(), ~np.isnan(values[:, :, key])
    if not used.any():
        return []
    if period:
        keys[used] = unwrap(keys[used], period, fullest_direction(keys[used], period))
    ends = np.array(
        [
            np.nanmin(keys) if prior["lower"] is None else prior["lower"],
            np.nanmax(keys) if prior["upper"] is None else prior["upper"],
        ]
    )
    keys, ends = (np.log(keys), np.log(ends)) if is_logarithmic(run) else (keys, ends)
    found = []
    for present, blocks in grouping.groups(keys, float(np.ptp(ends))):
        members, (share, error) = values[present, blocks], weight(present.reshape(len(run.chains), -1))
        tables: list[dict[str, Any]] = [
            estimates(column, run.periods[i]) for column, i in zip(members.T, run.blocks[0])
        ]
        if peaks := modes.peaks_of(members[None, :, key], period):
            tables[key]["peaks"] = peaks
        found.append(
            {"probability": share, "error": error, "parameters": dict(zip(member_names(run), tables))}
        )
    return found
