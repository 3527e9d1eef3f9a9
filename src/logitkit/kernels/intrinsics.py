"""Machine code for the operations in `machine`, in LLVM's portable vector types."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from logitkit.kernels import machine
from logitkit.kernels.machine import LANES

_DOUBLE, _INT, _LONG = ir.DoubleType(), ir.IntType(32), ir.IntType(64)
_VECTOR, _SINGLES = ir.VectorType(_DOUBLE, LANES), ir.VectorType(ir.FloatType(), 2 * LANES)


class Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, element: Any = types.float64) -> None:
        super().__init__(f"logitkit.Lanes({element})")
        self.single = element == types.float32


register_model(Lanes)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, _SINGLES if kind.single else _VECTOR)
)
_Builder = Callable[[Any, Any, Any, Any], Any]


def _implements(function: Any, typer: Any, *arguments: Any) -> Callable[[_Builder], _Builder]:
    """`typer` gives the result's type from the arguments' types."""

    def register(build: _Builder) -> _Builder:
        type_callable(function)(lambda context: typer)
        lower_builtin(function, *arguments)(build)
        return build

    return register


def _address(
    context: Any, builder: Any, signature: Any, arguments: Any, count: int = LANES
) -> tuple[Any, Any]:
    """A pointer to so many of a vector's elements at an index, and how many it has from there."""
    vector = context.make_array(signature.args[0])(context, builder, arguments[0])
    element = builder.gep(vector.data, [arguments[1]])
    lanes = ir.VectorType(context.get_data_type(signature.args[0].dtype), count)
    left = builder.sub(builder.extract_value(vector.shape, 0), arguments[1])
    return builder.bitcast(element, lanes.as_pointer()), left


def _repeat(builder: Any, value: Any, count: int = LANES) -> Any:
    one = builder.insert_element(ir.VectorType(value.type, count)(None), value, _INT(0))
    return _shuffle(builder, one, one, [0] * count)


def _shuffle(builder: Any, first: Any, second: Any, order: Sequence[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INT, len(order))(list(order)))


def _first_lanes(builder: Any, left: Any, count: int) -> Any:
    numbers = ir.VectorType(_LONG, count)(list(range(count)))
    return builder.icmp_signed("<", numbers, _repeat(builder, left, count))


def _masked_load(builder: Any, address: Any, lanes: Any, mask: Any) -> Any:
    kind = ir.FunctionType(lanes, [address.type, _INT, mask.type, lanes])
    name = f"llvm.masked.load.v{lanes.count}{lanes.element.intrinsic_name}.p0"
    function = cgutils.get_or_insert_function(builder.module, kind, name)
    return builder.call(function, [address, _INT(1), mask, lanes(None)])


def _add_inside(context: Any, builder: Any, signature: Any, arguments: Any, lanes: Any) -> Any:
    count = lanes.type.count
    address, left = _address(context, builder, signature, arguments, count)
    # Some processors take dozens of cycles over a masked store.
    with builder.if_else(builder.icmp_signed(">=", left, _LONG(count)), True) as (whole, partly):
        with whole:
            builder.store(builder.fadd(builder.load(address, align=8), lanes), address, align=8)
        with partly:
            mask = _first_lanes(builder, left, count)
            sums = builder.fadd(_masked_load(builder, address, lanes.type, mask), lanes)
            kind = ir.FunctionType(ir.VoidType(), [sums.type, address.type, _INT, mask.type])
            name = f"llvm.masked.store.v{count}f64.p0"
            function = cgutils.get_or_insert_function(builder.module, kind, name)
            builder.call(function, [sums, address, _INT(8), mask])
    return context.get_dummy_value()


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
        _address(context, builder, signature, arguments)[0], cgutils.voidptr_t
    )
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    for_reading, keep_in_cache, is_data = _INT(0), _INT(3), _INT(1)
    builder.call(function, [address, for_reading, keep_in_cache, is_data])
    return context.get_dummy_value()


@_implements(machine.spread, lambda value: Lanes(value), types.Float)
def _spread(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return _repeat(builder, arguments[0], context.get_value_type(signature.return_type).count)


@_implements(machine.load, lambda vector, index: Lanes(), types.Array, types.Integer)
def _load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    lanes = builder.load(_address(context, builder, signature, arguments)[0], align=1)
    return builder.fpext(lanes, _VECTOR)


@_implements(machine.load_last, lambda vector, index: Lanes(), types.Array, types.Integer)
def _load_last(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    address, left = _address(context, builder, signature, arguments)
    lanes = ir.VectorType(context.get_data_type(signature.args[0].dtype), LANES)
    mask = _first_lanes(builder, left, LANES)
    return builder.fpext(_masked_load(builder, address, lanes, mask), _VECTOR)


@_implements(
    machine.load_singles, lambda vector, index: Lanes(types.float32), types.Array, types.Integer
)
def _load_singles(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    count = _SINGLES.count
    lanes = builder.load(_address(context, builder, signature, arguments, count)[0], align=2)
    return lanes if signature.args[0].dtype == types.float32 else builder.sitofp(lanes, _SINGLES)


@_implements(
    machine.store, lambda vector, index, lanes: types.none, types.Array, types.Integer, Lanes
)
def _store(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    address, _ = _address(context, builder, signature, arguments, arguments[2].type.count)
    builder.store(arguments[2], address, align=4)
    return context.get_dummy_value()


@_implements(
    machine.add_at, lambda vector, index, lanes: types.none, types.Array, types.Integer, Lanes
)
def _add_at(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return _add_inside(context, builder, signature, arguments, arguments[2])


@_implements(
    machine.add_sums, lambda vector, index, a, b, c, d: types.none, types.Array, types.Integer,
    *[Lanes] * 4,
)  # fmt: skip
def _add_sums(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    def fold(first: Any, second: Any, some: Sequence[int], others: Sequence[int]) -> Any:
        halves = (_shuffle(builder, first, second, order) for order in (some, others))
        return builder.fadd(*halves)

    def in_four(lanes: Any) -> Any:
        while (count := lanes.type.count) > 4:
            lanes = fold(lanes, lanes, range(count // 2), range(count // 2, count))
        return lanes

    a, b, c, d = map(in_four, arguments[2:])
    ab, cd = fold(a, b, [0, 4, 2, 6], [1, 5, 3, 7]), fold(c, d, [0, 4, 2, 6], [1, 5, 3, 7])
    sums = builder.fpext(fold(ab, cd, [0, 1, 4, 5], [2, 3, 6, 7]), ir.VectorType(_DOUBLE, 4))
    return _add_inside(context, builder, signature, arguments, sums)


def _arithmetic(instruction: str, *operators: Any) -> None:
    for function in operators:
        _implements(
            function, lambda a, b: a if a == b and isinstance(a, Lanes) else None, Lanes, Lanes
        )(lambda context, builder, signature, arguments: getattr(builder, instruction)(*arguments))


_arithmetic("fadd", operator.add, operator.iadd)
_arithmetic("fsub", operator.sub)
_arithmetic("fmul", operator.mul)
