"""The measurements among the user's data, for figures and for ArviZ."""

from typing import Any

import numpy as np

from niic.state import Matrix

MOST_COLUMNS = 10  # of a table of two or three rows; a wider one is meant as in `x, y = data`


def arrays(data: Any) -> dict[str, np.ndarray]:
    """Return the arrays of numbers in the data, by their own names or else as x, y, column2..."""
    if hasattr(data, "_asdict"):
        data = data._asdict()
    elif isinstance(data, np.ndarray) and data.dtype.names:
        data = {name: data[name] for name in data.dtype.names}
    elif isinstance(data, np.ndarray) and data.ndim == 2:
        data = tuple(data if len(data) <= 3 and data.shape[1] > MOST_COLUMNS else data.T)
    if isinstance(data, dict) or hasattr(data, "columns"):
        named: Any = data
        keys = getattr(named, "columns", named)
        return {str(key): np.asarray(named[key]) for key in keys if _numbers(named[key])}
    found = [np.asarray(each) for each in (data if isinstance(data, tuple) else [data]) if _numbers(each)]
    names = ["y"] if len(found) == 1 else ["x", "y", *(f"column{k}" for k in range(2, len(found)))]
    return dict(zip(names, found))


def table(found: dict[str, np.ndarray]) -> Matrix | None:
    """Return the first two or three arrays side by side, if they can be x, y and its error."""
    first = list(found.values())[:3]
    alike = [each.ndim == 1 and each.shape == first[0].shape for each in first]
    return np.column_stack(first[: 3 if all(alike) else 2]) if alike[:2] == [True, True] else None


def _numbers(value: Any) -> bool:
    return getattr(getattr(value, "dtype", None), "kind", "O") in "biuf" and value.ndim > 0 and value.size > 0
