"""A table's unknowns as variables of a PyMC model, with their priors.

They are declared for the anchored table, kind by kind, as centre + unit × raw. From those follow
the parameters on the scale that the text sets.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import NDArray

from loadstone.core.arrays import Array
from loadstone.core.errors import InputError
from loadstone.core.names import INTERCEPT, LOADINGS, NOISE_VARIANCE
from loadstone.core.structural import scaling
from loadstone.core.structural.syntax import COVARIANCE, LOADING, MEAN, SLOPE
from loadstone.core.structural.table import FIXED, ParameterTable
from loadstone.core.wording import listing
from loadstone.models.priors.densities import log_densities
from loadstone.models.priors.own import Priors, check_prior
from loadstone.models.priors.unknowns import declare_parameter, with_hyperparameters
from loadstone.models.structural.correlations import Correlations
from loadstone.models.structural.matrices import Index
from loadstone.models.tensors import Dims, Tensor

SLOPES = "slopes"
FACTOR_VARIANCE = "factor_variance"
FACTOR_MEAN = "factor_mean"
COVARIANCES = "covariances"

VARIANCES = (NOISE_VARIANCE, FACTOR_VARIANCE)
MEANS = (INTERCEPT, FACTOR_MEAN)
KINDS = (LOADINGS, SLOPES, *VARIANCES, *MEANS)
"""The kinds whose prior can be replaced."""

_SD_OF_PATHS = 2
_LEAST_VARIANCE = 0.02  # At a start, in units.


def raw(kind: str) -> str:
    """Return the name of the variable that holds one kind of unknown."""
    return f"raw_{kind}"


def kinds_of(table: ParameterTable) -> NDArray[np.str_]:
    """Return each unknown's kind: that of its first cell, or of its first variance if any."""
    op, _, row, column, unknown, _ = table.places
    variances = np.flatnonzero((op == COVARIANCE) & (row == column) & (unknown != FIXED))[::-1]
    cells = table.firsts.copy()
    cells[unknown[variances]] = variances
    op, _, row, column, _, _ = table.places.at(cells)
    is_factor = row < len(table.factors)
    rules = {
        LOADINGS: op == LOADING,
        SLOPES: op == SLOPE,
        FACTOR_MEAN: (op == MEAN) & is_factor,
        INTERCEPT: op == MEAN,
        COVARIANCES: row != column,
        FACTOR_VARIANCE: is_factor,
    }
    return np.select(list(rules.values()), list(rules), NOISE_VARIANCE)


def checked_priors(priors: Priors | None, table: ParameterTable) -> dict[str, Tensor]:
    """Return a user's priors, which must be tensors that fit the unknowns of their kinds."""
    kinds = kinds_of(table)
    present = [kind for kind in KINDS if kind in kinds]
    if others := [name for name in priors or {} if name not in present]:
        raise InputError(
            f"In this model priors can replace {listing(present)}, not {listing(others)}."
        )
    for kind, prior in (priors or {}).items():
        check_prior(kind, prior, (int(np.sum(kinds == kind)),), is_variance=kind in VARIANCES)
    return dict(priors or {})


def describe_priors(table: ParameterTable) -> dict[str, str]:
    """Write the default priors as text, in the units of standardised variables."""
    unknowns = Unknowns(table)
    texts = dict.fromkeys((LOADINGS, SLOPES), f"Normal(0, {_SD_OF_PATHS})")
    texts |= dict.fromkeys(VARIANCES, "Exponential(1)")
    texts |= dict.fromkeys(MEANS, f"Normal(0, {unknowns.sd_of_means:.3g})")
    texts[COVARIANCES] = "Correlations with density ∝ det R, which for a full matrix is LKJ(2)"
    return {kind: text for kind, text in texts.items() if kind in unknowns.kinds}


