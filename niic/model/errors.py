"""What to tell the user when their code fails."""

import traceback
from collections.abc import Sequence
from pathlib import Path

from niic.errors import ModelError
from niic.model.callbacks import NotANumber
from niic.state import Vector

_HERE = str(Path(__file__).parent)


def show_point(names: Sequence[str], theta: Vector) -> str:
    return ", ".join(f"{name} = {float(value)!r}" for name, value in zip(names, theta))


def user_traceback(error: BaseException) -> str:
    """Format an exception without the frames of niic and of the import machinery."""
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith((_HERE, "<frozen"))]
    return "".join(report.format()).rstrip()


def raised(name: str, error: BaseException, point: str | None = None) -> ModelError:
    where = f" at {point}" if point else ""
    if isinstance(error, NotANumber):
        return ModelError(f"{name} returned {error}{where}. It must return one real number on every path.")
    verb = "called sys.exit" if isinstance(error, SystemExit) else f"raised {type(error).__name__}"
    message = f"{name} {verb}{where}.\n{user_traceback(error)}"
    if isinstance(error, ValueError) and "read-only" in str(error):
        message += "\nThe data is read-only, since every call shares it. Work on a copy."
    fault = ModelError(message)
    fault.__cause__ = error
    return fault


def infinite(name: str, point: str) -> ModelError:
    return ModelError(
        f"{name} returned +inf at {point}, so the posterior cannot be normalised. Look for a division by "
        "zero or an overflow, or narrow the prior. For an impossible point, return -inf."
    )
