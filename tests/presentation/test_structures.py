import re

import numpy as np
import pandas as pd
import pytest

import loadstone
from loadstone import plots
from loadstone.api.reporting import appraise
from loadstone.api.result import solution_of
from loadstone.presentation.overview import with_appraisal
from loadstone.presentation.repeating import python_call
from tests.helpers import ABILITIES, parameters, rows
from tests.presentation.test_manuscript import html_tables, numbers, text


@pytest.fixture(scope="module")
def abilities(holzinger):
    table = holzinger.assign(x2=-holzinger["x2"], age=13)
    fit = loadstone.fit(table, structure=ABILITIES, method="ml", seed=1)
    return fit.relabel({"speed": "pace"}, order=["pace", "visual", "textual"])


def printed(fit):
    solution = solution_of(fit)
    output = with_appraisal(solution, 0.9, appraise(solution, 0.9))
    return " ".join(output.split())


def test_a_loading_held_at_zero_is_shown_as_such_in_every_format(abilities):
    for name, *cells, _ in html_tables(abilities)[0][:-1]:
        held = [text(name) not in ABILITIES[each] for each in ("speed", "visual", "textual")]
        assert [text(cell) == "0" for cell in cells] == held
    assert abilities.table("latex").count(r"{\footnotesize 0}") == 18
    assert abilities.table().split("N =")[0].split().count("0") == 18
    assert [each.get_text() for each in plots.loadings(abilities).axes[0].texts].count("0") == 18


def test_tables_and_plots_of_maximum_likelihood_hold_walds_intervals(abilities):
    summary = abilities.summary("standardized_loadings").loc["standardized_loadings[x8, pace]"]
    ends = summary["estimate"] + 1.96 * summary["se"] * np.array([-1, 1])
    name, cell, *_ = html_tables(abilities, probability=0.95)[0][0]
    assert text(name) == "x8"
    assert numbers(cell)[1:] == pytest.approx(ends, abs=0.0051)
    segment = plots.intervals(abilities, 0.95).axes[0].collections[0].get_segments()[0]
    assert segment[:, 0] == pytest.approx(ends, abs=1e-4)


def test_a_bifactor_table_is_grouped_by_the_group_factors(bfi_complete):
    groups = {each: [f"{each}{i}" for i in range(1, 6)] for each in "ACE"}
    structure = {"general": [name for each in groups.values() for name in each], **groups}
    fit = loadstone.fit(bfi_complete, structure=structure, correlated=False, method="ml")
    assert "".join(re.findall(r"^([ACE])\d", fit.table(), re.MULTILINE)) == "AAAAACCCCCEEEEE"
    assert "Hierarchical omega" in printed(fit)
    assert "were uncorrelated" in fit.methods()


def test_the_overview_names_the_unused_columns(abilities):
    assert "Left out, as it is not in the structure: 'age'." in str(abilities)


def test_the_appraisal_holds_the_known_figures_of_the_ability_tests(abilities):
    facts = [
        "Chi-square 85.3 on 24 df",
        "SRMR 0.065",
        "Expected loading x9 on visual 36.41",
        "from the lowest: x7 0.59",
        "textual (3) 0.89",
        "assigned by the structure. Reversed before summing: 'x2' in visual.",
    ]
    assert [each for each in facts if each not in printed(abilities)] == []


def test_an_exploratory_appraisal_says_how_columns_were_assigned(holzinger_fit):
    output = printed(holzinger_fit)
    assert "assigned by each column's largest loading. Reversed before summing: none." in output
    assert "modification" not in output


def test_indices_that_cannot_be_computed_say_why(holzinger):
    x = rows(parameters(0, q=1), 200)
    x[:100, 3:] = x[100:, :3] = np.nan
    unlinked = printed(loadstone.fit(x, 1, method="ml"))
    assert re.search("Not available: Chi-square.*SRMR, KMO.*never observed together", unlinked)
    exact = printed(loadstone.fit(holzinger[ABILITIES["textual"]], 1, method="ml"))
    assert "Not available: Chi-square, RMSEA, TLI, CFI. The model has no degrees" in exact


def test_the_methods_paragraph_states_the_structure_its_prior_and_the_relabelling(confirmatory_fit):
    paragraph = confirmatory_fit.relabel({"speed": "pace"}, flip="visual").methods()
    facts = [
        "z ~ N(0, Φ)",
        "visual (x1, x2, x3); textual (x4, x5, x6); speed (x7, x8, x9)",
        "factor correlations, LKJ(2)",
        "reversed the sign of visual; named speed “pace”",
    ]
    assert [each for each in facts if each not in paragraph] == []
    assert "rotat" not in paragraph


@pytest.mark.parametrize(
    "model", [{"structure": ABILITIES, "correlated": False}, {"n_factors": 3, "rotation": "geomin"}]
)
def test_the_reports_call_repeats_the_fit_and_its_relabelling(holzinger, model):
    fit = loadstone.fit(holzinger, method="ml", **model)
    one, two, three = fit.loadings.columns
    fit = fit.relabel(flip=one, order=[two, three, one]).relabel({one: two, two: one})
    again = eval(python_call(solution_of(fit)), {"loadstone": loadstone, "data": holzinger})
    pd.testing.assert_frame_equal(again.loadings, fit.loadings)


@pytest.mark.parametrize("format", ["html", "latex"])
def test_long_names_of_factors_move_from_the_headings_to_the_note(survey_fit, format):
    names = {f"F{j}": f"Conscientiousness {j}" for j in range(1, 6)}
    loadings = re.split("Factor correlations", survey_fit.relabel(names).table(format))[0]
    assert re.findall(r"(....)Conscientiousness 2", loadings) == ["2 = "]
