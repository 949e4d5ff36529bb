"""Random streams held in arrays: xoshiro256++ (Blackman and Vigna 2021) and a ziggurat for normals."""

import hashlib
import math

import numpy as np

from niic.compile.jit import inline
from niic.state import Chains, Matrix, Stream, Vector

LAYERS = 256
TAIL = 3.6541528853610088  # where the tail begins, for 256 layers of equal area


def new_streams(seed: int, purpose: str, count: int) -> Stream:
    """Return `count` streams, shape (count, 4), unrelated to those of any other seed or purpose."""
    content = hashlib.shake_256(f"{seed} {purpose}".encode()).digest(32 * count)
    return np.frombuffer(content, dtype="<u8").astype(np.uint64).reshape(count, 4)


def new_chains(states: Matrix, seed: int, purpose: str) -> Chains:
    """Return rungs at step 0, with a copy of `states` and streams of their own."""
    streams = new_streams(seed, purpose, len(states) + 1)
    return Chains(np.array(states, order="C"), streams[1:], streams[0], np.zeros(3, np.int64))


def _layer_edges() -> Vector:
    height = math.exp(-0.5 * TAIL**2)
    area = TAIL * height + math.sqrt(math.pi / 2) * math.erfc(TAIL / math.sqrt(2))
    edges = [area / height, TAIL]
    while len(edges) < LAYERS:
        edges.append(math.sqrt(-2 * math.log(area / edges[-1] + math.exp(-0.5 * edges[-1] ** 2))))
    return np.array([*edges, 0.0])


EDGES = _layer_edges()


@inline
def bits(stream: Stream) -> np.uint64:
    a, b, c, d = stream[0], stream[1], stream[2], stream[3]
    total = a + d
    result = ((total << np.uint64(23)) | (total >> np.uint64(41))) + a
    c ^= a
    d ^= b
    stream[0] = a ^ d
    stream[1] = b ^ c
    stream[2] = c ^ (b << np.uint64(17))
    stream[3] = (d << np.uint64(45)) | (d >> np.uint64(19))
    return result


@inline
def uniform(stream: Stream) -> float:
    """Return a draw from the open interval (0, 1)."""
    return (float(np.int64(bits(stream) >> np.uint64(12))) + 0.5) * 2.0**-52


@inline
def below(stream: Stream, count: int) -> int:
    return int(uniform(stream) * count)


@inline
def normal(stream: Stream) -> float:
    while True:
        word = bits(stream)
        layer = np.int64(word & np.uint64(LAYERS - 1))
        x = (float(np.int64(word) >> 11) + 0.5) * 2.0**-52 * EDGES[layer]
        if abs(x) < EDGES[layer + 1]:
            return x
        x = _overhang(stream, layer, x)
        if x != 0.0:
            return x


def _overhang(stream: Stream, layer: np.int64, x: float) -> float:
    """Settle a point in the part of a layer that may lie above the curve. Return 0 to reject it."""
    if layer == 0:
        while True:
            beyond = -math.log(uniform(stream)) / TAIL
            if -2.0 * math.log(uniform(stream)) > beyond * beyond:
                return TAIL + beyond if x > 0.0 else -TAIL - beyond
    low = math.exp(-0.5 * EDGES[layer] * EDGES[layer])
    high = math.exp(-0.5 * EDGES[layer + 1] * EDGES[layer + 1])
    return x if low + uniform(stream) * (high - low) < math.exp(-0.5 * x * x) else 0.0


@inline
def accepts(stream: Stream, log_ratio: float) -> bool:
    """Apply the Metropolis rule. A NaN is rejected."""
    if log_ratio >= 0.0:
        return True
    u = uniform(stream)
    # 1 + x <= exp(x) <= 1 / (1 - x + x^2 / 2) for x < 0, which settles most cases without the exponential.
    if u * (1.0 - log_ratio + 0.5 * log_ratio * log_ratio) > 1.0:
        return False
    return u < 1.0 + log_ratio or u < math.exp(log_ratio)
