"""One setting's value, from text or from a Python keyword. A ValueError says what it must be."""

import math
import numbers
import os
import re
from collections.abc import Callable, Iterable
from decimal import Decimal
from pathlib import Path
from typing import Any

from niic.limits import MAX_COUNT

Parser = Callable[[Any], Any]

_FORTRAN_EXPONENT = re.compile(r"(?<=[\d.])[dD](?=[+-]?\d)")
_SWITCHES = {"1": True, "true": True, "yes": True, "on": True}
_SWITCHES |= {"0": False, "false": False, "no": False, "off": False}
_DELIMITERS = {"blank": "blank", "space": "blank", "whitespace": "blank", "tab": "\t", "\\t": "\t"}
_DELIMITERS |= {"comma": ",", "semicolon": ";"}


def plain_digits(text: str) -> str:
    """Respell Fortran's 1.0D+03 and the typographic minus as Python writes them."""
    return _FORTRAN_EXPONENT.sub("e", text.replace("−", "-"))


def number(value: Any) -> float:
    """Return a float, which may be infinite but is never NaN."""
    if isinstance(value, str):
        if re.fullmatch(r"[-+−]?[\d.]*([,' \xa0\u202f][\d.]+)+([eE][-+]?\d+)?", value):
            raise ValueError("must be one number, with a point for decimals and no thousands separators")
        value = plain_digits(value)
    try:
        result = float(value)
    except TypeError, ValueError, OverflowError:
        raise ValueError("must be a number") from None
    if math.isnan(result):
        raise ValueError("must be a number")
    return result


def real(least: float, most: float = math.inf, strict: bool = False) -> Parser:
    """Parse a finite number in a range, whose lower end is excluded if `strict`."""

    def parse(value: Any) -> float:
        result = number(value)
        if not (least <= result <= most and math.isfinite(result)) or (strict and result == least):
            limits = [f"{'above' if strict else 'at least'} {least:g}"] if least > -math.inf else []
            limits += [f"at most {most:g}" if most < math.inf else "finite"]
            raise ValueError(f"must be {' and '.join(limits)}")
        return result

    return parse


def whole(least: int, most: int = MAX_COUNT) -> Parser:
    def parse(value: Any) -> int:
        rough = number(value)
        if isinstance(value, numbers.Integral):
            exact = Decimal(int(value))
        else:  # a double would round a long seed
            exact = Decimal(plain_digits(value) if isinstance(value, str) else rough)
        if not least <= exact <= most:
            raise ValueError(f"must be at least {least:,}" if exact < least else f"must be at most {most:,}")
        if exact != int(exact):
            raise ValueError("must be a whole number")
        if isinstance(value, str) and re.fullmatch(r"[1-9]\d{1,2}\.000", value):
            raise ValueError(f"could mean {int(exact)} or {int(exact)}000; write it without the point")
        return int(exact)

    return parse


def switch(value: Any) -> bool:
    word = str(value).lower().removesuffix(".0")
    if word not in _SWITCHES:
        raise ValueError("must be 0 (off) or 1 (on)")
    return _SWITCHES[word]


def choice(*options: str) -> Parser:
    def parse(value: Any) -> str:
        if str(value).lower() not in options:
            raise ValueError(f"must be {' or '.join(options)}")
        return str(value).lower()

    return parse


def optional(parse: Parser) -> Parser:
    """Let a limit be lifted by name."""
    return lambda value: None if str(value).lower() in ("none", "inf") else parse(value)


def items(value: Any) -> list[Any]:
    """Split a list of numbers at commas, semicolons or white space."""
    if not isinstance(value, str):
        return list(value) if isinstance(value, Iterable) else [value]
    text = value.strip("[](){},; \t")
    if "." not in text and re.search(r"\d,\d", text) and re.search(r"[\s;]|,0\d", text):
        raise ValueError("seems to have decimal commas; write 0.5 for 0,5")
    return re.split(r"\s*[,;]\s*|\s+", text)


def list_of(parse: Parser) -> Parser:
    def parse_all(value: Any) -> tuple[Any, ...]:
        results = []
        for item in items(value):
            try:
                results.append(parse(item))
            except ValueError as error:
                raise ValueError(f"holds {str(item) or 'a gap':.40}, but each entry {error}") from None
        return tuple(results)

    return parse_all


def columns(value: Any) -> tuple[int | str, ...] | None:
    """Parse column numbers and header names. Where there are commas, a name may hold spaces."""
    if isinstance(value, str):
        if value.lower() == "all":
            return None
        text = value.strip(", \t")
        text = text[1:-1] if text[:1] + text[-1:] in ("[]", "()") else text
        value = [part.strip().strip("\"'") for part in text.split("," if "," in text else None)]
    result = tuple(int(item) if re.fullmatch(r"-?\d+", str(item)) else str(item) for item in items(value))
    if not result or any(item == "" or (isinstance(item, int) and item < 0) for item in result):
        raise ValueError("must list column numbers, counted from 0, or names from the header")
    return result


def delimiter(value: Any) -> str:
    mark = _DELIMITERS.get(str(value).lower(), str(value))
    if mark in ("blank", " "):
        return "blank"
    if len(mark) != 1 or mark.isalnum() or mark in '.+-#"':
        raise ValueError("must be blank, tab, or one character such as , or ;")
    return mark


def name_part(value: Any) -> str:
    if not isinstance(value, str) or not value.isprintable() or "/" in value or len(value.encode()) > 100:
        raise ValueError("must be a short part of a file name, with no folder; results_dir sets the folder")
    return value


def path(value: Any) -> Path:
    if not isinstance(value, str | os.PathLike) or not str(value) or "\0" in str(value):
        raise ValueError("must be a path")
    return Path(os.path.expanduser(value))
