"""From the text of input.ini to Settings, parameter ranges and the user's own keys."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from niic.errors import InputError
from niic.inputs import values
from niic.inputs.files import NOT_UTF8, open_text
from niic.inputs.settings import KEYS, Entry, Settings, near_miss
from niic.limits import MAX_INI_BYTES, MAX_PARAMETERS

# A quoted value comes first, so that nothing inside it is taken for a comment.
_COMMENT = re.compile(
    r"""(?P<kept> [:=][ \t]* (?: "[^"\n]*" | '[^'\n]*' | ;(?=[ \t]|$) ) )
      | (?: (?<!\S) | (?<=\d) ) /\* (?s:.*?) (?: \*/ | (?P<open>\Z) )
      | (?<!\S) (?: \# | // | ;(?![ \t]*[-+.\d]) ) .*
      | ^[ \t]* (?: ; | [%!] (?! [^\s:=]+ _(?i:min|max) [ \t]* [:=] ) ) .*""",
    re.VERBOSE | re.MULTILINE,
)
_GLUED_COMMENT = re.compile(r"^([-+\d.,eE_\s]*\d)(?:#.*|;)$")
_SECTION = re.compile(r"\[[^\],]*[^\W\d][^\],]*\]")
_RANGE_END = re.compile(r"(.+)_(min|max)", re.IGNORECASE)
_NUMBERED = re.compile(r"para(\d+)", re.IGNORECASE)
_TEXT_KEYS = {"foutpre", "foutsuf", "results_dir", "data_file", "model_dir", "data_columns", "delimiter"}
_MOST_LINES = 20 * MAX_PARAMETERS


class Ini:
    """An input file. `priors(ini)` reads its ranges and the user's own keys, in any letter case."""

    def __init__(self, path: Path, settings: Settings, own: dict[str, Entry], notes: list[str]) -> None:
        self.path = path
        self.settings = settings
        self.notes = notes
        self._own = own
        self._order = {key: place for place, key in enumerate(own)}
        self._read: set[str] = set()

    def __contains__(self, key: str) -> bool:
        return key.lower() in self.settings.given or self._find(key) is not None

    def __getitem__(self, key: str) -> Any:
        """Return a value as an int, a float, a tuple of floats, or else as text."""
        if key.lower() in KEYS:
            return getattr(self.settings, key.lower())
        return self._entry(key).parsed(_own_value)

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default

    def range(self, name: str) -> tuple[float, float]:
        """Return the values of `name`_min and `name`_max."""
        low, high = self._entry(f"{name}_min"), self._entry(f"{name}_max")
        lower, upper = low.parsed(values.number), high.parsed(values.number)
        if lower > upper:
            raise low.refusal(f"is above {high.key} = {high.value}. Exchange them.")
        return lower, upper

    def ranges(self) -> dict[str, tuple[float, float]]:
        """Return every range: paraN by number, then the named ones in file order."""
        numbered: dict[int, str] = {}
        named: dict[str, None] = {}
        for key, entry in self._own.items():
            if end := _RANGE_END.fullmatch(entry.key):
                if number := _NUMBERED.fullmatch(end[1]):
                    numbered[int(number[1])] = end[1].lower()
                elif key == (first := self._first_end(end[1])):
                    named[self._own[first].key[:-4]] = None
        for place, number_given in enumerate(sorted(numbered)):
            if number_given != place:
                raise self._own[self._first_end(numbered[number_given])].refusal(
                    f"comes with no para{place}_min and para{place}_max. Number from 0, with no gap."
                )
        return {name: self.range(name) for name in [*(numbered[n] for n in sorted(numbered)), *named]}

    def unused(self) -> list[str]:
        """Return a warning for the keys that nothing has read, but refuse a slip for a built-in key."""
        idle = [entry for key, entry in self._own.items() if key not in self._read]
        _refuse_near_misses(idle)
        return [f"{entry.place}: neither niic nor the model files use {entry.key}." for entry in idle]

    def _find(self, key: str) -> str | None:
        return next((form for form in (_cased(key), key.lower()) if form in self._own), None)

    def _first_end(self, name: str) -> str:
        ends = filter(None, (self._find(f"{name}_{end}") for end in ("min", "max")))
        return min(ends, key=self._order.__getitem__)

    def _entry(self, key: str) -> Entry:
        found = self._find(key)
        if found is not None:
            self._read.add(found)
            return self._own[found]
        if end := _RANGE_END.fullmatch(key):
            other = self._find(f"{end[1]}_{'max' if end[2].lower() == 'min' else 'min'}")
            if other is not None:
                _refuse_near_misses([self._own[other]])
                raise self._own[other].refusal(f"is only one end of a range. Add {key}.")
        raise InputError(f"{self.path} has no key {key}, which the prior asks for. Add a line '{key}: ...'.")


def read(path: str | Path, overrides: Iterable[str] = ()) -> Ini:
    """Read an input file. Each override is KEY=VALUE, and replaces what the file says."""
    path = Path(path)
    notes: list[str] = []
    with open_text(path, MAX_INI_BYTES) as file:
        written = list(_entries(path, file.read(), notes))
    changes = [_override(text) for text in overrides]
    if not written and not changes:
        raise InputError(f"{path} holds no settings. `niic init DIR` writes a file to start from.")
    twins = _twins(written + changes)
    entries: dict[str, Entry] = {}
    for entry in written:
        key = _identity(entry.key, twins)
        first = entries.setdefault(key, entry)
        if not _same(key, first, entry):
            raise entry.refusal(f"contradicts {first.key} = {first.value:.80} ({first.place}). Remove one.")
    for entry in changes:
        key = _identity(entry.key, twins)
        entries[key] = entry._replace(key=entries[key].key) if key in entries else entry
    own = {key: entry for key, entry in entries.items() if key not in KEYS}
    built_in = {key: entry for key, entry in entries.items() if key in KEYS}
    _refuse_near_misses(_unmentioned(own.values(), built_in, path.parent))
    settings = Settings.from_entries(built_in, path.parent)
    return Ini(path, settings, own, notes + settings.notes)


def _lines(path: Path, text: str) -> Iterator[tuple[int, str]]:
    """Yield the number and text of each line that holds more than comments or a section's name."""

    def blank(comment: re.Match[str]) -> str:
        if comment["open"] is not None:
            line = text.count("\n", 0, comment.start()) + 1
            raise InputError(f"{path}, line {line}: this comment never ends. Close it with */.")
        return comment["kept"] or " " + "\n" * comment[0].count("\n")

    for number, line in enumerate(_COMMENT.sub(blank, text).split("\n"), 1):
        if line.strip(" \t\xa0\x1a\ufeff") and not _SECTION.fullmatch(line.strip()):
            yield number, line.replace("\ufeff", "").rstrip()


def _entries(path: Path, text: str, notes: list[str]) -> Iterator[Entry]:
    lines = dict(_lines(path, text))
    if len(lines) > _MOST_LINES:
        raise InputError(f"{path} has over {_MOST_LINES:,} lines of settings. Is it the data file?")
    last: Entry | None = None
    for number, line in lines.items():
        place, bare = f"{path}, line {number}", line.strip()
        if "\ufffd" in bare:
            raise InputError(f"{place} reads {bare!r:.60}, {NOT_UTF8}")
        if bare[0] in "%!":
            raise InputError(
                f"{place}: {bare!r:.60} could be a comment or a range. Start a comment with #, and a "
                f"parameter's name with something other than {bare[0]}."
            )
        key, *value = re.split("[:=]", bare, maxsplit=1)
        if key and value:
            if last is not None:
                yield _finished(last)
            last = Entry(key.rstrip(), value[0].strip(), place)
        elif last is not None and _goes_on(last):
            last = last._replace(value=f"{last.value} {bare}".strip())
        elif last is not None and (_is_numbers(bare) or (line[0].isspace() and len(bare.split()) == 1)):
            notes.append(f"{place}: ignored {bare!r:.40}, which stands alone after the value of {last.key}.")
        else:
            raise InputError(
                f"{place}: {bare!r:.60} is not a setting. Write 'key: value', or put # before a comment."
            )
    if last is not None:
        yield _finished(last)


def _goes_on(entry: Entry) -> bool:
    return not entry.value or (entry.value.endswith((",", "\\", "[")) and entry.key.lower() != "delimiter")


def _is_numbers(text: str) -> bool:
    try:
        values.list_of(values.number)(text)
    except ValueError:
        return False
    return True


def _finished(entry: Entry) -> Entry:
    value = entry.value
    if len(value) > 1 and value[0] == value[-1] and value[0] in "\"'" and value[0] not in value[1:-1]:
        return entry._replace(value=value[1:-1])
    if entry.key.lower() not in _TEXT_KEYS:
        value = _GLUED_COMMENT.sub(r"\1", value.replace("\\ ", " ")).rstrip(",")
    return entry._replace(value=value)


def _override(text: str) -> Entry:
    parts = re.fullmatch(r"\s*([^=:\s]+)\s*[=:](.*)", text, re.DOTALL)
    if parts is None:
        raise InputError(f"--set {text!r} has no value. Write --set KEY=VALUE, such as --set N_iter=10000.")
    return _finished(Entry(parts[1], parts[2].strip(), "--set"))


def _cased(key: str) -> str:
    """Return the key of one end of a range whose name keeps its letter case."""
    return f"{key[:-4]}:{key[-3:].lower()}" if _RANGE_END.fullmatch(key) else key.lower()


def _twins(entries: list[Entry]) -> set[str]:
    """Return the names of whole ranges that only their letter case tells apart, such as Omega and omega."""
    keys = {_cased(entry.key) for entry in entries if entry.key.lower() not in KEYS}
    spellings: dict[str, set[str]] = {}
    for key in keys:
        if key.endswith(":min") and f"{key[:-4]}:max" in keys and not _NUMBERED.fullmatch(key[:-4]):
            spellings.setdefault(key[:-4].lower(), set()).add(key[:-4])
    return {name for names in spellings.values() if len(names) > 1 for name in names}


def _identity(key: str, twins: set[str]) -> str:
    return _cased(key) if key[:-4] in twins else key.lower()


def _same(key: str, first: Entry, second: Entry) -> bool:
    parse = KEYS[key]["parse"] if key in KEYS else _own_value
    return first.value == second.value or first.parsed(parse) == second.parsed(parse)


def _own_value(text: str) -> Any:
    if re.fullmatch(r"[-+]?\d+,\d+", text):
        raise ValueError("is ambiguous. Write a decimal with a point, or a list with a space after the comma")
    if not _is_numbers(text):
        return text
    numbers = values.list_of(values.number)(text)
    if len(numbers) > 1:
        return numbers
    # 1e3 and 1000.0 are the same as 1000, also to a model that counts with it.
    return int(numbers[0]) if numbers[0].is_integer() and abs(numbers[0]) < 2**53 else numbers[0]


def _unmentioned(entries: Iterable[Entry], built_in: dict[str, Entry], folder: Path) -> list[Entry]:
    """Return the keys, ranges apart, that no prior file names.

    A slip such as Data_fle is refused now, before the model fails for want of its data.
    """
    named = built_in["model_dir"].parsed(values.path) if "model_dir" in built_in else "models"
    source = ""
    for prior in (folder / named / "user_prior.py", folder / "user_prior.py"):
        if prior.is_file():
            with open_text(prior, MAX_INI_BYTES) as file:
                source += file.read().lower()
    return [each for each in entries if not _RANGE_END.fullmatch(each.key) and each.key.lower() not in source]


def _refuse_near_misses(entries: Iterable[Entry]) -> None:
    for entry in entries:
        # Keys such as star and t_start are common, and no slips.
        if (meant := near_miss(entry.key)) not in (None, "Start"):
            raise entry.refusal(f"is not a key of niic's, and no model file uses it. Did you mean {meant}?")
