"""The valleys that part the peaks of one quantity's draws.

The distance that k neighbouring draws span gives bounds on the density between them. A valley is a stretch
whose upper bound is below a lower bound on each side of it (after Dümbgen and Walther 2008). All k from 1
upwards are tried, so no bin width is chosen, and a narrow alias and a broad hump are seen alike.
"""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np

from niic.state import Vector

FEWEST = 4  # draws; fewer give no lower bound on a density
MOST = 512  # draws in a window. With the margin, a valley must then fall to about half its lower peak
MARGIN = 1.3  # between the bounds, which would be too tight for correlated draws
RARITY = 15  # a flat or bell-shaped sample then shows a valley about once in 10,000 times, or less
EDGE = 16  # draws on each side of a gap, against whose span the gap is measured


class Valley(NamedTuple):
    cut: int  # how many of the sorted draws lie before it
    depth: float  # the least by which the ln density falls


def valleys(ordered: Vector) -> list[Valley]:
    """Return the valleys among sorted, distinct values, in order."""
    found, pending = [], [(0, ordered.size)]
    while pending:
        start, stop = pending.pop()
        if stop - start > 2 * FEWEST + 1 and (valley := _deepest(ordered[start:stop], ordered.size)):
            found.append(Valley(start + valley.cut, valley.depth))
            pending += [(start, start + valley.cut), (start + valley.cut, stop)]
    return sorted(found)


def place(valley: Valley, ordered: Vector) -> float:
    return float(ordered[valley.cut - 1] / 2 + ordered[valley.cut] / 2)


def barriers(found: list[Valley], ordered: Vector, log_density: Vector) -> list[Valley]:
    """Return the valleys in which the joint density falls too, given its logarithm at the sorted draws.

    It does not in a ring, whose ends only look like peaks because more of the ring lies in line there.
    """

    def height(start: int, stop: int) -> tuple[float, float]:
        return float(log_density[start:stop].mean()), float(log_density[start:stop].var() / (stop - start))

    def falls(start: int, cut: int, stop: int, depth: float) -> bool:
        count = max(min(cut - start, stop - cut) // 8, 2)
        near = min(count, EDGE)
        if 2 * (ordered[cut] - ordered[cut - 1]) > ordered[cut + near - 1] - ordered[cut - near]:
            return True  # no draw lies in the valley to tell, as between two flat regions
        floor = min(height(cut - count, cut), height(cut, cut + count))
        peak = min(height((3 * a + b) // 4, (a + 3 * b) // 4) for a, b in ((start, cut), (cut, stop)))
        # Between like peaks the two densities fall equally far, and half of that is asked for.
        return peak[0] - floor[0] + math.sqrt(peak[1] + floor[1]) > min(depth + math.log(MARGIN), 2.0) / 2

    ends = [0, *(valley.cut for valley in found), ordered.size]
    return [
        each for each, start, stop in zip(found, ends, ends[2:]) if falls(start, each.cut, stop, each.depth)
    ]


@functools.cache
def _bounds(total: int) -> list[tuple[int, float, float]]:
    """Return each k with the least and the most draws that are to be expected where k were seen.

    They are quantiles of a gamma distribution, by Wilson and Hilferty's rule, so far out that it is rare
    for any of the total / k windows to pass them.
    """
    found = []
    for k in itertools.takewhile(lambda k: k <= min(MOST, total), (2**power for power in itertools.count())):
        reach = math.sqrt(2 * math.log(RARITY * total / k)) / (3 * math.sqrt(k))
        found.append((k, k * (1 - 1 / (9 * k) - reach) ** 3, k * (1 - 1 / (9 * k) + reach) ** 3))
    return found


def _deepest(ordered: Vector, total: int) -> Valley | None:
    # The density that is surely reached somewhere before each draw, and somewhere after it.
    before, after, windows = np.zeros(ordered.size), np.zeros(ordered.size), []
    for k, least, most in _bounds(total):
        if 2 * k < ordered.size:
            step = max(k // 2, 1)
            starts, ends = slice(0, -k, step), slice(k, None, step)
            spans = ordered[ends] - ordered[starts]
            windows.append((starts, ends, spans, most))
            if k >= FEWEST:
                density = least / spans
                np.maximum(before[ends], density, out=before[ends])
                np.maximum(after[starts], density, out=after[starts])
    before, after = np.maximum.accumulate(before), np.maximum.accumulate(after[::-1])[::-1]
    deepest, window = MARGIN, None
    for starts, ends, spans, most in windows:
        ratios = np.minimum(before[starts], after[ends]) * spans
        if ratios[at := int(ratios.argmax())] > deepest * most:
            deepest, window = ratios[at] / most, (at * starts.step, at * starts.step + ends.start)
    if window is None:
        return None
    return Valley(
        window[0] + int(np.diff(ordered[window[0] : window[1] + 1]).argmax()) + 1, math.log(deepest)
    )
