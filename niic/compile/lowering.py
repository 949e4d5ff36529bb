"""From Python functions to object code, through numba. Imported only when the cache misses."""

import copy
from collections.abc import Callable, Hashable
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from numba import types
from numba.core import compiler
from numba.core.codegen import JITCodeLibrary
from numba.extending import intrinsic

from niic.compile import intrinsics
from niic.compile.cache import ObjectCode, target_machine
from niic.compile.fingerprint import Fingerprint, fingerprint, translate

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
        return getattr(intrinsics, function.niic_primitive)
    fastmath = {"contract"} if hasattr(function, "niic_fused") else False
    helper = dispatcher(function, forceinline=hasattr(function, "niic_inline"), fastmath=fastmath, _nrt=False)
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
    # numba's helpers, such as that for x**2, would keep the fastmath flags of whoever called them first.
    root.targetctx.cached_internal_func.clear()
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
