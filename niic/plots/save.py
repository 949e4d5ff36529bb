"""Write a result's figures to files."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from niic.errors import InputError, MachineError
from niic.storage import layout

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from niic.results.grid import GridResult
    from niic.results.result import Result


def save_all(result: "Result", folder: Path, format: str = "png") -> list[Path]:
    """Write every figure for which the run has the material, and return the paths."""
    figures: dict[str, Callable[[], Figure]] = {}
    if len(result.selection.kept) > 1:
        figures |= {
            "corner": result.plot_corner,
            "trace": result.plot_trace,
            "autocorrelation": result.plot_autocorrelation,
            "lag": result.plot_lag,
        }
        if "predict" in result.extras:
            figures["predict"] = result.plot_predict
    if result.source.history().get("ladder"):
        figures["tuning"] = result.plot_tuning
    if not figures:
        raise InputError("The run has saved nothing to plot yet. Let it run on.")
    return _save(figures, Path(folder), format)


def save_grid(result: "GridResult", folder: Path, format: str = "png") -> list[Path]:
    return _save({"joint": result.plot_joint, "marginals": result.plot_marginals}, Path(folder), format)


def _save(figures: dict[str, Callable[[], "Figure"]], folder: Path, format: str) -> list[Path]:
    if format not in layout.PICTURES:
        raise InputError(f"{format!r} is not a format for figures. Choose from {', '.join(layout.PICTURES)}.")
    from niic.plots import canvas

    paths = [folder / f"{name}.{format}" for name in figures]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path, draw in zip(paths, figures.values()):
            canvas.save(draw(), path)
    except OSError as error:
        raise MachineError(f"Cannot write figures in {folder}: {error.strerror}.") from error
    return paths
