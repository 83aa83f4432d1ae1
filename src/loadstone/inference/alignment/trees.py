"""Align one block's draws inside a whole DataTree, from any sampler."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from loadstone.analytic.estimation.families import CommonNoise, Family, SeparateNoise
from loadstone.core import names
from loadstone.core.arrays import Array
from loadstone.core.errors import InputError
from loadstone.core.names import CHAIN, DRAW
from loadstone.core.settings import Orientation
from loadstone.core.symmetry import Symmetry, Turning, factors_of_entries, signs_of_entries
from loadstone.core.wording import listing
from loadstone.inference.alignment.matrices import alignment_of, wander
from loadstone.inference.draws import stack, turned, with_correlations
from loadstone.judges.parameter_draws import collect_parameters
from loadstone.judges.sources import groups_of, ordered

OWN_TURNINGS = {
    names.LOADINGS: Turning.LIKE_LOADINGS,
    names.STANDARDIZED_LOADINGS: Turning.LIKE_LOADINGS,
    names.Z: Turning.LIKE_Z,
    names.Z_MEAN: Turning.LIKE_Z,
}
# These groups hold values for the posterior's own draws.
_BY_DRAW = ("posterior", "posterior_predictive", "predictions")


@dataclass(frozen=True, eq=False)
class BlockDraws:
    """One block's place among a tree's variables."""

    tree: xr.DataTree
    name: str | None = None
    renamed: Mapping[str, str] = field(default_factory=dict)
    """Other names for its parameters."""
    family: Family | None = None
    """The form of its noise, which gives the units of a rotation. If None, the draws show it."""

    @property
    def loadings(self) -> xr.DataArray:
        """The draws of Λ."""
        posterior = self.tree["posterior"].to_dataset()
        name = self._variable(names.LOADINGS)
        if name not in posterior:
            raise InputError(
                f"The posterior holds no '{name}', only {listing(list(posterior))}. Give the "
                "block's name, or say which variable holds them. Fixed loadings need no aligning."
            )
        if posterior[name].ndim != 4:
            raise InputError(f"{name} must have four dimensions, but has {posterior[name].dims}.")
        dims = names.scoped(self.name, names.FEATURE), names.scoped(self.name, names.FACTOR)
        return ordered(ordered(posterior[name], (names.FEATURE, names.FACTOR)), dims)

    @property
    def factor_dim(self) -> str:
        """The name of the factors' dimension."""
        return str(self.loadings.dims[-1])

    @property
    def markers(self) -> tuple[int, ...]:
        """The first column that the structure lists for each factor; or else that loads on it."""
        constants = groups_of(self.tree, block=self.name).get("constant_data", xr.Dataset())
        places = constants.get(names.STRUCTURE)
        first = self._free if places is None else places.to_numpy() == 1
        return tuple(first.argmax(axis=0).tolist())

    def aligned(self, how: Orientation | Symmetry, named: Mapping[str, Turning]) -> xr.DataTree:
        """Return a new tree, in which the block's own and the named variables are turned."""
        parameters = self._parameters()
        draws = stack(parameters)
        family = self.family or _likely_family(parameters)
        unit = family.rotation_scale(draws.implied_variance, np.ones(draws.loadings.shape[1]))
        alignment = alignment_of(draws, unit, how)
        turnings = self.turnings(named)
        groups = {path: node.to_dataset() for path, node in self.tree.subtree_with_keys}
        for label in self._groups_by_draw():
            group = groups[label]
            own = {k: (v, self._factor_dim_of(group[k])) for k, v in turnings.items() if k in group}
            groups[label] = turned(group, alignment.matrices, own)
        posterior = groups["posterior"]
        if isinstance(how, Symmetry) and how.markers:
            posterior = self._with_signs(posterior, alignment.matrices)
        labels = list(self.loadings[self.factor_dim].to_numpy())
        name = names.scoped(self.name, names.FACTOR_CORRELATION)
        dim = names.scoped(self.name, names.FACTOR_PAIR)
        if self.factor_dim.endswith(f"::{names.FACTOR}"):  # PyMC nests names, but not dimensions.
            dim = self.factor_dim.removesuffix(names.FACTOR) + names.FACTOR_PAIR
        groups["posterior"] = with_correlations(
            posterior, alignment.correlations, labels, name, dim
        )
        return xr.DataTree.from_dict(groups)

    def wander(self, n_strong: int) -> bool:
        """Tell whether the draws still turn along one of the block's strongest factors."""
        draws = stack(self._parameters())
        return wander(draws.loadings / np.sqrt(draws.implied_variance)[:, :, None], n_strong)

    def turnings(self, named: Mapping[str, Turning]) -> dict[str, Turning]:
        """Return how the block's own variables turn, and the named ones, which must exist."""
        held = [
            str(name) for label in self._groups_by_draw() for name in self.tree[label].data_vars
        ]
        if absent := [name for name in named if name not in held]:
            raise InputError(f"The draws hold no {listing(absent)}, only {listing(held)}.")
        return {self._variable(role): turning for role, turning in OWN_TURNINGS.items()} | dict(
            named
        )

    def left_behind(self, settled: Collection[str]) -> list[str]:
        """Name each variable that has a factor dimension, or may have, and is not settled."""
        by_draw = self._groups_by_draw()
        found = []
        for label, group in self.tree.children.items():
            for name, variable in group.data_vars.items():
                is_settled = label in by_draw and name in settled
                is_settled |= name == names.scoped(self.name, names.STRUCTURE)
                if (self._may_follow(variable) or name in self.entries) and not is_settled:
                    found.append(str(name) if label == "posterior" else f"{name} in {label}")
        return found

    @property
    def entries(self) -> list[str]:
        """The names of a structure's own unknowns, which can follow a change of signs only."""
        return [names.scoped(self.name, role) for role in names.COORDINATES]

    @property
    def _free(self) -> NDArray[np.bool_]:
        return np.asarray(self.loadings.any((CHAIN, DRAW)))

    def _with_signs(self, posterior: xr.Dataset, matrices: Array) -> xr.Dataset:
        """Reverse the entries of a structure's own unknowns with their factors."""
        for role, factors in factors_of_entries(self._free).items():
            if (name := names.scoped(self.name, role)) in posterior:
                variable = posterior[name].transpose(CHAIN, DRAW, ...)
                signs = signs_of_entries(factors, matrices).reshape(variable.shape)
                posterior = posterior.assign({name: variable.copy(data=variable.data * signs)})
        return posterior

    def _may_follow(self, variable: xr.DataArray) -> bool:
        """Tell whether a variable has the factor dimension, or an unnamed one that is as long."""
        q = self.loadings.shape[-1]
        unnamed = [dim for dim in variable.dims if str(dim).startswith(f"{variable.name}_")]
        return self.factor_dim in variable.dims or any(variable.sizes[dim] == q for dim in unnamed)

    def _variable(self, role: str) -> str:
        return names.scoped(self.name, self.renamed.get(role, role))

    def _parameters(self) -> xr.Dataset:
        loadings = self.loadings
        groups = groups_of(self.tree, block=self.name)
        noise = self.renamed.get(names.NOISE_VARIANCE, names.NOISE_VARIANCE)
        if not any(noise in group for group in groups.values()):
            groups["posterior"][noise] = (CHAIN, DRAW), np.ones(loadings.shape[:2])
        renamed = {role: name for role, name in self.renamed.items() if role != names.Z}
        return collect_parameters(groups, renamed)[0]

    def _groups_by_draw(self) -> list[str]:
        shape = self.loadings.shape[:2]
        sizes = {label: group.sizes for label, group in self.tree.children.items()}
        return [
            k for k in _BY_DRAW if k in sizes and (sizes[k].get(CHAIN), sizes[k].get(DRAW)) == shape
        ]

    def _factor_dim_of(self, variable: xr.DataArray) -> str:
        q = self.loadings.shape[-1]
        if self.factor_dim in variable.dims or q == 1:
            return self.factor_dim
        dims = [dim for dim, n in variable.sizes.items() if n == q and dim not in (CHAIN, DRAW)]
        if not dims:
            raise InputError(f"{variable.name} has no dimension of length {q}, for the factors.")
        return str(dims[-1])


def _likely_family(parameters: xr.Dataset) -> Family:
    """Take one noise variance for PPCA's, unless ordinal columns fix theirs at 1."""
    is_common = not np.ptp(parameters[names.NOISE_VARIANCE].to_numpy(), axis=-1).any()
    return CommonNoise() if is_common and names.THRESHOLDS not in parameters else SeparateNoise()
