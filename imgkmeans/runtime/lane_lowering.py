"""The LLVM instructions behind `lanes`, by Numba's public extension API."""

import functools
import inspect
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from imgkmeans.runtime import lanes
from imgkmeans.runtime.lanes import WIDTH

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
# Each operator's instruction for floats, signed integers and unsigned integers.
_ARITHMETIC = {
    (operator.add, operator.iadd): ("fadd", "add", "add"),
    (operator.sub, operator.isub): ("fsub", "sub", "sub"),
    (operator.mul, operator.imul): ("fmul", "mul", "mul"),
    (operator.truediv, operator.itruediv): ("fdiv", "", ""),
    (operator.and_, operator.iand): ("", "and_", "and_"),
    (operator.or_, operator.ior): ("", "or_", "or_"),
    (operator.xor, operator.ixor): ("", "xor", "xor"),
    (operator.lshift, operator.ilshift): ("", "shl", "shl"),
    (operator.rshift, operator.irshift): ("", "ashr", "lshr"),
}
_COMPARISONS = {
    operator.lt: "<",
    operator.le: "<=",
    operator.gt: ">",
    operator.ge: ">=",
    operator.eq: "==",
    operator.ne: "!=",
}


class Vector(types.Type):
    """Numba's type for lanes."""

    def __init__(self, dtype: types.Type) -> None:
        self.dtype = types.unliteral(dtype)
        super().__init__(f"Lanes({self.dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, WIDTH))


class _Call:
    """One use of a lane operation, with what it takes to emit its instructions."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.builder = context, builder
        self.types, self.values, self.result = signature.args, values, signature.return_type

    def vector(self, position: int, dtype: types.Type) -> Any:
        """An argument as lanes of a type: converted if it is lanes, repeated if it is a scalar."""
        value, given, builder = self.values[position], self.types[position], self.builder
        wanted = self.context.get_value_type(Vector(dtype))
        if not isinstance(given, Vector):
            scalar = self.context.cast(builder, value, given, dtype)
            return self.shuffle(
                builder.insert_element(wanted(None), scalar, _INT32(0)), [0] * WIDTH
            )
        source, goal = _family(given.dtype), _family(dtype)
        grows = getattr(dtype, "bitwidth", 1) > getattr(given.dtype, "bitwidth", 1)
        if source == 0:
            name = ("fpext" if grows else "fptrunc") if goal == 0 else "fptosi"
            name = "fptoui" if goal == 2 else name
        elif goal == 0:
            name = "sitofp" if source == 1 else "uitofp"
        else:
            name = ("sext" if source == 1 else "zext") if grows else "trunc"
        return getattr(builder, name)(value, wanted)

    def pair(self, first: int = 0) -> tuple[types.Type, Any, Any]:
        """Two arguments as lanes of one type."""
        dtype = _common(*self.types[first:]).dtype
        return dtype, self.vector(first, dtype), self.vector(first + 1, dtype)

    def shuffle(self, values: Any, order: list[int]) -> Any:
        return self.builder.shuffle_vector(values, values, ir.VectorType(_INT32, WIDTH)(order))

    def compare(self, symbol: str, dtype: types.Type, left: Any, right: Any) -> Any:
        name = ("fcmp_ordered", "icmp_signed", "icmp_unsigned")[_family(dtype)]
        return getattr(self.builder, name)(symbol, left, right)

    def array(self) -> Any:
        return self.context.make_array(self.types[0])(self.context, self.builder, self.values[0])

    def address(self, position: Any, count: int) -> Any:
        """A pointer into the first argument, an array, to this many values."""
        array = self.array()
        if self.context.enable_boundscheck:
            for reached in position, self.builder.add(position, _INT64(count - 1)):
                outside = self.builder.icmp_unsigned(">=", reached, array.nitems)
                with self.builder.if_then(outside, likely=False):
                    self.context.call_conv.return_user_exc(self.builder, IndexError, ())
        return self.builder.gep(array.data, [position])

    def position(self) -> Any:
        return self.context.cast(self.builder, self.values[1], self.types[1], types.int64)

    def span(self) -> Any:
        """A pointer to the sixteen values that an array and a start name."""
        vector = self.context.get_value_type(Vector(self.types[0].dtype))
        return self.builder.bitcast(self.address(self.position(), WIDTH), vector.as_pointer())


def _family(dtype: types.Type) -> int:
    return 0 if isinstance(dtype, types.Float) else 1 if getattr(dtype, "signed", False) else 2


def _common(*operands: types.Type) -> Any:
    vectors = {operand for operand in operands if isinstance(operand, Vector)}
    return vectors.pop() if len(vectors) == 1 else None


def _define(function: Any, result: Callable[..., Any], emit: Callable[[_Call], Any]) -> None:
    """Teach Numba a function, given its result's type and its instructions."""

    def typer(*arguments: Any) -> Any:
        return result(*arguments)

    typer.__signature__ = inspect.signature(function)  # type: ignore[attr-defined]
    type_callable(function)(lambda context: typer)
    patterns: list[tuple[Any, ...]] = [(types.VarArg(types.Any),)]
    if function.__module__ != lanes.__name__:
        patterns = [(Vector, Vector), (Vector, types.Number), (types.Number, Vector)]
    for pattern in patterns:
        lower_builtin(function, *pattern)(lambda *call: emit(_Call(*call)))


def _arithmetic(names: tuple[str, ...], builder: Any, dtype: types.Type, *operands: Any) -> Any:
    flags = {"flags": ["contract"]} if _family(dtype) == 0 else {}
    return getattr(builder, names[_family(dtype)])(*operands, **flags)


def _operate(names: tuple[str, ...], call: _Call) -> Any:
    return _arithmetic(names, call.builder, *call.pair())


def _compare(symbol: str, call: _Call) -> Any:
    return call.compare(symbol, *call.pair())


def _extreme(symbol: str, call: _Call, dtype: types.Type, left: Any, right: Any) -> Any:
    return call.builder.select(call.compare(symbol, dtype, left, right), left, right)


def _add(call: _Call, dtype: types.Type, left: Any, right: Any) -> Any:
    return _arithmetic(("fadd", "add", "add"), call.builder, dtype, left, right)


def _reduce(combine: Callable[..., Any], call: _Call) -> Any:
    values = call.values[0]
    for half in 8, 4, 2, 1:
        partners = call.shuffle(values, [lane ^ half for lane in range(WIDTH)])
        values = combine(call, call.result, values, partners)
    return call.builder.extract_element(values, _INT32(0))


def _store(call: _Call) -> Any:
    call.builder.store(call.vector(2, call.types[0].dtype), call.span(), align=1)
    return call.context.get_dummy_value()


def _prefetch(call: _Call) -> Any:
    address = call.builder.gep(call.array().data, [call.position()])
    arguments = call.builder.bitcast(address, ir.IntType(8).as_pointer()), *map(_INT32, (0, 3, 1))
    prototype = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
    hint = call.builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=prototype)
    call.builder.call(hint, arguments)  # to read, into every level, as data
    return call.context.get_dummy_value()


