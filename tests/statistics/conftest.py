import pytest

from tests.statistics.tables import HARD_STRUCTURE, fit_ml, hard_table

KINDS = {
    "varimax": {"n_factors": 3},
    "oblimin": {"n_factors": 3, "rotation": "oblimin"},
    "structure": {"structure": HARD_STRUCTURE},
    "ppca": {"n_factors": 2, "model": "ppca"},
    "standardised ppca": {
        "n_factors": 3,
        "model": "ppca",
        "standardize": True,
        "rotation": "promax",
    },
}


@pytest.fixture(scope="session", params=KINDS)
def hard_fit(request):
    """A fit of the hard table, with missing cells, and with its factors flipped and reordered."""
    fit = fit_ml(hard_table(600, missing=0.03), **KINDS[request.param])
    first, *others = fit.loadings
    return fit.relabel({first: "moved"}, flip=others[0], order=[*others, first])
