"""Writing that survives a kill or a power cut."""

import contextlib
import errno
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from niic.errors import MachineError, option


@contextlib.contextmanager
def writing(path: Path | str) -> Iterator[None]:
    """Turn a failure of the disk into a message that names the file."""
    try:
        yield
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = "Make room" if full else "Mend that"
        cause = f"Cannot write {error.filename or path}: {error.strerror}."
        raise MachineError(f"{cause} {remedy}, then go on with {option('resume')}.") from None


def draft(path: Path) -> Path:
    """Return where a file is written until it is whole. No file of the user's has such a name."""
    return path.with_name(f".{path.name}.niic.tmp")


def replace(path: Path, content: bytes, keep_as: Path | None = None, via: Path | None = None) -> None:
    """Put `content` at `path` whole or not at all. What was there moves to `keep_as`, if that is given."""
    via = via or draft(path)
    with writing(path):
        try:
            with via.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        except OSError:
            via.unlink(missing_ok=True)
            raise
        if keep_as is not None and path.exists():
            os.replace(path, keep_as)
        os.replace(via, path)


def sync(paths: Iterable[Path]) -> None:
    """Wait until all that this host has written to these files is on the disk."""
    for path in paths:
        with writing(path), path.open("r+b", buffering=0) as file:
            os.fsync(file.fileno())


class Flusher:
    """Sends files to the disk while the run goes on, so that a checkpoint finds little left to wait for."""

    def __init__(self) -> None:
        self._thread: threading.Thread | None = None
        self._error: MachineError | None = None

    @property
    def busy(self) -> bool:
        return self._thread is not None and self._thread.is_alive()

    def start(self, paths: list[Path]) -> None:
        self._finish()
        self._thread = threading.Thread(target=self._try, args=[lambda: sync(paths)], daemon=True)
        self._thread.start()

    def attempt(self, syncing: Callable[[], None]) -> None:
        """Sync in this thread. The system reports a lost write only once, so one failure is final."""
        self._finish()
        self._try(syncing)
        self._finish()

    def _finish(self) -> None:
        if self._thread:
            self._thread.join()
        if self._error:
            raise self._error

    def _try(self, syncing: Callable[[], None]) -> None:
        try:
            syncing()
        except MachineError as error:
            self._error = error


def sync_names(folder: Path) -> None:
    """Make new, renamed and removed files last. Some file systems do not offer this."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
