"""A set of factors in a model, and the ways in which the model's unknowns may follow them.

A hand-written model says no more of its factors than the name of their dimension. A block also
says which variables are its loadings and its z.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations, product
from typing import Self

import numpy as np
import pymc as pm

from loadstone.core.arrays import Array
from loadstone.core.names import FACTOR, LOADINGS, THRESHOLDS, Z
from loadstone.core.symmetry import Turning, signs_of_entries
from loadstone.models.blocks import Block, every_block, find_blocks
from loadstone.models.evaluation import dims_of, length_of
from loadstone.models.priors.structures import structure_of
from loadstone.models.tensors import Point, Tensor, Tensors

type Way = tuple[Turning, int]
"""How a variable follows the factors, and along which axis."""


@dataclass(frozen=True, eq=False)
class Factors:
    """What is known of one set of factors, before any change of them is tried."""

    model: pm.Model
    dim: str
    n_factors: int
    name: str | None
    """What the names of their results begin with."""
    held: Sequence[Tensor]
    """The blocks' variables that must stay as they are."""
    turning: Sequence[str] = ()
    """The variables that must turn with the factors."""
    markers: tuple[int, ...] = ()
    """Under a structure, each factor's first column."""
    entries: Mapping[str, Array] = field(default_factory=dict)
    """A structure's own unknowns, each with the factors that its entries belong to."""

    @classmethod
    def of_block(cls, block: Block) -> Self:
        """Return a block's factors."""
        turning = [block.name_of(role) for role in (LOADINGS, Z) if role in block.roles]
        entries = structure_of(block.specification).factors_of_entries()
        return cls(
            block.model,
            block.dims.factor,
            block.specification.n_factors,
            block.name,
            held=[each for each in _of_blocks(block.model) if each.name not in turning],
            turning=turning,
            markers=block.specification.symmetry.markers,
            entries={block.name_of(k): v for k, v in entries.items() if k in block.roles},
        )

    @classmethod
    def along(cls, model: pm.Model, dim: str) -> Self:
        """Return the factors that a dimension counts."""
        name = dim.rpartition("::")[0] or None
        return cls(model, dim, length_of(model, dim), name, held=_of_blocks(model))

    def label(self, variable: Tensor) -> bool:
        """Tell whether a variable was declared with the factors' dimension."""
        return self.dim in dims_of(self.model, variable)

    def axes(self, variable: Tensor, shape: tuple[int, ...]) -> list[int]:
        """Return the axes that could be the factors', the likeliest first.

        One factor needs no axis, since it can only change sign.
        """
        if self.n_factors == 1:
            return [-1]
        axes = [axis for axis, length in enumerate(shape) if length == self.n_factors]
        if self.label(variable):
            axes = [axis for axis in axes if dims_of(self.model, variable)[axis] == self.dim]
        return axes[::-1]


def written_dims(model: pm.Model) -> list[str]:
    """Name the dimensions of hand-written factors: "factor" and any "name::factor" of no block."""
    of_blocks = {block.dims.factor for block in every_block(model)}
    variables = [*model.free_RVs, *model.deterministics]
    used = dict.fromkeys(dim for variable in variables for dim in dims_of(model, variable))
    return [dim for dim in used if dim.rpartition("::")[2] == FACTOR and dim not in of_blocks]


def _of_blocks(model: pm.Model) -> list[Tensor]:
    """Return the variables that the blocks' likelihoods depend on."""
    roles = *Tensors._fields, THRESHOLDS, Z
    found = [block.get(role) for block in find_blocks(model) for role in roles]
    return [each for each in found if each is not None]


@dataclass(frozen=True)
class Layout:
    """Which unknowns change with the factors, by the names of their value variables."""

    ways: Mapping[str, Way] = field(default_factory=dict)
    entries: Mapping[str, Array] = field(default_factory=dict)
    """Unknowns that follow only signs, each with the factors that its entries belong to."""

    def turned(self, point: Point, matrix: Array) -> dict[str, Array]:
        """Return the point at which the loadings are ΛM, for an orthogonal M."""
        result = dict(point)
        for name, way in self.ways.items():
            result[name] = followed(point[name], way, matrix)
        for name, factors in self.entries.items():
            signs = signs_of_entries(factors, matrix)
            result[name] = point[name] * signs.reshape(point[name].shape)
        return result


def followed(values: Array, way: Way, matrix: Array) -> Array:
    """Return a variable's values when the loadings become ΛM, for an orthogonal M."""
    turning, axis = way
    if turning is Turning.LIKE_SCALES:
        is_signed_permutation = np.count_nonzero(matrix) == len(matrix)
        matrix = np.abs(matrix) if is_signed_permutation else np.eye(len(matrix))
    if len(matrix) == 1:
        return np.asarray(values * matrix.item())
    return np.moveaxis(np.moveaxis(values, axis, -1) @ matrix, -1, axis)


def likeliest_first(options: Mapping[str, Sequence[Way | None]]) -> Iterator[dict[str, Way]]:
    """Yield each choice of a way, or of none, for every unknown.

    All take their first option; then all but one do, then all but two, and so on.
    """
    first = {name: ways[0] for name, ways in options.items()}
    doubtful = [name for name, ways in options.items() if len(ways) > 1]
    for count in range(len(doubtful) + 1):
        for names in combinations(doubtful, count):
            for others in product(*(options[name][1:] for name in names)):
                chosen = first | dict(zip(names, others, strict=True))
                yield {name: way for name, way in chosen.items() if way}
