"""Files of draws that are replaced whole, all at once as far as any reader can tell.

The new files are first written beside the old ones, under names that hold a digest of their content. Then
run.json is replaced by one that gives that digest, and only then do the files take their own names. A reader
looks under the digest first, so whenever a run is killed, the draws are the old ones or the new ones.
"""

import contextlib
import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from niic.errors import InputError
from niic.state import Matrix
from niic.storage import files, layout, printf
from niic.storage.chains import NPY_HEADER, npy_header
from niic.storage.sinks import Edited, draw_files

DIGEST = "draws_digest"  # its key in run.json
INHERITED = "inherited_draws"  # the key, for as long as the files hold the draws of a run of format 1
STILL_INHERITED = (
    "The draws and ln Z are still those of the earlier version of niic that began this run. Resume it, with "
    "a larger budget if it has reached one, until new ones replace them."
)


def waiting(path: Path, record: dict[str, Any]) -> Path:
    """Return where the file of this record is, if it is not yet at `path`."""
    return path.with_name(layout.WAITING.replace("*", f"{path.name}.{record.get(DIGEST)}"))


def opened[T](path: Path, record: dict[str, Any], read: Callable[[Path], T]) -> T:
    """Return what `read` makes of this record's file, wherever that is."""
    early = waiting(path, record)
    if early.exists():
        with contextlib.suppress(InputError, OSError):
            found = read(early)
            if early.exists():  # or it took its own name meanwhile
                return found
    return read(path)


def inherit(record: dict[str, Any]) -> dict[str, Any]:
    """Return the entry by which a run keeps the draws of this record of format 1, and their ln Z."""
    return {INHERITED: {"log_evidence": record["report"]["log_evidence"], "status": record["status"]}}


class Editions:
    def __init__(self, folder: Path, record: dict[str, Any], tuner: Edited) -> None:
        self._folder, self._record, self._tuner, self._names = folder, record, tuner, draw_files(record)
        self._edition = 0  # the last that this process wrote. Until there is one, the files are left alone
        known = record.get("lengths", {})
        self._lengths = {name: known[name] for name in self._names.values() if name in known}
        self._unpublished: list[Path] = []

    @property
    def behind(self) -> bool:
        # Draws that had converged are better than any that have not.
        kept = self._record.get(INHERITED, {}).get("status") == "finished" != self._record["status"]
        return self._tuner.edition != self._edition and not kept

    def prepare(self) -> dict[str, int]:
        """Write any new draws beside the files, enter their digest in the record, and return the lengths."""
        if not self.behind:
            if inherited := self._record.get(INHERITED):
                theirs = {"log_evidence": inherited["log_evidence"], "provisional": False, "search": None}
                self._record["report"] |= theirs | {"reasons": [STILL_INHERITED]}
            return self._lengths
        as_text = self._record["settings"]["chain_format"] == "text"
        contents = {
            self._names[key]: _encoded(np.ascontiguousarray(rows), as_text and key >= 0)
            for key, rows in sorted(self._tuner.draws().items())
        }
        digest = hashlib.sha256()
        for content in contents.values():
            digest.update(content)
        entry = {DIGEST: digest.hexdigest()[:16]}
        for name, content in contents.items():
            files.replace(waiting(self._folder / name, entry), content, via=files.draft(self._folder / name))
        files.sync_names(self._folder)
        self._record |= entry
        self._record.pop(INHERITED, None)
        self._edition, self._unpublished = self._tuner.edition, [self._folder / name for name in contents]
        self._lengths = {name: len(content) for name, content in contents.items()}
        return self._lengths

    def publish(self) -> None:
        """Give the files their own names, once run.json is theirs."""
        if self._unpublished:
            files.sync_names(self._folder)
            with files.writing(self._folder):
                while self._unpublished:
                    os.replace(waiting(self._unpublished[-1], self._record), self._unpublished[-1])
                    self._unpublished.pop()
                for left_by_a_kill in self._folder.glob(layout.WAITING):
                    left_by_a_kill.unlink()


def _encoded(rows: Matrix, as_text: bool) -> bytes:
    if as_text:
        return b"".join(bytes(chunk) for chunk in printf.chunks(rows))
    return npy_header(NPY_HEADER + rows.nbytes, rows.shape[1]) + rows.tobytes()
