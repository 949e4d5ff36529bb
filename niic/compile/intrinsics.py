"""The bodies of the functions marked `primitive`, in numba's documented way to write LLVM code."""

import platform
import sys
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from niic.compile import LANES
from niic.compile.lane_type import DOUBLES, WORDS, as_lanes, call_llvm, flags, lanes

WORD = ir.IntType(64)
_BIASED = 2.0**52 + 1023  # a whole number plus this has the number's biased exponent in its last bits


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


def _row(context: Any, builder: Any, kind: Any, args: Any) -> Any:
    first = _element(context, builder, kind, args[0], builder.mul(args[1], WORD(LANES)))
    return builder.bitcast(first, DOUBLES.as_pointer())


@intrinsic
def load_lanes(_: Any, table: Any, row: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_row(context, builder, table, args), align=8)

    return lanes(table, types.int64), codegen


@intrinsic
def store_lanes(_: Any, table: Any, row: Any, values: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _row(context, builder, table, args), align=8)
        return context.get_dummy_value()

    return types.none(table, types.int64, lanes), codegen


@intrinsic
def repeated(_: Any, value: Any) -> Any:
    return lanes(types.float64), lambda context, builder, signature, args: as_lanes(builder, args[0])


@intrinsic
def where(_: Any, chosen: Any, one: Any, other: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(args[0], as_lanes(builder, args[1]), as_lanes(builder, args[2]))

    return lanes(flags, one, other), codegen


@intrinsic
def any_lane(_: Any, chosen: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return cgutils.is_not_null(builder, builder.bitcast(args[0], ir.IntType(LANES)))

    return types.boolean(flags), codegen


@intrinsic
def nearest_whole(_: Any, values: Any) -> Any:
    return lanes(lanes), lambda context, builder, signature, args: call_llvm(builder, "rint", args[0])


@intrinsic
def power_of_two(_: Any, exponents: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(builder.fadd(args[0], DOUBLES(_BIASED)), WORDS)
        return builder.bitcast(builder.shl(bits, WORDS(52)), DOUBLES)

    return lanes(lanes), codegen


@intrinsic
def exponent_of_two(_: Any, values: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.lshr(builder.bitcast(args[0], WORDS), WORDS(52))
        bits = builder.or_(bits, builder.bitcast(DOUBLES(2.0**52), WORDS))
        return builder.fsub(builder.bitcast(bits, DOUBLES), DOUBLES(_BIASED))

    return lanes(lanes), codegen
