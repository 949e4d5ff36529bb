"""The checks that niic adds to numba's: on variables never assigned, and on indices that come from the data.

No compiler can prove `offsets[instrument[i]]` in range, and a loop that may stop at any round cannot be
vectorised. So the fast build reads element 0 in place of one that does not exist, and fails once the
function has returned.
"""

import operator
import re
from typing import Any

from llvmlite import ir as llvm_ir
from numba import types
from numba.core import analysis, cgutils, compiler, ir, ir_utils
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.typed_passes import NativeLowering
from numba.core.untyped_passes import IRProcessing
from numba.extending import intrinsic

from niic.compile import lowering
from niic.compile.whole_numbers import CheckedLowering

# `i1 f(i1 stray)` says whether to stop at once. `defer` and `enforce` give it its meaning.
STOP = "niic_stop"


@intrinsic
def _lookup(typing: Any, array: Any, index: Any) -> Any:
    signature = typing.resolve_function_type(operator.getitem, (array, index), {})
    if signature is None:
        return None
    simple = isinstance(array, types.Array) and array.ndim == 1 and signature.args[1] == types.intp

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        place = args[1]
        if simple:
            size, zero = context.make_array(array)(context, builder, args[0]).nitems, place.type(0)
            place = builder.select(builder.icmp_signed("<", place, zero), builder.add(place, size), place)
            stray = builder.icmp_unsigned(">=", place, size)
            stop = cgutils.get_or_insert_function(
                builder.module, llvm_ir.FunctionType(stray.type, [stray.type]), STOP
            )
            with cgutils.if_unlikely(builder, builder.call(stop, [stray])):
                context.call_conv.return_user_exc(builder, IndexError, ("index is out of bounds",))
            place = builder.select(stray, zero, place)
        return context.get_function(operator.getitem, signature)(builder, (args[0], place))

    return signature, codegen


@register_pass(mutates_CFG=False, analysis_only=False)
class _FindLookups(FunctionPass):
    _name = "niic_find_lookups"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        def is_element(variable: Any) -> bool:
            origin = ir_utils.guard(ir_utils.get_definition, state.func_ir, variable)
            if isinstance(origin, ir.Expr) and origin.op == "call" and len(origin.args) == 1:
                callee = ir_utils.guard(ir_utils.get_definition, state.func_ir, origin.func)
                return getattr(callee, "value", None) is int and is_element(origin.args[0])
            return isinstance(origin, ir.Expr) and origin.op == "getitem"

        for block in state.func_ir.blocks.values():
            for statement in list(block.find_insts(ir.Assign)):
                read, where = statement.value, statement.loc
                if isinstance(read, ir.Expr) and read.op == "getitem" and is_element(read.index):
                    function = block.scope.redefine("$lookup", where)
                    place = next(n for n, each in enumerate(block.body) if each is statement)
                    block.body.insert(place, ir.Assign(ir.Global("lookup", _lookup, where), function, where))
                    statement.value = ir.Expr.call(function, [read.value, read.index], (), where)
        state.func_ir._definitions = ir_utils.build_definitions(state.func_ir.blocks)
        return True


@intrinsic
def _require(_: Any, assigned: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        with cgutils.if_unlikely(builder, builder.not_(args[0])):
            context.call_conv.return_user_exc(builder, UnboundLocalError, ("no value yet",))
        return context.get_dummy_value()

    return types.none(types.boolean), codegen


@register_pass(mutates_CFG=False, analysis_only=False)
class _GuardVariables(FunctionPass):
    """Fail on reading a variable that the path taken has not assigned. numba would give 0."""

    _name = "niic_guard_variables"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        blocks = state.func_ir.blocks
        uses = analysis.compute_use_defs(blocks)
        live = analysis.compute_live_map(analysis.compute_cfg_from_blocks(blocks), blocks, *uses)
        first = blocks[min(blocks)]
        scope, where = first.scope, first.loc
        doubtful = sorted(name for name in live[min(blocks)] if not name.startswith("$"))
        flags = {name: scope.redefine(f"{name}_assigned", where) for name in doubtful}

        def mark(name: str, assigned: bool) -> Any:
            return ir.Assign(ir.Const(assigned, where, use_literal_type=False), flags[name], where)

        for block in blocks.values():
            statements, block.body = block.body, [mark(name, False) for name in flags if block is first]
            for statement in statements:
                target = statement.target if isinstance(statement, ir.Assign) else None
                read = [variable.name for variable in statement.list_vars()]
                if target is not None:
                    read.remove(target.name)
                for name in (name for name in flags if name in read):
                    function, result = scope.redefine("$require", where), scope.redefine("$required", where)
                    block.append(ir.Assign(ir.Global("require", _require, where), function, where))
                    block.append(ir.Assign(ir.Expr.call(function, [flags[name]], (), where), result, where))
                block.append(statement)
                if target is not None and target.name in flags:
                    block.append(mark(target.name, True))
        state.func_ir._definitions = ir_utils.build_definitions(blocks)
        return True


class Pipeline(lowering.Pipeline):
    def define_pipelines(self) -> list[Any]:
        passes = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(_FindLookups, IRProcessing)
        passes.add_pass_after(_GuardVariables, IRProcessing)
        passes.passes = [
            (CheckedLowering if kind is NativeLowering else kind, name) for kind, name in passes.passes
        ]
        passes.finalize()
        return [passes]


def defer(text: str) -> str:
    """Make the entry point, into which the model has been inlined, note a stray index and go on."""
    entry = re.search(r"(?ms)^define [^\n]*@fast\(.*?^}", text)
    if entry is None or STOP not in entry[0]:
        return text
    body = re.sub(rf"@{STOP}\((.*)\).*", r"@niic_note(\1, ptr %stray)", entry[0]).replace("tail call", "call")
    body = re.sub(
        r"(?m)^  ret i64 (.*)",
        r"  %niic.end = call i64 @niic_end(i64 \1, ptr %stray)\n  ret i64 %niic.end",
        body,
    )
    counter = iter(range(2 * body.count("@niic_end(")))
    body = re.sub(r"%niic\.end\b", lambda _: f"%niic.end{next(counter) // 2}", body)
    body = re.sub(
        r"\{\n(\S+:.*\n)?", r"\g<0>  %stray = alloca i64\n  store i64 0, ptr %stray\n", body, count=1
    )
    # They are counted, since LLVM may rewrite a flag into a form that it does not vectorise.
    helpers = """
        define internal i1 @niic_note(i1 %now, ptr %stray) alwaysinline {
            %before = load i64, ptr %stray
            %wide = zext i1 %now to i64
            %after = add i64 %before, %wide
            store i64 %after, ptr %stray
            ret i1 false
        }
        define internal i64 @niic_end(i64 %status, ptr %stray) alwaysinline {
            %seen = load i64, ptr %stray
            %fine = icmp eq i64 %seen, 0
            %result = select i1 %fine, i64 %status, i64 0
            ret i64 %result
        }"""
    return text.replace(entry[0], body) + helpers


def enforce(text: str) -> str:
    """Make every other stray index stop the function at once."""
    definition = f"define internal i1 @{STOP}(i1 %stray) alwaysinline {{ ret i1 %stray }}"
    return re.sub(rf"(?m)^declare i1 @{STOP}\(.*", definition, text)
