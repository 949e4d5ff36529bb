"""Several runs at once."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from niic.errors import InputError
from niic.results import figures
from niic.results.result import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Run = Result | str | os.PathLike[str]
Runs = Iterable[Run] | Mapping[str, Run]


def named(runs: Runs, noun: str) -> list[tuple[str, Result]]:
    """Open the runs, and name each by its key, or else its folder, or else its number."""

    def opened(run: Run) -> Result:
        return run if isinstance(run, Result) else Result.from_folder(run)

    if isinstance(runs, Mapping):
        return [(str(name), opened(run)) for name, run in runs.items()]
    results = map(opened, [runs] if isinstance(runs, Result | str | os.PathLike) else runs)
    return [(str(result.folder or f"{noun} {k}"), result) for k, result in enumerate(results, 1)]


def plot_corner(
    results: Runs,
    names: Sequence[str] | None = None,
    labels: Mapping[str, str] | Sequence[str] | None = None,
    truths: Mapping[str, float] | Sequence[float] | None = None,
    **options: Any,
) -> Figure:
    """Lay the posteriors of several runs over each other, in the quantities that they share.

    Runs are results or their folders; the keys of a dictionary name them in the legend. The other arguments
    are those of `Result.plot_corner`, and `color` may be a list with one for each run.
    """
    pairs = named(results, "run")
    if not pairs:
        raise InputError("There is no run to plot. Give a list or a dictionary of results.")
    if len(dict(pairs)) < len(pairs):  # such as one folder with two burn-ins
        pairs = [(f"{name} ({k})", result) for k, (name, result) in enumerate(pairs, 1)]
    return figures.corner(dict(pairs), names, labels, truths, options)
