"""The object that users hold."""

import copy
import os
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from niic.errors import InputError
from niic.results import export, figures, report, saved_run, table
from niic.results.modes import heaviest_first
from niic.results.part import given, part
from niic.results.posterior import Posterior
from niic.results.saved_run import Extras, History
from niic.results.summary import Judgement, judge, summarise
from niic.state import Matrix, Vector

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Result(Posterior):
    """The draws of a run, with their summary, figures and export."""

    @classmethod
    def from_folder(cls, path: str | os.PathLike[str], burn: int | None = None) -> Result:
        """Open a folder written by niic or Nii-C. `burn` replaces the search for a burn-in."""
        return cls(saved_run.from_folder(Path(path).absolute()), burn, Path(path))

    @classmethod
    def from_memory(
        cls, record: dict[str, Any], chains: dict[int, Matrix], history: History, extras: Extras | None = None
    ) -> Result:
        return cls(saved_run.from_memory(record, chains, history, extras or {}))

    def discard(self, burn: int) -> Result:
        """Return the same run without the first `burn` saved draws of each chain."""
        other = Result(self.run, burn, self.folder)
        other.extras = self.extras
        return other

    def mode(self, k: int) -> Result:
        """Return the draws in mode `k` of the summary. The modes are counted from 0, the heaviest."""
        labels = heaviest_first(self.modes.label(self.points(self.studied))) if self.selection.kept else []
        count = len(labels)
        if not isinstance(k, int | np.integer) or not 0 <= k < count:
            have = f"The summary has {count}, counted from 0" if count else "The run has saved no draws"
            raise InputError(f"There is no mode {k!r}. {have}.")
        return Result(part(self, self.modes.label(self.samples) == labels[k], f"mode {k}", self.reasons))

    def given(self, n: int) -> Result:
        """Return the draws with `n` blocks in use, and the evidence of the model with just so many."""
        if self.run.count is None:
            raise InputError(
                "This run has no count of blocks. Name one with count=, or COUNT in the model file."
            )
        if not isinstance(n, int | np.integer):
            raise InputError(f"given takes a whole number of blocks, not {n!r}.")
        return Result(given(self, int(n), self.reasons))

    def __getitem__(self, name: str) -> Vector:
        if name in self.names:
            return self.samples[:, self.names.index(name)]
        if name in self.run.vectors:
            return self.samples[:, self.run.vectors[name]]
        if name in self.derived:
            return self.derived[name]
        raise KeyError(f"There is no {name!r}; the names are {', '.join([*self.names, *self.derived])}.")

    @property
    def converged(self) -> bool:
        return not self.reasons

    @property
    def provisional(self) -> bool:
        """Whether the draws and ln Z are only the best so far, from before the final sampling."""
        return bool(self.run.report.get("provisional"))

    @property
    def reasons(self) -> list[str]:
        """Why the run is not converged, and what to do."""
        return list(self._judgement.reasons)

    def summary(self) -> dict[str, Any]:
        """Return what `niic summary --json` prints. `print(result)` gives the same as a table."""
        return copy.deepcopy(self._summary)

    def __str__(self) -> str:
        return report.full(self._summary, self._search)

    def __repr__(self) -> str:
        return report.short(summarise(self, self._judgement, self.selection.subset, tau=False), self._search)

    def _repr_html_(self) -> str:
        return table.html(self.run, self._summary, self._search)

    def plot_corner(
        self,
        names: Sequence[str] | None = None,
        labels: Mapping[str, str] | Sequence[str] | None = None,
        truths: Mapping[str, float] | Sequence[float] | None = None,
        **options: Any,
    ) -> Figure:
        """Draw histograms and 2-D densities, with each median and 68% interval.

        `labels`, which may hold mathtext, and `truths` go by name, or in the order of the names.
        `options` are keywords of `corner.corner`.
        """
        return figures.corner({"": self}, names, labels, truths, options)

    def plot_trace(self, names: Sequence[str] | None = None) -> Figure:
        """Draw the β = 1 chains against the iteration, with the discarded part shaded."""
        return figures.trace(self, names)

    def plot_autocorrelation(self, names: Sequence[str] | None = None) -> Figure:
        return figures.autocorrelations(self, names)

    def plot_lag(self, names: Sequence[str] | None = None, lag: int = 1) -> Figure:
        """Draw each draw against the one `lag` saved draws later."""
        return figures.lags(self, names, lag)

    def plot_tuning(self) -> Figure:
        """Draw how the run went: the search and ln Z by round, or the ladder and the proposal widths."""
        return figures.tuning(self)

    def plot_predict(
        self,
        period: str | float | None = None,
        epoch: str | float | None = None,
        errors: Any = None,
        xlabel: str | None = None,
        ylabel: str | None = None,
    ) -> Figure:
        """Draw the credible band of the model's `predict` over the data, and the residuals.

        `period` folds the figure, with phase 0 at `epoch`. Each is a number, or a name, which stands for its
        value at the best draw. `errors` are numbers, a name, or True or False for the data's third column.
        """
        return figures.predictions(self, period, epoch, errors, (xlabel, ylabel))

    def plot_counts(self) -> Figure:
        """Draw the probability of each number of blocks, and where the blocks in use lie."""
        return figures.counts(self)

    def figures(self) -> dict[str, Callable[[], Figure]]:
        """Return, by file name, the method for each figure for which the run has the material."""
        drawn = len(self.selection.kept) > 1
        possible = dict.fromkeys(["corner", "trace", "autocorrelation", "lag"], drawn)
        possible |= {
            "predict": drawn and "predict" in self.extras,
            "counts": drawn and self.run.count is not None,
            "tuning": any(self.run.history().values()),
        }
        return {name: getattr(self, f"plot_{name}") for name in possible if possible[name]}

    def to_arviz(self) -> Any:
        """Return the draws as ArviZ's data structure. Needs the extra `arviz`."""
        return export.to_arviz(self, self._summary)

    def export(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write the draws to a .nc, .csv or .npz file, or the table for a paper to a .tex or .md file."""
        export.write(self, self._summary, Path(path), overwrite)

    @property
    def _search(self) -> str:
        return (self.run.report.get("search") or {}).get("sentence") or ""

    @cached_property
    def _judgement(self) -> Judgement:
        return judge(self)

    @cached_property
    def _summary(self) -> dict[str, Any]:
        return summarise(self, self._judgement, self.studied, tau=True)
