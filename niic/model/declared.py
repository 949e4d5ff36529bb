"""The priors that a user's file declares, checked against the input file."""

import contextlib
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from niic.errors import InputError, NiicError
from niic.inputs.ini import Ini
from niic.model import errors
from niic.model.arguments import accepts
from niic.model.importer import Project
from niic.priors.prior_set import Priors
from niic.priors.unit_cube import PriorTransform


def read_priors(ini: Ini, folder: Path, project: Project) -> tuple[Priors, ModuleType | None]:
    path, module = folder / "user_prior.py", None
    mapping: Any
    if path.is_file():
        module = project.load("user_prior")
        function = getattr(module, "priors", None)
        if function is None and hasattr(module, "prior_transform"):
            mapping = PriorTransform(module.prior_transform, getattr(module, "NAMES", None))
        elif callable(function) and accepts(function, 1):
            with blaming(f"priors(ini) in {path}", project):
                mapping = function(ini)
        else:
            raise InputError(f"{path} must define priors(ini). `niic prior {ini.path}` writes such a file.")
    elif path.with_suffix(".c").is_file():
        raise InputError(
            f"niic cannot read {path.with_suffix('.c')}, and will not guess that its priors are uniform. Run "
            f"`niic prior {ini.path}` to write user_prior.py, then give each parameter its shape there."
        )
    elif stray := _stray_prior(ini, folder):
        raise InputError(
            f"niic reads priors from {path}, not {stray}, and will not guess that they are uniform. Move the "
            f"file there, or run `niic prior {ini.path}` if they are."
        )
    else:
        path, mapping = ini.path, ini.ranges()
        if not mapping:
            raise InputError(
                f"{path} gives no ranges, and there is no user_prior.py in {folder}. "
                "Add NAME_min and NAME_max for each parameter."
            )
    with project.importable():
        return checked_priors(ini, mapping, path), module


def _stray_prior(ini: Ini, folder: Path) -> Path | None:
    """Return a file of priors that is misnamed, or was left outside models/."""
    places = [folder / "user_priors.py"]
    if "model_dir" not in ini.settings.given:
        places += [ini.path.with_name(name) for name in ("user_prior.py", "user_prior.c")]
    return next(filter(Path.is_file, places), None)


def idle_priors(sources: dict[Path, bytes], priors: Priors) -> list[str]:
    """Note a function named as other samplers name the prior, if nothing refers to it."""
    everything, used = b"\n".join(sources.values()), isinstance(priors.given, PriorTransform)
    return [
        f"{path} defines {name.decode()}, which nothing calls, so it has NO effect. Give the shapes in "
        "priors(ini) of user_prior.py, and any joint term as log_prior_factor(theta)."
        for path, text in sources.items()
        if path.stem in ("user_logll", "user_prior")
        for name in re.findall(rb"(?m)^def ((?:log|ln)_?prior|prior_transform)\(", text)
        if len(re.findall(rb"\b%b\b" % name, everything)) == 1 and not (name == b"prior_transform" and used)
    ]


@contextlib.contextmanager
def blaming(name: str, project: Project) -> Iterator[None]:
    try:
        with project.importable():
            yield
    except NiicError:
        raise
    except (Exception, SystemExit) as error:
        raise errors.raised(name, error) from error


def checked_priors(ini: Ini, mapping: Mapping[str, Any] | PriorTransform, source: Path) -> Priors:
    try:
        priors = Priors(mapping)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    ini.settings.check_parameters(priors.names, priors.bounds)
    return priors
