"""Linear algebra as steps that call SciPy's BLAS and LAPACK.

Those routines read a matrix by columns, so they see an array in NumPy's order as its transpose.
Each function here appends to `steps`, and returns the arrays that they fill.
"""

from functools import cache

import numpy as np
import pytensor.scalar as ps
from llvmlite import ir
from numba.extending import get_cython_function_address

from loadstone.core.arrays import Array
from loadstone.sampling.native.loops import copy, loop
from loadstone.sampling.native.machine import POINTER, Builder, Function, Step, Value, assemble

_LEAST_FOR_BLAS = 500  # multiplications in each product of a stack

_x, _a, _b = (ps.float64(name) for name in "xab")
_LOG_ABS = ps.Composite([_x], [ps.log(ps.abs(_x))])
_NAN_UNLESS_ZERO = ps.Composite([_x], [ps.switch(ps.eq(_x, 0), np.float64(1), np.nan)])
_SIGN_OF_PIVOT = ps.Composite([_x, _a, _b], [ps.mul(ps.sign(_x), ps.switch(ps.eq(_a, _b), 1, -1))])


def product(steps: list[Step], left: Array, right: Array) -> Array:
    """Return `left @ right`, for matrices or stacks of them."""
    stack = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    (m, k), n = left.shape[-2:], right.shape[-1]
    result = np.zeros((*stack, m, n))
    if m * k * n == 0:
        return result
    if np.prod(stack) > 1 and m * k * n < _LEAST_FOR_BLAS:
        steps += copy(np.zeros(()), result)
        factors = left[..., None], right[..., None, :, :]
        steps += loop(ps.mul, factors, [result[..., None, :]], ps.add)
        return result
    left, right = (
        np.broadcast_to(_packed(steps, each), stack + each.shape[-2:]) for each in (left, right)
    )
    for place in np.ndindex(stack):
        (b_turned, b, b_step), (a_turned, a, a_step) = _read(right[place]), _read(left[place])
        arguments = b_turned, a_turned, n, m, k, 1.0, b, b_step, a, a_step, 0.0, result[place], n
        steps.append(_call("blas", "dgemm", *arguments))
    return result


def solution(steps: list[Step], matrix: Array, right: Array) -> Array:
    """Return `matrix⁻¹ @ right`, or NaN if the matrix is singular."""
    n = len(matrix)
    factors = _by_columns(steps, matrix)
    result = _by_columns(steps, right)
    pivots = np.zeros(n, np.intc)
    status = np.zeros((), np.intc)
    arguments = n, result.size // n, factors, n, pivots, result, n, status
    steps.append(_call("lapack", "dgesv", *arguments))
    steps += loop(_NAN_UNLESS_ZERO, [status], [result], ps.mul)
    return result


def triangular_solution(
    steps: list[Step], matrix: Array, right: Array, lower: bool, unit_diagonal: bool
) -> Array:
    """Return `matrix⁻¹ @ right`, reading one triangle of the matrix; or NaN if it is singular."""
    n = len(matrix)
    triangle = _by_columns(steps, matrix)
    result = _by_columns(steps, right)
    status = np.zeros((), np.intc)
    options = "L" if lower else "U", "N", "U" if unit_diagonal else "N"
    arguments = n, result.size // n, triangle, n, result, n, status
    steps.append(_call("lapack", "dtrtrs", *options, *arguments))
    steps += loop(_NAN_UNLESS_ZERO, [status], [result], ps.mul)
    return result


def cholesky(steps: list[Step], matrix: Array) -> Array:
    """Return the lower factor from the lower triangle, or NaN if there is none."""
    n = len(matrix)
    result = np.zeros((n, n), order="F")
    status = np.zeros((), np.intc)
    steps += loop(ps.switch, [np.tri(n), matrix, np.zeros(())], [result])
    steps.append(_call("lapack", "dpotrf", "L", n, result, n, status))
    steps += loop(_NAN_UNLESS_ZERO, [status], [result], ps.mul)
    return result


def signed_log_determinant(steps: list[Step], matrix: Array) -> list[Array]:
    """Return the determinant's sign, and the logarithm of its size."""
    n = len(matrix)
    factors = _by_columns(steps, matrix)
    pivots = np.zeros(n, np.intc)
    steps.append(_call("lapack", "dgetrf", n, n, factors, n, pivots, np.zeros((), np.intc)))
    sign = np.zeros(())
    steps += copy(np.ones(()), sign)
    steps += loop(_SIGN_OF_PIVOT, [factors.diagonal(), pivots, np.arange(1, n + 1)], [sign], ps.mul)
    size = np.zeros(())
    steps += copy(np.zeros(()), size)
    steps += loop(_LOG_ABS, [factors.diagonal()], [size], ps.add)
    return [sign, size]


def _by_columns(steps: list[Step], array: Array) -> Array:
    """Return a copy in the routines' order, which they may overwrite."""
    result = np.zeros(array.shape, order="F")
    steps += copy(array, result)
    return result


def _packed(steps: list[Step], matrices: Array) -> Array:
    """Return the matrices as doubles without gaps, copying them only if need be."""
    if matrices.dtype == np.float64 and matrices[(0,) * (matrices.ndim - 2)].flags.forc:
        return matrices
    result = np.zeros(matrices.shape)
    steps += copy(matrices, result)
    return result


def _read(matrix: Array) -> tuple[str, Array, int]:
    """Return the arguments by which BLAS reads a matrix's transpose."""
    if matrix.flags.c_contiguous:
        return "N", matrix, matrix.shape[1]
    return "T", matrix, matrix.shape[0]


def _call(library: str, name: str, *arguments: str | int | float | np.ndarray) -> Step:
    """Return a call of a routine, which takes even a number by its address."""
    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    arrays = [np.asarray(each, np.intc if isinstance(each, int) else None) for each in arguments]
    arrays = [each.astype("S1") if each.dtype.kind == "U" else each for each in arrays]
    return Step(_caller(len(arrays)), [address, *arrays])


@cache
def _caller(n_arguments: int) -> Function:
    def write(builder: Builder, table: Value) -> None:
        pointers = [builder.entry(table, 1 + place, POINTER) for place in range(n_arguments)]
        kind = ir.FunctionType(ir.VoidType(), [POINTER] * n_arguments)
        builder.call_at(builder.entry(table, 0), kind, pointers)

    return assemble(write)
