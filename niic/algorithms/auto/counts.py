"""What the runs for each number of blocks say together: their probabilities, ln Z, draws and verdict."""

import math
from typing import Any

import numpy as np

from niic.algorithms.auto import constants
from niic.algorithms.auto import report as reports
from niic.algorithms.auto.sizes import Size
from niic.model.count import Count
from niic.state import Matrix, Vector, log_likelihood_key
from niic.stats.jackknife import Estimate


def _weighted(count: Count, estimates: list[Estimate | None]) -> tuple[Estimate, Vector, Vector]:
    """Return ln of the sum of the known ones, weighted by the prior; their shares; and their errors."""
    logs, errors = np.array([each or (-math.inf, 0.0) for each in estimates]).T
    total = np.logaddexp.reduce(logs + count.log_prior)
    shares = np.exp(logs + count.log_prior - total) if total > -math.inf else 0 * errors
    return Estimate(float(total), float(np.linalg.norm(shares * errors))), shares, errors


def probabilities(count: Count, sizes: list[Size]) -> tuple[Vector, Vector]:
    """Return the probability of each size, among those that have draws, and its error."""
    _, shares, errors = _weighted(count, [size.run.evidences()[0] for size in sizes])
    return shares, np.linalg.norm(shares[:, None] * (np.eye(shares.size) - shares) * errors, axis=1)


def evidence(count: Count, sizes: list[Size]) -> Estimate | None:
    wholes, factors = map(list, zip(*(size.run.evidences() for size in sizes)))
    if not (any(wholes) and all(factors)):
        return None
    whole, factor = _weighted(count, wholes)[0], _weighted(count, factors)[0]
    return Estimate(whole.value - factor.value, math.hypot(whole.error, factor.error))


def mixed(draws: list[dict[int, Matrix]], shares: Vector, rng: np.random.Generator) -> dict[int, Matrix]:
    """Deal out the rows of each size in proportion to its probability, as many as can be without repeats."""
    known = [k for k, own in enumerate(draws) if own and shares[k] > 0]
    if not known:
        return {}
    length, rows = int(min(len(draws[k][0]) / shares[k] for k in known)), {}
    for chain in range(constants.CHAINS):
        sizes = rng.permutation(
            np.searchsorted(shares.cumsum(), (rng.random() + np.arange(length)) / length * shares.sum())
        )
        for key in (chain, log_likelihood_key(chain)):
            rows[key] = np.empty((length, draws[known[0]][key].shape[1]))
            for k in known:
                own, places = draws[k][key], np.flatnonzero(sizes == k)
                rows[key][places] = own[np.arange(places.size) * len(own) // max(places.size, 1)]
        rows[chain] = reports.numbered(rows[chain][:, :-2], 1)
    return rows


def report(count: Count, sizes: list[Size]) -> dict[str, Any]:
    each, (shares, errors), whole = (
        [size.run.report() for size in sizes],
        probabilities(count, sizes),
        evidence(count, sizes),
    )
    likeliest, with_nan = each[shares.argmax()], [own for own in each if own["nan_calls"]]
    unfinished = {size.n: own["reasons"][0] for size, own in zip(sizes, each) if own["reasons"]}
    reasons = [
        f"With {count.name} = {n}: {reason.removesuffix(reports.RESUME).strip()}"
        for n, reason in unfinished.items()
    ]
    return likeliest | {
        "likelihood_calls": sum(own["likelihood_calls"] for own in each),
        "nan_calls": sum(own["nan_calls"] for own in each),
        "nan_point": with_nan[0]["nan_point"] if with_nan else None,
        "nan_border": next(filter(None, (own["nan_border"] for own in each)), None),
        "best": max((own["best"] for own in each), key=lambda best: best["log_likelihood"]),
        "log_evidence": whole and whole._asdict(),
        "provisional": bool(shares.any())
        and any(own["provisional"] or not own["log_evidence"] for own in each),
        "search": _search([own["search"] for own in each], shares),
        "reasons": reasons + [reports.RESUME] * bool(reasons),
        "block_key": next(
            (own["block_key"] for own in (likeliest, *each[::-1]) if own["block_key"] is not None), None
        ),
        "counts": [
            {
                "count": size.n,
                "probability": float(share) if size.run.edition else None,
                "error": float(error) if size.run.edition else None,
                "log_evidence": own["log_evidence"],
            }
            for size, share, error, own in zip(sizes, shares, errors, each)
        ],
    }


def _search(searches: list[dict[str, Any] | None], shares: Vector) -> dict[str, Any] | None:
    """Give the likeliest size's words, the least depth of any, and the unseen mass of all."""
    known = [each for each in searches if each]
    if len(known) < len(searches):
        return None
    unseen = [each["unseen_mass"] for each in known]
    return known[shares.argmax()] | {
        "smallest_basin": max(each["smallest_basin"] for each in known),
        "unseen_mass": None if None in unseen else float(shares @ unseen),
    }
