"""A block: one factor model inside a PyMC model, with the record of what it is.

The record is made when the block is declared. It rides on the block's x, and so stays with a model
that PyMC copies or transforms.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from loadstone.core import names
from loadstone.core.arrays import Array
from loadstone.core.specification import Specification
from loadstone.models.evaluation import as_free, free_behind
from loadstone.models.priors import correlation
from loadstone.models.priors.own import Priors
from loadstone.models.tensors import Dims, Point, Tensor, Tensors, shape_of, value_of


class Units(NamedTuple):
    """Each column's centre and scale, which the default priors follow."""

    center: Array
    scale: Array


class Mode(NamedTuple):
    """Values of the parameters near which chains start, and around which coordinates are laid."""

    loadings: Array
    noise_variance: Array
    intercept: Array
    factor_correlation: Array | None

    @property
    def uncorrelated_loadings(self) -> Array:
        """Λ·chol(Φ)."""
        if self.factor_correlation is None:
            return self.loadings
        return self.loadings @ np.linalg.cholesky(self.factor_correlation)


class Likelihood(NamedTuple):
    """The log-density of all of x, in its fastest form, as the sum of two terms."""

    invariant: Tensor
    """The term that stays as it is when the loadings, and any z, are rotated together."""
    rest: Tensor


class Coordinates(Protocol):
    """Other coordinates for some of a model's unknowns, in which NUTS moves more freely.

    Each of those unknowns is replaced by one new array. The posterior stays the same.
    """

    def start(self, point: Point, rng: np.random.Generator) -> Mapping[Tensor, Array]:
        """Return, for each value variable that is replaced, the new array near this point."""

    def express(self, new: Mapping[Tensor, Tensor]) -> tuple[Mapping[Tensor, Tensor], Tensor]:
        """Write each value variable in terms of the new arrays, and give the log-Jacobian.

        Both may also depend on the model's other variables.
        """


class Observation(Protocol):
    """A way of observing x. It declares its part of a block, and knows how to sample that fast."""

    @property
    def adapts_by_gradients(self) -> bool:
        """Whether NUTS should learn the unknowns' scales from gradients, and not only draws."""

    def least_depth(self, block: "Block") -> int:
        """Return how deep NUTS's trees must be, so that no trajectory ends too soon."""

    def units(self, rows: Array) -> Units:
        """Return the units of these rows."""

    def check_priors(self, own: Priors) -> None:
        """Refuse a user's prior for a parameter that is held fixed."""

    def describe_priors(self) -> dict[str, str]:
        """Write as text the default priors of all but the loadings and Φ."""

    def declare_parameters(self, priors: Priors, units: Units, dims: Dims) -> Tensors:
        """Add Λ, Ψ and μ to the current model. `priors` has that of Λ, and any of the user's."""

    def observe(
        self, x: Tensor, parameters: Tensors, root: Tensor | None, z_mean: Tensor | None, dims: Dims
    ) -> Tensor:
        """Add x to the current model, with any z, and return it. `root` is chol(Φ), or None."""

    def likelihood(self, block: "Block") -> Likelihood:
        """Return the block's log-density of x."""

    def mode(self, block: "Block", optimum: Mode) -> Mode:
        """Return where the posterior lies, given an optimum of the Gaussian likelihood."""

    def unknowns_at(self, mode: Mode) -> dict[str, Array]:
        """Return the values of the unknowns behind Ψ and μ."""

    def coordinates(self, block: "Block", mode: Mode, n_pinned: int) -> list[Coordinates]:
        """Return the coordinates in which the block is sampled, with so many factors pinned."""

    def log_priors(self, block: "Block", draws: Point) -> dict[str, Array]:
        """Return the prior's log-density of each draw of all but the loadings and Φ."""


