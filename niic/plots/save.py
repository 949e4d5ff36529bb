"""Write figures to files."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from niic.errors import InputError, MachineError
from niic.storage import layout

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def save_all(figures: dict[str, Callable[[], "Figure"]], folder: Path, format: str = "png") -> list[Path]:
    """Draw each figure, write it under its name, and return the paths."""
    if not figures:
        raise InputError("The run has saved nothing to plot yet. Let it run on.")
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
