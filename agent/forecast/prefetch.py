"""Lets a kernel ask for memory that it will soon read, and go on meanwhile."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_INT, _POINTER = ir.IntType(32), ir.IntType(8).as_pointer()
_TO_READ, _KEEP_NEAREST, _DATA = _INT(0), _INT(3), _INT(1)


def _prefetch(_: Any, table: Any, row: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        array = context.make_array(table)(context, builder, values[0])
        offset = builder.mul(values[1], builder.extract_value(array.strides, 0))
        address = builder.gep(builder.bitcast(array.data, _POINTER), [offset])
        shape = ir.FunctionType(ir.VoidType(), [_POINTER, _INT, _INT, _INT])
        fetch = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(fetch, [address, _TO_READ, _KEEP_NEAREST, _DATA])
        return context.get_dummy_value()

    return types.none(table, types.intp), generate


prefetch = intrinsic(_prefetch)
