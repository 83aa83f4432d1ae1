"""PyTensor's scalar operations in LLVM's language.

A float is held as a double, and an integer or a truth value in 64 bits. Each result is then cut to
its own type. Whatever is not known here raises NotImplementedError.
"""

from functools import cache, partial, reduce
from typing import Any

import numpy as np
import pytensor.scalar as ps
from llvmlite import ir
from numba.extending import get_cython_function_address
from pytensor.graph.basic import Constant
from scipy import LowLevelCallable
from scipy.special import cython_special

from loadstone.models.tensors import AnyVariable
from loadstone.sampling.native.machine import DOUBLE, INTEGER, Builder, Value

_ZERO = DOUBLE(0)
_ONE = DOUBLE(1)
_COMPARISONS: dict[type, str] = {ps.LT: "<", ps.LE: "<=", ps.GT: ">", ps.GE: ">=", ps.EQ: "=="}
_OF_INTEGERS = {
    ps.Add: Builder.add,
    ps.AND: Builder.and_,
    ps.Mul: Builder.mul,
    ps.OR: Builder.or_,
    ps.Sub: Builder.sub,
}
_INTRINSICS = {
    ps.Abs: "fabs",
    ps.Ceil: "ceil",
    ps.Cos: "cos",
    ps.Exp: "exp",
    ps.Floor: "floor",
    ps.Log: "log",
    ps.Maximum: "maximum",
    ps.Minimum: "minimum",
    ps.Pow: "pow",
    ps.Sin: "sin",
    ps.Sqrt: "sqrt",
    ps.Tanh: "tanh",
}
_IN_SCIPY: dict[type, str] = {
    ps.Erf: "erf",
    ps.Erfc: "erfc",
    ps.Erfcx: "erfcx",
    ps.Expm1: "expm1",
    ps.GammaLn: "gammaln",
    ps.Log1p: "log1p",
    ps.Psi: "psi",
    ps.Sigmoid: "expit",
}


def load(builder: Builder, pointer: Value, dtype: np.dtype) -> Value:
    """Read a number of this type."""
    return _widened(builder, builder.load(pointer, typ=_stored(dtype)), dtype)


def store(builder: Builder, value: Value, pointer: Value, dtype: np.dtype) -> None:
    """Write a number as this type."""
    builder.store(_narrowed(builder, value, dtype), pointer)


def apply(builder: Builder, op: ps.ScalarOp, inputs: list[Value], dtype: np.dtype) -> list[Value]:
    """Return the results of an operation, the first of which has this type."""
    if not isinstance(op, ps.Composite):
        result = _single(builder, op, inputs, dtype)
        return [_widened(builder, _narrowed(builder, result, dtype), dtype)]
    values = dict(zip(op.fgraph.inputs, inputs, strict=True))

    def value_of(variable: AnyVariable) -> Value:
        return _constant(variable) if isinstance(variable, Constant) else values[variable]

    for node in op.fgraph.toposort():
        arguments = [value_of(each) for each in node.inputs]
        results = apply(builder, node.op, arguments, np.dtype(node.outputs[0].type.dtype))
        values.update(zip(node.outputs, results, strict=True))
    return [value_of(each) for each in op.fgraph.outputs]


def _single(b: Builder, op: ps.ScalarOp, inputs: list[Value], dtype: np.dtype) -> Value:
    x, y = inputs[0], inputs[-1]
    is_whole = dtype.kind != "f" and all(each.type == INTEGER for each in inputs)
    match op:
        case ps.Identity() | ps.Second() | ps.Cast():
            return y
        case ps.Switch():
            branches = [_narrowed(b, each, dtype) for each in inputs[1:]]
            return _widened(b, b.select(_is_true(b, x), *branches), dtype)
        case ps.NEQ():
            return b.xor(_single(b, ps.eq, inputs, dtype), INTEGER(1))
        case _ if is_whole and type(op) in _COMPARISONS:
            return b.zext(b.icmp_signed(_COMPARISONS[type(op)], x, y), INTEGER)
        case _ if is_whole and type(op) in _OF_INTEGERS:
            return reduce(partial(_OF_INTEGERS[type(op)], b), inputs)
        case ps.Neg() if is_whole:
            return b.neg(x)
        case ps.Invert():
            return b.xor(x, INTEGER(1 if dtype.kind == "b" else -1))
    result = _of_reals(b, op, [_real(b, each) for each in inputs])
    return result if result.type == DOUBLE else b.zext(result, INTEGER)


