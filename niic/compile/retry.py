"""One callback made of two, without leaving machine code unless the first fails."""

from niic.compile import cache, live_arrays
from niic.state import OK


def either(first: int, second: int, n_parm: int, tracked: bool) -> cache.LinkedCode:
    """Return code, named "either", that calls the address `first` and, if that fails, `second`.

    `tracked` says that the first is linked to the allocator of `live_arrays`.
    """
    callee, last = (live_arrays.caller(), f", ptr inttoptr (i64 {first} to ptr)") if tracked else (first, "")
    # The first gets a copy of theta, since it may overwrite it before it fails.
    text = f"""
        declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)

        define i64 @either(ptr %theta, ptr %data, ptr %value) {{
            %copy = alloca double, i64 {n_parm}
            call void @llvm.memcpy.p0.p0.i64(ptr %copy, ptr %theta, i64 {8 * n_parm}, i1 false)
            %status = call i64 inttoptr (i64 {callee} to ptr)(ptr %copy, ptr %data, ptr %value{last})
            %fine = icmp eq i64 %status, {OK}
            br i1 %fine, label %done, label %again
        again:
            %second = call i64 inttoptr (i64 {second} to ptr)(ptr %theta, ptr %data, ptr %value)
            ret i64 %second
        done:
            ret i64 {OK}
        }}"""
    return cache.assemble(text, ["either"])
