"""Hand nutpie a density as machine code, which it runs without Python.

nutpie's own compiler gives the whole graph to numba, which takes many times longer than sampling
these models. Here the graph becomes a `Program`, whose steps compile in a moment and serve data of
every shape.

This leans on private interfaces of nutpie and PyTensor. `public.py` does the same job without them.
"""

from collections.abc import Callable, Sequence

import numpy as np
import pytensor
import pytensor.tensor as pt
from nutpie.compile_pymc import CompiledPyMCModel
from nutpie.sample import CompiledModel
from pytensor.compile.mode import NUMBA
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import graph_inputs

from loadstone.core.arrays import Array
from loadstone.models.tensors import AnyVariable
from loadstone.sampling.density import NO_DENSITY, RECORDED, Density, model_error
from loadstone.sampling.native import driver
from loadstone.sampling.native.by_python import Failures
from loadstone.sampling.native.cache import fingerprint
from loadstone.sampling.native.program import Program

# A program never overwrites an array. The last three rewrites make nodes that only numba runs.
_MODE = NUMBA.including("local_check_parameter_to_ninf_switch").excluding(
    "inplace",
    "fuse_indexed_into_elemwise",
    "introduce_explicit_core_shape_blockwise",
    "local_uint_constant_indices",
)

_rewritten: dict[tuple[str, str], FunctionGraph] = {}


class NativeCode:
    """A density as two programs: for its value and gradient, and for what is recorded.

    Making one raises NotImplementedError if only `public.py` can run the density.
    """

    def __init__(self, density: Density) -> None:
        graphs = [density.logp, density.recorded]
        data = [each for each in graph_inputs(graphs) if isinstance(each, SharedVariable)]
        if any(type(each.type) is not pt.TensorType for each in data):
            raise NotImplementedError("A program holds no random generator or sparse matrix.")
        inputs = density.unknowns, data
        self._density = density
        self._arrays = [np.asarray(each.get_value(borrow=True)) for each in data]
        self._graphs = [
            _rewrite("gradient", *inputs, density.logp, lambda: density.with_gradient),
            _rewrite("record", *inputs, density.recorded, lambda: [density.recorded]),
        ]
        self._tables: list[np.ndarray] = []
        self._errors: list[BaseException] = []
        self._own = self._driver()
        self.last_position = density.start
        """Where the newest chain evaluated last. Once it has finished, that is its last draw."""

    def log_density(self, position: Array) -> tuple[float, Array]:
        """Return the value and the gradient as nutpie gets them; −∞ for a divergence."""
        result = self._own.log_density(position)
        self.raise_errors()
        return result

    def recorded(self, position: Array) -> Array:
        """Return what nutpie records of a draw."""
        result = self._own.recorded(position)
        self.raise_errors()
        return result

    def raise_errors(self) -> None:
        """Raise what an operation in Python raised, or NotImplementedError if a shape changed."""
        if self._errors:
            raise model_error(self._errors[0])
        if any(driver.has_failed(each) for each in self._tables):
            raise NotImplementedError("A program's arrays cannot change their shapes.")

    def starting_at(self, position: Array) -> CompiledModel:
        """Return nutpie's model, for a chain that starts here."""
        n_recorded = self._density.n_recorded
        own = self._driver()
        self.last_position = own.position
        return CompiledPyMCModel(
            compiled_logp_func=driver.density_function(),
            compiled_expand_func=driver.record_function(),
            initial_point_func=lambda _seed: position,
            user_data=own.table,
            shared_data={"driver": own},  # This keeps the addresses alive.
            _n_dim=self._density.size,
            n_expanded=n_recorded,
            shape_info=([RECORDED], None, [(n_recorded,)]),
            _shapes={RECORDED: (n_recorded,)},
            _coords={},
            dims={},
            shared_var_keys={},
            logp_func=None,
            expand_func=None,
        )

    def _driver(self) -> driver.Driver:
        """Lay out the arrays for one thread."""
        position = self._density.start.copy()
        parts = self._density.split(position)
        programs = []
        for graph, harmless in zip(self._graphs, (NO_DENSITY, ()), strict=True):
            unknowns = dict(zip(graph.inputs[: len(parts)], parts, strict=True))
            data = dict(zip(graph.inputs[len(parts) :], self._arrays, strict=True))
            programs.append(
                Program(graph.outputs, unknowns, data, Failures(harmless, self._errors))
            )
        result = driver.Driver(position, *programs)
        self._tables.append(result.table)
        return result


def _rewrite(
    purpose: str,
    unknowns: Sequence[AnyVariable],
    data: Sequence[AnyVariable],
    graph: AnyVariable,
    outputs: Callable[[], list[AnyVariable]],
) -> FunctionGraph:
    """Return `outputs` rewritten for speed, once for each `graph`, from which they must follow."""
    key = fingerprint([graph], [*unknowns, *data])
    if key and (purpose, key) in _rewritten:
        return _rewritten[purpose, key]
    inputs = {each: each.type() for each in [*unknowns, *data]}
    result = FunctionGraph(list(inputs.values()), clone_replace(outputs(), inputs), clone=True)
    with pytensor.config.change_flags(mode=_MODE):
        _MODE.optimizer.rewrite(result)
    if key:
        _rewritten[purpose, key] = result
    return result
