"""The data table, from a text file as people save it.

The first lines settle the layout. NumPy then reads a regular file in one call. Any other is read a line
at a time, which also finds what is wrong.
"""

import dataclasses
import itertools
import re
import unicodedata
import warnings
from array import array
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np

from niic.errors import InputError
from niic.inputs import layout
from niic.inputs.files import NOT_UTF8, open_text
from niic.inputs.layout import refusal
from niic.inputs.settings import Settings
from niic.limits import MAX_DATA_BYTES
from niic.state import Matrix

SAMPLE_LINES, SAMPLE_LETTERS = 1000, 200_000
BLOCK_LETTERS = 2**18

# A # starts a comment at the start of a line, after a number or before a space, so "CCD #1" is a label.
# What a spreadsheet writes for a failed cell, such as #N/A, #REF! or ####, must not take its row with it.
_FAILED_CELL = r"\#(?: [^\s,;a-z]+[!?] | \w/\w | NV )(?![^\s,;|]) | \#{3,}(?= [\t,;|] | [ ]+[-+.\d]+(?!\S) )"
_COMMENT = re.compile(
    rf"""( "[^"\n]*" | {_FAILED_CELL} )
       | ( ^[ \t]* | (?<![\w.]) [.\d]* \d (?: [eEdD][-+]?\d+ )? (?: \.?[ \t]+ )? ) (?!{_FAILED_CELL}) \#.*
       | \#+ (?!\S) .*""",
    re.VERBOSE | re.MULTILINE,
)
_ANSWERS = (("false", "true"), ("no", "yes"))  # labels that mean 0 and 1, whichever comes first


class Table(NamedTuple):
    values: Matrix  # (lines, columns)
    notes: list[str]  # what was skipped, how labels were coded, and `non_finite`
    path: Path | None
    non_finite: str | None = None  # where the table holds nan or inf, if it does
    labelled: bool = False  # whether any column holds labels


def header(settings: Settings) -> list[str]:
    """Return the names of all the table's columns, if it has any."""
    assert settings.data_file
    with open_text(settings.data_file, MAX_DATA_BYTES) as file:
        return _Reader(settings.data_file, file, dataclasses.replace(settings, data_columns=(0,))).header


def read(settings: Settings) -> Table:
    path = settings.data_file
    if path is None:
        return Table(np.empty((0, settings.ndim_data or 0)), [], None)
    if not path.exists():
        raise settings.refusal("data_file", f"names no file: there is no {path}. Check the path.")
    with open_text(path, MAX_DATA_BYTES) as file:
        reader = _Reader(path, file, settings)
        try:
            values = reader.read_regular()
        except ValueError:
            values = reader.read_lines()
        notes = reader.notes + [reader.settle_labels(column, values) for column in reader.labels]
        non_finite = reader.non_finite(values)
    return Table(values, notes + ([non_finite] if non_finite else []), path, non_finite, bool(reader.labels))


class _Labels(dict[str, float]):
    """The number of each cell of a column of labels. Cells that look the same are one label."""

    def __init__(self) -> None:
        self.codes: dict[str, int] = {}

    def __missing__(self, cell: str) -> float:
        label = unicodedata.normalize("NFKC", cell).strip()
        if not label or "\ufffd" in label or re.match(_FAILED_CELL, label, re.VERBOSE):
            raise ValueError
        return self.setdefault(cell, float(self.codes.setdefault(label, len(self.codes))))


