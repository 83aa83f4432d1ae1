"""What aligning may have done to a model's draws, as its declared density shows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pymc as pm
import xarray as xr

from loadstone.analytic.rotation import METHODS, from_pairs
from loadstone.checks.posterior.declared import Declared
from loadstone.checks.posterior.draws import FlawedDraws, ModelDraws
from loadstone.core.arrays import Array
from loadstone.core.names import CHAIN, DRAW, FACTOR_CORRELATION, scoped
from loadstone.core.symmetry import Turning
from loadstone.judges.folding import Fold
from loadstone.models.blocks import Block, find_blocks
from loadstone.models.rewriting.factors import Way, likeliest_first, written_dims
from loadstone.models.rewriting.symmetry import Findings, Probe, ProbedModel

_DRAWS_TO_CHOOSE_BY = 20
_MOST_GUESSES = 64


def folds_of(draws: ModelDraws) -> list[Fold]:
    """Return each symmetry by which the draws may be folded, and undo any oblique rotation.

    A deterministic that changes with the factors, but cannot be aligned, is set aside.
    """
    declared = draws.declared
    if not (sets := _sets_of_factors(declared.model)):
        return []
    start = declared.point(declared.positions(draws.values(0, slice(1)))[0])
    probed = ProbedModel(declared.model, declared.log_density)
    folds = []
    for each in sets:
        probe = Probe(each, probed)
        findings = probe.find(start)
        draws.set_aside_all_but([*findings.unchanged, *findings.turnings, *findings.entries])
        _undo_rotation(draws, findings, probe.factors.name)
        if any(findings.symmetry.extent):
            folds.append(_fold(declared, findings))
    return folds


def _sets_of_factors(model: pm.Model) -> list[Block | str]:
    return [*(block for block in find_blocks(model) if block.is_learned), *written_dims(model)]


def _fold(declared: Declared, findings: Findings) -> Fold:
    """Return where in a position the unknowns that follow some factors lie."""
    q = findings.symmetry.n_factors
    rows = {turning: [np.empty((0, q), dtype=np.intp)] for turning in Turning}
    entries = [np.empty(0, dtype=np.intp)]
    factors: list[Array] = [np.empty((0, q))]
    for name, places in declared.places.items():
        if name in findings.turnings:
            turning, axis = findings.turnings[name]
            rows[turning].append(_by_factor(places, axis, q).reshape(-1, q))
        elif name in findings.entries:
            entries.append(places.ravel())
            factors.append(findings.entries[name])
    signed = np.vstack(rows[Turning.LIKE_LOADINGS])
    scales = np.vstack(rows[Turning.LIKE_SCALES])
    return Fold(findings.symmetry, signed, scales, np.hstack(entries), np.vstack(factors))


def _by_factor(values: np.ndarray, axis: int, q: int) -> np.ndarray:
    """Put the factors' axis last. One factor need not have an axis."""
    return values[..., None] if q == 1 else np.moveaxis(values, axis, -1)


def _undo_rotation(draws: ModelDraws, findings: Findings, name: str | None) -> None:
    posterior = draws.posterior
    rotation = posterior.attrs.get(scoped(name, "rotation"))
    correlation = scoped(name, FACTOR_CORRELATION)
    is_oblique = correlation in posterior and correlation not in draws.declared.model
    if not findings.symmetry.is_rotation and (is_oblique or rotation in METHODS):
        raise FlawedDraws(
            "inconclusive",
            "These draws were rotated, but a rotation changes this model's density, so they no "
            "longer follow it. Check the draws that sample gives when no rotation is asked for.",
        )
    if is_oblique:
        axes = {k: axis for k, (_, axis) in findings.turnings.items() if k in draws.arrays}
        draws.corrections.append(_likeliest(draws, posterior[correlation], axes))


@dataclass(frozen=True, eq=False)
class _Uncorrelating:
    """Takes obliquely rotated draws back to uncorrelated factors: Λ to ΛC, where CCᵀ = Φ."""

    correlation: xr.DataArray
    ways: Mapping[str, Way]

    def __call__(self, values: Mapping[str, Array], chain: int, draws: slice) -> dict[str, Array]:
        result = dict(values)
        for name, axis, matrices in self._matrices(chain, draws):
            along = axis % (values[name].ndim - 1) + 1
            turned = np.einsum("d...j,djk->d...k", np.moveaxis(values[name], along, -1), matrices)
            result[name] = np.moveaxis(turned, -1, along)
        return result

    def log_jacobian(self, sizes: Mapping[str, int], draws: slice) -> float:
        """Return by how much some draws of the first chain stretch variables of these sizes."""
        return sum(
            np.linalg.slogdet(matrices)[1].sum() * sizes.get(name, 0) / matrices.shape[-1]
            for name, _, matrices in self._matrices(0, draws)
        )

    def _matrices(self, chain: int, draws: slice) -> Iterator[tuple[str, int, Array]]:
        pairs = self.correlation.isel({CHAIN: chain, DRAW: draws}, missing_dims="ignore")
        root = np.linalg.cholesky(from_pairs(pairs.transpose(DRAW, ...).to_numpy()))
        for name, (turning, axis) in self.ways.items():
            yield name, axis, root if turning is Turning.LIKE_LOADINGS else np.linalg.inv(root).mT


def _likeliest(
    draws: ModelDraws, correlation: xr.DataArray, axes: Mapping[str, int]
) -> _Uncorrelating:
    """Find out which variables were turned like the loadings, and which like z.

    The draws do not say. The right choice gives the free variables the highest density, and each
    deterministic the value that the model makes of them.
    """
    declared = draws.declared
    some = slice(None, None, -(-draws.shape[1] // _DRAWS_TO_CHOOSE_BY))
    given = draws.values(0, some)
    sizes = {name: places.size for name, places in declared.places.items()}
    options = {k: [(Turning.LIKE_LOADINGS, v), (Turning.LIKE_Z, v)] for k, v in axes.items()}

    def undone(ways: Mapping[str, Way]) -> dict[str, Array]:
        return _Uncorrelating(correlation, ways)(given, 0, some)

    def height(ways: Mapping[str, Way]) -> float:
        log_density = float(declared.at(declared.positions(undone(ways))).log_density.sum())
        return log_density + _Uncorrelating(correlation, ways).log_jacobian(sizes, some)

    guesses = likeliest_first({name: options[name] for name in axes if name in sizes})
    ways = max(islice(guesses, _MOST_GUESSES), key=height)
    computed = declared.at(declared.positions(undone(ways))).values
    for name in axes.keys() - sizes.keys():
        gaps = [np.abs(undone({name: way})[name] - computed[name]).max() for way in options[name]]
        ways[name] = options[name][np.argmin(gaps)]
    return _Uncorrelating(correlation, ways)
