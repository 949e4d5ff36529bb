from decimal import Decimal

import numpy as np
import pytest

from niic.storage import printf


def formatted(rows):
    return b"".join(bytes(chunk) for chunk in printf.chunks(np.ascontiguousarray(rows, float))).decode()


def check(values):
    """Format each value both ways, and compare with Python's correctly rounded conversion."""
    values = np.concatenate([values, np.negative(values)])
    counts = np.arange(values.size)
    for other in (0, 1):
        rows = np.column_stack([values, values, counts, counts])
        rows[:, other] = 1.0  # so that a hard case of one format does not hand the other to Python
        expected = [f"{a:.12e}  {b:f}  {i:.0f}  {j:.0f}  " for a, b, i, j in rows.tolist()]
        assert formatted(rows).splitlines() == expected


def with_neighbours(values):
    values = np.array(values, float)
    return np.concatenate([values, np.nextafter(values, np.inf), np.nextafter(values, -np.inf)])


def test_a_row_has_the_layout_of_nii_c():
    row = [3.572711210349, 3.667361434288, 1.94854774799, -2138.627051, 99987, 20]
    assert formatted([row]) == (
        "3.572711210349e+00  3.667361434288e+00  1.948547747990e+00  -2138.627051  99987  20  \n"
    )


def test_random_bit_patterns():
    check(np.random.default_rng(1).integers(0, 2**63, 20_000).view(float))


def test_random_doubles_of_ordinary_size():
    rng = np.random.default_rng(2)
    check(rng.normal(size=50_000) * 10.0 ** rng.integers(-9, 18, 50_000))


def test_exact_ties_go_to_even():
    rng = np.random.default_rng(3)
    scientific = [
        (rng.integers(10 ** (13 - k) * 2**k, 10 ** (14 - k) * 2**k, 200) | 1) / 2**k for k in range(1, 14)
    ]
    whole = rng.integers(10**12, 10**13, 500) * 10.0 + 5
    fixed = np.floor(10 ** rng.uniform(-1, 13, 2000)) + (2 * rng.integers(0, 64, 2000) + 1) / 128
    check(with_neighbours(np.concatenate([*scientific, whole, whole * 10, fixed])))


def test_the_doubles_nearest_to_ties():
    rng = np.random.default_rng(4)
    pairs = zip(rng.integers(10**12, 10**13, 3000).tolist(), rng.integers(-320, 295, 3000).tolist())
    scientific = [float(Decimal(f"{digits}5e{power - 1}")) for digits, power in pairs]
    fixed = [float(Decimal(f"{int(10**size)}5e-7")) for size in rng.uniform(0, 15, 3000)]
    check(with_neighbours(scientific + fixed))


def test_extremes_and_carries():
    tens = [float(f"{digits}e{power}") for power in range(-323, 308) for digits in ("1", "9.9999999999995")]
    carries = [10.0**power - 5e-7 for power in range(10)]
    check(with_neighbours([*tens, *carries, *2.0 ** np.arange(-1074, 1024), 0.0, 9e15]))
    check([np.finfo(float).max, np.inf, np.nan])


def test_counters_of_every_length():
    counts = [10**power + change for power in range(16) for change in (-1, 0, 1)] + [2**53]
    lines = formatted([[0.0, 0.0, count, count] for count in counts]).splitlines()
    assert [line.split()[2:] for line in lines] == [[str(count)] * 2 for count in counts]


@pytest.mark.parametrize("n_parm", [1, 3, 100])
def test_repeated_points_across_chunks_and_rows_left_to_python(n_parm):
    rng = np.random.default_rng(5)
    n_rows = 60_000 // n_parm
    points = rng.normal(size=(n_rows, n_parm + 1))
    points[rng.integers(0, n_rows, 200), 0] = rng.choice([0.0, -0.0, 5e-324], 200)
    rows = np.column_stack([points[np.cumsum(rng.random(n_rows) < 0.25)], *[np.arange(n_rows)] * 2])
    rows[::7, n_parm] += 1  # a new ladder changes the last value alone
    assert formatted(rows) == b"".join(map(printf.python_row, rows)).decode()


def test_python_formats_only_a_rare_row(monkeypatch):
    left = []
    monkeypatch.setattr(printf, "python_row", lambda row: left.append(row) or b"")
    formatted(np.column_stack([np.random.default_rng(6).normal(size=(50_000, 4)), np.ones((50_000, 2))]))
    assert len(left) < 100  # a few are expected
