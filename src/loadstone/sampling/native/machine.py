"""Functions written in LLVM's language, and calls whose arguments are laid out beforehand."""

import ctypes
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import count
from typing import Any, NamedTuple

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir

type Value = Any  # llvmlite carries no types that a checker could use.

DOUBLE = ir.DoubleType()
INTEGER = ir.IntType(64)
POINTER = ir.PointerType()

# What a step returns. The first two are nutpie's codes.
SUCCESS = 0
DIVERGENCE = 3
ERROR = -1

STEP = ir.FunctionType(INTEGER, [POINTER])
C_STEP = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)

_numbers = count()


class Function(NamedTuple):
    """Machine code, which lasts as long as the process."""

    address: int


class Step:
    """A call of a function of type `STEP` on a table of integers, where an array is its address."""

    def __init__(self, function: Function, arguments: Iterable[int | np.ndarray], *owners: object):
        """`owners` hold any other memory that the call reaches."""
        arguments = list(arguments)
        self.function = function
        self.table = np.array(
            [each.ctypes.data if isinstance(each, np.ndarray) else each for each in arguments],
            dtype=np.int64,
        )
        self._owners = arguments, owners

    def run(self) -> int:
        """Make the call from Python, and return its status."""
        return int(C_STEP(self.function.address)(self.table.ctypes.data))


class Builder(ir.IRBuilder):  # type: ignore[misc]
    """LLVM's builder, with a few idioms."""

    def entry(self, table: Value, place: int | Value, kind: ir.Type = INTEGER) -> Value:
        """Read from a table of 64-bit integers: an integer, or an address as a pointer."""
        place = INTEGER(int(place)) if isinstance(place, int) else place
        value = self.load(self.gep(table, [place], source_etype=INTEGER), typ=INTEGER)
        return value if kind == INTEGER else self.inttoptr(value, kind)

    def moved(self, pointer: Value, n_bytes: Value) -> Value:
        """Return a pointer some bytes further on."""
        return self.gep(pointer, [n_bytes], inbounds=True, source_etype=ir.IntType(8))

    def call_at(self, address: Value, kind: ir.FunctionType, arguments: list[Value]) -> Value:
        """Call the function at an address."""
        return self.call(self.inttoptr(address, kind.as_pointer()), arguments)

    @contextmanager
    def counting(self, length: Value) -> Iterator[Value]:
        """Repeat what is built inside for each index below `length`."""
        before = self.block
        body = self.append_basic_block()
        after = self.append_basic_block()
        self.cbranch(self.icmp_signed(">", length, INTEGER(0)), body, after)
        self.position_at_end(body)
        index = self.phi(INTEGER)
        index.add_incoming(INTEGER(0), before)
        yield index
        following = self.add(index, INTEGER(1), flags=["nuw", "nsw"])
        index.add_incoming(following, self.block)
        self.cbranch(self.icmp_signed("<", following, length), body, after)
        self.position_at_end(after)

    def return_if(self, condition: Value, status: Value) -> None:
        """Leave the function with a status, if the condition holds."""
        with self.if_then(condition, likely=False):
            self.ret(status)


def assemble(
    write: Callable[..., None], kind: ir.FunctionType = STEP, optimize: bool = False
) -> Function:
    """Compile what `write(builder, *arguments)` builds, followed by the return of success.

    Optimising takes several times longer than the rest, and pays only in long loops.
    """
    engine, target = _engine()
    module = ir.Module()
    module.triple = target.triple
    module.data_layout = str(target.target_data)
    function = ir.Function(module, kind, f"loadstone_{next(_numbers)}")
    builder = Builder(function.append_basic_block())
    write(builder, *function.args)
    builder.ret(INTEGER(SUCCESS))

    parsed = llvm.parse_assembly(str(module))
    parsed.verify()
    if optimize:
        tuning = llvm.create_pipeline_tuning_options(speed_level=2)
        tuning.loop_vectorization = True
        tuning.loop_unrolling = False
        passes = llvm.create_pass_builder(target, tuning)
        passes.getModulePassManager().run(parsed, passes)
    engine.add_module(parsed)
    engine.finalize_object()
    return Function(engine.get_function_address(function.name))


@cache
def _engine() -> tuple[Any, Any]:
    """Return an engine of our own, apart from numba's, and its description of this processor."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=llvm.get_host_cpu_name(), features=llvm.get_host_cpu_features().flatten(), jit=True
    )
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), target), target
