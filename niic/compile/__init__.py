"""From Python functions to machine code. Nothing else imports numba or llvmlite."""

import sys

from niic.errors import MachineError

if sys.platform == "win32":
    raise MachineError(
        "niic does not run on Windows itself. Install it in WSL, the Linux that comes with Windows: "
        "https://learn.microsoft.com/windows/wsl/install"
    )
