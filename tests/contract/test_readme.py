"""The README's claims that no test of one subject guards."""

import re

import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_allclose

import loadstone
from loadstone.cli import main
from tests.helpers import ROOT

_WRITERS = {
    "csv": lambda table, path: table.to_csv(path, index=False),
    "xlsx": lambda table, path: table.to_excel(path, index=False),
    "parquet": pd.DataFrame.to_parquet,
    "sav": pyreadstat.write_sav,
    "dta": pyreadstat.write_dta,
}


@pytest.mark.slow
@pytest.mark.parametrize("suffix", _WRITERS)
def test_the_command_fits_each_kind_of_file_that_is_named(holzinger, tmp_path, suffix):
    path = tmp_path / f"survey.{suffix}"
    table = holzinger.iloc[:, :4]
    _WRITERS[suffix](table, path)
    options = ["--factors", "1", "--method", "ml", "--quiet", "--out", str(tmp_path / "results")]
    assert main(["fit", str(path), *options]) == 0
    saved = loadstone.load(tmp_path / "results/fit.nc")
    assert_allclose(saved.loadings, loadstone.fit(table, 1, method="ml").loadings, atol=1e-6)


def test_bfi_is_as_the_example_says(bfi):
    n, p = bfi.shape
    words = f"{n:,} people, {p} items, {bfi.isna().sum(axis=None)} empty cells"
    assert words in (ROOT / "README.md").read_text()


def test_every_link_leads_to_a_file_and_to_its_heading():
    links = re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", (ROOT / "README.md").read_text())
    assert links
    for path, anchor in links:
        assert (ROOT / path).exists()
        if anchor:
            assert f"# {anchor.replace('-', ' ')}\n" in (ROOT / path).read_text().lower()


def test_the_error_rates_are_those_that_the_manual_measured():
    readme = " ".join((ROOT / "README.md").read_text().split())
    manual = (ROOT / "docs/validation.md").read_text()
    (fits, failed), *others = re.findall(r"All \| (\d+) \| (\d+)", manual)
    assert f"failed {failed} of {fits} right Gaussian fits" in readme
    for kind, (fits, failed) in zip(("ordinal", "structural"), others, strict=True):
        assert f"{int(failed) or 'none'} of {fits} {kind} ones" in readme
    for error in ("Spread × 1.05", "Loadings × 1.005", "Noise × 1.005"):
        runs, caught = re.search(rf"{error} \| (\d+) \| (\d+)", manual).groups()
        assert f"in {caught} runs of {runs}" in readme
