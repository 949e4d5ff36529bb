"""Edits to a model's LLVM text that help its loops to vectorise. Only speed depends on their matching."""

import ctypes
import functools
import re
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm

type Hints = dict[str, int | None]

_UNARY = (
    "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh exp exp2 exp10 expm1 log log2 log10 log1p"
)
ARITY = dict.fromkeys([*_UNARY.split(), "cbrt", "erf", "erfc"], 1) | {"pow": 2, "atan2": 2, "hypot": 2}

# The processor feature, its letter in the vector ABI, and the doubles in a register.
_UNITS = [("sse2", "b", 2), ("avx2", "d", 4), ("neon", "n", 2)]
_CALL = re.compile(r"(call [a-z ]*double )@(?:llvm\.)?(\w+)(?:\.f64)?\(")
_BLOCK = re.compile(r"(?m)^([^\s:]+):(.*\n(?:  .*\n)*?)(  br i1 .*)")
_PAIRS = re.compile(
    r"shufflevector <8 x double> %wide.* <i32 (0, i32 2, i32 4, i32 6|1, i32 3, i32 5, i32 7)>"
)
_LANEWISE = re.compile(
    r"  %\S+ = (load <8 x double>|(phi|fadd|fsub|fmul|fdiv|fneg)[a-z ]* <4 x double>|getelementptr [^<]*$"
    r"|(phi|add|shl|or|icmp)[a-z ]* i64 )"
)
_ALIAS = "niic_scalar_"

# With AVX-512 the last rounds of a loop can be masked. Left scalar, each takes several times as long.
_MASKED: Hints = {"interleave.count": 4, "vectorize.width": 8, "vectorize.predicate.enable": 1}

PURE = "nounwind willreturn memory(none)"


@functools.cache
def variants() -> tuple[tuple[str, int, str], ...]:
    """Load glibc's vector maths library, if any, and return each function's name, width and symbol."""
    try:
        library = ctypes.CDLL("libmvec.so.1", ctypes.RTLD_GLOBAL)
    except OSError:
        return ()
    features = llvm.get_host_cpu_features()
    units = [(letter, width) for feature, letter, width in _UNITS if features.get(feature)]
    named = [
        (name, width, f"_ZGV{letter}N{width}{'v' * arity}_{name}")
        for name, arity in ARITY.items()
        for letter, width in units
    ]
    return tuple(variant for variant in named if hasattr(library, variant[2]))


def offer(text: str) -> str:
    """Mark each call in a module's text with its vector versions, which the loop vectoriser may then use.

    The calls go under aliases until `restore`. LLVM would widen a function that it knows into an
    intrinsic, and then compute that one lane at a time.
    """
    called = {call[2] for call in _CALL.finditer(text)}
    marks: dict[str, list[str]] = {}
    symbols, declarations = [], []
    for name, width, symbol in variants():
        if name in called:
            marks.setdefault(name, []).append(
                f"_ZGV_LLVM_N{width}{'v' * ARITY[name]}_{_ALIAS}{name}({symbol})"
            )
            symbols.append(f"ptr @{symbol}")
            declarations.append(_declare(symbol, f"<{width} x double>", ARITY[name]))
    if not marks:
        return text
    for name, versions in marks.items():
        mark = f'"vector-function-abi-variant"="{",".join(versions)}"'
        declarations.append(f"{_declare(_ALIAS + name, 'double', ARITY[name])} speculatable {mark}")
    text = _CALL.sub(lambda call: f"{call[1]}@{_ALIAS}{call[2]}(" if call[2] in marks else call[0], text)
    # Nothing calls the vector versions yet, so their declarations have to be kept by force.
    kept = f"[{len(symbols)} x ptr] [{', '.join(symbols)}]"
    return "\n".join(
        [text, *declarations, f'@llvm.compiler.used = appending global {kept}, section "llvm.metadata"']
    )


def unroll(text: str) -> str:
    """Ask for each innermost loop of a few rounds, such as one over planets, to be written out."""

    def hints(body: str, branch: str) -> Hints:
        test = re.escape(branch.split()[2].rstrip(","))
        short = re.search(rf"{test} = (phi i1|icmp \w+ i64 \S+, [1-8]$)", body, re.MULTILINE)
        return {"unroll.full": None} if short and ("exitcond" in test or "phi" in short[1]) else {}

    return _hint(text, hints)


def interleave(text: str) -> str:
    """Ask for several vectors at once in each loop whose body is long arithmetic.

    Such a loop waits on its own results, but LLVM will not overlap its rounds for fear of running out of
    registers. Doing so halves the time of Kepler's equation.
    """

    def hints(body: str, _: str) -> Hints:
        operations = len(re.findall(r"= f(?:add|sub|mul|div) ", body))
        if operations < 50:
            return {}
        if " float " in body and _ALIAS not in body:  # eight singles fill a register
            return _MASKED if _has_masks() else {"interleave.count": 2, "vectorize.width": 8}
        return {"interleave.count": 2 if operations > 150 else 4}

    # LLVM prints a warning for a request to unroll that it could not meet.
    return _hint(text.replace("llvm.loop.unroll.full", "niic.spent"), hints)


def _hint(text: str, hints: Callable[[str, str], Hints]) -> str:
    """Attach `hints(body, branch)` to each loop that is a single block."""
    nodes: list[str] = []
    first = max(map(int, re.findall(r"(?m)^!(\d+) =", text)), default=0) + 1

    def mark(block: re.Match[str]) -> str:
        label, body, branch = block.groups()
        wanted = hints(body, branch) if _loops(block) else {}
        if not wanted:
            return block[0]
        node = first + len(nodes)
        listed = (
            f'!{{!"llvm.loop.{key}"{f", i32 {value}" if value else ""}}}' for key, value in wanted.items()
        )
        nodes.append(f"!{node} = distinct !{{!{node}, {', '.join(listed)}}}")
        return f"{label}:{body}{re.sub(r', !llvm.loop ![0-9]+', '', branch)}, !llvm.loop !{node}"

    return "\n".join([_BLOCK.sub(mark, text), *nodes])


def unshuffle(text: str) -> str:
    """Speed up sums over a table of two columns, by taking each four rows in the order 0, 2, 1, 3.

    That order needs no shuffle across the halves of a register. It is used only in a loop that reads
    nothing else, stores nothing and treats all lanes alike, where it just reorders the sum. On AMD's Zen 3,
    where such shuffles are slow, it halves the time of a line fit.
    """

    def reorder(block: re.Match[str]) -> str:
        body = block[2]
        lines = [line for line in body.splitlines()[1:] if not _PAIRS.search(line)]
        if not _loops(block) or not all(map(_LANEWISE.match, lines)):
            return block[0]
        if any(body.count(f"{wide},") > 2 for wide in re.findall(r"(%\S+) = load <8 x", body)):
            return block[0]
        return (
            block[0]
            .replace("0, i32 2, i32 4, i32 6>", "0, i32 4, i32 2, i32 6>")
            .replace("1, i32 3, i32 5, i32 7>", "1, i32 5, i32 3, i32 7>")
        )

    return _BLOCK.sub(reorder, text)


def restore(module: Any) -> None:
    for function in module.functions:
        if function.name.startswith(_ALIAS):
            function.name = function.name.removeprefix(_ALIAS)


def _has_masks() -> bool:
    return bool(llvm.get_host_cpu_features().get("avx512f"))


def _loops(block: re.Match[str]) -> bool:
    return f"label %{block[1]}," in f"{block[3]},"


def _declare(symbol: str, kind: str, arity: int) -> str:
    return f"declare {kind} @{symbol}({', '.join([kind] * arity)}) {PURE}"
