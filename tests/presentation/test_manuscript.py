import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import loadstone
from loadstone import InputError
from loadstone.tables.intake import as_table
from tests.helpers import ROOT, parameters, rows

HOSTILE = ["<script>", r"\input{x}", "50% & $1", "a_b^c~#", "[1]", "*", "two\nlines", "x8", "x9"]


def html_tables(fit, **options):
    """Return each table as rows of cell elements, without its headings."""
    page = fit.table("html", **options).replace("<br>", " ").replace("&nbsp;", " ")
    bodies = re.findall("<tbody>.*?</tbody>", page, re.DOTALL)
    return [[list(row) for row in ElementTree.fromstring(body)] for body in bodies]


def text(cell):
    return "".join(cell.itertext())


def numbers(cell):
    return [float(each) for each in re.findall(r"-?\d*\.\d+", text(cell).replace("−", "-"))]


def test_every_column_is_printed_under_its_factor_from_the_strongest_down(survey_fit):
    order = [int(each) for each in re.findall(r"^item(\d+) ", str(survey_fit), re.MULTILINE)]
    assert sorted(order) == list(range(70))
    sizes = survey_fit.standardized_loadings.abs().to_numpy()
    for factor, group in enumerate(np.reshape(order, (5, 14))):
        assert len(set(group % 5)) == 1
        assert (np.diff(sizes[group, factor]) <= 0).all()


def test_a_very_long_table_prints_the_head_of_each_factor_and_has_all_in_its_table():
    frame = pd.DataFrame(rows(parameters(0, p=300), 50)).add_prefix("item")
    fit = loadstone.fit(frame, 2, "ppca", "ml")
    assert f"the other {300 - str(fit).count('\nitem')}." in " ".join(str(fit).split())
    assert fit.table().count("\nitem") == 300
    assert "[" not in str(fit)  # So many standard errors are computed only when asked for.
    assert "[" in fit.table()


@pytest.mark.parametrize("cutoff", [0.3, 0.5])
def test_each_format_sets_the_same_loadings_apart(holzinger, cutoff):
    fit = loadstone.fit(holzinger, 3, method="ml")
    strong = int((fit.standardized_loadings.abs().round(2) >= cutoff).sum(axis=None))
    assert len(re.findall(r"\([ -]0\.\d\d\)", fit.table(cutoff=cutoff))) == 27 - strong
    assert fit.table("latex", cutoff=cutoff).count(r"\textbf") == strong
    (table,) = html_tables(fit, cutoff=cutoff)
    assert sum(cell.find("strong") is not None for row in table for cell in row) == strong


def test_the_tables_hold_the_draws_means_and_quantiles_at_the_chosen_level(holzinger_fit):
    fit = holzinger_fit.rotate("oblimin")
    posterior = fit.idata["posterior"]

    def expected(draws):
        return pytest.approx([draws.data.mean(), *np.quantile(draws, [0.025, 0.975])], abs=0.0051)

    loadings, phi = html_tables(fit, probability=0.95)
    for name, *cells, communality in loadings[:-1]:
        own = posterior["standardized_loadings"].sel(feature=text(name))
        for j, cell in enumerate(cells):
            assert numbers(cell) == expected(own.isel(factor=j))
        assert numbers(communality) == expected(posterior["communality"].sel(feature=text(name)))
    assert numbers(phi[2][2]) == expected(posterior["factor_correlation"].sel(factor_pair="F2~F3"))


def test_phi_is_the_lower_triangle_of_the_matrix(survey_fit):
    shown = [[sum(numbers(cell)[:1]) for cell in row[1:]] for row in html_tables(survey_fit)[1]]
    np.testing.assert_allclose(shown, np.tril(survey_fit.factor_correlation), atol=0.0051)


def test_many_factors_are_split_into_panels_that_lose_no_cell():
    fit = loadstone.fit(rows(parameters(0, p=20, q=14), 100), 14, "ppca", "ml")
    left, middle, right = html_tables(fit)
    for one, two, three in zip(left[:-1], middle, right, strict=False):
        shown = [numbers(cell)[0] for cell in (*one[1:], *two[1:], *three[1:-1])]
        assert shown == pytest.approx(
            list(fit.standardized_loadings.loc[int(text(one[0]))]), abs=0.0051
        )
    assert fit.table("latex").count(r"\begin{longtable}") == 3


