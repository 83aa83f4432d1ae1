"""The one place that tells the kinds of result apart."""

import xarray as xr

from loadstone.core.errors import InputError
from loadstone.core.names import DRAW
from loadstone.core.settings import Settings
from loadstone.inference.results.estimate import PointEstimate
from loadstone.inference.results.posterior import PosteriorDraws
from loadstone.inference.results.result import Result

_BY_METHOD: dict[str, type[Result]] = {
    "nuts": PosteriorDraws,
    "ml": PointEstimate,
    "wls": PointEstimate,
}


def kind_of(settings: Settings) -> type[Result]:
    """Return the kind of result that a fit's method gives."""
    return _BY_METHOD[settings.method]


def kind_holding(variables: xr.Dataset) -> type[Result]:
    """Return the kind of result that can summarise these variables."""
    return PosteriorDraws if DRAW in variables.dims else PointEstimate


def check_has_draws(result: Result, purpose: str) -> None:
    """Refuse a purpose that needs draws from the posterior, if the result has none."""
    if not isinstance(result, PosteriorDraws):
        raise InputError(f'{purpose} needs draws, so fit with method="nuts".')
