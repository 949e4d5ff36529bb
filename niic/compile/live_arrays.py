"""Frees the arrays of a compiled function that raises, which numba never does.

Such a function is linked to stand-ins for numba's allocator, which keep its live arrays in a table. Each
call that goes through `caller` has its own table, on the stack of its thread.
"""

import ctypes
import functools

import llvmlite.binding as llvm

from niic.compile import cache
from niic.state import OK

ALLOCATE, RELEASE = "NRT_MemInfo_alloc_aligned", "NRT_MemInfo_call_dtor"
SLOTS = 64  # a likelihood seldom has a dozen arrays alive at once; any beyond these are not freed


def address_of(symbol: str) -> int | None:
    """Look up a symbol of numba's runtime, and give the stand-ins for its allocator."""
    if symbol in (ALLOCATE, RELEASE):
        return _tracker().addresses[f"tracked_{symbol}"]
    return llvm.address_of_symbol(symbol)  # type: ignore[no-any-return]


def caller() -> int:
    """Return the address of a function that calls its fourth argument with the first three, and cleans up."""
    return _tracker().addresses["call"]


def tracks(code: cache.LinkedCode) -> bool:
    """Code that allocates nothing needs no `caller`, and so starts without importing numba."""
    return bool(code.imports & {ALLOCATE, RELEASE})


def leaks(code: cache.LinkedCode) -> bool:
    """Say whether the code makes lists or strings, which are not freed."""
    return any(
        name.startswith(("NRT_MemInfo_alloc", "NRT_MemInfo_new")) for name in code.imports - {ALLOCATE}
    )


@functools.cache
def _tracker() -> cache.LinkedCode:
    key = ctypes.c_ulong()
    if ctypes.CDLL(None).pthread_key_create(ctypes.byref(key), None):
        raise OSError("no key is left for a thread's own data")
    text = f"""
        declare ptr @{ALLOCATE}(i64, i32)
        declare void @{RELEASE}(ptr)
        declare ptr @pthread_getspecific(i64)
        declare i32 @pthread_setspecific(i64, ptr)

        define internal void @replace(ptr %old, ptr %new) {{
        start:
            %table = call ptr @pthread_getspecific(i64 {key.value})
            %outside = icmp eq ptr %table, null
            br i1 %outside, label %done, label %look
        look:
            %i = phi i64 [0, %start], [%next, %other]
            %slot = getelementptr ptr, ptr %table, i64 %i
            %held = load ptr, ptr %slot
            %found = icmp eq ptr %held, %old
            br i1 %found, label %write, label %other
        other:
            %next = add i64 %i, 1
            %more = icmp ult i64 %next, {SLOTS}
            br i1 %more, label %look, label %done
        write:
            store ptr %new, ptr %slot
            br label %done
        done:
            ret void
        }}

        define ptr @tracked_{ALLOCATE}(i64 %size, i32 %alignment) {{
            %array = call ptr @{ALLOCATE}(i64 %size, i32 %alignment)
            call void @replace(ptr null, ptr %array)
            ret ptr %array
        }}

        define void @tracked_{RELEASE}(ptr %array) {{
            call void @replace(ptr %array, ptr null)
            call void @{RELEASE}(ptr %array)
            ret void
        }}

        define i64 @call(ptr %theta, ptr %data, ptr %value, ptr %function) {{
        start:
            %table = alloca [{SLOTS} x ptr]
            store [{SLOTS} x ptr] zeroinitializer, ptr %table
            call i32 @pthread_setspecific(i64 {key.value}, ptr %table)
            %status = call i64 %function(ptr %theta, ptr %data, ptr %value)
            call i32 @pthread_setspecific(i64 {key.value}, ptr null)
            %fine = icmp eq i64 %status, {OK}
            br i1 %fine, label %done, label %look
        look:
            %i = phi i64 [0, %start], [%next, %other]
            %slot = getelementptr ptr, ptr %table, i64 %i
            %array = load ptr, ptr %slot
            %empty = icmp eq ptr %array, null
            br i1 %empty, label %other, label %free
        free:
            call void @{RELEASE}(ptr %array)
            br label %other
        other:
            %next = add i64 %i, 1
            %more = icmp ult i64 %next, {SLOTS}
            br i1 %more, label %look, label %done
        done:
            ret i64 %status
        }}"""
    return cache.assemble(text, ["call", f"tracked_{ALLOCATE}", f"tracked_{RELEASE}"], [ALLOCATE, RELEASE])
