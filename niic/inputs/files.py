"""Opening the user's text files."""

import stat
from pathlib import Path
from typing import TextIO

from niic.errors import InputError

# A stray byte of another encoding does no harm in a comment, so it is refused only where it matters.
NOT_UTF8 = "with a letter that is not in the encoding UTF-8. Save the file as UTF-8."


def open_text(path: Path, limit: int) -> TextIO:
    """Open a text file of at most `limit` bytes, or say why not."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a pipe or a device"
            raise InputError(f"{path} is {kind}. Give the path of a text file.")
        if status.st_size > limit:
            raise InputError(f"{path} holds {status.st_size:,} bytes; the limit for this file is {limit:,}.")
        file = path.open(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    head = file.read(4096)
    if (fits := head.startswith("SIMPLE  =")) or "\0" in head:
        file.close()
        kind = "is a FITS file" if fits else "holds NUL bytes, as a binary file or text in UTF-16 does"
        raise InputError(f"{path} {kind}. Save it as UTF-8 text.")
    file.seek(0)
    return file
