from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_allclose

import loadstone
from tests.cli.test_commands import OUTPUTS, repeating, results, run
from tests.structural.cases import LAVAAN, data_of, estimated

SCHOOLS = {1: "Pasteur", 2: "Grant-White"}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_pupils(name):
    """Write the pupils' table. SPSS and Stata hold the school as codes, with value labels."""
    table = data_of("plain")
    if name.endswith(".csv"):
        table.to_csv(name, index=False)
        return
    coded = table.assign(school=table["school"].map({v: k for k, v in SCHOOLS.items()}))
    write = pyreadstat.write_sav if name.endswith(".sav") else pyreadstat.write_dta
    write(coded, name, variable_value_labels={"school": SCHOOLS, "sex": {1: "boy", 2: "girl"}})


def test_groups_from_spss_give_the_fit_of_python_and_score_a_csv_of_one_school(capsys):
    write_pupils("pupils.sav")
    Path("model.txt").write_text(f"# Abilities\n{LAVAAN['plain']['model']}  # the last")
    line = "fit pupils.sav --method ml --structure-file model.txt --group school --seed 1 --quiet"
    assert run(f"{line} --equal loadings,intercepts --free 'x3 ~ 1' --free 'x7 ~ 1'") == 0
    assert "Warning: The model fits poorly. RMSEA is 0.090" in capsys.readouterr().err
    written = results()
    assert list(written) == sorted([*OUTPUTS, "parameters.csv", "diagram.svg"])
    expected = estimated("partial")
    table = pd.read_csv("results/parameters.csv")
    assert list(table["group"]) == list(expected.parameter_table()["group"])
    assert_allclose(table["estimate"], expected.parameter_table()["estimate"], atol=1e-6)
    assert set(table["op"]) == {"'=~", "~~", "~1"}  # A spreadsheet would run =~.
    assert set(SCHOOLS.values()) <= set(ElementTree.fromstring(written["diagram.svg"]).itertext())
    assert "--equal loadings,intercepts --free 'x3 ~ 1' --free 'x7 ~ 1'" in repeating(written)
    assert "--group school" in repeating(written)

    data_of("plain").tail(5).to_csv("new.csv", index=False)
    assert run("score results/fit.nc new.csv --out scores.csv") == 0
    assert_allclose(pd.read_csv("scores.csv", index_col=0), expected.scores().tail(5), atol=1e-6)
    data_of("plain").drop(columns="school").to_csv("new.csv", index=False)
    assert run("score results/fit.nc new.csv") == 2
    assert "no column 'school'" in capsys.readouterr().err


def write_with_ungrouped_rows():
    """Write the pupils with the first row's school as code 2, and three schools not given."""
    table = data_of("plain")
    table["school"] = table["school"].map({"Grant-White": 1, "Pasteur": 2})
    table.loc[[5, 6, 200], "school"] = 99
    labels = {"school": {1: "Grant-White", 2: "Pasteur", 99: "No answer"}}
    missing = {"school": [99]}
    pyreadstat.write_sav(table, "pupils.sav", variable_value_labels=labels, missing_ranges=missing)


def test_rows_without_a_group_are_left_out_aloud_and_the_lowest_code_is_the_reference(capsys):
    write_with_ungrouped_rows()
    model = "--structure 'textual: x4 x5 x6' --group school --equal loadings,intercepts"
    assert run(f"fit pupils.sav --method ml {model}") == 0
    assert "3 rows had no group" in capsys.readouterr().out
    for name in ("methods.txt", "report.html"):
        assert b"3 rows had no group" in results()[name]
        assert b"at zero in Grant-White" in results()[name]
    assert run("score results/fit.nc pupils.sav --out scores.csv") == 0
    assert "3 rows had no group" in capsys.readouterr().err
    assert set(range(301)) - set(pd.read_csv("scores.csv", index_col=0).index - 1) == {5, 6, 200}


def test_the_command_for_invariance_gives_the_table_and_the_warnings_of_python(capsys):
    write_pupils("pupils.sav")
    line = "invariance pupils.sav --structure 'textual: x[4-6]' --structure 'visual: x1 x2 x3'"
    assert run(line) == 2
    assert "needs --group" in capsys.readouterr().err
    assert run(f"{line} --group school --robust --free 'visual =~ x2' --out steps.csv") == 0
    out, err = capsys.readouterr()
    assert "Free 'x2 ~ 1' too" in " ".join(err.split())
    structure = {"textual": ["x4", "x5", "x6"], "visual": ["x1", "x2", "x3"]}
    with pytest.warns(UserWarning, match="Free 'x2 ~ 1' too"):
        expected = loadstone.invariance(
            data_of("plain"), structure, "school", robust=True, free="visual =~ x2"
        )
    assert f"{expected.loc['strict', 'scaled_chi_square']:.3f}" in out
    assert_allclose(pd.read_csv("steps.csv")["p_value"], expected["p_value"], rtol=1e-4)


@pytest.mark.slow
def test_a_path_model_has_no_scores_and_a_label_is_no_wildcard(capsys):
    write_pupils("pupils.csv")
    model = "--structure 'x1 ~ b*x2 + sex' --structure 'x2 ~ a*sex; c := a*b'"
    assert run(f"fit pupils.csv --method ml {model}") == 0
    out, first = capsys.readouterr().out, results()
    assert "c = a*b" in out
    assert "scores.csv are empty" in out
    assert run(repeating(first)) == 0
    assert results()["parameters.csv"] == first["parameters.csv"]
    assert run("score results/fit.nc pupils.csv") == 2
    assert "no factor" in capsys.readouterr().err


@pytest.mark.slow
def test_a_saved_fit_with_groups_is_validated_on_a_files_rows():
    write_pupils("pupils.dta")
    estimated("scalar").save("fit.nc")
    assert run("validate fit.nc --data pupils.dta --alpha 0.001") == 0


@pytest.mark.parametrize("name", ["pupils.csv", "pupils.sav", "pupils.dta"])
def test_read_table_keeps_the_groups_as_text_and_a_named_covariate_as_numbers(name):
    write_pupils(name)
    table = loadstone.read_table(name, columns=["x?", "sex"], group="school")
    expected = data_of("plain")
    assert list(table["school"]) == list(expected["school"])
    assert_allclose(table[["x1", "sex"]], expected[["x1", "sex"]])


def test_a_group_may_be_a_number_or_a_word_or_missing():
    Path("table.csv").write_text("a,b,site\n1,2,1\n3,1,other\n2,2,\n4,5,1.0\n0,3,-9\n")
    table = loadstone.read_table("table.csv", group="site", missing=-9)
    assert table["site"].fillna("").tolist() == ["1", "other", "", "1", ""]


def test_only_items_are_warned_of_as_items_but_a_code_is_everywhere():
    table = data_of("plain")
    assert estimated("covariates").warnings == []
    as_item = loadstone.fit(table, structure="f =~ x1 + x2 + x3 + sex; f ~ age", method="ml")
    assert "'sex' has only two values" in as_item.warnings[0]
    coded = table.assign(age=np.where(table.index < 9, -99, table["age"]))
    fit = loadstone.fit(coded, structure="f =~ x1 + x2 + x3; f ~ age", method="ml")
    assert "The value -99 lies apart from all others in 1 column ('age')" in fit.warnings[0]
