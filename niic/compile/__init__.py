"""From Python functions to machine code. Nothing else imports numba or llvmlite."""

import sys

from niic.errors import MachineError

if sys.platform == "win32":
    raise MachineError(
        "niic does not run on Windows itself. Install it in WSL, the Linux that comes with Windows: "
        "https://learn.microsoft.com/windows/wsl/install"
    )

BUILDS = ("fast", "strict")  # of a user's function: with sums reordered, and rounded exactly as written
LANES = 16  # in `lanes.py`; they fill several registers, so that no operation waits for the one before


class Refusal(Exception):
    """A user's function cannot be compiled. The text goes on from "because"."""
