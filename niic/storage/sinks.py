"""Where a run's draws go: the protocol, and the sink that keeps them in memory."""

from collections.abc import Callable
from typing import Any, Protocol, cast

import numpy as np

from niic.state import Matrix, log_likelihood_key
from niic.storage import layout

OnEachHost = Callable[[Callable[[], None]], None]


class Checkpointed(Protocol):
    """The part of a `Tuner` that is stored."""

    history: dict[str, list[np.ndarray]]

    def drain(self) -> dict[str, list[np.ndarray]]: ...

    def report(self) -> dict[str, Any]: ...

    def save(self) -> dict[str, np.ndarray]: ...


class Edited(Protocol):
    """The part of a `PointTuner` that gives its draws."""

    @property
    def edition(self) -> int: ...

    def draws(self) -> dict[int, Matrix]: ...


def edited(tuner: Checkpointed) -> Edited | None:
    """Return the tuner if it replaces its draws whole, and None if they come from legs."""
    return cast(Edited, tuner) if hasattr(tuner, "draws") else None


class Sink(Protocol):
    record: dict[str, Any]  # the content of run.json

    def writer(self) -> Callable[[int, Matrix], Any] | None:
        """Return what the workers call with each chain's rows of the next leg, or None to be handed them."""

    def add(self, stored: dict[int, Any], tuner: Checkpointed) -> None:
        """Take on a leg that succeeded, given what the writer returned."""

    def lacks_draws(self, tuner: Checkpointed) -> bool:
        """Say whether the tuner has draws that a checkpoint would show to other processes."""

    def checkpoint(self, tuner: Checkpointed, on_each_host: OnEachHost) -> None:
        """Bring `record` up to date, and make the run so far last."""


def saved_chains(record: dict[str, Any], betas: list[float]) -> dict[int, dict[str, Any]]:
    """Return, by chain number, the entries of `record["chains"]`."""
    settings = record["settings"]
    suffix = ".npy" if settings["chain_format"] == "npy" else settings["foutsuf"]
    return {
        chain: {"file": f"{settings['foutpre']}{chain}{suffix}", "beta": beta}
        for chain, beta in enumerate(betas)
        if settings["save_chains"] == "all" or beta == 1
    }


def log_likelihood_files(betas: list[float]) -> dict[int, str]:
    """Return the files of ln L, each under its key."""
    return {log_likelihood_key(k): layout.log_likelihood_file(k) for k, beta in enumerate(betas) if beta == 1}


def draw_files(record: dict[str, Any]) -> dict[int, str]:
    """Return the files of the chains and of ln L, each under the key that its rows come with."""
    betas = record["report"]["betas"]
    chains = {chain: entry["file"] for chain, entry in saved_chains(record, betas).items()}
    return chains | log_likelihood_files(betas)


def update(record: dict[str, Any], tuner: Checkpointed) -> None:
    record["report"] = tuner.report()
    record["chains"] = list(saved_chains(record, record["report"]["betas"]).values())


class Memory:
    def __init__(self, record: dict[str, Any]) -> None:
        self.record = record
        self.history: dict[str, list[np.ndarray]] = {}
        self._blocks: dict[int, list[Matrix]] = {}

    def writer(self) -> None:
        return None

    def add(self, stored: dict[int, Any], tuner: Checkpointed) -> None:
        for chain, rows in stored.items():
            self._blocks.setdefault(chain, []).append(rows)

    def lacks_draws(self, tuner: Checkpointed) -> bool:
        return False

    def checkpoint(self, tuner: Checkpointed, on_each_host: OnEachHost) -> None:
        update(self.record, tuner)
        for name, rows in tuner.drain().items():
            self.history.setdefault(name, []).extend(rows)
        if self.record["status"] != "running" and (source := edited(tuner)) and source.edition:
            self._blocks = {key: [rows] for key, rows in source.draws().items()}

    def chains(self) -> dict[int, Matrix]:
        none = np.zeros((0, len(self.record["names"]) + 3))
        numbers = saved_chains(self.record, self.record["report"]["betas"])
        found = {chain: np.concatenate([none, *self._blocks.pop(chain, ())]) for chain in numbers}
        return found | {key: np.concatenate(self._blocks.pop(key)) for key in list(self._blocks) if key < 0}
