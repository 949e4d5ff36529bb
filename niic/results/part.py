"""Some of a run's draws, such as those of one mode, as a run of their own."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from niic.errors import InputError
from niic.results.posterior import Posterior
from niic.results.saved_run import Extras, SavedRun
from niic.stats import modes
from niic.storage.reading import ArrayChain


def part(whole: Posterior, inside: NDArray[np.bool_], title: str, reasons: list[str]) -> SavedRun:
    """Return the kept draws that are `inside`, flagged as in `samples`, joined into one chain.

    Its evidence is the share of the whole that lies inside. Its verdict, `reasons`, is that of the whole.
    """
    rows, evidence = whole.draws.rows, None
    inside = inside.reshape(rows.shape[:2])
    if whole.log_evidence is not None:
        weight, error = modes.weight(inside)
        evidence = {
            "value": whole.log_evidence + math.log(weight),
            "error": math.hypot(whole.log_evidence_error or 0.0, error / weight),
        }
    known = whole.log_likelihood_at(whole.draws)
    return replace(
        _titled(whole.run, title, reasons, evidence),
        chains=[ArrayChain(rows[inside])],
        extras=_extras(whole, inside),
        log_likelihoods=[] if known is None else [ArrayChain(known[inside][:, None])],
    )


def given(whole: Posterior, n: int, reasons: list[str]) -> SavedRun:
    """Return the draws with n blocks: those that the run made for that number alone, or else its share."""
    run, prefix = whole.run, f"given{n}."
    assert run.count is not None
    title = f"{run.names[run.count]} = {n}"
    if own := {key.removeprefix(prefix): whole.extras[key] for key in whole.extras if key.startswith(prefix)}:
        found = replace(
            run,
            chains=[ArrayChain(rows) for rows in own.pop("rows")],
            log_likelihoods=[ArrayChain(rows) for rows in own.pop("log_likelihoods")],
            extras=own,
        )
    elif (inside := whole.samples[:, run.count] == n).any():
        found = part(whole, inside, title, reasons)
    else:
        raise InputError(f"The run has saved no draws with {title}.")
    priors, evidences = (
        list(run.record["priors"]),
        {each["count"]: each["log_evidence"] for each in run.report.get("counts") or ()},
    )
    priors[run.count] = priors[run.count] | {"fixed": True, "lower": n, "upper": n}
    return _titled(replace(found, record=found.record | {"priors": priors}), title, reasons, evidences.get(n))


def _titled(run: SavedRun, title: str, reasons: list[str], evidence: dict[str, float] | None) -> SavedRun:
    notes = [f"These are the draws of {title}. The verdict is the run's."]
    report = run.report | {"best": None, "counts": None, "log_evidence": evidence, "notes": notes}
    return replace(run, record=run.record | {"report": report, "part": {"reasons": reasons}})


def _extras(whole: Posterior, inside: NDArray[np.bool_]) -> Extras:
    extras, first = (
        {key: value for key, value in whole.extras.items() if not key.startswith("given")},
        whole.selection.kept.start,
    )
    new_rows = inside.cumsum().reshape(inside.shape) - 1

    def keep(name: str, chains: np.ndarray) -> np.ndarray:
        """Keep the values of `name` that were stored at draws inside, and return their new rows."""
        chains, rows = np.broadcast_arrays(chains, extras[f"{name}_rows"])
        chosen = whole.is_kept(rows)
        chosen[chosen] = inside[chains[chosen], rows[chosen] - first]
        extras[name] = extras[name][chosen]
        return new_rows[chains[chosen], rows[chosen] - first]

    for name in {"derived", "pointwise"} & extras.keys():
        extras[f"{name}_rows"] = keep(name, np.arange(len(inside))[:, None])
        extras[name] = extras[name][None]
    if "predict_chains" in extras:
        extras["predict_rows"] = keep("predict", extras["predict_chains"])
        extras["predict_chains"] = np.zeros_like(extras["predict_rows"])
    else:  # format 1 does not say whose curves they are
        extras.pop("predict", None)
    return extras
