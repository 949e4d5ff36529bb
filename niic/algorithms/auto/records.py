"""Tables held as named tuples of arrays, whose first axes run over the same rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def take[T](table: T, rows: Any) -> T:
    if isinstance(table, tuple):
        return type(table)(*(take(column, rows) for column in table))
    return table[rows]  # type: ignore[index, no-any-return]


def put(table: Any, rows: Any, values: Any) -> None:
    """Overwrite these rows in place."""
    if isinstance(table, tuple):
        for column, new in zip(table, values):
            put(column, rows, new)
    else:
        table[rows] = values


def stack[T](tables: Sequence[T]) -> T:
    if isinstance(tables[0], tuple):
        return type(tables[0])(*(stack(columns) for columns in zip(*tables)))  # type: ignore[call-overload]
    return np.concatenate(tables)  # type: ignore[arg-type, return-value]
