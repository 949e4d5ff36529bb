"""Which files in a folder of figures are niic's own, as it wrote them, and so may be replaced or removed."""

import hashlib
import json
from pathlib import Path

from niic.storage import files, layout


def own_files(folder: Path) -> list[str]:
    """Return the names of the figures that are as niic wrote them, and last that of their list."""
    try:
        listed = dict(json.loads((folder / layout.FIGURE_LIST).read_bytes()))
    except OSError, ValueError, TypeError:
        return []
    present = (path for path in folder.iterdir() if path.name in listed and path.is_file())
    return [*(path.name for path in present if _digest(path) == listed[path.name]), layout.FIGURE_LIST]


def note_as_own(path: Path) -> None:
    listed = {name: _digest(path.parent / name) for name in [*own_files(path.parent)[:-1], path.name]}
    files.replace(path.parent / layout.FIGURE_LIST, json.dumps(listed, indent=1).encode())


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
