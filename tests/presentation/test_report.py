import base64
import html
import re
import shutil
from xml.etree import ElementTree

import pandas as pd
import pytest
from matplotlib.figure import Figure
from playwright.sync_api import sync_playwright

import loadstone
from tests.helpers import parameters, rows

HOSTILE = [
    "<script>window.ran = 1</script>",
    "$x_1$",
    "<img src=x>",
    "a/b",
    "=1+1",
    "問題",
    "&amp;",
    "x8",
    "x9",
]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])


@pytest.fixture
def show(browser, tmp_path):
    """Open a fit's report, and check what must hold of every report."""

    def show(fit, width=1100, **options):
        fit.report(tmp_path / "report.html", **options)
        page, requests, errors = browser.new_page(viewport={"width": width, "height": 800}), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: errors.append(message.text))
        page.goto((tmp_path / "report.html").as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [page.url]
        assert errors == []
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert [heading[:2] for heading in page.locator("h2").all_inner_texts()] == [
            f"{i}." for i in range(1, 10)
        ]
        return page

    return show


def test_the_report_tells_the_whole_story_and_keeps_names_as_text(show, holzinger):
    table = holzinger.mask(holzinger > 8.5).set_axis(HOSTILE, axis=1).rename(index="<b>{}".format)
    fit = loadstone.fit(
        table.assign(**{"<i>": 1}), 3, rotation="oblimin", seed=1, drop_unusable=True
    )
    page = show(fit, width=420, show_rows=True)
    text = page.inner_text("body")
    expected = [
        "The fit converged",
        "The computation passed its checks",
        "as it is constant",
        "Factor correlations",
        "RMSEA",
        "<b>0",
    ]
    assert [
        each
        for each in (*expected, *HOSTILE, "InverseGamma", "seed=1", "pymc 6")
        if each not in text
    ] == []
    assert page.locator("script, b, i").count() == 0
    assert page.locator("img").count() == 10
    svg = base64.b64decode(page.locator("img").first.get_attribute("src").partition(",")[2])
    assert {"$x_1$", "<img src=x>", "問題"} <= set(ElementTree.fromstring(svg).itertext())


@pytest.mark.parametrize(
    ("n", "p"), [pytest.param(600, 500, marks=pytest.mark.slow), (100_000, 10)]
)
def test_the_report_stays_short_and_light_for_a_large_table(show, tmp_path, n, p):
    page = show(
        loadstone.fit(
            pd.DataFrame(rows(parameters(0, p), n)).add_prefix("item "), 2, method="ml", seed=1
        )
    )
    assert page.evaluate("document.documentElement.scrollHeight") < 9000
    assert (tmp_path / "report.html").stat().st_size < 4e6
    assert ("chi-square runs high" in page.inner_text("body")) == (p == 500)


def test_the_report_of_a_matrix_says_what_it_lacks(show, holzinger):
    text = show(loadstone.fit(holzinger.corr(), 3, method="ml", n_rows=301)).inner_text("body")
    assert re.search("The estimates agree.*Scores need the rows.*n_rows=301", text, re.DOTALL)


def written(fit, folder, **options):
    fit.report(folder / "report.html", **options)
    return html.unescape((folder / "report.html").read_text())


@pytest.mark.parametrize(("q", "objections"), [(2, ["more than 2"]), (5, [])])
def test_the_report_argues_with_a_given_number_only_against_all_evidence(
    bfi, tmp_path, q, objections
):
    page = written(loadstone.fit(bfi, q, method="ml", seed=1), tmp_path)
    assert re.findall(r"Every criterion chooses (\w+ than \d)", page) == objections


@pytest.mark.slow
def test_a_confirmatory_report_has_its_own_sections_and_the_factors_names(
    confirmatory_fit, tmp_path
):
    fit = confirmatory_fit.relabel({"speed": "_<pace> $1$"})
    page = written(fit, tmp_path, show_rows=True)
    assert "Number of factors" not in page
    for each in ("x9 on visual", "SRMR", "KMO by column", "assigned by the structure", "LKJ(2)"):
        assert each in page
    images = [base64.b64decode(each) for each in re.findall(r'base64,([^"]*)', page)]
    named = ["_<pace> $1$" in ElementTree.fromstring(each).itertext() for each in images]
    # Both plots of loadings, the scores, and the verdict's agreement and whitened draws.
    assert sum(named) == 5
    assert not any(re.search(rb">(F\d|speed)<", each) for each in images)


@pytest.mark.parametrize(
    "name", ["loadings", "intervals", "residuals", "scores", "chains", "energy"]
)
def test_each_plot_of_a_fit_is_a_public_function_that_returns_a_figure(holzinger_fit, name):
    figure = getattr(loadstone.plots, name)(holzinger_fit)
    assert isinstance(figure, Figure)
    assert figure.axes[0].has_data()
