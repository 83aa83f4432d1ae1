"""Turn named draws with their factors. `fit`, `sample` and `align` all do it here."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import xarray as xr

from loadstone.core import names
from loadstone.core.arrays import Array
from loadstone.core.errors import InputError
from loadstone.core.names import CHAIN, DRAW, FACTOR
from loadstone.core.symmetry import Turning, signs_of_entries
from loadstone.inference.alignment.matrices import Alignment
from loadstone.inference.draws import turned, with_correlations

OWN_TURNINGS = {
    names.LOADINGS: Turning.LIKE_LOADINGS,
    names.STANDARDIZED_LOADINGS: Turning.LIKE_LOADINGS,
    names.Z: Turning.LIKE_Z,
    names.Z_MEAN: Turning.LIKE_Z,
}
"""How a block's own variables turn."""


@dataclass(frozen=True, eq=False)
class Place:
    """Where one set of factors lies among named draws. Variables that are absent are skipped."""

    turnings: Mapping[str, Turning]
    dim: str = FACTOR
    """The factors' dimension."""
    block: str | None = None
    """The name of their block, which that of their correlations begins with."""
    entries: Mapping[str, Array] = field(default_factory=dict)
    """Variables that follow only signs, each with the factors that its entries belong to."""

    def aligned(self, draws: xr.Dataset, alignment: Alignment) -> xr.Dataset:
        """Return the draws turned, with the correlations that the factors then have."""
        name = names.scoped(self.block, names.FACTOR_CORRELATION)
        pair_dim = names.scoped(self.block, names.FACTOR_PAIR)
        if self.dim.endswith(FACTOR):  # PyMC nests names, but not dimensions.
            pair_dim = self.dim.removesuffix(FACTOR) + names.FACTOR_PAIR
        labels = list(draws[self.dim].to_numpy()) if self.dim in draws.dims else []
        draws = self.turned(draws, alignment.matrices)
        return with_correlations(draws, alignment.correlations, labels, name, pair_dim)

    def turned(self, draws: xr.Dataset, matrices: Array) -> xr.Dataset:
        """Return the draws with each variable turned by each draw's matrix."""
        q = matrices.shape[-1]
        along = {k: (v, self._dim_of(draws[k], q)) for k, v in self.turnings.items() if k in draws}
        draws = turned(draws, matrices, along)
        for name, factors in self.entries.items():
            if name in draws:
                variable = draws[name].transpose(CHAIN, DRAW, ...)
                signs = signs_of_entries(factors, matrices).reshape(variable.shape)
                draws = draws.assign({name: variable.copy(data=variable.data * signs)})
        return draws

    def _dim_of(self, variable: xr.DataArray, q: int) -> str:
        """Return the factors' dimension or, if a variable lacks it, its last that is as long."""
        if self.dim in variable.dims or q == 1:
            return self.dim
        dims = [dim for dim, n in variable.sizes.items() if n == q and dim not in (CHAIN, DRAW)]
        if not dims:
            raise InputError(f"{variable.name} has no dimension of length {q}, for the factors.")
        return str(dims[-1])
