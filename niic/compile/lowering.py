"""From Python functions to object code, through numba. Imported only when the cache misses."""

import copy
import platform
import sys
from collections.abc import Callable, Hashable
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, compiler
from numba.core.codegen import JITCodeLibrary
from numba.extending import intrinsic

from niic.compile.cache import ObjectCode, target_machine
from niic.compile.fingerprint import Fingerprint, fingerprint, translate

WORD = ir.IntType(64)

# Entry points share the compiled copies of their helpers, for as long as none of those has been replaced.
_translated: dict[Any, Any] = {}
_roots: dict[Any, Fingerprint] = {}


def numba_type(layout: Any, readonly: bool = False) -> Any:
    """Return the type of the value that `abi.pack` gave this layout."""
    if isinstance(layout, str):
        return getattr(types, layout)
    if layout[0] == "array":
        return types.Array(numba.from_dtype(np.dtype(layout[1])), layout[2], "C", readonly=readonly)
    return types.BaseTuple.from_types([numba_type(member, readonly) for member in layout[1:]], layout[0])


def unpacker(kind: Any) -> Any:
    """Return a function for compiled code that reads a value of this type from an address."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(builder.bitcast(args[0], context.get_value_type(kind).as_pointer()), align=8)

    return intrinsic(lambda _, address: (kind(address), codegen))


def entry_point(function: Callable[..., Any], layout: Hashable, returns: type | None) -> ObjectCode:
    """Compile `function` behind a C function that takes the address of its packed arguments."""
    unpack = unpacker(numba_type(layout))
    if any(fingerprint(root) != key for root, key in _roots.items()):
        _roots.clear()
        _translated.clear()
    _roots[function] = fingerprint(function)
    body = translate(function, _decorate, _translated)

    def procedure(address: int) -> int:
        body(*unpack(address))
        return 0

    def valued(address: int) -> Any:
        return body(*unpack(address))

    result = types.float64 if returns is float else types.int64
    text, name = lower(valued if returns else procedure, result(types.voidptr), _nrt=False)
    kind = "double" if returns is float else "i64"
    # numba's own convention returns the value through a pointer, beside an exception that the kernel
    # never raises. Its C wrapper would drag in the interpreter to report one.
    shim = f"""
        define {kind} @entry(ptr %arguments) {{
            %value = alloca {kind}
            %exception = alloca ptr
            call i32 @"{name}"(ptr %value, ptr %exception, ptr %arguments)
            %result = load {kind}, ptr %value
            ret {kind} %result
        }}"""
    module = export(text + shim, "entry")
    optimise(module, vectorise=True)
    return ObjectCode(target_machine().emit_object(module), ["entry"])


def _decorate(function: Any) -> Any:
    if hasattr(function, "niic_primitive"):
        return globals()[function.niic_primitive]
    helper = dispatcher(function, forceinline=hasattr(function, "niic_inline"), _nrt=False)
    template = helper.get_call_template

    def once(args: Any, keywords: Any) -> Any:
        # numba would compile it again for each constant that it is called with. LLVM folds those anyway.
        return template(tuple(map(types.unliteral, args)), keywords)

    helper.get_call_template = once
    return helper


class _Unoptimised(JITCodeLibrary):
    """numba optimises and assembles each function, and again in each caller. We do it once, at the end."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    @property
    def codegen(self) -> Any:
        # numba would write the function's environment into machine code that is not there.
        detached: Any = copy.copy(self._codegen)
        detached.set_env = lambda name, environment: None
        return detached


class Pipeline(compiler.Compiler):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.state.library = _Unoptimised(self.state.targetctx.codegen(), "niic")


def dispatcher(function: Callable[..., Any], **options: Any) -> Any:
    """Return `function` as other compiled code can call it. Python cannot."""
    hidden: dict[str, Any] = {
        "no_cpython_wrapper": True,
        "no_cfunc_wrapper": True,
        "pipeline_class": Pipeline,
    }
    return numba.njit(error_model="numpy", **hidden | options)(function)


def lower(function: Callable[..., Any], signature: Any, **options: Any) -> tuple[str, str]:
    """Return the LLVM text of `function` and all that it calls, and its name there."""
    root = dispatcher(function, **options)
    root.compile(signature)
    (overload,) = root.overloads.values()
    return overload.library.get_llvm_str(), overload.fndesc.mangled_name


def export(text: str, *names: str) -> Any:
    """Return the module with all but `names` hidden, so that the optimiser may fold it in or drop it."""
    module = llvm.parse_assembly(text)
    for defined in (*module.functions, *module.global_variables):
        if not (defined.is_declaration or defined.name in names or defined.name.startswith("llvm.")):
            defined.linkage = "internal"
    return module


def optimise(module: Any, vectorise: bool) -> None:
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    options.loop_vectorization = options.loop_interleaving = options.loop_unrolling = vectorise
    options.slp_vectorization = False
    with llvm.create_pass_builder(target_machine(), options) as builder:
        passes = builder.getModulePassManager()
        passes.add_refprune_pass()
        passes.run(module, builder)


def _element(context: Any, builder: Any, kind: Any, array: Any, index: Any = None) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return data if index is None else builder.gep(data, [index])


@intrinsic
def call_model(_: Any, address: Any, theta: Any, data: Any, value: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        point, result = _element(context, builder, theta, args[1]), _element(context, builder, value, args[3])
        prototype = ir.FunctionType(WORD, [point.type, WORD, result.type])
        return builder.call(builder.inttoptr(args[0], prototype.as_pointer()), [point, args[2], result])

    return types.int64(types.int64, theta, types.int64, value), codegen


def _word(context: Any, builder: Any, kind: Any, args: Any) -> Any:
    return builder.bitcast(_element(context, builder, kind, *args[:2]), WORD.as_pointer())


def _futex(builder: Any, word: Any, operation: int, value: Any, timeout: Any) -> None:
    """Make Linux's call for sleeping on memory, which other processes may share. Elsewhere, only yield."""
    number = {"x86_64": 202, "aarch64": 98}.get(platform.machine()) if sys.platform == "linux" else None
    if number:
        prototype = ir.FunctionType(WORD, [WORD], var_arg=True)
        call = cgutils.get_or_insert_function(builder.module, prototype, "syscall")
        builder.call(call, [WORD(number), word, WORD(operation), value, timeout])
    else:
        prototype = ir.FunctionType(ir.IntType(32), [])
        builder.call(cgutils.get_or_insert_function(builder.module, prototype, "sched_yield"), [])


@intrinsic
def load_word(_: Any, array: Any, index: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(_word(context, builder, array, args), "acquire", 8)

    return types.int64(array, types.int64), codegen


@intrinsic
def add_atomic(_: Any, array: Any, index: Any, amount: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        before = builder.atomic_rmw("add", _word(context, builder, array, args), args[2], "seq_cst")
        return builder.add(before, args[2])

    return types.int64(array, types.int64, types.int64), codegen


@intrinsic
def sleep_while(_: Any, array: Any, index: Any, value: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        timeout = cgutils.alloca_once_value(builder, ir.Constant.literal_array([WORD(0), WORD(100_000_000)]))
        _futex(builder, _word(context, builder, array, args), 0, args[2], timeout)
        return context.get_dummy_value()

    return types.none(array, types.int64, types.int64), codegen


@intrinsic
def wake_all(_: Any, array: Any, index: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        _futex(builder, _word(context, builder, array, args), 1, WORD(2**31 - 1), WORD(0))
        return context.get_dummy_value()

    return types.none(array, types.int64), codegen
