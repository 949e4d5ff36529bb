"""Taking possession of a results folder without harming what is in it."""

import contextlib
import json
import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from niic.errors import InputError
from niic.storage import files, layout
from niic.storage.lock import Lock

ALWAYS = [layout.CHECKPOINT, layout.PREVIOUS_CHECKPOINT, layout.EXTRAS, layout.RECORD]
SIGNS_OF_A_RUN = [*ALWAYS, layout.STARTS, layout.SEEDS, layout.LADDER]


class ResultsDir:
    """A results folder. Entering it changes nothing there; `claim` does."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.lock: Lock | None = None

    def check_writable(self) -> None:
        nearest = self.nearest()
        if not nearest.is_dir():
            raise InputError(f"results_dir cannot be {self.path}: {nearest} is a file. Choose another name.")
        if not os.access(nearest, os.W_OK | os.X_OK):
            raise InputError(f"results_dir cannot be {self.path}: {nearest} is not writable. Choose another.")

    def __enter__(self) -> "ResultsDir":
        self.check_writable()
        if (self.path / layout.LOCK).exists():
            with files.writing(self.path):
                self.lock = Lock(self.path)
        return self

    def __exit__(self, *_: object) -> None:
        if self.lock:
            self.lock.release()

    def nearest(self) -> Path:
        """Return the folder or, until it is made, its nearest ancestor."""
        path = self.path.absolute()
        return next(place for place in (path, *path.parents) if os.path.lexists(place))

    def holds_results(self) -> bool:
        return not self._unborn() and bool(self._present(SIGNS_OF_A_RUN))

    def refuse_results(self, names: Iterable[str] = ()) -> None:
        """Refuse if there are results here, or other files under these names."""
        worthless = {*ALWAYS, *self._listed(layout.STARTING)} if self._unborn() else set()
        found = self._present(name for name in [*names, *SIGNS_OF_A_RUN] if name not in worthless)
        if found:
            go_on = "--resume to go on with that run, " * bool(self._present(ALWAYS[:2]))
            raise InputError(
                f"{self.path} already holds results ({found[0]}). "
                f"Use {go_on}--overwrite to replace them, or another results_dir."
            )

    def replaced(self, names: Iterable[str]) -> list[str]:
        """Return what is here of an earlier run, or stands where the files `names` will."""
        earlier = [*self._listed(layout.RECORD), *self._listed(layout.STARTING)]
        figures = [f"{layout.PLOTS}/{stem}.{kind}" for stem in layout.FIGURES for kind in layout.PICTURES]
        drafts = [files.draft(Path(name)).name for name in ALWAYS]
        earlier += figures * bool(earlier)
        return self._present(dict.fromkeys([*ALWAYS[:2], *names, *earlier, *drafts, *SIGNS_OF_A_RUN]))

    def claim(self) -> None:
        with files.writing(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            self.lock = self.lock or Lock(self.path)

    def clear(self, old: list[str], new: list[str], copies: dict[str, Path]) -> None:
        """Remove the files `old` and copy in the inputs. Until `settle`, there is nothing to resume."""
        files.replace(self.path / layout.STARTING, json.dumps({"files": old + new}).encode())
        files.sync_names(self.path)
        with files.writing(self.path):
            for name in old:
                (self.path / name).unlink(missing_ok=True)
            with contextlib.suppress(OSError):
                (self.path / layout.PLOTS).rmdir()
            for name, source in copies.items():
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, self.path / name)

    def settle(self) -> None:
        with files.writing(self.path):
            (self.path / layout.STARTING).unlink()
        files.sync_names(self.path)

    def _unborn(self) -> bool:
        return (self.path / layout.STARTING).exists()

    def _present(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if os.path.lexists(self.path / name)]

    def _listed(self, name: str) -> list[str]:
        """Return the files that a record lists, keeping to those inside the folder whatever it says."""
        try:
            listed: Any = json.loads((self.path / name).read_bytes())["files"]
            root = self.path.resolve()
            return [each for each in listed if (root / each).resolve().is_relative_to(root)]
        except (OSError, ValueError, KeyError, TypeError):
            return []
