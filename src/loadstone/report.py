"""A fit as one self-contained HTML page."""

import base64
import io
import warnings
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from loadstone import names, plots, summaries
from loadstone.analytic.rotation import OBLIQUE
from loadstone.checks import counted
from loadstone.progress import Stages
from loadstone.selection import Selection, select_table
from loadstone.settings import MODELS, Settings
from loadstone.table import Table
from loadstone.validation.verdict import Verdict

if TYPE_CHECKING:
    from loadstone.result import Fit

_STYLE: dict[Any, Any] = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "font.size": 9,
    "svg.fonttype": "none",  # The browser then draws the text, in any script.
    "svg.hashsalt": "loadstone",
}
_SHOWN_ROWS = 10
_CHECKED_CELLS = 100_000_000


def render(
    fit: "Fit",
    verdict: Verdict | None,
    stages: Stages,
    selection: Selection | None = None,
    command: str | None = None,
) -> str:
    """Return the page. `selection` is given if it chose the number of factors."""
    table, settings, draws = fit._problem.table, fit._problem.settings, fit._draws
    chosen = selection is not None
    if selection is None:
        least, models = settings.n_factors + 2, [settings.model]
        selection = select_table(
            table, None, models, "ml", settings.seed, settings.standardize, stages, least
        )
    stages.begin("Writing the report")
    environment = Environment(
        loader=PackageLoader("loadstone"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["counted"] = counted
    return environment.get_template("report.html").render(
        title=summaries.title(fit._problem),
        fit=fit,
        settings=settings,
        sampled=settings.method == "nuts",
        oblique=settings.rotation in OBLIQUE,
        convergence=fit._convergence,
        verdict=verdict,
        selection=selection,
        chosen=chosen,
        table=table,
        missing=_missing(table),
        groups=summaries.grouped(fit.standardized_loadings),
        text=partial(summaries.as_text, draws),
        indices=fit.fit_indices(),
        residuals=_largest(fit.residual_correlations()),
        predictive_p=_predictive_p(fit, table),
        scores=None if table.frame is None else fit.scores(table.frame.head(_SHOWN_ROWS)),
        priors=_priors(settings),
        model_name=MODELS[settings.model],
        command=command or _call(settings, table),
        plots=plots,
        image=_image,
        names=names,
    )


def _image(plot: Callable[..., Figure], *arguments: Any) -> str:
    """Draw a figure, and return it as the address of an inline image."""
    with plt.style.context(["default", _STYLE]), plt.ioff(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure, buffer = plot(*arguments), io.BytesIO()
        figure.savefig(buffer, format="svg", metadata={"Date": None})
        plt.close(figure)
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()


def _missing(table: Table) -> pd.Series:
    counts = table.length - pd.Series(table.sample.counts, table.columns)
    return counts[counts > 0].astype(int).sort_values(ascending=False, kind="stable")


def _largest(residuals: pd.DataFrame) -> list[tuple[Any, Any, float]]:
    rows, columns = np.triu_indices(len(residuals), 1)
    values, labels = residuals.to_numpy()[rows, columns], residuals.index
    order = np.argsort(-np.abs(values))[:_SHOWN_ROWS]
    return [(labels[rows[i]], labels[columns[i]], values[i]) for i in order]


def _predictive_p(fit: "Fit", table: Table) -> float | None:
    """Return the predictive p-value, unless simulating the missing cells would take too long."""
    sample, p, replicates = table.sample, len(table.columns), 200
    cells = p * (sample.n_rows + p if sample.total else p)
    if (sample.total and table.frame is None) or replicates * cells > _CHECKED_CELLS:
        return None
    return fit.predictive_check(replicates).p_value


def _priors(settings: Settings) -> dict[str, str]:
    from loadstone.models.priors import DESCRIPTIONS

    return DESCRIPTIONS[settings.model] | settings.priors


def _call(settings: Settings, table: Table) -> str:
    """Spell out the call that repeats a fit made in Python."""
    defaults = vars(Settings(settings.n_factors, "fa", "nuts", settings.seed))
    arguments = {"model": settings.model, "method": settings.method, "seed": settings.seed}
    arguments |= {k: v for k, v in vars(settings).items() if v != defaults[k] and k != "versions"}
    if not table.has_means:
        arguments["n_rows"] = table.sample.n_rows
    if table.left_out:
        arguments["drop_unusable"] = True
    words = [f"{k}={'priors' if k == 'priors' else repr(v)}" for k, v in arguments.items()]
    return f"loadstone.fit(data, {settings.n_factors}, {', '.join(words)})"
