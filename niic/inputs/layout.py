"""How a data file is laid out, judged from its first lines. What could be read in two ways is refused."""

import csv
import itertools
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from niic.errors import InputError
from niic.inputs.values import plain_digits

Row = tuple[int, list[str]]  # a line's number and its cells

MISSING = {"na", "n/a", "null", "none", "-", "--", "?", "\\nodata", "..."}
# Slips, dates and quantities such as 1.O5, 2024-01-05 and <5%, but not names such as y1 and 2MASS.
_NUMBERLIKE = re.compile(r"(?!\d+ ?[^\W\d]{3,}+(?! \d))(\W?[.,]?\d|\w\.\d)")
_NAME = re.compile(r"(\d+ )?[^\W\d][\w-]*( [^\W\d]+)*( \d+)?")
_PAIRS = re.compile(r"(\s*[-+]?\d++,\d++(,|\s*$))+\s*")  # whole numbers, or numbers with decimal commas


class Dialect(NamedTuple):
    separator: str | None  # None is any white space
    decimal_comma: bool = False

    def split(self, line: str) -> list[str]:
        """Return the cells of a line, less the empty ones at its end."""
        if '"' not in line:
            cells = line.split(self.separator)
        elif self.separator is None:
            cells = [cell.strip('"') for cell in re.findall(r'"[^"]*"|\S+', line)]
        else:
            try:
                cells = next(csv.reader([line], delimiter=self.separator, skipinitialspace=True))
            except csv.Error:
                cells = [line]
        cells = [cell.strip() for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        return cells

    def number(self, cell: str) -> float:
        # float() would read 2020_01 as 202001.
        if "_" in cell or (self.decimal_comma and ("." in cell or cell.endswith(","))):
            raise ValueError
        text = cell.replace(",", ".") if self.decimal_comma else cell
        try:
            return float(text)
        except ValueError:
            return float(plain_digits(text))

    def is_number(self, cell: str) -> bool:
        try:
            self.number(cell)
        except ValueError:
            return False
        return True

    def is_numberlike(self, cell: str) -> bool:
        return self.is_number(cell) or bool(_NUMBERLIKE.match(cell))


def refusal(path: Path, line: int, text: str) -> InputError:
    return InputError(f"{path}, line {line}: {text}")


def find_dialect(path: Path, lines: dict[int, str], stated: str, n_columns: int | None) -> Dialect:
    """Return the dialect that reads the most digits as numbers, given what the user says of the file."""
    text = "\n".join(lines.values())
    marks = [mark for mark in dict.fromkeys([stated, *";|\t"]) if mark not in ("blank", ",") and mark in text]
    # On a tie the first wins. White space comes late, since it cannot show an empty cell.
    order = [None, *marks] if _tabs_align(list(lines.values())[len(lines) // 2 :]) else [*marks, None]
    commas = [False, True] if re.search(r"\d,\d", text) else [False]
    options = [Dialect(mark, comma) for mark in order for comma in commas]
    best = max(options, key=lambda dialect: _digits(dialect, lines)) if "," in text or marks else options[0]
    if "," in text and _digits(Dialect(","), lines) >= max(_digits(best, lines) + best.decimal_comma, 1):
        best = Dialect(",")

    heads = [*itertools.takewhile(lambda line: not _PAIRS.fullmatch(line), lines.values())]
    if (later := list(lines.values())[len(heads) :]) and all(map(_PAIRS.fullmatch, later)):
        best, width = Dialect(","), len(Dialect(",").split(later[-1]))
        if (n_columns, width) == (1, 2):
            return Dialect(None, True)
        named = heads and "," in heads[-1] and len(best.split(heads[-1]))
        if (named or n_columns or width * (stated == ",")) != width:
            doubt = f"{later[-1]!r:.40} could be {width} columns, or half as many with decimal commas."
            remedy = "Set 'Delimiter: ,' for the first. For the second, write points, or set 'ndim_data: 1'."
            raise refusal(path, max(lines), f"{doubt} {remedy}")
    if best.decimal_comma and best.separator != ";":
        found = {cell: n for n in reversed(lines) for cell in re.findall(r"[\d.]+,\d\w*", lines[n])}
        if all(re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell) for cell in found):
            cell = min(found, key=found.__getitem__)
            doubt = f"{cell!r} has a comma that could mark decimals or thousands."
            raise refusal(path, found[cell], f"{doubt} Write decimals with a point, and do not group digits.")
    return best


def _digits(dialect: Dialect, lines: dict[int, str]) -> int:
    """Count the digits in numbers, and in names such as HD 1461 beside them, over the rows of one width."""
    by_width: Counter[int] = Counter()
    for line in lines.values():
        cells = dialect.split(line)
        width = len(cells) if dialect.separator is None or '"' in line else line.count(dialect.separator)
        if any(map(dialect.is_number, cells)):
            read = (cell for cell in cells if _NAME.fullmatch(cell) or dialect.is_number(cell))
            by_width[width] += sum(map(str.isdigit, "".join(read)))
    return max(by_width.values(), default=0)


def _tabs_align(lines: list[str]) -> bool:
    """Say whether tabs only line the columns up, so that they vary in number or leave a column empty."""
    rows = [line.split("\t") for line in lines]
    filled = [any(map(str.strip, cells)) for cells in zip(*rows)]
    return len(set(map(len, rows))) > 1 or filled != sorted(filled, reverse=True)


def find_start(path: Path, rows: list[Row], dialect: Dialect) -> tuple[int, Row]:
    """Return how many rows stand above the data, and a row of the usual kind.

    A line is skipped only if it cannot be a damaged row, which must be refused instead.
    """
    kinds = [tuple(map(dialect.is_number, cells)) for _, cells in rows]
    counts = Counter(filter(any, kinds[len(kinds) // 2 :])) or Counter(filter(any, kinds))
    if not counts:
        where = f" Line {rows[-1][0]} reads {' '.join(rows[-1][1])!r:.60}." if rows else ""
        raise InputError(f"{path} has no rows of numbers.{where} Check the file, and the key Delimiter.")
    usual = max(counts, key=lambda kind: (kinds.count(kind), all(kind), -kinds.index(kind)))
    start = model = kinds.index(usual)
    for index in reversed(range(model)):
        if _could_be_a_row(rows[index][1], usual, dialect):
            start = index
        elif len(kinds[index]) == len(usual) and not any(kinds[index]):
            break  # a header, so what stands above it is a title
    (line, first), counting = rows[start], list(map(str, range(len(usual))))
    if first == ["", *counting[:-1]] and len(usual) > 2:
        return start + 1, rows[model]  # as pandas heads an index and columns without names
    columns = zip(*(cells for _, cells in rows[start + 1 :]))
    if first == counting and any(all(re.search(r"[.,]\d", cell) for cell in column) for column in columns):
        doubt = f"{' '.join(first)!r:.40} could be a row, or a header in which pandas numbered the columns."
        raise refusal(path, line, f"{doubt} Put # before a header, or write a row's numbers with decimals.")
    return start, rows[model]


def _could_be_a_row(cells: list[str], usual: tuple[bool, ...], dialect: Dialect) -> bool:
    """`usual` says which cells of a sound row are numbers."""
    numbers = [dialect.is_numberlike(cell) for cell in cells]
    in_place = [found for found, wanted in zip(numbers, usual) if wanted]
    if len(cells) == len(usual):
        gaps = (cell.lower() in MISSING and cell[0] != "-" for cell, wanted in zip(cells, usual) if wanted)
        return any(in_place) or all(gaps)
    words = sum(map(bool, cells)) - sum(numbers) - usual.count(False)
    return sum(in_place) == sum(usual) or sum(numbers) > max(words, 0)