class _Reader:
    def __init__(self, path: Path, file: TextIO, settings: Settings) -> None:
        self.path, self.file, self.settings, self.first_line = path, file, settings, 1
        lines, letters = {}, 0
        for number, line in itertools.islice(self._lines(), SAMPLE_LINES):
            lines[number], letters = line, letters + len(line)
            if letters > SAMPLE_LETTERS and len(lines) >= 50:
                break
        if not lines:
            raise InputError(f"{path} has no rows of numbers. Check the file.")
        n_columns = None if settings.data_columns else settings.ndim_data
        self.dialect = dialect = layout.find_dialect(path, lines, settings.delimiter, n_columns)
        rows = [(number, cells) for number, line in lines.items() if (cells := dialect.split(line))]
        start, (self.model_line, model) = layout.find_start(path, rows, dialect)
        above, body = rows[:start], [cells for _, cells in rows[start:]]
        self.first_line, self.sample = rows[start][0], "\n".join(lines[number] for number, _ in rows[start:])
        file.seek(0)
        self.head = [line.strip() for line in itertools.islice(file, self.first_line - 1)]
        self.header = self._header(above, len(model))
        self.width = max(len(model), len(self.header))  # a last column may be empty in most rows
        self.columns = self._columns()
        texts = {i: {cells[i] for cells in body if i < len(cells)} for i in self.columns}
        self.labels = {i: _Labels() for i, cells in texts.items() if self._holds_labels(cells)}

        skipped = "; ".join(f"line {number}, {lines[number].strip()!r:.50}" for number, _ in above[-3:])
        what = f"{start} lines above the data, ending with" if start > 3 else "what stands above the data:"
        self.notes = [f"{path}: skipped {what} {skipped}."] * bool(above)
        self.notes += [f"{path}: read with decimal commas."] * dialect.decimal_comma

    def read_regular(self) -> Matrix:
        """Return the table, or raise ValueError if any row is not as plain as the first."""
        (separator, comma), blocks = self.dialect, self._blocks()
        respell = comma or bool(not self.labels and re.search(r"[\d.][dD][-+\d]", self.sample))
        if respell and self.labels:
            raise ValueError
        if respell:  # a point among decimal commas is spoilt, so that it is found
            letters = str.maketrans("dD,.", "ee.?") if comma else str.maketrans("dD", "ee")
            blocks = (block.translate(letters) for block in blocks)
        with self.path.open("rb") as raw:
            hashes = sum(
                block.count(b"#") for block in iter(lambda: raw.read(BLOCK_LETTERS), b"") if b"#" in block
            )
        as_it_is = not respell and hashes == "".join(self.head).count("#")  # NumPy is faster on a path
        # Unused columns are read too, as one letter each, because `usecols` would let a ragged row pass.
        trailing = bool(separator) and self.sample.endswith(str(separator))
        kinds = [(str(i), "f8" if i in self.columns else "U1") for i in range(self.width + trailing)]
        converters: Any = {i: labels.__getitem__ for i, labels in self.labels.items()}
        with warnings.catch_warnings(action="ignore"):  # that there are blank lines
            rows = np.loadtxt(
                self.path if as_it_is else itertools.chain.from_iterable(s.split("\n") for s in blocks),
                kinds,
                skiprows=len(self.head) * as_it_is,
                encoding="utf-8-sig",
                comments=None,
                delimiter=separator,
                converters=converters,
                ndmin=1,
                quotechar='"' if '"' in self.sample else None,
            )
        if trailing and (rows[str(self.width)] != "").any():
            raise ValueError
        if self.columns == list(range(len(kinds))):
            return rows.view(float).reshape(len(rows), -1)
        return np.column_stack([rows[str(i)] for i in self.columns])

    def read_lines(self) -> Matrix:
        self.labels = {i: _Labels() for i in self.labels}
        readers = {i: labels.__getitem__ for i, labels in self.labels.items()}
        flat, least = array("d"), 0 if self.dialect.separator and self.header else self.width
        for line, cells in self._rows():
            if not least <= len(cells) <= self.width:
                found = f"this row has {len(cells)} value{'s' * (len(cells) > 1)}"
                usual = f"the table has {self.width} columns (as on line {self.model_line})"
                remedy = "Mend the row, write nan for an empty cell, or put # before the line."
                raise refusal(self.path, line, f"{found}, but {usual}. {remedy}")
            try:
                for column in self.columns:
                    flat.append(readers.get(column, self.dialect.number)(cells[column]))
            except ValueError, IndexError:
                raise refusal(self.path, line, self._fault(cells, column)) from None
        return np.frombuffer(flat).reshape(-1, len(self.columns)).copy()

    def settle_labels(self, column: int, values: Matrix) -> str:
        """Refuse what would be one label too many, recode true and false, and return a note of the coding."""
        codes, seen = self.labels[column].codes, dict[str, str]()
        for label, code in codes.items():
            # Bands such as r and R stay apart.
            twin = seen.setdefault(label.casefold().rstrip(".") if len(label) > 2 else label, label)
            twin = bare if (bare := label.split(" #")[0]) != label and bare in codes else twin
            if twin != label or self.dialect.is_number(label):
                line = self._line_of(int(np.argmax(values[:, self.columns.index(column)] == code)))
                doubt = f"is nearly the label {twin!r:.40}" if twin != label else "is a number among labels"
                remedy = "Spell each label in one way, and different labels clearly apart."
                raise refusal(self.path, line, f"{label!r:.40} in {self._name(column)} {doubt}. {remedy}")
        for pair in _ANSWERS:
            if all(label.casefold() in pair for label in codes):
                codes = {label: pair.index(label.casefold()) for label in codes}
                places = np.equal(self.columns, column)
                values[:, places] = np.take(list(codes.values()), values[:, places].astype(int))
        shown = ", ".join(f"{label!r:.40} = {code}" for label, code in itertools.islice(codes.items(), 50))
        more = f", and so on to {len(codes) - 1}" * (len(codes) > 50)
        return f"{self.path}: the labels in {self._name(column)} are coded as {shown}{more}."

    def non_finite(self, values: Matrix) -> str | None:
        finite = np.isfinite(values)
        if finite.all():
            return None
        row, place = divmod(int(finite.argmin()), values.shape[1])
        others = finite.size - np.count_nonzero(finite) - 1
        more = f", and {others:,} more value{'s are' if others > 1 else ' is'} not finite" if others else ""
        found = f"{self._name(self.columns[place])} is {values[row, place]}{more}"
        return f"{self.path}, line {self._line_of(row)}: {found}. The model receives it as it is."

    def _blocks(self) -> Iterator[str]:
        """Yield the text from `first_line` on, many whole lines at a time, with the comments blanked."""
        self.file.seek(0)
        for _ in range(self.first_line - 1):
            self.file.readline()
        while block := self.file.read(BLOCK_LETTERS) + self.file.readline():
            if "#" in block:
                block = "\n".join(_COMMENT.sub(r"\1\2", s) if "#" in s else s for s in block.split("\n"))
            yield block.removesuffix("\n")

    def _lines(self) -> Iterator[tuple[int, str]]:
        lines = (line.strip("\x1a\ufeff") for block in self._blocks() for line in block.split("\n"))
        return (each for each in enumerate(lines, self.first_line) if each[1].strip())

    def _rows(self) -> Iterator[layout.Row]:
        return ((number, cells) for number, line in self._lines() if (cells := self.dialect.split(line)))

    def _line_of(self, row: int) -> int:
        return next(itertools.islice(self._rows(), row, None))[0]

    def _header(self, above: list[layout.Row], width: int) -> list[str]:
        """Return the columns' names, from a row above the data or else a comment there, if there are any."""
        # R quotes the names, and leaves out that of the first column.
        rows = [[""] * (self.head[n - 1][0] == '"' and len(row) == width - 1 > 1) + row for n, row in above]
        comments = [self.dialect.split(line[1:]) for line in self.head if line.startswith("#")]
        fitting = [row for row in [*comments, *rows] if len(row) == width]
        fitting += [row for row in rows[-1:] if self.dialect.separator and len(row) > width]
        asked = {pick.casefold() for pick in self.settings.data_columns or () if isinstance(pick, str)}

        def merit(row: list[str]) -> tuple[bool, bool, int]:
            # A title or a row of units may be as wide as the table, but looks less like names.
            names = sum(bool(re.fullmatch(r"[^\W\d][^/]*", cell)) for cell in row)
            return asked <= set(map(str.casefold, row)), row in rows, names

        return max(reversed(fitting), key=merit, default=[])

    def _columns(self) -> list[int]:
        s = self.settings
        if self.header[:1] == [""] and not s.data_columns and s.ndim_data != self.width:
            raise InputError(
                f"{self.path}: column 0 has no name in the header, like the row numbers that pandas and R "
                "add. Choose the columns with Data_columns, or give it a name."
            )
        picks = s.data_columns or range(self.width)
        joined = " ".join(map(str, picks))  # a single name may have spaces in it
        columns = [
            self._column(pick) for pick in ([joined] if picks[1:] and joined in self.header else picks)
        ]
        if s.ndim_data not in (None, len(columns)):
            source = "Data_columns picks" if s.data_columns else f"{self.path} has"
            found = f"but {source} {len(columns)} column{'s' * (len(columns) > 1)}."
            raise s.refusal("ndim_data", f"{found} Correct ndim_data, or choose columns with Data_columns.")
        return columns

    def _holds_labels(self, cells: set[str]) -> bool:
        """Say whether a column is all names. One that mixes text and numbers holds numbers, with faults."""
        cells = {cell for cell in cells if cell and cell.lower() not in layout.MISSING}
        numberlike = sum(map(self.dialect.is_numberlike, cells))
        return 2 * numberlike < len(cells) and not any(map(self.dialect.is_number, cells))

    def _column(self, pick: int | str) -> int:
        if isinstance(pick, int):
            found = [pick] * (pick < self.width)
            problem = f"asks for column {pick}, but {self.path} has 0 to {self.width - 1}."
        else:
            found = [i for i, name in enumerate(self.header) if name == pick]
            found = found or [i for i, name in enumerate(self.header) if name.casefold() == pick.casefold()]
            names = str(self.header)[1:-1] or f"there is no header of {self.width} names"
            problem = (
                f"names {pick!r}, which is {'more than once' if found else 'nowhere'} in the header of "
                f"{self.path}: {names:.300}. Use a name that is there once, or the column's number, from 0."
            )
        if len(found) != 1:
            raise self.settings.refusal("data_columns", problem)
        return found[0]

    def _name(self, column: int) -> str:
        name = "".join(self.header[column : column + 1])
        return f"column {column}" + f" ({name!r:.40})" * bool(name)

    def _fault(self, cells: list[str], column: int) -> str:
        cell, mark = "".join(cells[column : column + 1]), "comma" if self.dialect.decimal_comma else "point"
        if cells == self.header:
            return "the header comes again, as if two files were joined. Remove this line."
        if "\ufffd" in cell:
            return f"{self._name(column)} holds {cell!r:.40}, {NOT_UTF8}"
        found = f"holds {cell!r:.40}, which is not a number (the decimal mark here is a {mark})"
        return (
            f"{self._name(column)} {found if cell else 'is empty'}. Mend it, write nan for a missing value, "
            "put # before the line, or leave the column out with Data_columns."
        )
