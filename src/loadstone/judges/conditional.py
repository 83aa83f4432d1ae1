"""Judge draws of z given x against equation 3.7, or against any formula for it."""

from collections.abc import Mapping

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from loadstone import analytic
from loadstone.core.arguments import as_probability
from loadstone.core.wording import counted
from loadstone.judges.assumptions import assuming
from loadstone.judges.formula import Formula
from loadstone.judges.latent_draws import LatentDraws, collect
from loadstone.judges.series import doubts_of
from loadstone.judges.sources import AnyDraws, groups_of
from loadstone.judges.tally import Tally
from loadstone.judges.verdict import (
    Check,
    Verdict,
    above,
    conclude,
    percent,
)

_UNITS = {
    "offset": "sd",
    "shrinkage": "relative",
    "spread": "relative",
    "shape": "",
    "row means": "sd",
    "row spreads": "relative",
}

_ASSUMED = "each row has its own independent normal z, and x given z is N(μ + Λz, Ψ)"

_LEAST_ROW_ESS = 60


def validate(
    draws: AnyDraws,
    x: ArrayLike | None = None,
    parameters: analytic.Parameters | None = None,
    *,
    formula: Formula = analytic.posterior,
    alpha: float = 0.01,
    var_name: str | None = None,
    parameter_names: Mapping[str, str] | None = None,
    z_mean: ArrayLike | str | None = None,
    name: str | None = None,
) -> Verdict:
    """Test whether draws of z follow the Gaussian that a formula gives for z given x.

    Each draw is whitened, u = C⁻¹(z − m), with m and CCᵀ the formula's mean and covariance. Six
    families of statistics then test that every u is standard normal, allowing for autocorrelation.
    For a model other than the Gaussian factor model, use `validate_posterior`.

    Parameters
    ----------
    draws : DataTree, Dataset, DataArray or array of shape (chain, draw, obs, factor)
        From any sampler. They are read a few at a time, so they may stay on disk.
    x : array or DataFrame of shape (obs, feature), optional
        NaN marks a missing cell. By default, the observed data in `draws`.
    parameters : Parameters, optional
        The values at which z was sampled. By default they are read from `draws`, and if they were
        sampled too, each draw of z is whitened at its own.
    formula : callable
        ``formula(parameters, x)`` returns a mean of shape (obs, factor), and one covariance matrix
        or one for each row. Equation 3.7 by default.
    alpha : float
        The most that a right formula and a right sampler should risk failing.
    var_name : str, optional
        The variable that holds z. By default "z", or else the only one of the right shape.
    parameter_names : dict, optional
        Other names for the parameters in `draws`, such as ``{"loadings": "W"}``.
    z_mean : array of shape (obs, factor) or str, optional
        The prior mean of z, or the variable in `draws` that holds it. By default "z_mean", if any.
    name : str, optional
        The block's name, if it was declared with one.
    """
    alpha = as_probability(alpha, "alpha")
    found = collect(
        groups_of(draws, var_name, name), x, parameters, z_mean, var_name, parameter_names or {}
    )
    chains, length, n, q = found.z.shape
    against = "its exact distribution (3.7)" if formula is analytic.posterior else "the formula"
    subject = f"sampled z given x, against {against}"
    whitened_at = "fixed parameters" if found.fixed else "each draw's own parameters"
    notes = [
        f"{counted(chains, 'chain')} of {counted(length, 'draw')}, for {counted(n, 'row')} and "
        f"{counted(q, 'factor')}, whitened at {whitened_at}; alpha is {alpha:.2g}.",
        *found.notes,
    ]
    if found.divergences is None:
        notes.append("The draws came without a record of divergences.")
    if chains * length < 2:
        return conclude(subject, [], ["One draw is too few."], notes)

    tally = Tally(found, formula)
    share = alpha / len(_UNITS)
    checks = [each.judge(name, _UNITS[name], share) for name, each in tally.series.items()]
    evidence = tally.evidence()
    labels = found.z[found.z.dims[2]].to_numpy()
    sentences = {check.name: _explain(check, tally, evidence, labels) for check in checks}
    if any(check.failed for check in checks if check.name in ("offset", "shrinkage", "spread")):
        # A wrong mean or variance upsets the higher moments too, which then say nothing of shape.
        sentences["shape"] = "The third or fourth moments are off as well."
    explained = [(check, sentences[check.name]) for check in checks]
    verdict = conclude(subject, explained, _doubts(found, tally, labels), notes, evidence)
    assumed = _ASSUMED if formula is analytic.posterior else "z given x is the formula's Gaussian"
    return assuming(verdict, assumed, found.signs_of_another_model)


