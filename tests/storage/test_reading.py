import io

import made_up
import numpy as np
import pytest

from niic.errors import InputError
from niic.storage.reading import NpyChain, TextChain, rows_through


def uneven_rows(n=30_000, first=1, thin=1):
    """Rows whose length drifts and jumps, and whose count of accepted moves equals the iteration."""
    rng = np.random.default_rng(0)
    thetas = rng.normal(size=(n, 6)) + 3 * np.sign(np.sin(np.arange(n) / 900))[:, None]
    rows = made_up.rows(thetas, first, thin, -(10.0 ** rng.integers(0, 40, n)) * (np.arange(n) < 3000))
    rows[:, -1] = rows[:, -2]
    return rows


@pytest.mark.parametrize(("first", "thin"), [(0, 1), (99_995, 1), (7, 13)])
def test_any_stride_gives_exactly_the_rows_asked_for(tmp_path, first, thin):
    path = tmp_path / "chain.dat"
    path.write_text(made_up.as_text(uneven_rows(first=first, thin=thin)))
    expected = np.loadtxt(path)
    for evenly in (True, False):
        chain = TextChain(path, 9, evenly=evenly)
        assert chain.size == len(expected)
        for start, step in [(0, 1), (5, 7), (0, 64), (17, 65), (3, 997), (1, 9999), (29_999, 1), (30_000, 1)]:
            assert np.array_equal(chain.take(range(start, chain.size, step)), expected[start::step])


def test_iterations_need_not_be_evenly_spaced(tmp_path):
    rows = uneven_rows(3000)
    rows[:, -2] = np.arange(3000) ** 2
    (tmp_path / "chain.dat").write_text(made_up.as_text(rows))
    chain = TextChain(tmp_path / "chain.dat", 9)
    assert np.array_equal(chain.take(range(0, 3000, 100))[:, -2], rows[::100, -2])


def test_a_file_cut_anywhere_gives_its_whole_rows(tmp_path):
    text = made_up.as_text(made_up.gaussian(n=4)[0])
    path = tmp_path / "chain.dat"
    for length in range(len(text) + 1):
        path.write_text(text[:length])
        chain = TextChain(path, 5, evenly=True)
        assert chain.take(range(chain.size))[:, -2].tolist() == list(range(1, text[:length].count("\n") + 1))


def test_npy_rows_are_counted_from_the_size_of_the_file(tmp_path):
    rows, stale = made_up.gaussian(n=1000)[0], io.BytesIO()
    np.save(stale, rows[:10])
    (tmp_path / "chain.npy").write_bytes(stale.getvalue() + rows[10:].tobytes() + b"torn")
    chain = NpyChain(tmp_path / "chain.npy", 5)
    assert chain.size == 1000
    for step in (1, 7, 100):
        assert np.array_equal(chain.take(range(3, 1000, step)), rows[3::step])


def test_rows_are_counted_up_to_an_iteration(tmp_path):
    (tmp_path / "chain.dat").write_text(made_up.as_text(made_up.gaussian(n=100, first=50, thin=10)[0]))
    chain = TextChain(tmp_path / "chain.dat", 5, evenly=True)
    assert [rows_through(chain, at) for at in (49, 50, 59, 60, 1039, 1040, 9999)] == [
        0,
        1,
        1,
        2,
        99,
        100,
        100,
    ]


@pytest.mark.parametrize("step", [1, 100])
@pytest.mark.parametrize("damage", ["text", "lost rows"])
def test_a_damaged_file_is_reported_by_name(tmp_path, damage, step):
    lines = made_up.as_text(made_up.gaussian(n=1000)[0]).splitlines(keepends=True)
    lines[500:502] = ["oops" + lines[500], lines[501]] if damage == "text" else []
    (tmp_path / "chain.dat").write_text("".join(lines))
    with pytest.raises(InputError, match=r"chain\.dat is damaged"):
        TextChain(tmp_path / "chain.dat", 5, evenly=True).take(range(0, 1000, step))


def test_an_open_chain_survives_an_extension_but_not_another_run(tmp_path):
    path, rows = tmp_path / "chain.dat", made_up.gaussian(n=200)[0]
    path.write_text(made_up.as_text(rows[:100]))
    chain = TextChain(path, 5, evenly=True, keep=False)
    path.write_text(made_up.as_text(rows))
    assert np.allclose(chain.take(range(chain.size)), rows[:100], atol=1e-6)
    path.write_text(made_up.as_text(made_up.gaussian(n=200, seed=1)[0]))
    with pytest.raises(InputError, match="rewritten"):
        chain.take(range(chain.size))
