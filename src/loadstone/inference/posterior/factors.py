"""A set of factors whose loadings are unknown, and how its draws are aligned."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr

from loadstone.analytic.estimation.families import CommonNoise, Family
from loadstone.analytic.gaussian.draws import ParameterDraws
from loadstone.analytic.rotation import OBLIQUE
from loadstone.core import names
from loadstone.core.names import CHAIN, DRAW
from loadstone.core.settings import Orientation
from loadstone.core.symmetry import Turning
from loadstone.inference.alignment.matrices import alignment_of, wander
from loadstone.inference.alignment.place import Place
from loadstone.models.blocks import find_blocks
from loadstone.models.evaluation import dims_of
from loadstone.models.rewriting.factors import Factors, written_dims
from loadstone.models.rewriting.symmetry import Findings, Probe
from loadstone.models.tensors import Point, shape_of


@dataclass(frozen=True, eq=False)
class LearnedFactors:
    """Factors with what the probe found of them. That is all there is for hand-written ones."""

    factors: Factors
    loadings: str
    """The variable by which the draws are aligned."""
    findings: Findings
    named: Mapping[str, Turning]
    """The variables that the user named, for these factors or others."""

    @property
    def name(self) -> str | None:
        """What the names of their results begin with."""
        return self.factors.name

    @property
    def may_rotate(self) -> bool:
        """Whether a rotation that is asked for by name is applied."""
        return True

    @property
    def turns_freely(self) -> bool:
        """Whether the likelihood may be flat along a rotation, which takes long trajectories."""
        return self.factors.n_factors > 1

    @property
    def features(self) -> Sequence[object]:
        """The labels of the loadings' rows."""
        model = self.factors.model
        loadings = model[self.loadings]
        others = [dim for dim in dims_of(model, loadings) if dim != self.factors.dim]
        labels = model.coords.get(others[0]) if len(others) == 1 else None
        return labels or range(int(np.prod(shape_of(loadings))) // max(self.factors.n_factors, 1))

    def turnings(self, orientation: Orientation | None) -> dict[str, Turning]:
        """Return how each variable turns: under a rotation, or else under the symmetry."""
        found = {name: turning for name, (turning, _) in self.findings.turnings.items()}
        if orientation is None:
            return found
        given = self._own_turnings | dict(self.named)
        given = {name: how for name, how in given.items() if self._follows(name)}
        # Under an oblique rotation it matters which way a variable turns, and only the user knows.
        if self.findings.symmetry.is_rotation and orientation.rotation not in OBLIQUE:
            return found | given
        return given

    def unaligned(self, orientation: Orientation | None) -> list[str]:
        """Name the variables that change with the factors, but will not be turned."""
        model = self.factors.model
        variables = [each.name for each in (*model.free_RVs, *model.deterministics)]
        changing = [name for name in variables if name not in self.findings.unchanged]
        if orientation is not None:
            changing += [name for name in variables if self._follows(name)]
            if not self.findings.symmetry.is_rotation:  # Then the probe could not tell which turn.
                changing += self.findings.suspects
        place = self._place(orientation)
        turned = {*place.turnings, *place.entries}
        return [name for name in dict.fromkeys(changing) if name not in turned]

    def aligned(self, posterior: xr.Dataset, orientation: Orientation | None) -> xr.Dataset:
        """Return the draws with these factors aligned: to a rotation, or as the symmetry allows."""
        symmetry = self.findings.symmetry
        if symmetry.n_factors == 0 or not (orientation or any(symmetry.extent)):
            return posterior
        alignment = alignment_of(self._parameters(posterior), orientation or symmetry, self._family)
        place = self._place(orientation)
        # The others are set apart, since a user's own variable may have any name.
        own = [name for name in posterior if name in place.turnings or name in place.entries]
        return posterior.assign(place.aligned(posterior[own], alignment).data_vars)

    def wanders(self, posterior: xr.Dataset) -> bool:
        """Tell whether the aligned loadings still turn so far that their mean says nothing."""
        draws = self._parameters(posterior)
        return wander(draws.loadings / np.sqrt(draws.implied_variance)[:, :, None])

    @property
    def _own_turnings(self) -> dict[str, Turning]:
        return {self.loadings: Turning.LIKE_LOADINGS}

    @property
    def _family(self) -> Family:
        """Hand-written loadings are compared as they are, like those of PPCA."""
        return CommonNoise()

    def _parameters(self, posterior: xr.Dataset) -> ParameterDraws:
        """Return the loadings as those of uncorrelated factors, with noise of unit variance."""
        q = self.factors.n_factors
        draws = posterior[self.loadings]
        draws = draws.transpose(CHAIN, DRAW, ..., self.factors.dim, missing_dims="ignore")
        loadings = draws.to_numpy().reshape(draws.sizes[CHAIN] * draws.sizes[DRAW], -1, q)
        ones = np.ones(loadings.shape[:2])
        return ParameterDraws(loadings, ones, 0 * ones, np.tile(np.eye(q), (len(ones), 1, 1)))

    def _place(self, orientation: Orientation | None) -> Place:
        entries = self.findings.entries if orientation is None else {}
        return Place(self.turnings(orientation), self.factors.dim, self.name, entries)

    def _follows(self, name: str) -> bool:
        """Tell whether a variable has these factors along one of its axes."""
        model = self.factors.model
        if name in self.findings.turnings or self.factors.label(model[name]):
            return True
        n_sets = sum(each.is_learned for each in find_blocks(model)) + len(written_dims(model))
        return n_sets == 1 and name in self.named


def written(probe: Probe, point: Point, named: Mapping[str, Turning]) -> LearnedFactors | None:
    """Examine hand-written factors. Return None if no variable could be their loadings."""
    factors = probe.factors
    model = factors.model
    findings = probe.find(point)
    values = probe.values(point)
    rows = {
        name: value.size // factors.n_factors
        for name, value in values.items()
        if factors.label(model[name]) or (name in findings.turnings and factors.n_factors > 1)
    }
    widths = {
        shape_of(model.rvs_to_values[each])[-1] for each in model.observed_RVs if each.ndim > 1
    }

    def likeness(name: str) -> tuple[int, ...]:
        """Rank a matrix by how much it looks like loadings, and not like z or a scale."""
        turning, _ = findings.turnings.get(name, (None, None))
        is_called_so = name == names.scoped(factors.name, names.LOADINGS)
        return (
            turning is Turning.LIKE_LOADINGS,
            is_called_so or named.get(name) is Turning.LIKE_LOADINGS,
            rows[name] in widths,
            -rows[name],
        )

    # Of equals the last is taken, so a deterministic comes before the raw unknown behind it.
    matrices = [name for name in reversed(rows) if rows[name] > factors.n_factors]
    if not matrices:
        return None
    return LearnedFactors(factors, max(matrices, key=likeness), findings, named)
