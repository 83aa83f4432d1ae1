"""A sampler's draws, matched to a model's variables and read a few at a time."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from loadstone.checks.posterior.declared import Declared
from loadstone.core.arguments import as_floats
from loadstone.core.arrays import Array
from loadstone.core.errors import InputError
from loadstone.core.names import CHAIN, DRAW
from loadstone.core.wording import listing
from loadstone.judges.posterior import Points, Variable
from loadstone.judges.verdict import Status
from loadstone.models.evaluation import dims_of, plain_labels

# How far a variable may lie from the model's value, as a share of its largest entry.
_DOUBLE = 1e-6
_SINGLE = 1e-3
# Rounding can spoil a gradient far out in a tail. To pass over so few draws biases nothing seen.
_MOST_WITHOUT_GRADIENT = 0.002

type Correction = Callable[[Mapping[str, Array], int, slice], dict[str, Array]]
"""Undoes what was done to some draws of one chain after sampling."""


class FlawedDraws(Exception):
    """Something about the draws settles the verdict, with no statistics."""

    def __init__(self, status: Status, finding: str) -> None:
        self.status = status
        self.finding = finding


class ModelDraws:
    """The draws of a model's free variables, and of any of its deterministics that were kept."""

    def __init__(self, posterior: xr.Dataset, declared: Declared) -> None:
        model = declared.model
        if absent := [each.name for each in model.free_RVs if each.name not in posterior]:
            raise InputError(
                f"The draws hold no {listing(absent)}, only {listing(list(posterior))}. The check "
                "needs every free variable of the model, on its own scale."
            )
        self.posterior = posterior
        self.declared = declared
        self.corrections: list[Correction] = []
        self.unchecked: list[str] = []
        self.without_gradient: set[str] = set()
        held = [name for name in declared.shapes if name in posterior]
        self.arrays = {name: _as_declared(posterior[name], declared) for name in held}
        self.shape = posterior.sizes.get(CHAIN, 1), posterior.sizes[DRAW]
        dtypes = [str(each.dtype) for each in self.arrays.values()]
        dtypes += [each.dtype for each in declared.unknowns]
        self._tolerance = _SINGLE if "float32" in dtypes else _DOUBLE

    @property
    def variables(self) -> list[Variable]:
        """The free variables, as the judge names them."""
        places = self.declared.places.items()
        return [Variable(k, v.size, partial(self._label, k)) for k, v in places if v.size]

    def values(self, chain: int, draws: slice) -> dict[str, Array]:
        """Return some draws of each variable."""
        values = {k: as_floats(v.variable[chain, draws], k) for k, v in self.arrays.items()}
        for correction in self.corrections:
            values = correction(values, chain, draws)
        return values

    def read(self, chain: int, draws: slice) -> Points:
        """Return some draws with their gradients, unless one of them cannot be the model's."""
        values = self.values(chain, draws)
        wheres = [f"chain {chain}, draw {draw}" for draw in range(self.shape[1])[draws]]
        positions = self.declared.positions(values)
        if not np.isfinite(positions).all():
            draw, place = np.argwhere(~np.isfinite(positions))[0]
            raise self._out_of_bounds(positions[draw], place, wheres[draw])
        evaluated = self.declared.at(positions)
        if len(impossible := np.flatnonzero(evaluated.log_density == -np.inf)):
            where = wheres[impossible[0]]
            raise FlawedDraws("fail", f"The model gives the values of {where} a density of zero.")
        for name, given in values.items():
            self._compare(name, given, evaluated.values[name], wheres)
        usable = self._usable(evaluated.gradient, wheres)
        return Points(positions[usable], evaluated.gradient[usable])

    def set_aside_all_but(self, names: Collection[str]) -> None:
        """Leave every other deterministic unchecked."""
        for name in [k for k in self.arrays if k not in names and k not in self.declared.places]:
            self.unchecked.append(name)
            del self.arrays[name]

    def name_at(self, place: int) -> str:
        """Return the free variable to which a place in a position belongs."""
        return next(name for name, places in self.declared.places.items() if place in places)

    def _usable(self, gradient: Array, wheres: Sequence[str]) -> np.ndarray | slice:
        """Return which draws to judge. A neighbour stands in for one whose gradient is lost."""
        is_finite = np.isfinite(gradient).all(axis=1)
        if is_finite.all():
            return slice(None)
        lost = [where for where, kept in zip(wheres, is_finite, strict=True) if not kept]
        self.without_gradient.update(lost)
        allowed = _MOST_WITHOUT_GRADIENT * np.prod(self.shape)
        if len(self.without_gradient) > allowed or not is_finite.any():
            raise FlawedDraws(
                "inconclusive",
                f"The model's gradient is not finite in too many draws, such as {lost[0]}. If a "
                "probability rounds to 0 or 1 there, declare it on the log or logit scale.",
            )
        return np.maximum.accumulate(np.where(is_finite, range(len(wheres)), is_finite.argmax()))

    def _out_of_bounds(self, position: Array, place: int, where: str) -> FlawedDraws:
        name = self.name_at(place)
        if np.isnan(position[place]):
            return FlawedDraws("fail", f"In {where}, {name} is NaN or lies outside its bounds.")
        return FlawedDraws(
            "inconclusive",
            f"In {where}, {name} is infinite or lies on one of its bounds, perhaps by rounding. "
            "There it has no gradient.",
        )

    def _compare(self, name: str, given: Array, computed: Array, wheres: Sequence[str]) -> None:
        """Refuse draws of a variable that are not what the model makes of the unknowns."""
        size = np.abs(computed).max(where=np.isfinite(computed), initial=0)
        differs = ~np.isclose(given, computed, 0, self._tolerance * size + 1e-12, equal_nan=True)
        if not differs.any():
            return
        first = tuple(np.argwhere(differs)[0])
        if name in self.declared.places:
            finding = f"In {wheres[first[0]]}, {name} breaks its constraint, such as a fixed sum."
        else:
            finding = (
                f"In {wheres[first[0]]}, the deterministic {name} holds {given[first]:.7g}, where "
                f"the model makes {computed[first]:.7g} of that draw's free variables."
            )
        raise FlawedDraws("fail", finding)

    def _label(self, name: str, member: int) -> str:
        model = self.declared.model
        shape = self.declared.places[name].shape
        if shape != self.declared.shapes[name]:
            return f"{name}, in its unbounded coordinate {member},"
        index = np.unravel_index(member, shape)
        coords = [model.coords.get(dim) for dim in dims_of(model, model[name])]
        labels = [each[i] if each else i for each, i in zip(coords, index, strict=True)]
        return f"{name}[{', '.join(map(str, labels))}]" if labels else name