def _of_reals(b: Builder, op: ps.ScalarOp, inputs: list[Value]) -> Value:
    x, y = inputs[0], inputs[-1]
    if type(op) in _INTRINSICS:
        return _intrinsic(b, _INTRINSICS[type(op)], *inputs)
    if type(op) in _IN_SCIPY:
        return _special(b, _IN_SCIPY[type(op)], x)
    if type(op) in _COMPARISONS:
        return b.fcmp_ordered(_COMPARISONS[type(op)], x, y)
    match op:
        case ps.Add():
            return reduce(b.fadd, inputs)
        case ps.Mul():
            return reduce(b.fmul, inputs)
        case ps.Sub():
            return b.fsub(x, y)
        case ps.TrueDiv():
            return b.fdiv(x, y)
        case ps.Neg():
            return b.fneg(x)
        case ps.Sqr():
            return b.fmul(x, x)
        case ps.Reciprocal():
            return b.fdiv(_ONE, x)
        case ps.Sign():
            sign = _intrinsic(b, "copysign", _ONE, x)
            return b.select(b.fcmp_ordered("!=", x, _ZERO), sign, _intrinsic(b, "fabs", x))
        case ps.Clip():
            below_top = b.select(b.fcmp_ordered(">", x, y), y, x)
            return b.select(b.fcmp_ordered("<", x, inputs[1]), inputs[1], below_top)
        case ps.IsNan():
            return b.fcmp_unordered("uno", x, x)
        case ps.IsInf():
            return b.fcmp_ordered("==", _intrinsic(b, "fabs", x), DOUBLE(np.inf))
        case ps.Softplus():
            return b.fneg(_special(b, "log_expit", b.fneg(x)))
        case ps.Log1mexp():
            far = _special(b, "log1p", b.fneg(_intrinsic(b, "exp", x)))
            near = _intrinsic(b, "log", b.fneg(_special(b, "expm1", x)))
            return b.select(b.fcmp_ordered("<", x, DOUBLE(np.log(0.5))), far, near)
    raise NotImplementedError(op)


def _stored(dtype: np.dtype) -> ir.Type:
    if dtype.kind in "biu" and dtype != np.uint64:
        return ir.IntType(8 * dtype.itemsize)
    if dtype == np.float64:
        return DOUBLE
    if dtype == np.float32:
        return ir.FloatType()
    raise NotImplementedError(dtype)


def _constant(variable: Constant[Any]) -> Value:
    if isinstance(_stored(np.dtype(variable.type.dtype)), ir.IntType):
        return INTEGER(int(variable.data))
    return DOUBLE(float(variable.data))


def _narrowed(builder: Builder, value: Value, dtype: np.dtype) -> Value:
    if dtype.kind == "b":
        return builder.zext(_is_true(builder, value), _stored(dtype))
    if dtype.kind == "f":
        return builder.fptrunc(_real(builder, value), _stored(dtype))
    if value.type == DOUBLE:  # It may be NaN, too large, or the rounded result of integers.
        raise NotImplementedError(dtype)
    return builder.trunc(value, _stored(dtype))


def _widened(builder: Builder, value: Value, dtype: np.dtype) -> Value:
    if dtype.kind == "f":
        return builder.fpext(value, DOUBLE)
    return (builder.sext if dtype.kind == "i" else builder.zext)(value, INTEGER)


def _real(builder: Builder, value: Value) -> Value:
    return value if value.type == DOUBLE else builder.sitofp(value, DOUBLE)


def _is_true(builder: Builder, value: Value) -> Value:
    compare = builder.fcmp_unordered if value.type == DOUBLE else builder.icmp_signed
    return compare("!=", value, value.type(0))


def _intrinsic(builder: Builder, name: str, *inputs: Value) -> Value:
    kind = ir.FunctionType(DOUBLE, [DOUBLE] * len(inputs))
    return builder.call(builder.module.declare_intrinsic(f"llvm.{name}", [DOUBLE], kind), inputs)


def _special(builder: Builder, name: str, x: Value) -> Value:
    """Call one of SciPy's special functions. Cython gives each a last argument, which is unused."""
    flag = ir.IntType(32)
    kind = ir.FunctionType(DOUBLE, [DOUBLE, flag])
    return builder.call_at(INTEGER(_address(name)), kind, [x, flag(0)])


@cache
def _address(name: str) -> int:
    """Find a special function's version for doubles among those that Cython exports."""
    wanted = "double (double, int __pyx_skip_dispatch)"
    for exported, capsule in vars(cython_special)["__pyx_capi__"].items():
        is_version = exported.removeprefix("__pyx_fuse_").lstrip("0123456789_") == name
        if is_version and LowLevelCallable(capsule).signature == wanted:
            return int(get_cython_function_address(cython_special.__name__, exported))
    raise NotImplementedError(name)
