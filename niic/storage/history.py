"""The small files that tell how a run was tuned. Those of `classic` have Nii-C's layout."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from niic.storage import layout


def file_names(kinds: Iterable[str], n_chains: int) -> list[str]:
    """Return the files for these kinds of row in `Tuner.history`."""
    names = {"ladder": [layout.LADDER], "swaps": [layout.SWAP_RATES], "start": [layout.STARTS]}
    names["rounds"] = [layout.ROUNDS]
    names["widths"] = [layout.widths_file(chain) for chain in range(n_chains)]
    return [layout.SEEDS, *(name for kind in kinds for name in names[kind])]


def seed_lines(seed: int, n_chains: int) -> str:
    # Each chain's stream is derived from the one seed and the chain's number.
    return "".join(f"seed for rank {chain} is {seed}\n" for chain in range(n_chains))


def as_text(rows: dict[str, list[np.ndarray]]) -> dict[str, str]:
    """Return, by file name, the lines for what `Tuner.drain` gave."""
    lines = defaultdict(list)
    for chain, theta in enumerate(rows.get("start", ())):
        lines[layout.STARTS].append(f"init para set {chain}: " + _line("%f ", theta))
    last = None
    for widths in rows.get("widths", ()):
        if widths.tobytes() != last:
            last = widths.tobytes()
            stack = [(layout.widths_file(k), _line("%.12e   ", row)) for k, row in enumerate(widths)]
        for name, line in stack:
            lines[name].append(line)
    for betas in rows.get("ladder", ()):
        lines[layout.LADDER].append(_line("%f ", betas))
    for swaps in rows.get("swaps", ()):
        lines[layout.SWAP_RATES].append(f"{int(swaps[0])}" + _line(" %f", swaps[1:]))
    for row in rows.get("rounds", ()):
        lines[layout.ROUNDS].append(f"{int(row[0])}" + _line(" %.10g", row[1:]))
    return {name: "".join(parts) for name, parts in lines.items()}


def _line(field: str, values: np.ndarray) -> str:
    return field * len(values) % tuple(values.tolist()) + "\n"
