"""The priors that a user's file declares, checked against the input file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from niic.errors import InputError
from niic.inputs.ini import Ini
from niic.priors.prior_set import Priors


def checked_priors(ini: Ini, mapping: Mapping[str, Any], source: Path) -> Priors:
    try:
        priors = Priors(mapping)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    ini.settings.check_parameters(priors.names, priors.bounds)
    return priors
