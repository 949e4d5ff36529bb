"""The bodies of the functions marked `primitive`, in numba's documented way to write LLVM code."""

import platform
import sys
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

WORD = ir.IntType(64)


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
