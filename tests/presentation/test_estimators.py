"""What readers are told of least squares, robust errors and an ordinal posterior's misfit."""

import re

import pytest
from numpy.testing import assert_allclose

import loadstone
from loadstone.cli import main
from tests.helpers import ROOT
from tests.presentation.test_misfit import POOR, first_words, summary_of
from tests.structural.adjusted_cases import TESTS, fitted, rated


def test_the_methods_name_least_squares_and_its_pairwise_rows():
    text = fitted("pairwise").methods()
    for words in ("diagonally weighted", "WLSMV", "(pairwise)", "completely at random", "sandwich"):
        assert words in text
    assert not re.search("likelihood|full information|No-U-Turn", text)
    assert "likelihood" not in str(fitted("three"))


def test_the_methods_say_how_least_squares_took_covariates():
    text = fitted("covariates").methods()
    assert "polyserial" in text
    assert "The predictors (x9, age) were not conditioned on" in text
    assert "is conditional on" not in text


def test_the_methods_name_robust_errors_only_if_they_were_asked_for():
    assert re.search("full information.*sandwich.*MLR", fitted("robust_scalar").methods())
    assert "sandwich" not in loadstone.fit(rated(())[TESTS], 2, method="ml").methods()


def test_an_ordinal_structure_that_the_test_rejects_says_so_first(tmp_path):
    fit = loadstone.fit(rated(), structure={"general": TESTS}, ordinal=True, method="wls", seed=1)
    rmsea = fit.fit_indices()["scaled_rmsea"]
    for text in (first_words(fit), summary_of(fit, tmp_path)):
        assert text.startswith(f"{POOR} RMSEA is {rmsea:.3f}")
    page = (tmp_path / "report.html").read_text()
    assert "Scaled chi-square" in page
    assert "The estimates and the scores agree" in page


@pytest.mark.slow
def test_so_does_its_bayesian_fit_whose_loadings_and_residuals_mean_the_same(tmp_path):
    rows = rated()[TESTS[:6]]
    fit = loadstone.fit(rows, 1, ordinal=True, chains=2, draws=400, seed=1)
    quick = loadstone.fit(rows, 1, ordinal=True, method="wls")
    indices = fit.fit_indices()
    assert indices["scaled_rmsea"] > 0.1
    assert fit.predictive_check(200).p_value < 0.01
    for text in (first_words(fit), summary_of(fit, tmp_path)):
        assert text.startswith(f"{POOR} RMSEA is {indices['scaled_rmsea']:.3f}")
        assert "Nothing needs attention" not in text

    # No draw of the parameters can leave much smaller residuals than least squares does.
    assert 0.95 * quick.fit_indices()["srmr"] < indices["srmr_lower"] < indices["srmr"]
    assert indices["srmr"] < indices["srmr_upper"] < 1.5 * indices["srmr"]
    worst = fit.residual_intervals().iloc[0]
    assert set(worst.name) <= set(TESTS[:3])
    assert worst["lower"] > 0

    ours, theirs = (each.parameter_table().query("op == '|'") for each in (fit, quick))
    assert ours[["lhs", "rhs"]].equals(theirs[["lhs", "rhs"]])
    assert (abs(ours["estimate"] - theirs["estimate"]) < ours["se"]).all()
    sd = fit.summary("loadings")["sd"].to_numpy()
    assert (abs(fit.loadings - quick.loadings)["F1"] < 2 * sd)[3:].all()


@pytest.mark.slow
@pytest.mark.parametrize("case", ["outcomes", "covariates", "pairwise"])
def test_every_structure_by_least_squares_has_a_report(case, tmp_path):
    summary_of(fitted(case), tmp_path)
    text = re.sub(r"<[^>]*>", " ", (tmp_path / "report.html").read_text())
    assert "polychoric" in text
    assert not re.search(r"\bnan\b|aximum.likelihood|posterior", text)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "keywords", "words"),
    [
        (["--ordinal", "--method", "wls"], {"ordinal": True, "method": "wls"}, "WLSMV"),
        (["--method", "ml", "--robust"], {"method": "ml", "robust": True}, "MLR"),
    ],
)
def test_the_command_gives_the_same_scaled_test(flags, keywords, words, bfi, tmp_path, capsys):
    text = "anxious =~ N1 + N2 + N3 + N4 + N5"
    table = str(ROOT / "data/bfi.csv")
    assert main(["fit", table, "--structure", text, *flags, "--out", str(tmp_path)]) == 0
    expected = loadstone.fit(bfi, structure=text, **keywords).fit_indices()
    assert_allclose(loadstone.load(tmp_path / "fit.nc").fit_indices(), expected, rtol=1e-6)
    assert re.search(
        rf"Scaled chi-square +{expected['scaled_chi_square']:.1f}", capsys.readouterr().out
    )
    assert words in (tmp_path / "methods.txt").read_text()