def _gather(call: _Call) -> Any:
    builder, positions = call.builder, call.vector(1, types.int64)
    values = call.context.get_value_type(call.result)(None)
    for lane in map(_INT32, range(WIDTH)):
        address = call.address(builder.extract_element(positions, lane), 1)
        values = builder.insert_element(values, builder.load(address), lane)
    return values


def _float_function(intrinsic: str, call: _Call) -> Any:
    vector = call.values[0].type
    name = f"llvm.{intrinsic}.v{WIDTH}f{call.result.dtype.bitwidth}"
    function = call.builder.module.declare_intrinsic(name, fnty=ir.FunctionType(vector, [vector]))
    return call.builder.call(function, call.values)


def _pair_products(call: _Call) -> Any:
    """In the form that LLVM turns into x86's one instruction for it."""
    builder = call.builder
    halves, widened = (ir.VectorType(ir.IntType(bits), 2 * WIDTH) for bits in (16, 32))
    factors = (builder.sext(builder.bitcast(each, halves), widened) for each in call.pair()[1:])
    products = builder.mul(*factors)
    return builder.add(*(call.shuffle(products, [*range(odd, 2 * WIDTH, 2)]) for odd in (0, 1)))


def _like_first(first: Any, *others: Any) -> Vector:
    return Vector(first.dtype)


def _as_named(values: Any, dtype: Any) -> Vector:
    return Vector(dtype.dtype)


for _functions, _names in _ARITHMETIC.items():
    for _function in _functions:
        _define(_function, _common, functools.partial(_operate, _names))
for _function, _symbol in _COMPARISONS.items():
    _define(
        _function,
        lambda *operands: _common(*operands) and Vector(types.boolean),
        functools.partial(_compare, _symbol),
    )
for _reduction, _combine in (
    (lanes.smallest, functools.partial(_extreme, "<")),
    (lanes.largest, functools.partial(_extreme, ">")),
    (lanes.total, _add),
):
    _define(_reduction, lambda values: values.dtype, functools.partial(_reduce, _combine))

_define(lanes.load, _like_first, lambda call: call.builder.load(call.span(), align=1))
_define(lanes.store, lambda *arguments: types.none, _store)
_define(lanes.prefetch, lambda *arguments: types.none, _prefetch)
_define(lanes.gather, _like_first, _gather)
_define(lanes.absolute, _like_first, functools.partial(_float_function, "fabs"))
_define(lanes.sqrt, _like_first, functools.partial(_float_function, "sqrt"))
_define(lanes.pair_products, _common, _pair_products)
_define(lanes.splat, Vector, lambda call: call.vector(0, call.result.dtype))
_define(lanes.convert, _as_named, lambda call: call.vector(0, call.result.dtype))
_define(lanes.minimum, _common, lambda call: _extreme("<", call, *call.pair()))
_define(lanes.maximum, _common, lambda call: _extreme(">", call, *call.pair()))
_define(
    lanes.numbers,
    lambda: Vector(types.int32),
    lambda call: ir.VectorType(_INT32, WIDTH)(list(range(WIDTH))),
)
_define(
    lanes.reinterpret,
    _as_named,
    lambda call: call.builder.bitcast(call.values[0], call.context.get_value_type(call.result)),
)
_define(
    lanes.where,
    lambda mask, *choices: _common(*choices),
    lambda call: call.builder.select(call.values[0], *call.pair(1)[1:]),
)
_define(
    lanes.bits,
    lambda mask: types.int64,
    lambda call: call.builder.zext(call.builder.bitcast(call.values[0], ir.IntType(WIDTH)), _INT64),
)
_define(
    lanes.lowest_bit,
    types.unliteral,
    lambda call: call.builder.cttz(call.values[0], ir.IntType(1)(1)),
)