@dataclass(frozen=True, eq=False)
class AnyBlock(ABC):
    """A block of any kind, in the model that holds it now."""

    model: pm.Model
    name: str | None
    dims: Dims
    roles: frozenset[str]
    """The names of the variables that it declared, without the block's own name."""
    unknowns: frozenset[str]
    """The whole names of the free variables among them."""
    non_centred: bool
    """Whether a user's prior makes a parameter a function of other unknowns."""

    @property
    @abstractmethod
    def parameters(self) -> Sequence[Tensor]:
        """The variables on which the distribution of its x and z depends."""

    @property
    @abstractmethod
    def n_rows(self) -> int:
        """The number of rows that it holds."""

    @property
    @abstractmethod
    def adapts_by_gradients(self) -> bool:
        """Whether NUTS should learn the unknowns' scales from gradients, and not only draws."""

    @property
    @abstractmethod
    def least_depth(self) -> int:
        """How deep NUTS's trees must be, so that no trajectory ends too soon."""

    @abstractmethod
    def likelihood(self) -> Likelihood:
        """Return its log-density of x."""

    def name_of(self, role: str) -> str:
        """Return the whole name of one of the block's variables."""
        return names.scoped(self.name, role)

    def get(self, role: str) -> Tensor | None:
        """Return one of the block's variables, or None if it has no such."""
        return self.model.named_vars.get(self.name_of(role)) if role in self.roles else None

    def __getitem__(self, role: str) -> Tensor:
        return self.model[self.name_of(role)]

    @property
    def variables(self) -> dict[str, Tensor]:
        """All of the block's variables, by their whole names."""
        found = {self.name_of(role): self.get(role) for role in self.roles}
        return {name: variable for name, variable in found.items() if variable is not None}

    @property
    def observed(self) -> Tensor:
        """The rows, as the likelihood sees them."""
        return self.model.rvs_to_values[self[names.X]]

    def value_variable(self, role: str) -> Tensor | None:
        """Return what a sampler moves for a variable, if that is a free one of the same shape."""
        variable = as_free(self.model, self.get(role))
        if variable is None or shape_of(variable) != shape_of(self[role]):
            return None
        return self.model.rvs_to_values[variable]

    def unbounded(self, role: str) -> Tensor | None:
        """Return `value_variable`, unless PyMC transforms the variable to remove its bounds."""
        value = self.value_variable(role)
        if value is None or self.model.rvs_to_transforms[self.model.values_to_rvs[value]]:
            return None
        return value


@dataclass(frozen=True, eq=False)
class Block(AnyBlock):
    """The block of a factor model, whose noise is diagonal."""

    specification: Specification
    observation: Observation
    scale: Array
    """The scale of each column in the default prior of the loadings."""
    keeps_symmetry: bool
    """Whether it has neither a prior of the loadings nor a mean of z that could fix a rotation."""

    @property
    def parameters(self) -> Tensors:
        """Λ, Ψ and μ."""
        return Tensors(*(self[role] for role in Tensors._fields))

    @property
    def n_rows(self) -> int:
        """The number of rows that it holds."""
        return len(self.rows)

    @property
    def adapts_by_gradients(self) -> bool:
        """As its way of observing x says."""
        return self.observation.adapts_by_gradients

    @property
    def least_depth(self) -> int:
        """As its way of observing x says."""
        return self.observation.least_depth(self)

    def likelihood(self) -> Likelihood:
        """Return its log-density of x."""
        return self.observation.likelihood(self)

    @property
    def root(self) -> Tensor | None:
        """chol(Φ), or None if the factors are uncorrelated."""
        if (coordinates := self.get(names.CORRELATION_COORDINATES)) is not None:
            return correlation.root_of(coordinates, self.specification.n_factors)
        known = self.get(names.FACTOR_CORRELATION)
        return None if known is None else pt.linalg.cholesky(known)

    @property
    def rows(self) -> Array:
        """The rows' present values."""
        return np.asarray(value_of(self.observed), dtype=float)

    @property
    def is_learned(self) -> bool:
        """Whether the loadings are unknown."""
        return bool(free_behind(self.model, [self.parameters.loadings]))


def keep(record: Callable[[pm.Model], AnyBlock], x: Tensor) -> None:
    """Leave a block's record on the node that makes its x, whose tag outlasts any rebuilding."""
    x.owner.tag.loadstone = record


def every_block(model: pm.Model) -> list[AnyBlock]:
    """Return each block that was declared in a model."""
    tags = [each.owner.tag for each in (*model.observed_RVs, *model.potentials) if each.owner]
    return [tag.loadstone(model) for tag in tags if hasattr(tag, "loadstone")]


def find_blocks(model: pm.Model) -> list[Block]:
    """Return the blocks of factor models, whose factors may turn."""
    return [each for each in every_block(model) if isinstance(each, Block)]
