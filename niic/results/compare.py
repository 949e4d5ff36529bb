"""Bayes factors and model probabilities, from the evidences of several runs."""

import hashlib
import math
from typing import Any

import numpy as np

from niic.errors import InputError
from niic.results.result import Result
from niic.results.several import Runs, named
from niic.results.summary import plain
from niic.results.verdict import listing

# Kass and Raftery (1995), in the natural logarithm of the Bayes factor.
STRENGTHS = ((5.0, "very strongly"), (3.0, "strongly"), (1.0, "moderately"))


def compare(runs: Runs, same_data: bool = False) -> dict[str, Any]:
    """Compare models of the same data, given equal odds beforehand. Runs are results or their folders.

    Bayes factors are against the best model. A run that has not converged is left out, and `reasons` says
    why. Runs that were given different data are refused, unless `same_data` vouches that the measurements
    were the same and only what came with them differs.
    """
    results = _labelled(runs)
    for name, result in results.items():
        if not result.run.facts.has_evidence:
            raise InputError(
                f"{name} has no evidence, because the classic algorithm does not compute one. "
                "Run it again with `Algorithm: auto`."
            )
    notes = _check_data(results, same_data)
    models = [
        {
            "name": name,
            "converged": result.converged and result.log_evidence is not None,
            "log_evidence": result.run.report.get("log_evidence"),
            "log_bayes_factor": None,
            "probability": None,
        }
        for name, result in results.items()
    ]
    reasons = [
        f"{model['name']} has not converged. " + next(iter(result.reasons), "It gave no evidence.")
        for model, result in zip(models, results.values())
        if not model["converged"]
    ]
    best, compared = None, [model for model in models if model["converged"]]
    conclusion = "NO COMPARISON. The evidence of a run that has not converged can be far too low."
    if len(compared) > 1:
        best, conclusion = _weigh(compared)
        if left_out := [str(model["name"]) for model in models if not model["converged"]]:
            conclusion += f" This leaves out {listing(left_out)}, whose evidence could be higher still."
        notes.append(
            "Probabilities take the models as equally likely beforehand, and depend on their priors."
        )
    if not same_data and (unseen := [name for name, result in results.items() if _saw_no_data(result)]):
        reasons.append(
            f"niic saw no data for {listing(unseen)}, so it cannot tell whether the runs fit the same "
            "measurements. If they do, say so with --same-data (in Python, same_data=True)."
        )
    found = {"reliable": not reasons, "best": best, "conclusion": conclusion, "reasons": reasons}
    return dict(plain(found | {"notes": notes, "models": models}))


def _labelled(runs: Runs) -> dict[str, Result]:
    pairs = named(runs, "model")
    if len(pairs) < 2:
        raise InputError("A comparison needs at least two runs. Give the results of each model.")
    places = [result.folder.resolve() if result.folder else id(result) for _, result in pairs]
    for (name, _), place in zip(pairs, places):
        if places.count(place) > 1:
            raise InputError(
                f"{name} is given twice, which would double its probability. Give each run once."
            )
    return dict(pairs)


def _check_data(results: dict[str, Result], vouched: bool) -> list[str]:
    hashes = {name: result.run.record["hashes"].get("data") for name, result in results.items()}
    first = next(iter(hashes))
    others = [name for name in hashes if hashes[name] != hashes[first]]
    if others and not vouched:
        raise InputError(
            f"{listing(others)} did not use the same data as {first}, and evidences for different data "
            "cannot be compared. If the measurements are the same, and only other columns or numbers passed "
            "with them differ, say so with --same-data (in Python, same_data=True)."
        )
    return ["The runs' data differ. This holds only if their measurements are the same."] if others else []


def _saw_no_data(result: Result) -> bool:
    """Say whether the stored hash is that of `data=None`, or of the empty table for no data file."""
    record = result.run.record
    empty = f"float64 (0, {record['settings'].get('ndim_data') or 0}) {hashlib.sha256().hexdigest()}"
    return record["hashes"].get("data") in [
        hashlib.sha256(text.encode()).hexdigest() for text in ("None", empty)
    ]


def _weigh(models: list[dict[str, Any]]) -> tuple[str | None, str]:
    """Fill in the Bayes factors and probabilities. Return the winner, if there is one, and a sentence."""
    values, errors = (
        np.array([model["log_evidence"][key] for model in models]) for key in ("value", "error")
    )
    best, second = np.argsort(-values, kind="stable")[:2]
    factors, factor_errors = values - values[best], np.hypot(errors, errors[best])
    factor_errors[best] = 0.0
    chances = np.exp(factors) / np.exp(factors).sum()
    # The derivative of probability i by ln Z of model j is p_i (δ_ij - p_j).
    chance_errors = chances * np.sqrt((((np.eye(len(models)) - chances) * errors) ** 2).sum(axis=1))
    for k, model in enumerate(models):
        model["log_bayes_factor"] = {"value": factors[k], "error": factor_errors[k]}
        model["probability"] = {"value": chances[k], "error": chance_errors[k]}
    winner, rival = models[best]["name"], models[second]["name"]
    assured = -factors[second] - 2 * factor_errors[second]
    for threshold, strength in STRENGTHS:
        if assured > threshold:
            odds = f"{math.exp(-factors[second]):,.0f}" if factors[second] > -14 else "over a million"
            return winner, f"The data {strength} favour {winner}: {odds} to 1 against {rival}, the next best."
    return None, f"The data do not choose between {winner} and {rival}."
