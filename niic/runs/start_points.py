"""From the places that the user knows, in any form that `Start` takes, to rows of theta."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from niic.errors import InputError
from niic.inputs import data
from niic.inputs.settings import Settings
from niic.priors.prior_set import Priors
from niic.results.result import Result
from niic.state import Matrix, Vector

MOST_POINTS = 1000  # each costs a call, and so many show every mode that holds 1% of an earlier result

Columns = dict[str, Vector]


def read(given: Any, settings: Settings, priors: Priors, say: Callable[[str], None]) -> Matrix:
    """Return thetas, shape (n, n_parm), with NaN for each value that the start lacks."""
    label = f"The start {given}" if isinstance(given, Path) else "The start"
    columns = _columns(given, settings, priors, label)
    free = [name for name, is_free in zip(priors.names, priors.free) if is_free]
    if columns.keys().isdisjoint(free):
        raise InputError(
            f"{label} names none of the model's free parameters. It has {_listed(list(columns))}, and the "
            f"model has {_listed(free)}. Give its values the model's names."
        )
    used = {name: columns[name] for name in priors.names if name in columns}
    counts = {len(values) for values in used.values()}
    if 0 in counts or len(counts - {1}) > 1:
        found = _listed([f"{len(values)} for {name}" for name, values in used.items()])
        raise InputError(f"{label} must have one value for each name or equally many, but has {found}.")
    thetas = np.full((max(counts), len(priors.names)), np.nan)
    for i, name in enumerate(priors.names):
        thetas[:, i] = used.get(name, np.nan)
    if missing := [name for name in free if name not in used]:
        say(f"{label} has no value for {_listed(missing)}, which niic will look for.")
    if unknown := [name for name in columns if name not in used]:
        say(f"{label} also has {_listed(unknown)}, for which the model has no parameter.")
    thetas = _possible(thetas, priors, label, say)
    return thetas[np.linspace(0, len(thetas) - 1, min(len(thetas), MOST_POINTS)).astype(int)]


def _columns(given: Any, settings: Settings, priors: Priors, label: str) -> Columns:
    if isinstance(given, Path):
        if not given.exists():
            raise settings.refusal("start", f"names no folder or file: there is no {given}. Check the path.")
        if not given.is_dir():
            return _of_table(given, priors, label)
        given = Result.from_folder(given)
    if isinstance(given, Result):
        return _of_result(given, label)
    names = given.keys() if hasattr(given, "keys") else getattr(getattr(given, "dtype", None), "names", None)
    if names is None:
        points, size = _numbers(given, label), len(priors.names)
        if points.shape[-1:] != (size,) and not (size == 1 and points.ndim < 2):
            raise InputError(
                f"{label} has the shape {points.shape}, but a point has {size} values: "
                f"{_listed(priors.names)}. Give one row for each point, or a dictionary by name."
            )
        return dict(zip(priors.names, points.reshape(-1, size).T))
    columns: Columns = {}
    for name in names:
        parameter = priors.parameters.get(name)
        if parameter is None and name not in priors.names:
            columns[str(name)] = np.empty(0)
            continue
        values = _numbers(given[name], f"{label}'s {name}")
        if parameter is None or parameter.size is None:
            columns[name] = values.ravel()
        elif values.shape[-1:] == (parameter.size,):
            columns |= zip(priors.names[parameter.places], values.reshape(-1, parameter.size).T)
        else:
            raise InputError(
                f"{label}'s {name} has the shape {values.shape}, but {name} is a vector of {parameter.size}. "
                "Give so many values for each point."
            )
    return columns


def _of_result(result: Result, label: str) -> Columns:
    """Return the best point, which even a run without draws has, and then the draws."""
    best = (result.run.report.get("best") or {}).get("point")
    draws = result.selection.subset.thetas.reshape(-1, len(result.names))
    points = np.vstack([best, draws]) if best else draws
    if not len(points):
        raise InputError(f"{label} holds no draws. Let that run go on first, or give another start.")
    return dict(zip(result.names, points.T))


def _of_table(path: Path, priors: Priors, label: str) -> Columns:
    settings = Settings(data_file=path)
    header = data.header(settings)
    if not header:
        raise InputError(f"{label} has no header. Name its columns in a first row: {_listed(priors.names)}.")
    columns = dict.fromkeys(filter(None, header), np.empty(0))
    if known := tuple(name for name in priors.names if name in header):
        if len(known) < sum(name in known for name in header):
            raise InputError(f"{label} has two columns of one name. Remove or rename one of them.")
        picked = dataclasses.replace(settings, data_columns=tuple(map(header.index, known)))
        table = data.read(picked)
        if table.labelled:
            raise InputError(f"{label} has text in the column of a parameter. Give numbers there.")
        columns |= zip(known, table.values.T)
    return columns


def _numbers(values: Any, label: str) -> np.ndarray:
    try:
        return np.asarray(values, dtype=float)
    except TypeError, ValueError:
        raise InputError(f"{label} must be made of numbers, not {values!r:.80}.") from None


def _possible(thetas: Matrix, priors: Priors, label: str, say: Callable[[str], None]) -> Matrix:
    """Leave out the points beyond a bound of the prior, which may have changed since they were found."""
    bounded = priors.free & np.array([period is None for period in priors.periods])
    outside = np.isinf(thetas) | (bounded & ((thetas < priors.bounds[:, 0]) | (thetas > priors.bounds[:, 1])))
    kept = ~outside.any(axis=1)
    if not kept.all():
        row, i = np.argwhere(outside)[0]
        lower, upper = priors.bounds[i]
        example = f"{priors.names[i]} = {thetas[row, i]:.10g} is outside {lower:.10g} to {upper:.10g}"
        if not kept.any():
            raise InputError(f"{label} has no point inside the prior: {example}. Mend the one that is wrong.")
        say(f"{label} has {(~kept).sum():,} of its {kept.size:,} points outside the prior, where {example}.")
    return thetas[kept]


def _listed(names: list[str]) -> str:
    return ", ".join(names[:12]) + f" and {len(names) - 12:,} more" * (len(names) > 12) or "no names"
