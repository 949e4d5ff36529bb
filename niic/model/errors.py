"""What to tell the user when their code fails."""

from collections.abc import Sequence

from niic.errors import ModelError, raised_by
from niic.model.callbacks import NotANumber
from niic.state import Vector


def show_point(names: Sequence[str], theta: Vector) -> str:
    return ", ".join(f"{name} = {float(value)!r}" for name, value in zip(names, theta))


def raised(name: str, error: BaseException, point: str | None = None) -> ModelError:
    where = f" at {point}" if point else ""
    if isinstance(error, NotANumber):
        return ModelError(f"{name} returned {error}{where}. It must return {error.wanted}.")
    return raised_by(name, error, point)


def infinite(name: str, point: str) -> ModelError:
    return ModelError(
        f"{name} returned +inf at {point}, so the posterior cannot be normalised. Look for a division by "
        "zero or an overflow, or narrow the prior. For an impossible point, return -inf."
    )
