"""Write figures to files."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from niic.errors import InputError, MachineError, option
from niic.storage import layout
from niic.storage.figures import note_as_own, own_files

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def save_all(
    figures: dict[str, Callable[[], Figure]], folder: Path, format: str = "png", overwrite: bool = False
) -> list[Path]:
    """Draw each figure, write it under its name, and return the paths."""
    if not figures:
        raise InputError("The run has saved nothing to plot yet. Let it run on.")
    if format not in layout.PICTURES:
        raise InputError(f"{format!r} is not a format for figures. Choose from {', '.join(layout.PICTURES)}.")
    from niic.plots import canvas

    paths = [folder / f"{name}.{format}" for name in figures]
    try:
        own = own_files(folder)
        if not overwrite and (
            others := [path for path in paths if os.path.lexists(path) and path.name not in own]
        ):
            raise InputError(
                f"{others[0]} exists, and is not a figure as niic wrote it, so nothing was drawn. "
                f"Move it away, or replace it with {option('overwrite')}."
            )
        folder.mkdir(parents=True, exist_ok=True)
        for path, draw in zip(paths, figures.values()):
            canvas.save(draw(), path)
            note_as_own(path)
    except OSError as error:
        raise MachineError(f"Cannot write figures in {folder}: {error.strerror}.") from error
    return paths
