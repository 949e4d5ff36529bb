"""The object that users hold."""

import copy
import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from niic.errors import InputError
from niic.results import extras as stored
from niic.results import report
from niic.results import selection as rows
from niic.results import source as sources
from niic.results.selection import Draws, Selection
from niic.results.source import Extras, History, Source
from niic.results.summary import summarise
from niic.state import Matrix, Vector
from niic.stats.labels import sort_blocks
from niic.storage.reading import LOG_POSTERIOR

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Result:
    """The draws of a run, and what follows from them. Nothing is read until it is asked for."""

    def __init__(self, source: Source, burn: int | None = None, folder: Path | None = None) -> None:
        if burn is not None and (not isinstance(burn, int | np.integer) or burn < 0):
            raise InputError(f"burn = {burn!r} is not a number of draws. Give a whole number, 0 or more.")
        self.source, self.burn, self.folder = source, burn, folder
        self.extras = source.extras

    @classmethod
    def from_folder(cls, path: str | os.PathLike[str], burn: int | None = None) -> "Result":
        """Open a folder written by niic or Nii-C. `burn` replaces the search for a burn-in."""
        return cls(sources.from_folder(Path(path).absolute()), burn, Path(path))

    @classmethod
    def from_memory(
        cls, record: dict[str, Any], chains: dict[int, Matrix], history: History, extras: Extras | None = None
    ) -> "Result":
        return cls(sources.from_memory(record, chains, history, extras or {}))

    def discard(self, burn: int) -> "Result":
        """Return the same run without the first `burn` saved draws of each chain."""
        other = Result(self.source, burn, self.folder)
        other.extras = self.extras
        return other

    @property
    def names(self) -> list[str]:
        return self.source.names

    @property
    def status(self) -> str | None:
        """One of "running", "stopped", "failed" and "finished"; None where Nii-C's files do not tell."""
        return self.source.record["status"]  # type: ignore[no-any-return]

    @cached_property
    def samples(self) -> Matrix:
        """Every β = 1 draw after tuning and burn-in, shape (draws, parameters), chain after chain."""
        return self.draws.thetas.reshape(self.draws.count, len(self.names)).copy()

    @cached_property
    def sorted_samples(self) -> Matrix:
        """`samples` with the exchangeable blocks sorted, as in summaries and plots."""
        return sort_blocks(self.samples, self.source.blocks)

    @property
    def log_posterior(self) -> Vector:
        """ln prior + ln L at each row of `samples`."""
        return self.draws.rows[:, :, LOG_POSTERIOR].flatten()

    @property
    def derived(self) -> dict[str, Vector]:
        """The derived quantities at each row of `sorted_samples`; at a subset if a `classic` run is long."""
        found = stored.derived(self.extras, self.selection.kept)
        return {name: series.flatten() for name, series in found.items()}

    def __getitem__(self, name: str) -> Vector:
        if name in self.names:
            return self.samples[:, self.names.index(name)]
        if name in self.derived:
            return self.derived[name]
        raise KeyError(f"There is no {name!r}; the names are {', '.join([*self.names, *self.derived])}.")

    @property
    def converged(self) -> bool:
        return bool(self._summary["converged"])

    @property
    def reasons(self) -> list[str]:
        """Why the run is not converged, and what to do."""
        return list(self._summary["reasons"])

    @property
    def log_evidence(self) -> float | None:
        return (self.source.report.get("log_evidence") or {}).get("value")

    @property
    def log_evidence_error(self) -> float | None:
        return (self.source.report.get("log_evidence") or {}).get("error")

    def summary(self) -> dict[str, Any]:
        """Return what `niic summary --json` prints. `print(result)` gives the same as a table."""
        return copy.deepcopy(self._summary)

    def __str__(self) -> str:
        return report.full(self)

    def __repr__(self) -> str:
        return report.short(self)

    def plot_corner(
        self,
        names: Sequence[str] | None = None,
        labels: Mapping[str, str] | Sequence[str] | None = None,
        truths: Mapping[str, float] | Sequence[float] | None = None,
        **options: Any,
    ) -> "Figure":
        """Draw histograms and 2-D densities, with the means marked.

        `labels`, which may hold mathtext, and `truths` go by name, or in the order of the names.
        `options`, such as `bins`, `levels` and `color`, go to corner.hist2d.
        """
        from niic.plots import posterior

        def by_name(values: Any) -> dict[str, Any]:
            if isinstance(values, Mapping):
                return dict(values)
            return {} if values is None else dict(zip(names or self.names, values))

        return posterior.corner_plot(self, names, by_name(labels), by_name(truths), options)

    def plot_trace(self, names: Sequence[str] | None = None) -> "Figure":
        """Draw the β = 1 chains against the iteration, with the discarded part shaded."""
        from niic.plots import chains

        return chains.trace(self, names)

    def plot_autocorrelation(self, names: Sequence[str] | None = None) -> "Figure":
        from niic.plots import chains

        return chains.autocorrelations(self, names)

    def plot_lag(self, names: Sequence[str] | None = None, lag: int = 1) -> "Figure":
        """Draw each draw against the one `lag` saved draws later."""
        from niic.plots import chains

        return chains.lags(self, names, lag)

    def plot_tuning(self) -> "Figure":
        """Draw the ladder, the swap rates and the proposal widths over the run."""
        from niic.plots import tuning

        return tuning.history(self)

    def plot_predict(self) -> "Figure":
        """Draw the model's `predict` at posterior draws, over the data."""
        from niic.plots import posterior

        return posterior.predictions(self)

    def to_arviz(self) -> Any:
        """Return the draws as ArviZ's data structure. Needs the extra `arviz`."""
        from niic.results import export

        return export.to_arviz(self)

    def export(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write the draws to a .nc, .csv or .npz file."""
        from niic.results import export

        export.write(self, path, overwrite)

    @cached_property
    def selection(self) -> Selection:
        return rows.select(self.source, self.burn)

    @cached_property
    def draws(self) -> Draws:
        """All the kept rows."""
        return self.read(self.selection.kept)

    @cached_property
    def studied(self) -> Draws:
        """The kept rows, evenly thinned if they are too many for a summary."""
        return self.read(rows.study(self.source, self.selection.kept))

    def read(self, index: range) -> Draws:
        """Return these rows of each chain, from memory if they have been read before."""
        for known in (self.selection.glance, vars(self).get("studied"), vars(self).get("draws")):
            if known and all(row in known.index for row in (*index[:2], *index[-1:])):
                first, step = (
                    (index.start - known.index.start) // known.index.step,
                    index.step // known.index.step,
                )
                return Draws(index, known.rows[:, first :: step or 1][:, : len(index)])
        return rows.take(self.source, index)

    @cached_property
    def _summary(self) -> dict[str, Any]:
        return summarise(self.source, self.selection, self.studied, self.extras, tau=True)
