"""Find the factor models inside a user's model, by the names of their variables."""

from dataclasses import dataclass

import numpy as np
import pymc as pm
from pytensor.compile.ops import ViewOp
from pytensor.graph.traversal import ancestors
from pytensor.scalar.basic import Identity

from loadstone.core import names
from loadstone.core.arrays import Array
from loadstone.core.categories import Categories
from loadstone.core.specification import Specification
from loadstone.core.structure import Structure
from loadstone.models import probit
from loadstone.models.families import declared_family
from loadstone.models.structures import structure_of
from loadstone.models.tensors import Dims, Tensor, Tensors, shape_of


@dataclass(frozen=True, eq=False)
class Block:
    """One factor model, as a view of the model that holds it."""

    model: pm.Model
    name: str | None = None

    def get(self, name: str) -> Tensor:
        """Return one of the block's variables, or None if it lacks that."""
        return self.model.named_vars.get(names.scoped(self.name, name))

    @property
    def parameters(self) -> Tensors:
        """Λ, Ψ and μ."""
        return Tensors(*map(self.get, Tensors._fields))

    @property
    def dims(self) -> Dims:
        """The block's own dimensions."""
        x = names.scoped(self.name, names.X)
        _, feature = self.model.named_vars_to_dims.get(x, (names.OBS, names.FEATURE))
        return Dims(feature, feature.removesuffix(names.FEATURE) + names.FACTOR)

    @property
    def specification(self) -> Specification:
        """The model. A family is known by the name of the unknown behind its noise."""
        q = shape_of(self.parameters.loadings)[1]
        prefix = names.scoped(self.name, "")
        own = [
            name.removeprefix(prefix) for name in self.model.named_vars if name.startswith(prefix)
        ]
        return Specification(
            declared_family(own), q, structure=self._structure, categories=self._categories
        )

    @property
    def coordinates(self) -> dict[str, Array]:
        """The structure's unknowns that have no factor axis, with the factors of each entry."""
        marks = structure_of(self.specification).coordinates()
        return {self.get(k).name: v for k, v in marks.items() if self.get(k) is not None}

    @property
    def _structure(self) -> Structure | None:
        if (places := self.get(names.STRUCTURE)) is None or places not in self.model.data_vars:
            return None
        features, factors = (self.model.coords[dim] for dim in self.dims)
        correlated = self.get(names.FACTOR_CORRELATION) is not None
        p, q = places.get_value().shape
        return Structure.from_places(
            places.get_value(), map(str, factors or range(q)), features or range(p), correlated
        )

    @property
    def _categories(self) -> Categories | None:
        if (x := self.get(names.X)) is None or not probit.is_probit(x):
            return None
        values = probit.arguments_of(x).values.eval(mode="FAST_COMPILE")
        scales = tuple({str(each): each for each in row[~np.isnan(row)]} for row in values)
        return Categories(tuple(range(len(values))), scales)

    @property
    def observed(self) -> Tensor:
        """The rows, as the likelihood sees them."""
        return self.model.rvs_to_values[self.get(names.X)]

    @property
    def rows(self) -> Array:
        """The rows' present values."""
        return np.asarray(self.observed.eval(mode="FAST_COMPILE"), dtype=float)

    @property
    def is_marginal(self) -> bool:
        """Whether z is integrated out."""
        return self.get(names.Z) not in self.model.free_RVs

    @property
    def has_deviations(self) -> bool:
        """Whether an explicit z can be sampled as its deviation from a learned equation 3.7."""
        return self.is_learned and not self.is_marginal and not probit.is_probit(self.get(names.X))

    @property
    def is_learned(self) -> bool:
        """Whether the loadings are unknown."""
        return bool(free_behind(self.model, [self.parameters.loadings]))


def find_blocks(model: pm.Model) -> list[Block]:
    """Return each block that `factor_analysis` or `ppca` declared in a model."""
    blocks = []
    for variable in model.observed_RVs:
        prefix, _, name = variable.name.rpartition("::")
        block = Block(model, prefix or None)
        dims = model.named_vars_to_dims.get(variable.name) or [""]
        complete = all(each is not None for each in block.parameters)
        if name == names.X and complete and str(dims[-1]).endswith(names.FEATURE):
            blocks.append(block)
    return blocks


def free_behind(model: pm.Model, tensors: list[Tensor]) -> list[Tensor]:
    """Return the model's free variables that some tensors are, or depend on."""
    found = set(ancestors(tensors))
    return [variable for variable in model.free_RVs if variable in found]


def as_free(model: pm.Model, tensor: Tensor) -> Tensor | None:
    """Return the free variable that a tensor is, under this or another name."""
    while tensor.owner and (
        isinstance(tensor.owner.op, ViewOp)
        or isinstance(getattr(tensor.owner.op, "scalar_op", None), Identity)
    ):
        tensor = tensor.owner.inputs[0]
    return tensor if tensor in model.free_RVs else None
