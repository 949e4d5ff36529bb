"""The exceptions that a user can meet. Each carries the command line's exit status."""

import os

GENERATED = "<niic>"  # the file name of code that niic writes
_OWN = (os.path.join(os.path.dirname(__file__), ""), GENERATED, "<frozen")

in_a_shell = False  # true while the `niic` program runs


class NiicError(Exception):
    """A failure whose message is complete, so no traceback through niic is shown."""

    exit_status = 1


class InputError(NiicError, ValueError):
    """A setting, a file or an argument is wrong. Nothing has been written."""

    exit_status = 2


class ModelError(NiicError, RuntimeError):
    """The user's model raised, or returned something that cannot be a log-likelihood."""


class MachineError(NiicError, RuntimeError):
    """The disk, the launcher or another part of the machine failed."""


def option(name: str) -> str:
    """Spell a switch as the user would type it: --overwrite in a shell, and overwrite=True in Python."""
    return f"--{name}" if in_a_shell else f"{name}=True"


def user_traceback(error: BaseException) -> str:
    """Format an exception without the frames of niic and of the import machinery."""
    import traceback

    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(_OWN)]
    return "".join(report.format()).rstrip()


def raised_by(name: str, error: BaseException, point: str | None = None) -> ModelError:
    verb = "called sys.exit" if isinstance(error, SystemExit) else f"raised {type(error).__name__}"
    where = f" at {point}" if point else ""
    message = f"{name} {verb}{where}.\n{user_traceback(error)}"
    if isinstance(error, ValueError) and "read-only" in str(error):
        message += "\nThe data is read-only, since every call shares it. Work on a copy."
    fault = ModelError(message)
    fault.__cause__ = error
    return fault
