"""Teaches numba the types of `lanes.py` and their operators, in its documented way."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from niic.compile import LANES

DOUBLES, WORDS = ir.VectorType(ir.DoubleType(), LANES), ir.VectorType(ir.IntType(64), LANES)


class VectorType(types.Type):
    def __init__(self, name: str, held_as: Any) -> None:
        super().__init__(name)
        self.held_as = held_as


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: VectorType) -> None:
        super().__init__(manager, kind, kind.held_as)


lanes = VectorType("niic_lanes", DOUBLES)
flags = VectorType("niic_flags", ir.VectorType(ir.IntType(1), LANES))


def as_lanes(builder: Any, value: Any) -> Any:
    """Repeat a float in every lane, and leave lanes as they are."""
    if value.type == DOUBLES:
        return value
    first = builder.insert_element(DOUBLES(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def call_llvm(builder: Any, name: str, values: Any) -> Any:
    prototype = ir.FunctionType(DOUBLES, [DOUBLES])
    function = cgutils.get_or_insert_function(builder.module, prototype, f"llvm.{name}.v{LANES}f64")
    return builder.call(function, [values])


def _define(function: Any, result: VectorType, emit: Callable[..., Any]) -> None:
    pairs = [(lanes, lanes), (lanes, types.float64), (types.float64, lanes)]
    type_callable(function)(lambda _: lambda one, other: result if (one, other) in pairs else None)
    for pair in pairs:
        lower_builtin(function, *pair)(
            lambda context, builder, signature, args: emit(builder, *(as_lanes(builder, x) for x in args))
        )


_define(operator.add, lanes, ir.IRBuilder.fadd)
_define(operator.sub, lanes, ir.IRBuilder.fsub)
_define(operator.mul, lanes, ir.IRBuilder.fmul)
_define(operator.truediv, lanes, ir.IRBuilder.fdiv)
for _function, _sign in ((operator.lt, "<"), (operator.le, "<="), (operator.gt, ">"), (operator.eq, "==")):
    _define(_function, flags, lambda builder, one, other, sign=_sign: builder.fcmp_ordered(sign, one, other))
type_callable(abs)(lambda _: lambda values: lanes if values == lanes else None)
lower_builtin(abs, lanes)(lambda context, builder, signature, args: call_llvm(builder, "fabs", args[0]))
