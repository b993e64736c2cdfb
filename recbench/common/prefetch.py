"""For kernels: `prefetch.to_read(array, index)` and `prefetch.to_write(array, index)`.

Each starts to bring that element's cache line in. They are made when a kernel that names them is
compiled, so importing this module does not start Numba.
"""

from functools import cache
from typing import Any

AFFECTS_RESULTS = False

_PURPOSES = "to_read", "to_write"  # in the order of LLVM's codes


def __getattr__(name: str) -> Any:
    if name not in _PURPOSES:
        raise AttributeError(name)
    return _intrinsic(name)


@cache
def _intrinsic(name: str) -> Any:
    from llvmlite import ir
    from numba import types
    from numba.core import cgutils
    from numba.extending import intrinsic

    def prefetch(typing: Any, array: Any, index: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            data = context.make_array(array)(context, builder, arguments[0]).data
            address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
            hints = [cgutils.int32_t(n) for n in (_PURPOSES.index(name), 3, 1)]  # keep near, data
            kind = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
            function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
            builder.call(function, [address, *hints])
            return context.get_dummy_value()

        return types.none(array, types.intp), emit

    return intrinsic(prefetch)
