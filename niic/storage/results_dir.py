"""Taking possession of a results folder without harming what is in it."""

import contextlib
import json
import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from niic.errors import InputError, option
from niic.storage import checkpoint, figures, files, layout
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

    def __enter__(self) -> ResultsDir:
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

    def refuse_results(self) -> None:
        if self.holds_results():
            go_on = f"{option('resume')} to go on with that run, " * bool(self._present(ALWAYS[:2]))
            raise InputError(
                f"{self.path} already holds results ({self._present(SIGNS_OF_A_RUN)[0]}). "
                f"Use {go_on}{option('overwrite')} to replace them, or another results_dir."
            )

    def replaced(self, written: Iterable[str] = (), copies: Iterable[str] = ()) -> list[str]:
        """Return the files of an earlier run. Refuse if another stands where a new run would write."""
        earlier = self._own_files()
        if not earlier and self._present([layout.SEEDS]) and self._present([layout.STARTS, layout.LADDER]):
            earlier = [*written, layout.STARTS, layout.LADDER]  # Nii-C's results, which list no files
        for name in self._present([*ALWAYS, *written, *copies]):
            if name not in earlier or (self.path / name).is_dir():
                raise InputError(
                    f"The run would replace {self.path / name}, which is not a result of niic's. "
                    "Move it away, or set another results_dir."
                )
        drafts = [files.draft(Path(name)).name for name in [*ALWAYS, *earlier]]
        drafts += [path.name for path in self.path.glob(layout.WAITING)]
        plots = [f"{layout.PLOTS}/{name}" for name in figures.own_files(self.path / layout.PLOTS)]
        return self._present(dict.fromkeys([*earlier, *drafts, *plots]))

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

    def _own_files(self) -> list[str]:
        """Return the files that niic's own records list, keeping to those inside the folder."""
        records: list[Any] = []
        for name in (layout.STARTING, layout.RECORD):
            with contextlib.suppress(OSError, ValueError):
                record = json.loads((self.path / name).read_bytes())
                if name == layout.STARTING or (isinstance(record, dict) and "niic" in record):
                    records.append(record)
        for name in (layout.CHECKPOINT, layout.PREVIOUS_CHECKPOINT):
            with contextlib.suppress(OSError, checkpoint.Damaged):
                records = records or [checkpoint.read(self.path / name).record]
        root = self.path.resolve()
        listed = [name for record in records for name in record.get("files", ())]
        inside = [name for name in listed if (root / name).resolve().is_relative_to(root)]
        # The checkpoints go first, so that a kill while the rest is removed leaves nothing to resume.
        return [*ALWAYS, *inside] if records else []