@dataclass(frozen=True, eq=False)
class Unknowns:
    """The unknowns of a table that has its units."""

    table: ParameterTable
    in_own_units: Collection[str] = ()
    """The kinds whose variables are the unknowns themselves, with centre 0 and unit 1."""

    @cached_property
    def anchored(self) -> ParameterTable:
        """The table that the priors are for."""
        return scaling.anchored(self.table)

    @cached_property
    def kinds(self) -> NDArray[np.str_]:
        """The kind of each."""
        return kinds_of(self.anchored)

    @cached_property
    def by_kind(self) -> dict[str, Index]:
        """The positions of each kind that there is, but for the covariances."""
        return {kind: np.flatnonzero(self.kinds == kind) for kind in KINDS if kind in self.kinds}

    @cached_property
    def scales(self) -> tuple[Array, Array]:
        """The centre and the unit of each."""
        center, unit = scaling.units_of_unknowns(self.anchored)
        is_own = np.isin(self.kinds, list(self.in_own_units))
        return np.where(is_own | ~np.isin(self.kinds, MEANS), 0, center), np.where(is_own, 1, unit)

    @cached_property
    def correlations(self) -> Correlations:
        """The covariances among them."""
        return Correlations.of(self.anchored, np.flatnonzero(self.kinds == COVARIANCES))

    @property
    def sd_of_means(self) -> float:
        """An intercept is a mean less some slopes times other means, so its prior must be wide."""
        return float(10 * (1 + np.max(np.abs(self.table.centers) / self.table.units)))

    def declare(self, priors: Priors, dims: Dims) -> Tensor:
        """Add the unknowns to the current model. Return them on the scale that the text sets."""
        model = pm.modelcontext(None)
        priors = with_hyperparameters(priors, dims)
        labels = np.array(self.anchored.unknown_names)
        parts = []
        for kind, positions in self.by_kind.items():
            dim = model.name_for(f"{raw(kind)}_name")
            model.add_coord(dim, labels[positions].tolist())
            prior = self._prior(kind, priors)
            parts.append(declare_parameter(raw(kind), prior, (dim,)).astype("float64"))
        return self._converted(self.correlations.declare(self.joined(parts)))

    def joined(self, parts: list[Tensor]) -> Tensor:
        """Return the anchored unknowns, given each kind's variable. The covariances are zero."""
        center, unit = self.scales
        values = pt.zeros(len(center))
        if parts:
            values = values[np.concatenate([*self.by_kind.values()])].set(pt.concatenate(parts))
        return center + unit * values

    def at(self, anchored: Array, shrinkage: float = 0) -> dict[str, Array]:
        """Return the variables' values at these values of the anchored unknowns."""
        center, unit = self.scales
        values = (anchored - center) / unit
        found = {raw(kind): values[positions] for kind, positions in self.by_kind.items()}
        return found | self.correlations.at(anchored, shrinkage)

    def log_priors(self, anchored: Array, priors: Priors) -> dict[str, Array]:
        """Return each kind's log-density at draws of the anchored unknowns, along a first axis."""
        center, unit = self.scales
        values = (anchored - center) / unit
        found = {
            kind: log_densities(self._prior(kind, priors), values[:, positions])
            for kind, positions in self.by_kind.items()
        }
        if sets := self.correlations.sets:
            places = self.anchored.places
            cells = np.where(places.unknown == FIXED, places.value, anchored[:, places.unknown])
            found[COVARIANCES] = np.sum([each.log_det_at(cells) for each in sets], axis=0)
        return found

    def with_positive_variances(self, anchored: Array) -> Array:
        """Return these values of the anchored unknowns, with no variance near or below zero."""
        _, unit = scaling.units_of_unknowns(self.anchored)
        least = np.where(np.isin(self.kinds, VARIANCES), _LEAST_VARIANCE * unit, -np.inf)
        return np.maximum(anchored, least)

    def _prior(self, kind: str, own: Priors) -> Tensor:
        if kind in own:
            return own[kind]
        if kind in VARIANCES:
            return pm.Exponential.dist(1)
        return pm.Normal.dist(0, self.sd_of_means if kind in MEANS else _SD_OF_PATHS)

    def _converted(self, anchored: Tensor) -> Tensor:
        """Rescale each anchored factor, so that its first loading has the text's value."""
        if not self.table.anchors:
            return anchored
        own = self.anchored.places.at(self.table.firsts)
        parameters = pt.where(own.unknown == FIXED, own.value, anchored[own.unknown])
        for marker in scaling.markers(self.table):
            if (unknown := self.anchored.cells[marker.cell].unknown) != FIXED:
                ratio = anchored[unknown] / marker.value
                parameters *= ratio ** marker.powers[self.table.firsts].astype(float)
        return parameters


def defined(table: ParameterTable, parameters: Tensor) -> Mapping[str, Tensor]:
    """Return the parameters that the text defines with `:=`."""
    known = {}
    for label, i in table.labelled.items():
        cell = table.cells[i]
        known[label] = (
            pt.constant(cell.value) if cell.unknown == FIXED else parameters[cell.unknown]
        )
    for each in table.definitions:
        known[each.name] = each.value(known, pt)
    return {each.name: known[each.name] for each in table.definitions}
