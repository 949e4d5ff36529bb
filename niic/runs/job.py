"""A run's inputs, from files or from Python."""

import dataclasses
import json
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from niic import watchdog
from niic.errors import option
from niic.inputs import data, ini
from niic.inputs.settings import Settings
from niic.model import load
from niic.storage import layout

if TYPE_CHECKING:
    from niic.model.load import Model

Say = Callable[[str], None]


@dataclasses.dataclass
class Job:
    """The settings, which are quick to check, and the means to load the model, which may take seconds."""

    settings: Settings
    loader: Callable[[Say], Model]
    sources: list[Path] = dataclasses.field(default_factory=list)  # the files read, besides the model's
    shape: tuple[int, ...] = ()  # of the data file's table, once it is loaded
    start: Any = None  # what Python gave as start=, if that is no path

    def __post_init__(self) -> None:
        if self.start is None:
            self.start = self.settings.start
        else:
            self.settings.check_takes_start()

    def load(self, say: Say, resuming: bool = False) -> Model:
        model = self.loader(say)
        if resuming and self.settings.results_dir:
            model.use_builds(_stored_builds(self.settings.results_dir))
        for note in model.notes:
            say(note)
        s = self.settings
        if s.reads("n_iter") and "max_calls" not in s.given and s.n_iter * s.n_beta > s.max_calls:
            say(
                f"The default Max_calls of {s.max_calls:,} stops this run short of N_iter, which takes over "
                f"{s.n_iter * s.n_beta:,} calls. Raise it now, or later with {option('resume')}."
            )
        return model

    def copies(self, model: Model) -> dict[str, Path]:
        """Return the input files by the names of their copies, which keep their places where they can."""
        home = os.path.abspath(self.settings.folder or ".")
        copies: dict[str, Path] = {}
        for source in dict.fromkeys(Path(os.path.abspath(path)) for path in (*self.sources, *model.files)):
            inner = source.relative_to(home).as_posix() if source.is_relative_to(home) else source.name
            while f"{layout.INPUTS}/{inner}" in copies:
                inner = "_" + inner
            if source.is_file():
                copies[f"{layout.INPUTS}/{inner}"] = source
        return copies


def _stored_builds(folder: Path) -> dict[str, str]:
    try:
        return dict(json.loads((folder / layout.RECORD).read_bytes())["builds"])
    except (
        OSError,
        ValueError,
        LookupError,
        TypeError,
    ):  # the resume itself says what is wrong
        return {}


def take_start(keys: dict[str, Any]) -> tuple[dict[str, Any], Any]:
    """Part the settings from a start that is no path, and so cannot be one of them."""
    held = [key for key in keys if key.lower() == "start" and not isinstance(keys[key], str | os.PathLike)]
    return {key: keys[key] for key in keys if key not in held}, keys[held[0]] if held else None


def from_ini(path: Path, overrides: Iterable[str], start: Any = None) -> Job:
    file = ini.read(path, list(overrides))

    def loader(say: Say) -> Model:
        watchdog.current().limit(file.settings.max_seconds)
        for note in file.notes:
            say(note)
        table = data.read(file.settings)
        job.shape = table.values.shape
        for note in table.notes:
            say(note)
        model = load.from_files(file, table)
        for note in file.unused():
            say(note)
        return model

    job = Job(
        file.settings,
        loader,
        [path, *filter(None, [file.settings.data_file, file.settings.start])],
        start=start,
    )
    return job


def from_functions(keys: dict[str, Any], *functions: Any, vectorized: Any = False) -> Job:
    """Return the job of these keywords and the arguments of `load.from_functions`."""
    keys, start = take_start(keys)
    settings = Settings.from_keywords(**keys)
    for name in ("model_dir", "data_file", "data_columns", "ndim_data", "delimiter"):
        if name in settings.given:
            raise settings.refusal(name, "is for input.ini. Pass the data as data=, or use niic.run.")

    def loader(say: Say) -> Model:
        watchdog.current().limit(settings.max_seconds)
        for note in settings.notes:
            say(note)
        model = load.from_functions(*functions, reject=settings.on_error == "reject", vectorized=vectorized)
        settings.check_parameters(model.priors.names, model.priors.bounds)
        return model

    return Job(settings, loader, start=start)
