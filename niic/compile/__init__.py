"""From Python functions to machine code. Nothing else imports numba or llvmlite."""
