"""One callback made of two, without leaving machine code unless the first fails."""

import llvmlite.binding as llvm

from niic.compile import cache
from niic.state import OK


def either(first: int, second: int, n_parm: int) -> cache.LinkedCode:
    """Return code, named "either", that calls the address `first` and, if that fails, `second`."""
    # The first gets a copy of theta, since it may overwrite it before it fails.
    text = f"""
        declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)

        define i64 @either(ptr %theta, ptr %data, ptr %value) {{
            %copy = alloca double, i64 {n_parm}
            call void @llvm.memcpy.p0.p0.i64(ptr %copy, ptr %theta, i64 {8 * n_parm}, i1 false)
            %status = call i64 inttoptr (i64 {first} to ptr)(ptr %copy, ptr %data, ptr %value)
            %fine = icmp eq i64 %status, {OK}
            br i1 %fine, label %done, label %again
        again:
            %second = call i64 inttoptr (i64 {second} to ptr)(ptr %theta, ptr %data, ptr %value)
            ret i64 %second
        done:
            ret i64 {OK}
        }}"""
    machine = cache.target_machine()
    return cache.load(cache.ObjectCode(machine.emit_object(llvm.parse_assembly(text)), ["either"]))