def test_long_labels_stand_above_numbers_that_fill_a_latex_page(bfi_complete):
    table = replace(
        as_table(bfi_complete), labels={"A1": "Am indifferent to the feelings of others"}
    )
    assert "{\\raggedright A1: Am indifferent" in loadstone.fit(table, 5, method="ml").table(
        "latex"
    )
    assert "\\multicolumn" not in loadstone.fit(table, 2, method="ml").table("latex")


def test_latex_opens_a_quotation_and_spells_out_a_comparison(holzinger):
    fit = loadstone.fit(holzinger.rename(columns={"x1": 'a "b" ≥ 3'}), 2, method="ml")
    assert r"a ``b'' $\geq$ 3" in fit.table("latex")


def test_users_text_is_escaped(holzinger):
    table = replace(as_table(holzinger.set_axis(HOSTILE, axis=1)), labels={"x8": "}<b>"})
    fit = loadstone.fit(table, 2, method="ml")
    stubs = {text(row[0]) for row in html_tables(fit)[0]}
    assert stubs >= {*HOSTILE[:6], "two lines", "x8: }<b>"}
    assert set(re.findall(r"\\raggedright (.*?) & ", fit.table("latex"))) >= {
        r"\textless{}script\textgreater{}",
        r"\textbackslash{}input\{x\}",
        r"50\% \& \$1",
        r"a\_b\textasciicircum{}c\textasciitilde{}\#",
        "{[}1{]}",
        "{*}",
        "two lines",
        r"x8: \}\textless{}b\textgreater{}",
    }


@pytest.mark.parametrize("format", ["text", "latex", "html"])
def test_labels_are_shown_with_their_shared_beginning_once(survey_fit, format):
    table = " ".join(survey_fit.table(format).split())
    assert table.count("How much do you agree") == 1
    assert "… 69 times" in table
    assert "times" not in survey_fit.table(format, labels=False)


@pytest.mark.parametrize("given", [{"format": "docx"}, {"probability": 95}, {"cutoff": -1}])
def test_a_wrong_argument_is_named(survey_fit, given):
    with pytest.raises(InputError, match=next(iter(given))):
        survey_fit.table(**given)


def test_the_methods_paragraph_states_how_the_posterior_was_made(holzinger_fit):
    versions = holzinger_fit.settings["versions"]
    facts = [
        "factor analysis with 3 factors to 9 variables in 301 cases",
        "InverseGamma(1, 0.1)",
        "(nutpie)",
        "4 chains of 1,000 draws after 300",
        "seed 1 ",
        "97.5% equal-tailed",
        "varimax with Kaiser normalisation",
        f"loadstone {versions['loadstone']}",
        f"PyMC {versions['pymc']}",
    ]
    assert [each for each in facts if each not in holzinger_fit.methods(0.975)] == []


def test_the_paragraph_of_an_estimate_counts_missing_cells_and_claims_no_sampler(bfi):
    paragraph = loadstone.fit(bfi, 1, method="ml").methods()
    assert "Of 70,000 values, 508 (0.73%) were missing" in paragraph
    assert "maximum likelihood" in paragraph
    assert not re.search("PyMC|posterior|varimax", paragraph)


@pytest.mark.parametrize(
    "rotation", ["varimax", "quartimax", "promax", "oblimin", "geomin", "target"]
)
def test_the_stated_variant_of_a_rotation_is_the_one_that_was_used(holzinger, rotation):
    target = np.kron(np.eye(3), np.full((3, 1), 0.7)) if rotation == "target" else None
    fit = loadstone.fit(holzinger, 3, "fa", "ml", rotation, target=target)
    for normalize, words in ((True, "with Kaiser"), (False, "without Kaiser")):
        variant = fit.rotate(rotation, normalize=normalize, target=target)
        assert words in variant.methods()
        assert (words in fit.methods()) == np.allclose(variant.loadings, fit.loadings)


def test_the_citation_is_of_this_version(survey_fit):
    version = survey_fit.settings["versions"]["loadstone"]
    assert f"\nversion: {version}\n" in (ROOT / "CITATION.cff").read_text()
