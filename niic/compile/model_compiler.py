"""From a user's function to object code. Imported only when the cache misses.

Every index is checked. The two builds come from one translation: `fast` may reorder arithmetic and call
vector maths, and `strict` rounds every operation as written.
"""

import contextlib
import ctypes
import dis
import linecache
import re
import types as python
import warnings
from collections.abc import Callable, Hashable
from os.path import abspath, dirname, sep
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from niic.compile import BUILDS, Refusal, bounds_checks, lowering, vectorise
from niic.compile.abi import ADDRESS
from niic.compile.cache import ObjectCode, target_machine
from niic.compile.fingerprint import translate
from niic.compile.intrinsics import WORD
from niic.state import OK, RAISED

# All of fastmath that keeps NaN and infinity.
_FLAGS = ("reassoc", "contract", "arcp", "nsz", "afn")
_FLAG = re.compile(rf"(?<=[a-z]) (?:{'|'.join(_FLAGS)})(?= )")
_INSTRUCTION = re.compile(r"^  .*= .*$", re.MULTILINE)

# numba's wrappers of the C library, which would hide these calls from the optimiser and need numba loaded.
_WRAPPED = {"numba_erf": "erf", "numba_erfc": "erfc", "numba_gamma": "tgamma", "numba_lgamma": "lgamma"}

_NOT_THE_USERS = tuple(dirname(file) + sep for file in (numba.__file__, __file__))
_CAUSES = {
    r"(?:Untyped global name|NameError: name) '(\w+)'": r"\1",
    r"Unknown attribute '(\w+)' of type Module\(<module '([\w.]+)'": r"\2.\1",
    r"No implementation of function Function\(<(?:built-in function|function|ufunc|class) '?([\w.]+)": (
        r"\1 with these arguments"
    ),
    r"No conversion from (array|none|complex)": r"a result that is \1, not one real number",
}


def compile_model(
    function: Callable[..., Any], layout: Hashable, words: tuple[int | None, ...], width: int
) -> ObjectCode:
    twins: dict[Any, Any] = {}
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            text, name = _lower(translate(function, _decorate, twins), layout, words, width)
    except MemoryError, OSError:
        raise
    except Refusal as refusal:
        return ObjectCode(b"", (), refusal=str(refusal))
    except Exception as error:
        return ObjectCode(b"", (), refusal=_reason(error))
    if "@PySys_" in text:
        return ObjectCode(b"", (), refusal="it prints")
    for wrapper, plain in _WRAPPED.items():
        if f"@{plain}(" not in text:
            text = text.replace(f"@{wrapper}(", f"@{plain}(")
    # Nobody reads errno, so these have no effect but their value.
    text = re.sub(
        rf"(?m)^(declare double @(?:{'|'.join(vectorise.ARITY)})\(.*\)).*", rf"\1 {vectorise.PURE}", text
    )

    exact = _INSTRUCTION.sub(lambda line: _FLAG.sub("", line[0]), text)
    module, strict = _build(text, name, "fast"), _build(bounds_checks.enforce(exact), name, "strict")
    module.link_in(strict)
    needed = [each.name for each in (*module.functions, *module.global_variables) if each.is_declaration]
    kept = " ".join([*needed, *(each.name for each in module.global_variables)])
    if "random_state" in kept:
        return ObjectCode(b"", (), refusal="it draws random numbers")
    if "numba.unresolved" in kept:
        return ObjectCode(b"", (), refusal="its recursion is more than niic can link")
    process = ctypes.CDLL(None)
    imports = [each for each in needed if not hasattr(process, each) and llvm.address_of_symbol(each)]
    # A large array or a C function enters the code by its address, which lasts only as long as this process.
    pinned = twins if "numba.dynamic.globals" in kept else None
    return ObjectCode(target_machine().emit_object(module), BUILDS, imports, pinned=pinned)


def _lower(body: Any, layout: Any, words: tuple[int | None, ...], width: int) -> tuple[str, str]:
    members = [lowering.numba_type(member, readonly=place > 0) for place, member in enumerate(layout[1:])]
    kind = types.BaseTuple.from_types(members)

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = cgutils.voidptr_t
        given = builder.bitcast(args[1], pointer.as_pointer())
        image = cgutils.alloca_once(builder, pointer, len(words))
        for place, word in enumerate(words):
            if place == ADDRESS:
                value = args[0]
            elif word is None:
                value = builder.load(builder.gep(given, [WORD(place)]))
            else:
                value = builder.inttoptr(WORD(word), pointer)
            slot = builder.gep(image, [WORD(place)])
            builder.store(value, slot)
        return builder.load(builder.bitcast(image, context.get_value_type(kind).as_pointer()), align=8)

    unpack: Any = intrinsic(lambda _, theta, data: (kind(theta, data), codegen))

    def model(theta: int, data: int) -> Any:
        return body(*unpack(theta, data))

    result = types.UniTuple(types.float64, width) if width > 1 else types.float64
    return lowering.lower(model, result(types.voidptr, types.voidptr), forceinline=True)


