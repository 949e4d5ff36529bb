"""Chain rows as text, digit for digit as C's printf writes them.

The compiled code rounds with a known error. Where that leaves a digit in doubt, about once in 100,000
numbers, or a value is out of its range, it stops and Python formats that row.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from niic.compile.jit import compiled, inline
from niic.state import Indices, Matrix

Bytes = NDArray[np.uint8]
Integer = Any  # int or np.int64, which are the same to numba

CHUNK = 1 << 18  # text goes to the file in pieces that fit the processor's cache
FIELD = 32  # room for the longest field, and for the whole words that are stored past its end
ZEROS = 0x3030303030303030
SPACES = 0x2020

# For a decimal exponent k: the bits of the double nearest to 10^(k + 1); then 10^(12 - k), rounded down to
# the 63-bit number HIGH:LOW times 2^SCALE; then the text that ends a field, and its length.
NEXT, HIGH, LOW, SCALE, SUFFIX, LENGTH = range(6)
LOWEST = -308


def _decades() -> Indices:
    """Return a row for each decimal exponent k, with the columns named above."""
    rows, scaled = [], 10 ** (12 - LOWEST) << 1100
    for k in range(LOWEST, 309):
        excess = scaled.bit_length() - 63
        suffix = b"e%+03d  " % k
        rows.append(
            (
                0,
                *divmod(scaled >> excess, 1 << 32),
                excess - 1100,
                int.from_bytes(suffix, "little"),
                len(suffix),
            )
        )
        scaled //= 10
    table = np.array(rows)
    table[:, NEXT] = np.array([float(f"1e{k + 1}") for k in range(LOWEST, 309)]).view(np.int64)
    return table


DECADES = _decades()
QUADS = (np.indices((10,) * 4).reshape(4, -1).T << np.arange(0, 32, 8)).sum(1)  # a digit in each byte


def python_row(row: Any) -> bytes:
    return (("%.12e  " * (len(row) - 3) + "%f  %d  %d  \n") % tuple(row)).encode()


def chunks(rows: Matrix) -> Iterator[bytes | memoryview]:
    """Yield the text of `rows`. Each piece is valid until the next is asked for."""
    widest = FIELD * (rows.shape[1] + 1)
    text = np.empty(min(len(rows) * widest, CHUNK) + widest, np.uint8)
    cursor = np.zeros(2, np.int64)
    while cursor[0] < len(rows):
        yield text.data[: format_rows(rows, rows.view(np.int64), text, cursor)]
        if cursor[1]:
            yield python_row(rows[cursor[0]])
            cursor[0] += 1


@compiled
def format_rows(rows: Matrix, bits: Indices, text: Bytes, cursor: Indices) -> int:
    """Format from row `cursor[0]` until `text` is full, and return the length of the text.

    `bits` is `rows` seen as integers. `cursor` becomes the next row, and whether Python must format it.
    """
    n_rows, width = rows.shape
    first = row = cursor[0]
    at = point_at = point_length = 0
    cursor[1] = 0
    while row < n_rows and at + FIELD * (width + 1) <= text.size:
        differs = np.int64(row == first)
        for column in range(width - 2):
            differs |= bits[np.uint64(row), column] ^ bits[np.uint64(max(row - 1, 0)), column]
        if differs:
            end = at
            for column in range(width - 3):
                if end >= 0:
                    end = put_scientific(text, end, bits[np.uint64(row), column])
            if end >= 0:
                end = put_fixed(text, end, rows[row, width - 3], bits[row, width - 3] < 0)
            if end < 0:
                cursor[1] = 1
                break
            point_at, point_length = at, end - at
        else:
            # A rejected move repeats the point, and so its text.
            for offset in range(0, point_length, 8):
                put_word(text, at + offset, get_word(text, point_at + offset))
        at += point_length
        for column in range(width - 2, width):
            at = put_integer(text, at, np.int64(rows[np.uint64(row), np.uint64(column)]))
            put_word(text, at, SPACES | 10 << 16)
            at += 2
        at += 1
        row += 1
    cursor[0] = row
    return at


@inline
def put_word(text: Bytes, at: int, word: Integer) -> None:
    """Store eight characters, the first in the lowest byte. LLVM makes this one instruction."""
    for place in range(8):
        text[np.uint64(at + place)] = word >> 8 * place


@inline
def get_word(text: Bytes, at: int) -> int:
    word: Integer = 0
    for place in range(8):
        word |= np.int64(text[np.uint64(at + place)]) << 8 * place
    return word


@inline
def eight_digits(number: Integer) -> int:
    """Return the digits of a number below 10^8, one in each byte."""
    high = number * 109951163 >> 40  # divides by 10,000
    return QUADS[np.uint64(high)] | QUADS[np.uint64(number - high * 10_000)] << 32


@inline
def put_integer(text: Bytes, at: int, number: Integer) -> int:
    """Write a number from 0 to below 10^16, and return where it ends."""
    high = number if number < 100_000_000 else number // 100_000_000
    length = 1 + (high > 9) + (high > 99) + (high > 999) + (high > 9999)
    length += (high > 99_999) + (high > 999_999) + (high > 9_999_999)
    put_word(text, at, (eight_digits(high) | ZEROS) >> 64 - 8 * length)
    if high == number:
        return at + length
    put_word(text, at + length, eight_digits(number - high * 100_000_000) | ZEROS)
    return at + length + 8


@inline
def put_fixed(text: Bytes, at: int, value: float, negative: bool) -> int:
    """Write "%f  " and return where it ends, or -1."""
    size = abs(value)
    if not size < 9e15:
        return -1
    whole = np.int64(size)
    scaled = (size - whole) * 1e6
    millionths = np.int64(np.rint(scaled))
    # Rounding the product can make a tie but cannot cross one. From 2^20 on the product is exact.
    if abs(scaled - millionths) == 0.5 and whole < 1 << 20:
        return -1
    if millionths == 1_000_000:
        whole, millionths = whole + 1, np.int64(0)
    text[np.uint64(at)] = 45
    at = put_integer(text, at + negative, whole)
    put_word(text, at, ((eight_digits(millionths) | ZEROS) >> 16 << 8) | 46 | 32 << 56)
    text[np.uint64(at + 8)] = 32
    return at + 9


@inline
def put_scientific(text: Bytes, at: int, bits: int) -> int:
    """Write "%.12e  " of the double with these bits and return where it ends, or -1."""
    size = bits & (1 << 63) - 1
    binary = (size >> 52) - 1023
    digits, row = 0, np.uint64(-LOWEST)
    if size:
        if binary == -1023 or binary == 1024:
            return -1
        # The floor of log10(2^binary) is the decimal exponent, or one less.
        row = np.uint64((binary * 78913 >> 18) - LOWEST)
        row += np.uint64(size >= DECADES[row, NEXT])
        high, low = (size >> 22 & (1 << 30) - 1) | 1 << 30, size << 10 & (1 << 32) - 1
        # The top word of the mantissa times the power of ten, less than four units too small.
        top = high * DECADES[row, HIGH] + (high * DECADES[row, LOW] >> 32) + (low * DECADES[row, HIGH] >> 32)
        shift = -2 - binary - DECADES[row, SCALE]
        top += 1 << shift - 1
        digits = top >> shift
        if (top + 4) >> shift != (top - 1) >> shift or digits == 10_000_000_000_000:
            return -1
    text[np.uint64(at)] = 45
    at += bits < 0
    head = np.int64(np.uint64(digits) // np.uint64(100_000_000))
    word = (eight_digits(head) | ZEROS) >> 24
    put_word(text, at, word & 255 | 46 << 8 | word >> 8 << 16)
    put_word(text, at + 6, eight_digits(digits - head * 100_000_000) | ZEROS)
    put_word(text, at + 14, DECADES[row, SUFFIX])
    return at + 14 + DECADES[row, LENGTH]
