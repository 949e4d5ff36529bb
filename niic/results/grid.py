"""The posterior of a grid, as users hold it."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from niic.results import report
from niic.results.summary import UNKNOWN, constant, nan_note, plain
from niic.stats.grid import GridPosterior

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class GridResult(GridPosterior):
    def summary(self) -> dict[str, Any]:
        """Return what `niic grid --json` prints."""
        grid = self.grid
        parameters = {
            name: UNKNOWN | (self.describe(name) if i in grid.free else constant(value))
            for i, (name, value) in enumerate(self.best.items())
        }
        nans = [nan_note(grid.nan_calls, self.names, grid.nan_point)] if grid.nan_calls else []
        summary = {
            "algorithm": "grid",
            "converged": self.converged,
            "reasons": grid.reasons,
            "notes": grid.notes + nans,
            "points": grid.cells.points,
            "dimensions": len(grid.free),
            "refinements": grid.refinements,
            "likelihood_calls": grid.calls,
            "nan_calls": grid.nan_calls,
            "log_evidence": {"value": self.log_evidence, "error": self.log_evidence_error},
            "best": {"log_likelihood": grid.best_log_likelihood, "point": self.best},
            "parameters": parameters,
        }
        return dict(plain(summary))

    def __repr__(self) -> str:
        return report.grid(self.summary())

    def figures(self) -> dict[str, Callable[[], Figure]]:
        return {"joint": self.plot_joint, "marginals": self.plot_marginals}

    def plot_joint(self) -> Figure:
        """Draw the joint density of each pair of parameters, whole and zoomed."""
        from niic.plots import grid

        return grid.joint(self)

    def plot_marginals(self) -> Figure:
        """Draw each parameter's density and distribution function."""
        from niic.plots import grid

        return grid.marginals(self)
