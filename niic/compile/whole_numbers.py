"""Checks that arithmetic on whole numbers gives Python's value.

Python's whole numbers have any size, and 10 ** -1 is a fraction. Machine code would wrap round at 64 bits,
and give 0 for the fraction, so it fails instead. LLVM removes the checks on loop counters and shapes.
"""

import math
import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, lowering, typed_passes
from numba.core.compiler_machinery import register_pass

from niic.compile.intrinsics import WORD

LARGEST = 2**63 - 1
SMALL_STEP = 1000  # adding a constant up to this is left unchecked, so that a loop that counts can vectorise

_WITH_OVERFLOW = {
    operator.add: ir.IRBuilder.sadd_with_overflow,
    operator.sub: ir.IRBuilder.ssub_with_overflow,
    operator.mul: ir.IRBuilder.smul_with_overflow,
}
_POWERS = (operator.pow, pow, np.power)
_ROUNDINGS = (int, round, math.floor, math.ceil, math.trunc)


def _largest_base(exponent: int) -> int:
    if exponent < 2:
        return LARGEST
    base = round(LARGEST ** (1 / exponent))
    return base - (base**exponent > LARGEST)


class _Lower(lowering.Lower):
    def lower_expr(self, result: Any, expr: Any) -> Any:
        signature = self.fndesc.calltypes.get(expr)
        if signature is not None and signature.return_type == types.int64:
            wrong = self._goes_wrong(expr)
            if wrong is not None:
                with cgutils.if_unlikely(self.builder, wrong):
                    self.return_exception(OverflowError, ("not Python's value",))
        return super().lower_expr(result, expr)

    def _goes_wrong(self, expr: Any) -> Any:
        """Return the condition under which the expression differs from Python's, or None if it never does."""
        if expr.op in ("binop", "inplace_binop"):
            function, operands = expr.fn if expr.op == "binop" else expr.immutable_fn, [expr.lhs, expr.rhs]
        elif expr.op == "call":
            function, operands = getattr(self.typeof(expr.func.name), "typing_key", None), expr.args
        else:
            return None
        builder, kinds = self.builder, [self.typeof(operand.name) for operand in operands]

        def values(kind: Any) -> list[Any]:
            loaded = (self.loadvar(operand.name) for operand in operands)
            return [self.context.cast(builder, value, old, kind) for value, old in zip(loaded, kinds)]

        if function in _ROUNDINGS and len(kinds) == 1 and isinstance(kinds[0], types.Float):
            (x,) = values(types.float64)
            size = builder.call(builder.module.declare_intrinsic("llvm.fabs", [x.type]), [x])
            # Python raises for infinity and NaN, and there compiled code goes on, as it does elsewhere.
            finite = builder.fcmp_ordered("<", size, x.type(math.inf))
            return builder.and_(finite, builder.fcmp_ordered(">=", size, x.type(float(LARGEST))))
        if len(kinds) != 2 or not all(isinstance(kind, types.Integer) for kind in kinds):
            return None
        if function in (operator.add, operator.sub) and any(
            abs(getattr(kind, "literal_value", LARGEST)) <= SMALL_STEP for kind in kinds
        ):
            return None
        a, b = values(types.int64)
        if function in _WITH_OVERFLOW:
            return builder.extract_value(_WITH_OVERFLOW[function](builder, a, b), 1)
        if function is operator.lshift:
            too_far = builder.icmp_unsigned(">", b, WORD(63))
            places = builder.select(too_far, WORD(0), b)
            back = builder.ashr(builder.shl(a, places), places)
            return builder.or_(too_far, builder.icmp_signed("!=", back, a))
        return self._power_goes_wrong(a, b) if function in _POWERS else None

    def _power_goes_wrong(self, base: Any, exponent: Any) -> Any:
        builder = self.builder
        limits = ir.Constant.literal_array([WORD(_largest_base(power)) for power in range(64)])
        table = self.context.insert_unique_const(builder.module, "niic.largest_bases", limits)
        # A negative exponent counts as a huge one, which only a base of 0 or ±1 can bear.
        row = builder.select(builder.icmp_unsigned(">", exponent, WORD(63)), WORD(63), exponent)
        limit = builder.load(builder.gep(table, [WORD(0), row]))
        size = builder.select(builder.icmp_signed("<", base, WORD(0)), builder.neg(base), base)
        divides_by_zero = builder.and_(
            builder.icmp_signed("==", base, WORD(0)), builder.icmp_signed("<", exponent, WORD(0))
        )
        return builder.or_(divides_by_zero, builder.icmp_unsigned(">", size, limit))


@register_pass(mutates_CFG=True, analysis_only=False)
class CheckedLowering(typed_passes.NativeLowering):
    _name = "niic_checked_lowering"
    lowering_class = _Lower