def _as_declared(draws: xr.DataArray, declared: Declared) -> xr.DataArray:
    """Return a variable's draws as (chain, draw, ...), in the model's order of axes and labels."""
    model = declared.model
    name = str(draws.name)
    if DRAW not in draws.dims:
        raise InputError(
            f"{name} needs the dimensions chain and draw, in the order of sampling, but has "
            f"{listing(draws.dims)}."
        )
    if CHAIN not in draws.dims:
        draws = draws.drop_vars(CHAIN, errors="ignore").expand_dims(CHAIN)
    dims = dims_of(model, model[name])
    by_name = set(dims) == set(draws.dims) - {CHAIN, DRAW}
    draws = draws.transpose(CHAIN, DRAW, *(dims if by_name else [...]))
    if draws.shape[2:] != declared.shapes[name]:
        expected = ", ".join(map(str, (CHAIN, DRAW, *declared.shapes[name])))
        raise InputError(
            f"The model gives {name} the shape ({expected}), but its draws have {draws.shape}."
        )
    for own, dim in zip(draws.dims[2:], dims, strict=True):
        if own in draws.indexes and (labels := model.coords.get(dim)):
            draws = draws.isel({own: _order(draws.indexes[own], labels, dim)})
    return draws


def _order(held: pd.Index, labels: Sequence[object], dim: str) -> slice | np.ndarray:
    """Return where the draws hold each of the model's labels. Unrelated labels go by position."""
    found = pd.Index(plain_labels(list(held)))
    wanted = pd.Index(plain_labels(labels))
    if found.equals(wanted) or not found.is_unique:
        return slice(None)
    order = found.get_indexer(wanted)
    if (order >= 0).all():
        return order
    # Samplers number a dimension that has no labels.
    if (order < 0).all() or found.equals(pd.RangeIndex(len(found))):
        return slice(None)
    raise InputError(f"The draws lack {listing(list(wanted[order < 0]))}, of the model's '{dim}'.")
