"""The draws in other programs' formats, and the table for a paper."""

import csv
import json
from pathlib import Path
from typing import Any

import numpy as np

from niic.errors import InputError, MachineError, option
from niic.results import table
from niic.results.posterior import Posterior
from niic.results.summary import Summary
from niic.state import Matrix
from niic.storage import files
from niic.storage.reading import ITERATION, LOG_POSTERIOR
from niic.version import __version__

_CSV_ROWS = 20_000  # formatted at a time


def write(result: Posterior, summary: Summary, path: Path, overwrite: bool) -> None:
    """Write every draw to `path`, whole or not at all, in the format that its suffix names."""
    writer = _WRITERS.get(path.suffix.lower())
    if writer is None:
        raise InputError(
            f"{path} does not name a format. End it with .nc (for ArviZ), .csv or .npz for the draws, "
            "or with .tex or .md for a table."
        )
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Choose another name, or replace it with {option('overwrite')}.")
    _require_draws(result)
    draft = files.draft(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            writer(result, summary, draft)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise MachineError(f"Cannot write {path}: {error.strerror or error}.") from error


def to_arviz(result: Posterior, summary: Summary) -> Any:
    _require_draws(result)
    try:
        import arviz
    except ImportError as error:
        raise InputError("This needs ArviZ. Install it with: pip install 'niic[arviz]'") from error
    # ArviZ keeps two names for its own axes, and netCDF has no room for a slash.
    quantities = _quantities(result, reserved=["chain", "draw"], vectors=True)
    posterior = {name.replace("/", "∕"): values for name, values in quantities.items()}
    rows = result.draws.rows
    stats = {"lp": rows[:, :, LOG_POSTERIOR], "iteration": rows[:, :, ITERATION].astype(np.int64)}
    if (log_likelihood := result.log_likelihood_at(result.draws)) is not None:
        stats["total_log_likelihood"] = log_likelihood  # ArviZ keeps the short name for the pointwise one
    groups: Any = {"posterior": posterior, "sample_stats": stats}
    stored = result.extras
    if "pointwise" in stored and (kept := result.is_kept(stored["pointwise_rows"])).any():
        picks = stored["pointwise_rows"][kept] - result.selection.kept.start  # every group has the same draws
        groups = {
            key: {name: each[:, picks] for name, each in group.items()} for key, group in groups.items()
        }
        groups["log_likelihood"] = {"y": stored["pointwise"][:, kept]}
    if "observed_names" in stored:
        names = [name.replace("/", "∕") for name in stored["observed_names"].tolist()]
        groups["observed_data"] = {name: stored[f"observed{k}"] for k, name in enumerate(names)}
    data = arviz.from_dict(groups)
    about = {
        "inference_library": "niic",
        "inference_library_version": __version__,
        "converged": int(summary["converged"]),
        "provisional": int(summary["provisional"]),
        "log_evidence": result.log_evidence,
        "log_evidence_error": result.log_evidence_error,
    }
    data.posterior.attrs.update({key: value for key, value in about.items() if value is not None})
    return data


def _require_draws(result: Posterior) -> None:
    if not result.selection.kept:
        raise InputError("The run has saved no draws yet, so there is nothing to export. Let it run on.")


def _quantities(result: Posterior, reserved: list[str], vectors: bool = False) -> dict[str, Matrix]:
    """Return the parameters, and the derived quantities if every draw has them, each (chains, n).

    With `vectors`, the values under one name are joined along a third axis, and whole numbers are integers.
    """
    thetas = result.samples.reshape(result.draws.thetas.shape)
    found: dict[str, Any] = {}
    for i, (name, prior) in enumerate(zip(result.names, result.run.record["priors"])):
        name = prior.get("vector", name) if vectors else name
        if name not in found:
            values = thetas[:, :, result.run.vectors.get(name, i)]
            found[name] = values.astype(np.int64) if vectors and prior.get("whole") else values
    derived = result.derived_series()
    found |= {name: values for name, values in derived.items() if values.shape == thetas.shape[:2]}
    taken = {*found, *reserved}

    def unused(name: str) -> str:
        return unused(f"{name}_") if name in taken else name

    return {unused(name) if name in reserved else name: values for name, values in found.items()}


def _netcdf(result: Posterior, summary: Summary, path: Path) -> None:
    # HDF5 crashes if a write fails, as on a full disk, so it is given only memory to write to.
    path.write_bytes(to_arviz(result, summary).to_netcdf(engine="h5netcdf"))


def _npz(result: Posterior, summary: Summary, path: Path) -> None:
    chains, n, _ = result.draws.rows.shape
    derived, log_likelihood = result.derived, result.log_likelihood
    if_known: Any = {} if log_likelihood is None else {"log_likelihood": log_likelihood}
    with path.open("wb") as file:
        np.savez(
            file,
            names=np.array(result.names, dtype=str),
            samples=result.samples,
            unsorted_samples=result.unsorted_samples,
            log_posterior=result.log_posterior,
            chain=np.repeat(np.arange(chains), n),
            iteration=result.draws.rows[:, :, ITERATION].ravel().astype(np.int64),
            derived_names=np.array(list(derived), dtype=str),
            derived=np.array(list(derived.values())).T,
            summary=json.dumps(summary),
            **if_known,
        )


def _csv(result: Posterior, summary: Summary, path: Path) -> None:
    own = ["log_posterior", "chain", "iteration"]
    quantities = _quantities(result, reserved=own)
    # A spreadsheet would run a heading that starts like a formula.
    header = [
        f"'{name}" if name.startswith(("=", "+", "-", "@", "\t", "\r")) else name for name in quantities
    ]
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerow(header + own)
        for k, rows in enumerate(result.draws.rows):
            columns = [
                *(values[k] for values in quantities.values()),
                rows[:, LOG_POSTERIOR],
                rows[:, ITERATION],
            ]
            line = "%r," * (len(columns) - 1) + f"{k},%d\n"
            for first in range(0, len(rows), _CSV_ROWS):
                block = np.column_stack([column[first : first + _CSV_ROWS] for column in columns])
                file.write(line * len(block) % tuple(block.ravel().tolist()))


def _latex(result: Posterior, summary: Summary, path: Path) -> None:
    path.write_text(table.latex(result.run, summary), encoding="utf-8")


def _markdown(result: Posterior, summary: Summary, path: Path) -> None:
    path.write_text(table.markdown(result.run, summary), encoding="utf-8")


_WRITERS = {".nc": _netcdf, ".csv": _csv, ".npz": _npz, ".tex": _latex, ".md": _markdown}
