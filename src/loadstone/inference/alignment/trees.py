"""Find one block's draws in a DataTree from any sampler, by their names alone, and align them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from loadstone.analytic.estimation.families import CommonNoise, Family, SeparateNoise
from loadstone.core import names
from loadstone.core.errors import InputError
from loadstone.core.names import CHAIN, DRAW
from loadstone.core.settings import Orientation
from loadstone.core.symmetry import Symmetry, Turning, factors_of_entries
from loadstone.core.wording import listing
from loadstone.inference.alignment.matrices import alignment_of
from loadstone.inference.alignment.place import OWN_TURNINGS, Place
from loadstone.inference.draws import stack
from loadstone.judges.parameter_draws import collect_parameters
from loadstone.judges.sources import groups_of, ordered

# These groups hold values for the posterior's own draws.
_BY_DRAW = ("posterior", "posterior_predictive", "predictions")


@dataclass(frozen=True, eq=False)
class BlockDraws:
    """One block's place among a tree's variables."""

    tree: xr.DataTree
    name: str | None = None
    renamed: Mapping[str, str] = field(default_factory=dict)
    """Other names for its parameters."""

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
        alignment = alignment_of(stack(parameters), how, _likely_family(parameters))
        is_signs = isinstance(how, Symmetry) and how.markers
        entries = factors_of_entries(self._free) if is_signs else {}
        entries = {names.scoped(self.name, role): each for role, each in entries.items()}
        place = Place(self.turnings(named), self.factor_dim, self.name, entries)
        groups = {path: node.to_dataset() for path, node in self.tree.subtree_with_keys}
        groups["posterior"] = place.aligned(groups["posterior"], alignment)
        for label in set(self._groups_by_draw()) - {"posterior"}:
            groups[label] = place.turned(groups[label], alignment.matrices)
        return xr.DataTree.from_dict(groups)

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


def _likely_family(parameters: xr.Dataset) -> Family:
    """Take one noise variance for PPCA's, unless ordinal columns fix theirs at 1."""
    is_common = not np.ptp(parameters[names.NOISE_VARIANCE].to_numpy(), axis=-1).any()
    return CommonNoise() if is_common and names.THRESHOLDS not in parameters else SeparateNoise()