def _doubts(draws: LatentDraws, tally: Tally, labels: np.ndarray) -> list[str]:
    if doubts := doubts_of(tally.pooled, draws.divergences):
        return doubts
    row_ess = np.hstack([tally.series[name].ess for name in ("row means", "row spreads")]).min(1)
    if row_ess.min() >= _LEAST_ROW_ESS:
        return []
    return [
        f"The draws of row {labels[row_ess.argmin()]} are stuck or barely move: their effective "
        f"sample size is {row_ess.min():.0f}."
    ]


def _explain(check: Check, tally: Tally, evidence: xr.Dataset, labels: np.ndarray) -> str:
    """Say what a check's worst member means for z itself."""
    q = tally.q
    error = check.error
    exact = evidence.exact_mean.data
    gap = evidence.sampled_mean.data - exact
    shift = gap / evidence.exact_sd.data
    match check.name:
        case "offset":
            j = np.abs(shift.mean(axis=0)).argmax()
            return (
                f"The sampled means of factor {j + 1} lie on average {abs(shift[:, j].mean()):.2g} "
                f"sd {above(shift[:, j].mean())} the formula's."
            )
        case "shrinkage":
            j, k = divmod(check.member, q)
            if j != k:
                return (
                    f"The sampled means of factor {j + 1} differ from the formula's in step with "
                    f"factor {k + 1}: the formula mixes the factors wrongly."
                )
            slope = gap[:, j] @ exact[:, j] / max(exact[:, j] @ exact[:, j], 1e-300)
            where, how = ("farther from", "much") if slope > 0 else ("closer to", "little")
            return (
                f"The sampled means of factor {j + 1} are {percent(slope)} {where} zero than the "
                f"formula's: it shrinks them too {how}."
            )
        case "spread":
            return _explain_spread(tally, shift)
        case "shape":
            moment, j = divmod(check.member, q)
            tails = "heavy-tailed" if error > 0 else "light-tailed"
            fault = "skewed" if moment == 0 else tails
            return (
                f"Whitened, the draws of factor {j + 1} are not standard normal but {fault}: "
                f"their {('skewness', 'excess kurtosis')[moment]} is {error:.2g}."
            )
    rows = tally.series[check.name]
    bad = np.sum((np.abs(rows.mean) > check.limit * rows.standard_error).any(axis=1))
    row, member = divmod(check.member, rows.mean.shape[1])
    start = f"The draws differ in {bad} of {counted(tally.n, 'row')}, most in row {labels[row]}"
    if check.name == "row means":
        j = np.abs(shift[row]).argmax()
        return (
            f"{start}: its sampled mean of factor {j + 1} is {abs(shift[row, j]):.2g} sd "
            f"{above(shift[row, j])} the formula's."
        )
    j, k = (each[member] for each in tally.pairs)
    if j != k:
        return f"{start}: factors {j + 1} and {k + 1} do not correlate there as the formula says."
    ratio = float(evidence.sampled_sd[row, j] / evidence.exact_sd[row, j]) ** 2 - 1
    return (
        f"{start}: its sampled variance of factor {j + 1} is {percent(ratio)} {above(ratio)} the "
        "formula's."
    )


def _explain_spread(tally: Tally, shift: np.ndarray) -> str:
    about_exact = tally.averages["product"]
    covariance = about_exact - shift.T @ shift / len(shift)
    variance = np.diag(covariance).clip(1e-150)
    sampled = covariance / np.sqrt(np.outer(variance, variance))
    exact = tally.averages["exact_correlation"].mean(axis=0)
    # Each kind of discrepancy is weighed against its own sampling error.
    by_correlation = np.abs(np.triu(sampled - exact, 1)) / (1 - sampled * exact).clip(1e-12)
    by_variance = np.abs(np.log(variance)) / np.sqrt(2)
    if np.mean(shift**2, axis=0).max() > 2 * max(by_variance.max(), by_correlation.max()):
        return "The draws spread too widely about the formula's means, because those are wrong."
    if by_correlation.max() > by_variance.max():
        j, k = divmod(int(by_correlation.argmax()), tally.q)
        return (
            f"The sampled correlation of factors {j + 1} and {k + 1} is {sampled[j, k]:.3f}, but "
            f"the formula's is {exact[j, k]:.3f}."
        )
    j = int(by_variance.argmax())
    return (
        f"The sampled variance of factor {j + 1} is {percent(variance[j] - 1)} "
        f"{above(variance[j] - 1)} the formula's."
    )
