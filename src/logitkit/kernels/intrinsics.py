"""Machine code for the operations in `machine`, in LLVM's portable vector types."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from logitkit.kernels import machine
from logitkit.kernels.machine import LANES

_DOUBLE, _INT, _LONG = ir.DoubleType(), ir.IntType(32), ir.IntType(64)
_VECTOR = ir.VectorType(_DOUBLE, LANES)


class Lanes(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("logitkit.Lanes")


register_model(Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))
_Builder = Callable[[Any, Any, Any, Any], Any]


def _implements(function: Any, typer: Any, *arguments: Any) -> Callable[[_Builder], _Builder]:
    """`typer` gives the result's type from the arguments' types."""

    def register(build: _Builder) -> _Builder:
        type_callable(function)(lambda context: typer)
        lower_builtin(function, *arguments)(build)
        return build

    return register


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> tuple[Any, Any]:
    """A vector's record, and a pointer to the lanes at an index."""
    vector = context.make_array(signature.args[0])(context, builder, arguments[0])
    element = builder.gep(vector.data, [arguments[1]])
    lanes = ir.VectorType(context.get_data_type(signature.args[0].dtype), LANES)
    return vector, builder.bitcast(element, lanes.as_pointer())


def _repeat(builder: Any, value: Any) -> Any:
    one = builder.insert_element(ir.VectorType(value.type, LANES)(None), value, _INT(0))
    return _shuffle(builder, one, one, [0] * LANES)


def _shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INT, LANES)(order))


@_implements(machine.contiguous, lambda vector: vector.copy(layout="C"), types.Array)
def _contiguous(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    if context.enable_nrt:
        context.nrt.incref(builder, signature.return_type, arguments[0])
    return arguments[0]


@_implements(machine.each, lambda count: types.range_state64_type, types.Integer)
def _each(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return context.get_function(range, signature)(builder, arguments)


@_implements(
    machine.select, lambda condition, a, b: types.float64, types.Boolean, *[types.float64] * 2
)
def _select(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.select(*arguments)


@_implements(machine.power_of_two, lambda exponent: types.float64, types.float64)
def _power_of_two(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    # Adding 2**52 leaves the biased exponent in the low bits; a shift puts it in its place.
    bits = builder.bitcast(builder.fadd(arguments[0], _DOUBLE(2.0**52 + 1023)), _LONG)
    return builder.bitcast(builder.shl(bits, _LONG(52)), _DOUBLE)


@_implements(machine.prefetch, lambda vector, index: types.none, types.Array, types.Integer)
def _prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    address = builder.bitcast(
        _address(context, builder, signature, arguments)[1], cgutils.voidptr_t
    )
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    for_reading, keep_in_cache, is_data = _INT(0), _INT(3), _INT(1)
    builder.call(function, [address, for_reading, keep_in_cache, is_data])
    return context.get_dummy_value()


@_implements(machine.spread, lambda value: Lanes(), types.float64)
def _spread(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return _repeat(builder, arguments[0])


@_implements(machine.load, lambda vector, index: Lanes(), types.Array, types.Integer)
def _load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    lanes = builder.load(_address(context, builder, signature, arguments)[1], align=4)
    return builder.fpext(lanes, _VECTOR)


@_implements(machine.load_last, lambda vector, index: Lanes(), types.Array, types.Integer)
def _load_last(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    vector, address = _address(context, builder, signature, arguments)
    left = _repeat(builder, builder.sub(builder.extract_value(vector.shape, 0), arguments[1]))
    inside = builder.icmp_signed("<", ir.VectorType(_LONG, LANES)(list(range(LANES))), left)
    bits = signature.args[0].dtype.bitwidth
    lanes = ir.VectorType(context.get_data_type(signature.args[0].dtype), LANES)
    kind = ir.FunctionType(lanes, [address.type, _INT, inside.type, lanes])
    name = f"llvm.masked.load.v{LANES}f{bits}.p0"
    function = cgutils.get_or_insert_function(builder.module, kind, name)
    return builder.fpext(builder.call(function, [address, _INT(4), inside, lanes(None)]), _VECTOR)


@_implements(
    machine.store, lambda vector, index, lanes: types.none, types.Array, types.Integer, Lanes
)
def _store(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    builder.store(arguments[2], _address(context, builder, signature, arguments)[1], align=8)
    return context.get_dummy_value()


@_implements(machine.lane_sums, lambda a, b, c, d: Lanes(), Lanes, Lanes, Lanes, Lanes)
def _lane_sums(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    def fold(first: Any, second: Any, some: list[int], others: list[int]) -> Any:
        halves = (_shuffle(builder, first, second, order) for order in (some, others))
        return builder.fadd(*halves)

    a, b, c, d = arguments
    ab, cd = fold(a, b, [0, 4, 2, 6], [1, 5, 3, 7]), fold(c, d, [0, 4, 2, 6], [1, 5, 3, 7])
    return fold(ab, cd, [0, 1, 4, 5], [2, 3, 6, 7])


def _arithmetic(instruction: str, *operators: Any) -> None:
    for function in operators:
        _implements(function, lambda a, b: a if a == b == Lanes() else None, Lanes, Lanes)(
            lambda context, builder, signature, arguments: getattr(builder, instruction)(*arguments)
        )


_arithmetic("fadd", operator.add, operator.iadd)
_arithmetic("fsub", operator.sub)
_arithmetic("fmul", operator.mul)
