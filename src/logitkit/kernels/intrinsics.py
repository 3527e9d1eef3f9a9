"""Machine code for the operations in `machine`."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

from logitkit.kernels import machine


def _type_contiguous(context: Any) -> Any:
    return lambda vector: vector.copy(layout="C")


def _contiguous(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    if context.enable_nrt:
        context.nrt.incref(builder, signature.return_type, arguments[0])
    return arguments[0]


def _type_power_of_two(context: Any) -> Any:
    return lambda exponent: types.float64


def _power_of_two(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    # Adding 2**52 leaves the biased exponent in the low bits; a shift puts it in its place.
    double, integer = ir.DoubleType(), ir.IntType(64)
    bits = builder.bitcast(builder.fadd(arguments[0], double(2.0**52 + 1023)), integer)
    return builder.bitcast(builder.shl(bits, integer(52)), double)


def _type_prefetch(context: Any) -> Any:
    return lambda matrix, row, column: types.none


def _prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    matrix = context.make_array(signature.args[0])(context, builder, arguments[0])
    element = cgutils.get_item_pointer(context, builder, signature.args[0], matrix, arguments[1:])
    flag = ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, flag, flag, flag])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    for_reading, keep_in_cache, is_data = flag(0), flag(3), flag(1)
    address = builder.bitcast(element, cgutils.voidptr_t)
    builder.call(function, [address, for_reading, keep_in_cache, is_data])
    return context.get_dummy_value()


type_callable(machine.contiguous)(_type_contiguous)
lower_builtin(machine.contiguous, types.Array)(_contiguous)
type_callable(machine.power_of_two)(_type_power_of_two)
lower_builtin(machine.power_of_two, types.float64)(_power_of_two)
type_callable(machine.prefetch)(_type_prefetch)
lower_builtin(machine.prefetch, types.Array, types.intp, types.intp)(_prefetch)
