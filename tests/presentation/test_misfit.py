import html
import re

import numpy as np
import pandas as pd
import pytest

import loadstone
from loadstone.presentation.misfit import misfit, written_p
from tests.helpers import parameters, rows
from tests.structural.cases import estimated

POOR = "The model fits poorly."


def summary_of(fit, folder):
    fit.report(folder / "report.html")
    page = (folder / "report.html").read_text()
    section = re.search(r'<h2 id="summary">.*?</h2>(.*?)<h2', page, re.DOTALL)[1]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", section)).split())


def first_words(fit):
    return " ".join(str(fit).split("\n\n")[1].split())


def test_clear_misfit_is_the_first_thing_in_the_printout_and_in_the_report(holzinger, tmp_path):
    fit = loadstone.fit(holzinger, 2, method="ml", seed=1)
    rmsea = fit.fit_indices()["rmsea"]
    for text in (first_words(fit), summary := summary_of(fit, tmp_path)):
        assert text.startswith(f"{POOR} RMSEA is {rmsea:.3f}")
    assert "Nothing needs attention" not in summary


def test_a_structural_fit_prints_its_misfit_only_if_it_has_any():
    assert first_words(estimated("strict")).startswith(f"{POOR} RMSEA is 0.104")
    assert POOR not in str(estimated("democracy"))
    assert "Chi-square 40.2 on 38 df, p = 0.374" in str(estimated("democracy"))


def test_a_table_too_wide_for_chi_square_is_judged_by_the_predictive_check():
    x = rows(parameters(0, p=45, q=3), 40)
    assert first_words(loadstone.fit(x, 1, method="ml", seed=1)).startswith(f"{POOR} The pred")
    assert POOR not in str(loadstone.fit(x, 3, method="ml", seed=1))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The sampling did not converge")  # The draws are few.
def test_a_bayesian_ordinal_fit_prints_its_misfit():
    rng = np.random.default_rng(0)
    x = np.repeat(rng.normal(size=(200, 2)), 3, axis=1) + rng.normal(0, 0.5, (200, 6))
    fit = loadstone.fit(np.digitize(x, [-0.5, 0.5]), 1, ordinal=True, draws=100, seed=1)
    assert first_words(fit).startswith(POOR)


def test_a_printout_that_cannot_afford_to_look_for_misfit_says_so():
    fit = loadstone.fit(rows(parameters(0, p=400, q=2), 30), 1, model="ppca", method="ml")
    assert "Misfit was not looked for" in str(fit)


@pytest.mark.parametrize(
    ("indices", "predictive_p", "is_clear", "words"),
    [
        ({"rmsea": 0.03, "cfi": 0.99, "srmr": 0.02, "p_value": 0.001}, 0.2, False, "^$"),
        ({"rmsea": 0.03, "cfi": 0.99, "p_value": 0.001}, 0, False, "p < 0.005.*within their"),
        ({"rmsea": 0.11, "cfi": 0.95, "p_value": 0.2}, None, False, "RMSEA.*may be chance"),
        ({"rmsea": 0.11, "p_value": 0.001, "corrected_p_value": 0.4}, None, False, "be chance"),
        ({"rmsea": 0.0802, "cfi": 0.89, "p_value": 0.001}, None, True, r"0\.0802.*CFI is 0\.890"),
        ({"rmsea": 0.05, "scaled_rmsea": 0.107, "scaled_p_value": 0}, None, True, r"0\.107"),
        ({"rmsea": 0.05, "srmr": 0.12, "p_value": 0.001}, None, True, "SRMR is 0.120"),
        (None, 0.005, True, "rejects the model"),
        (None, 0.3, False, "^$"),
    ],
)
def test_misfit_is_clear_if_large_and_beyond_chance_and_any_sign_is_told(
    indices, predictive_p, is_clear, words
):
    found = misfit(indices and pd.Series(indices), predictive_p)
    assert found.is_clear == is_clear
    assert re.search(words, " ".join(found.signs))


def test_a_predictive_p_claims_no_more_than_its_replicates_can_show():
    assert [written_p(p) for p in (0, 0.5, 1)] == ["p < 0.005", "p = 0.5", "p > 0.995"]