def _build(text: str, name: str, entry: str) -> Any:
    shim = f"""
        define i64 @{entry}(ptr noalias %theta, ptr %data, ptr noalias %value) {{
            %exception = alloca ptr
            %status = call i32 @"{name}"(ptr %value, ptr %exception, ptr %theta, ptr %data)
            %fine = icmp eq i32 %status, 0
            %result = select i1 %fine, i64 {OK}, i64 {RAISED}
            ret i64 %result
        }}"""
    # Left visible, an address that numba has embedded cannot be folded away, so we can tell if it is used.
    text = re.sub(r"(@numba\.dynamic\.globals\S* = \w+) global", r"\1 externally_initialized global", text)
    # The pass that prunes reference counts knows these two by their names and signatures.
    module = lowering.export(text + shim, entry, "NRT_incref", "NRT_decref")
    lowering.optimise(module, vectorise=False)
    if bounds_checks.STOP in (text := str(module)):
        module = llvm.parse_assembly(bounds_checks.enforce(bounds_checks.defer(text)))
        lowering.optimise(module, vectorise=False)
    text = _simplified(module, entry)
    if entry == "strict":
        module = lowering.export(text, entry)
        passes = llvm.create_new_module_pass_manager()
        passes.add_global_dead_code_eliminate_pass()
        passes.run(module, _pass_builder())
        return module
    text = _simplified(llvm.parse_assembly(vectorise.unroll(text)), entry)
    # Calls are marked only now, because simplifying rewrites them.
    module = lowering.export(vectorise.interleave(vectorise.offer(text)), entry)
    lowering.optimise(module, vectorise=True)
    module = llvm.parse_assembly(vectorise.unshuffle(str(module)))
    vectorise.restore(module)
    return module


def _pass_builder() -> Any:
    return llvm.create_pass_builder(target_machine(), llvm.create_pipeline_tuning_options(speed_level=3))


def _simplified(module: Any, entry: str) -> str:
    """Write out short loops, such as numba's for x**2. Only the innermost loop can be vectorised."""
    builder = _pass_builder()
    builder.getFunctionPassManager().run(module.get_function(entry), builder)
    return str(module)


def _decorate(function: python.FunctionType) -> Any:
    if "flat" in function.__code__.co_names:
        raise Refusal(f"{function.__name__} uses .flat, whose indices numba does not check; .ravel() is fine")
    if any(op.opname == "PUSH_EXC_INFO" for op in dis.get_instructions(function)):
        # Machine code gives NaN where the math module raises, so the handler would not run.
        raise Refusal(f"{function.__name__} has a try or a with statement")
    flags = {"contract"} if hasattr(function, "niic_exact") else set(_FLAGS)
    scalar = lowering.dispatcher(
        function, fastmath=flags, boundscheck=True, forceinline=True, pipeline_class=bounds_checks.Pipeline
    )
    outputs = getattr(function, "niic_elementwise", 0)
    return _elementwise(scalar, outputs) if outputs else scalar


def _elementwise(scalar: Any, outputs: int) -> Callable[..., Any]:
    """Return a function that is one loop over `scalar` if its first argument is the only array."""

    def stand_in(first: Any, *others: Any) -> Any:
        raise NotImplementedError

    def direct(first: Any, *others: Any) -> Any:
        return scalar(first, *others)

    def single(first: Any, *others: Any) -> Any:
        flat = first.ravel()
        out = np.empty(flat.size)
        for i in range(flat.size):
            out[i] = scalar(flat[i], *others)
        return out.reshape(first.shape)

    def double(first: Any, *others: Any) -> Any:
        flat = first.ravel()
        one, two = np.empty(flat.size), np.empty(flat.size)
        for i in range(flat.size):
            one[i], two[i] = scalar(flat[i], *others)
        return one.reshape(first.shape), two.reshape(first.shape)

    def choose(first: Any, *others: Any) -> Any:
        rest: Any = others[0] if len(others) == 1 and isinstance(others[0], types.BaseTuple) else others
        if isinstance(first, types.Array) and not any(isinstance(other, types.Array) for other in rest):
            return single if outputs == 1 else double
        return direct

    options: Any = {"pipeline_class": lowering.Pipeline, "forceinline": True, "no_cfunc_wrapper": True}
    overload(stand_in, jit_options=options, strict=False)(choose)
    return stand_in


def _reason(error: Exception) -> str:
    """Give the cause, if it can be put in the user's terms, and the user's line that numba's report names."""
    report = re.sub(r"\x1b\[[\d;]*m", "", str(error))
    lines = [line.strip() for line in report.splitlines()]
    cause = next((line for line in lines if line and not line.startswith("Failed in")), "")
    reason = "it uses something that numba cannot compile"
    for pattern, words in _CAUSES.items():
        if found := re.match(pattern, cause):
            reason = f"numba cannot compile {found.expand(words)}"
    with contextlib.suppress(StopIteration):
        places = re.finditer(r'File "([^"]+)", line (\d+)', report)
        # numba gives paths from the working directory.
        place = next(each for each in places if not abspath(each[1]).startswith(_NOT_THE_USERS))
        if code := linecache.getline(place[1], int(place[2])).strip():
            reason += f", in `{code:.100}`"
    return reason
