"""PyTensor's scalar operations in LLVM's language.

Every value is held as a double, with 0 and 1 for false and true. That is exact for integers up
to 2⁵³.
"""

from functools import cache, reduce

import numpy as np
import pytensor.scalar as ps
from llvmlite import ir
from numba.extending import get_cython_function_address
from pytensor.graph.basic import Constant
from scipy import LowLevelCallable
from scipy.special import cython_special

from loadstone.models.compiling.machine import DOUBLE, INTEGER, Builder, Value

_ZERO = DOUBLE(0)
_ONE = DOUBLE(1)
_COMPARISONS = {ps.LT: "<", ps.LE: "<=", ps.GT: ">", ps.GE: ">=", ps.EQ: "=="}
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


def load(builder: Builder, pointer: Value, dtype: np.dtype) -> Value:
    """Read a number of any real type, as a double."""
    value = builder.load(pointer, typ=_stored(dtype))
    if dtype.kind == "f":
        return builder.fpext(value, DOUBLE)
    return (builder.sitofp if dtype.kind == "i" else builder.uitofp)(value, DOUBLE)


def store(builder: Builder, value: Value, pointer: Value, dtype: np.dtype) -> None:
    """Write a double, as a number of any real type."""
    if dtype.kind == "f":
        value = builder.fptrunc(value, _stored(dtype))
    elif dtype.kind == "b":
        value = builder.zext(_is_true(builder, value), _stored(dtype))
    else:
        value = builder.trunc(builder.fptosi(value, INTEGER), _stored(dtype))
    builder.store(value, pointer)


def apply(builder: Builder, op: ps.ScalarOp, inputs: list[Value], dtype: np.dtype) -> list[Value]:
    """Return the results of an operation, the first of which has this type.

    Raise NotImplementedError if the operation is not known here.
    """
    if not isinstance(op, ps.Composite):
        return [_rounded(builder, _single(builder, op, inputs, dtype), dtype)]
    values = dict(zip(op.fgraph.inputs, inputs, strict=True))

    def value_of(variable: ps.ScalarVariable) -> Value:
        if isinstance(variable, Constant):
            _stored(np.dtype(variable.dtype))
            return DOUBLE(float(variable.data))
        return values[variable]

    for node in op.fgraph.toposort():
        arguments = [value_of(each) for each in node.inputs]
        results = apply(builder, node.op, arguments, np.dtype(node.outputs[0].dtype))
        values.update(zip(node.outputs, results, strict=True))
    return [value_of(each) for each in op.fgraph.outputs]


def _single(b: Builder, op: ps.ScalarOp, inputs: list[Value], dtype: np.dtype) -> Value:
    x, y = inputs[0], inputs[-1]
    if type(op) in _INTRINSICS:
        return _intrinsic(b, _INTRINSICS[type(op)], *inputs)
    if type(op) in _COMPARISONS:
        return b.uitofp(b.fcmp_ordered(_COMPARISONS[type(op)], x, y), DOUBLE)
    is_logical = dtype.kind == "b"
    match op:
        case ps.Identity() | ps.Second():
            return y
        case ps.Cast():
            return _intrinsic(b, "trunc", x) if dtype.kind in "iu" else x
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
            return b.select(b.fcmp_ordered("!=", x, _ZERO), _intrinsic(b, "copysign", _ONE, x), x)
        case ps.Clip():
            below_top = b.select(b.fcmp_ordered(">", x, y), y, x)
            return b.select(b.fcmp_ordered("<", x, inputs[1]), inputs[1], below_top)
        case ps.Switch():
            return b.select(_is_true(b, x), inputs[1], y)
        case ps.NEQ():
            return b.uitofp(b.fcmp_unordered("!=", x, y), DOUBLE)
        case ps.IsNan():
            return b.uitofp(b.fcmp_unordered("uno", x, x), DOUBLE)
        case ps.IsInf():
            return b.uitofp(b.fcmp_ordered("==", _intrinsic(b, "fabs", x), DOUBLE(np.inf)), DOUBLE)
        case ps.AND() if is_logical:
            return reduce(b.fmul, inputs)
        case ps.OR() if is_logical:
            return reduce(b.fadd, inputs)
        case ps.Invert() if is_logical:
            return b.fsub(_ONE, x)
        case ps.Log1p():
            return _special(b, "log1p", x)
        case ps.Expm1():
            return _special(b, "expm1", x)
        case ps.Softplus():
            return b.fneg(_special(b, "log_expit", b.fneg(x)))
        case ps.Log1mexp():
            far = _special(b, "log1p", b.fneg(_intrinsic(b, "exp", x)))
            near = _intrinsic(b, "log", b.fneg(_special(b, "expm1", x)))
            return b.select(b.fcmp_ordered("<", x, DOUBLE(np.log(0.5))), far, near)
    module, _, name = (getattr(op, "nfunc_spec", None) or [""])[0].rpartition(".")
    if module == "scipy.special":
        return _special(b, name, *inputs)
    raise NotImplementedError(op)


def _rounded(builder: Builder, value: Value, dtype: np.dtype) -> Value:
    """Return a result as its type would hold it."""
    stored = _stored(dtype)
    if dtype.kind == "f":
        return builder.fpext(builder.fptrunc(value, stored), DOUBLE)
    return builder.uitofp(_is_true(builder, value), DOUBLE) if dtype.kind == "b" else value


def _stored(dtype: np.dtype) -> ir.Type:
    if dtype.kind in "biu":
        return ir.IntType(8 * dtype.itemsize)
    if dtype == np.float64:
        return DOUBLE
    if dtype == np.float32:
        return ir.FloatType()
    raise NotImplementedError(dtype)


def _is_true(builder: Builder, value: Value) -> Value:
    return builder.fcmp_unordered("!=", value, _ZERO)


def _intrinsic(builder: Builder, name: str, *inputs: Value) -> Value:
    kind = ir.FunctionType(DOUBLE, [DOUBLE] * len(inputs))
    return builder.call(builder.module.declare_intrinsic(f"llvm.{name}", [DOUBLE], kind), inputs)


def _special(builder: Builder, name: str, *inputs: Value) -> Value:
    """Call one of SciPy's special functions. Cython gives each a last argument, which is unused."""
    flag = ir.IntType(32)
    kind = ir.FunctionType(DOUBLE, [*[DOUBLE] * len(inputs), flag])
    return builder.call_at(INTEGER(_address(name, len(inputs))), kind, [*inputs, flag(0)])


@cache
def _address(name: str, n_inputs: int) -> int:
    """Find a special function's version for doubles among those that Cython exports."""
    wanted = f"double ({'double, ' * n_inputs}int __pyx_skip_dispatch)"
    for exported, capsule in cython_special.__pyx_capi__.items():
        is_version = exported.removeprefix("__pyx_fuse_").lstrip("0123456789_") == name
        if is_version and LowLevelCallable(capsule).signature == wanted:
            return int(get_cython_function_address(cython_special.__name__, exported))
    raise NotImplementedError(name)
