"""Check the log-likelihood that a structural fit was made with, and all that it derives."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from loadstone.analytic.measures.indices import saturated_log_likelihood
from loadstone.analytic.structural.draws import StructuralDraws
from loadstone.analytic.structural.moments import moment_gradient
from loadstone.checks.exact import (
    NO_RECORD,
    judge_log_likelihoods,
    log_density_of_z,
    with_recorded_density,
)
from loadstone.checks.structural.by_name import ByName
from loadstone.checks.structural.subject import Subject
from loadstone.core import names
from loadstone.core.arrays import Array, row_blocks
from loadstone.core.names import CHAIN, DRAW, FACTOR, OBS, PARAMETER, PARAMETERS
from loadstone.core.structural.syntax import MEAN
from loadstone.core.wording import counted
from loadstone.inference.assessment.parameters import parameter_table
from loadstone.inference.draws import flat
from loadstone.inference.results.posterior import WILD
from loadstone.judges.verdict import ROUNDING, Check, Verdict, conclude, judge_exactly

_SUBJECT = "the fit's own log-likelihood and derived values, against the distribution of x (3.6)"
_PROBABILITY = 0.9
_NEAR_ZERO = 1e-4  # Below this a difference is not taken as relative.


def check_density(subject: Subject) -> Verdict:
    """Compare the log-likelihood with equation 3.6, and work out again what follows from draws."""
    solution = subject.solution
    if solution.settings.sampled:
        draws = with_recorded_density(solution)
    else:
        draws = solution.draws.assign({names.LOG_LIKELIHOOD: solution.structure.log_likelihood})
    explained = [_judge_variables(subject), _judge_table(subject)]
    if draws is None:
        return conclude(_SUBJECT, explained, (), [NO_RECORD])
    claimed = flat(draws, names.LOG_LIKELIHOOD)
    for name, exact in _log_likelihoods(subject, draws).items():
        check, sentence = judge_log_likelihoods(claimed, exact, solution.table)
        explained.append((check._replace(name=name), sentence))
    note = f"Compared at {counted(len(claimed), 'draw')}."
    if not solution.settings.sampled:
        note = "Compared at the estimate. Its standard errors were not checked."
    return conclude(_SUBJECT, explained, (), [note])


def _log_likelihoods(subject: Subject, draws: xr.Dataset) -> dict[str, Array]:
    """Return 3.6 from each group's statistics, and row by row. With z, multiply it by 3.7."""
    table = subject.solution.table
    q = len(subject.written.factors)
    model = ByName(subject.written, flat(draws, PARAMETERS, PARAMETER))
    given = q + np.flatnonzero(subject.written.is_covariate)
    total = np.zeros(len(model.mean))
    for g, group in enumerate(table.by_group):
        covariance = model.covariance[:, g]
        total += moment_gradient(model.mean[:, g, q:], covariance[:, q:, q:], group.statistics)[0]
        total -= saturated_log_likelihood(
            covariance[0][np.ix_(given, given)], group.statistics.n_rows
        )
    if table.frame is None:
        return {"log-likelihood": total}

    x = table.frame.to_numpy()
    stacked = subject.solution.structure.stack(draws)
    assert isinstance(stacked, StructuralDraws)
    by_row = stacked.log_likelihoods(x).sum(axis=1)
    of_z: Array = np.zeros_like(total)
    if names.Z in draws:
        of_z = log_density_of_z(flat(draws, names.Z, OBS, FACTOR), *stacked.posteriors(x))
    return {"log-likelihood": total + of_z, "sum over rows": by_row + of_z}


def _judge_variables(subject: Subject) -> tuple[Check, str]:
    """Compare the variables of every draw with what its parameters imply."""
    draws = subject.solution.draws
    gaps: dict[str, Array] = {}
    for some, model in _models(subject):
        for name, exact in model.variables().items():
            if name in draws and exact.size:
                held = flat(draws, name, *_own_dims(draws[name]))[some]
                gap = _gaps(held, exact.reshape(held.shape)).max(axis=0)
                gaps[name] = np.maximum(gaps.get(name, 0), gap)
    check = judge_exactly(
        "derived values", np.array([each.max() for each in gaps.values()]), ROUNDING
    )
    name = list(gaps)[check.member]
    place = np.unravel_index(gaps[name].argmax(), gaps[name].shape)
    labels = [draws[dim].data[i] for dim, i in zip(_own_dims(draws[name]), place, strict=True)]
    entry = f"{name}[{', '.join(map(str, labels))}]"
    return check, f"{entry} differs by {check.error:.2g} from what the parameters imply."


def _judge_table(subject: Subject) -> tuple[Check, str]:
    """Compare the table of parameters, row by row, with what the parameters imply."""
    solution = subject.solution
    paths = subject.written
    blocks = [(model.rows(), model.rows(standardized=True)) for _, model in _models(subject)]
    values, standardized = np.concatenate(blocks, axis=1)
    exact = {"estimate": values.mean(axis=0), "standardized": standardized.mean(axis=0)}
    if solution.settings.sampled:
        tail = (1 - _PROBABILITY) / 2
        sd = (values - values[0]).std(axis=0, ddof=1)
        quartile_range = np.ptp(np.quantile(values, [0.25, 0.75], axis=0), axis=0)
        has_no_mean = (sd > WILD * quartile_range) & (quartile_range > _NEAR_ZERO * ROUNDING)
        exact["estimate"] = np.where(has_no_mean, np.median(values, axis=0), exact["estimate"])
        exact["se"] = np.where(has_no_mean, np.nan, sd)
        exact["lower"], exact["upper"] = np.quantile(values, [tail, 1 - tail], axis=0)

    keys = [(cell.lhs, cell.op, cell.rhs, paths.groups[cell.group]) for cell in paths.cells]
    keys += [(each.name, ":=", each.text, "") for each in paths.definitions]
    labels = [*map(paths.name_of, paths.cells), *(each.name for each in paths.definitions)]
    is_shown = np.array([op != MEAN or solution.table.has_means for _, op, _, _ in keys])
    shown = parameter_table(solution, _PROBABILITY).set_index(["lhs", "op", "rhs", "group"])
    held = shown.reindex(keys)[list(exact)].to_numpy()
    wanted = np.column_stack([*exact.values()])
    check = judge_exactly("parameter table", _gaps(held, wanted) * is_shown[:, None], ROUNDING)
    row, column = divmod(check.member, len(exact))
    return check, (
        f"The table of parameters has {held[row, column]:.8g} under {list(exact)[column]} for "
        f"'{labels[row]}', but the parameters imply {wanted[row, column]:.8g}."
    )


def _models(subject: Subject) -> Iterator[tuple[slice, ByName]]:
    table = subject.written
    unknowns = flat(subject.solution.draws, PARAMETERS, PARAMETER)
    for some in row_blocks(len(unknowns), len(table.groups) * len(table.variables) ** 2 // 8):
        yield some, ByName(table, unknowns[some])


def _own_dims(variable: xr.DataArray) -> list[str]:
    return [str(dim) for dim in variable.dims if dim not in (CHAIN, DRAW)]


def _gaps(held: Array, exact: Array) -> Array:
    """Return relative differences. A value that has no meaning must be NaN on both sides."""
    gaps = np.abs(held - exact) / (np.abs(exact) + _NEAR_ZERO)
    return np.where(np.isnan(gaps), np.isnan(held) != np.isnan(exact), gaps)
