import errno
import html
import io
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import click
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import loadstone
from benchmarks import validator
from loadstone.cli import main
from tests.helpers import ABILITIES, ROOT, TWO_MODES, survey

OUTPUTS = [
    "fit.nc",
    "loadings.csv",
    "loadings.html",
    "loadings.tex",
    "methods.txt",
    "report.html",
    "scores.csv",
]


@pytest.fixture(autouse=True)
def _in_a_folder_with_a_table(tmp_path, monkeypatch, holzinger):
    monkeypatch.chdir(tmp_path)
    holzinger.rename(index="pupil {}".format).to_csv("table.csv")


def run(line):
    return main(shlex.split(line))


def results():
    return {path.name: path.read_bytes() for path in sorted(Path("results").iterdir())}


def repeating(written):
    return html.unescape(
        re.search(r"<pre>loadstone (.*)</pre>", written["report.html"].decode())[1]
    )


def test_the_demo_prints_loadings_convergence_and_the_verdict(capsys):
    assert run("demo") == 0
    out, err = capsys.readouterr()
    assert re.search(r"x5 +0\.8\d \[ 0\.8\d, +0\.\d\d\]", out)
    assert "Converged: largest R-hat 1.00" in out
    verdict = out[out.index("PASS: ") :].split("\n\n")[0]
    assert len(verdict.splitlines()) == 3
    assert "scores, the distribution of x (3.6), z given x (3.7)" in verdict
    assert "Sampling" in err
    assert list(results()) == OUTPUTS


@pytest.mark.slow
def test_fit_chooses_a_number_says_how_and_gives_the_command_that_repeats_it(capsys):
    assert run("fit table.csv --method ml --exclude x1 --missing=-99 --rotation geomin") == 0
    out, first = capsys.readouterr().out, results()
    assert "Left out, as it was excluded: 'x1'" in out
    assert re.search(r"Recommended: 3 factors.*parallel analysis", out)
    assert run(repeating(first)) == 0
    assert results()["scores.csv"] == first["scores.csv"]


@pytest.mark.slow
def test_score_and_validate_use_a_saved_fit_and_a_quiet_run_prints_only_its_notes(capsys):
    assert run("fit table.csv --factors 3 --seed 1 --quiet") == 0
    assert capsys.readouterr() == (
        "",
        "Left out, as it identifies the rows: '(unnamed first column)'.\n",
    )
    loadings, scores = (
        pd.read_csv(f"results/{name}.csv", index_col=0) for name in ("loadings", "scores")
    )
    np.testing.assert_allclose(
        loadings[["F1", "F2", "F3"]], loadstone.load("results/fit.nc").standardized_loadings
    )
    assert (loadings["F1_lower"] < loadings["F1"]).all()

    pd.read_csv("table.csv", index_col=0).iloc[5:8, ::-1].assign(note="x").to_csv(
        "new.csv", sep=";", decimal=","
    )
    assert run("score results/fit.nc new.csv") == 0
    pd.testing.assert_frame_equal(
        pd.read_csv(io.StringIO(capsys.readouterr().out), index_col=0), scores[5:8]
    )
    assert run("validate results/fit.nc --details") == 0
    out = capsys.readouterr().out
    assert out.startswith("PASS")
    assert "could see" in out


@pytest.mark.slow
def test_the_level_of_the_intervals_reaches_every_output(capsys):
    assert run("fit table.csv --factors 3 --seed 1 --probability 0.5 --show-rows") == 0
    out, written = capsys.readouterr().out, results()
    for name in ("loadings.html", "loadings.tex", "methods.txt", "report.html"):
        assert re.search(r"50\\?% (equal-tailed )?intervals", written[name].decode()), name
    draws = loadstone.load("results/fit.nc").idata["posterior"]["standardized_loadings"]
    quartile = draws.sel(factor="F1").quantile(0.25, ("chain", "draw"))
    np.testing.assert_allclose(pd.read_csv("results/loadings.csv")["F1_lower"], quartile)
    assert f"[ {quartile.sel(feature='x5'):.2f}," in re.search(r"\nx5 .*", out)[0]
    assert re.search(r"RMSEA +0\.055", out)
    assert b"--probability 0.5 --show-rows" in written["report.html"]
    assert b"pupil 0" in written["report.html"]


@pytest.mark.slow
def test_maximum_likelihood_loads_no_sampler_and_says_what_went_unchecked():
    code = (
        "import sys; from loadstone.cli import main;"
        "status = main('fit table.csv --factors 3 --method ml'.split());"
        "print(status, {'pymc', 'pytensor', 'numba', 'nutpie'} & set(sys.modules))"
    )
    out = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert out.endswith("0 set()\n")
    assert "Checked: parameters, density." in out
    assert "the scores were not checked. --full-check" in out
    assert b"The scores were not checked" in results()["report.html"]
    assert b"pupil" not in results()["report.html"]


@pytest.mark.slow
def test_a_flag_gives_maximum_likelihood_the_whole_check(capsys):
    assert run("fit table.csv --factors 3 --method ml --seed 1 --full-check") == 0
    assert "scores, the distribution of x (3.6), z given x (3.7)" in capsys.readouterr().out


def test_a_structure_comes_from_options_and_a_file_and_only_its_columns_are_read(holzinger, capsys):
    names = {"x1": "visual perception", "x2": "cubes, turned", "x7": "speeded addition"}
    table = holzinger.rename(columns=names).assign(age=[13] * 300 + ["unknown"])
    table.to_csv("table.csv", index=False)
    Path("model.txt").write_text(
        '# Abilities\nvisual: "visual perception" "cubes, turned" x3\n\ntextual =~ x4 + x[56]\n'
    )
    line = "fit table.csv --method ml --structure-file model.txt --flip textual --name speed=pace"
    assert run(f"{line} --structure 'speed: speeded addition, x8, x9'") == 0
    out, first = capsys.readouterr().out, results()
    assert "Left out, as it is not in the structure: 'age'." in out
    assert re.search(r"Factor correlations.*Omega.*85\.3 on 24 df.*x9 on visual", out, re.DOTALL)
    expected = loadstone.fit(holzinger, structure=ABILITIES, method="ml").standardized_loadings
    written = pd.read_csv("results/loadings.csv")
    np.testing.assert_allclose(written[["visual", "textual", "pace"]], expected * [1, -1, 1], 1e-5)
    assert (written["pace_lower"] < written["pace"])[6:].all()
    assert run(repeating(first)) == 0
    assert results()["scores.csv"] == first["scores.csv"]


@pytest.mark.slow
def test_ordinal_columns_get_thresholds_curves_and_their_own_check(capsys):
    table = survey(60).drop(columns=["often", "tidy", "plans"]).astype(float)
    table.to_csv("survey.csv", index_label="id")
    assert run("fit survey.csv --factors 1 --ordinal-columns calm,*s --seed 1") == 0
    assert "Checked: parameters, z given y, scores, model" in capsys.readouterr().out
    written = results()
    assert "Each of calm, agrees, votes was taken as ordinal" in written["methods.txt"].decode()
    page = written["report.html"].decode()
    assert "The thresholds of 3 columns" in page
    assert "person 1" not in page
    assert run("score results/fit.nc survey.csv --out scores.csv") == 0
    assert Path("scores.csv").read_bytes() == written["scores.csv"]


def test_a_matrix_takes_a_structure_of_uncorrelated_factors(holzinger):
    holzinger.corr().to_csv("table.csv")
    line = "fit table.csv --n-rows 301 --method ml --uncorrelated"
    assert run(f"{line} --structure 'a: x1 x2 x3' --structure 'b: x7 x8 x9'") == 0
    fit = loadstone.load("results/fit.nc")
    assert list(fit.loadings.index) == ["x1", "x2", "x3", "x7", "x8", "x9"]
    assert fit.fit_indices()["df"] == 9


def test_select_prints_the_number_alone_when_quiet(capsys):
    assert run("select table.csv --method ml --max-factors 4 --seed 1 --quiet") == 0
    assert capsys.readouterr().out == "3\n"


@pytest.mark.parametrize(("factor", "status"), [(1, 0), (1.2, 1)])
def test_validate_judges_another_samplers_file(factor, status, capsys):
    trace, x, theta = validator.right_run(np.random.default_rng(0), n_rows=20)
    fixed = {
        "W": (("feature", "factor"), theta.loadings),
        "noise_variance": ("feature", factor * theta.noise_variance),
        "intercept": ("feature", theta.intercept),
    }
    trace["constant_data"] = xr.DataTree(xr.Dataset(fixed))
    trace.to_netcdf("draws.nc", engine="h5netcdf")
    pd.DataFrame(x).add_prefix("x").to_csv("x.csv", index=False)
    assert run("validate draws.nc --data x.csv --rename loadings=W") == status
    assert capsys.readouterr().out.startswith(("PASS", "FAIL")[status])


@pytest.mark.slow
def test_a_fit_that_does_not_converge_exits_with_1_and_still_writes(capsys):
    pd.DataFrame(TWO_MODES).add_prefix("x").to_csv("table.csv", index=False)
    assert run("fit table.csv --factors 1 --seed 1 --quiet") == 1
    assert "two modes" in capsys.readouterr().err
    assert b"The fit did not converge" in results()["report.html"]


@pytest.mark.slow
@pytest.mark.study
def test_the_senate_works_as_it_is(capsys):
    assert run(f"fit {shlex.quote(str(ROOT / 'data/senate109.csv'))} --factors 1 --seed 1") == 0
    out = capsys.readouterr().out
    assert "holds text: 'party', 'state'" in out
    assert re.search(r"is constant: .*? and\s+93\s+more", out, re.DOTALL)
    senate, scores = pd.read_csv(ROOT / "data/senate109.csv"), pd.read_csv("results/scores.csv")
    assert scores["name"].equals(senate["name"])
    agreement = ((scores["F1"] > 0) == (senate["party"] == "R")).sum()
    assert max(agreement, 101 - agreement) >= 97


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit absent.csv", "does not exist"),
        ("fit table.csv --factors 0", "--factors"),
        ("fit table.csv --factors 6", "at most 5 factors.*or use --model ppca"),
        ("fit table.csv --factors 2 --encoding klingon", "not a known encoding"),
        ("fit table.csv --factors 2 --id nobody", "no column 'nobody'"),
        ("fit table.csv --factors 2 --draws 2", "draws must be"),
        ("fit table.csv --factors 2 --probability 95", "--probability"),
        ("fit table.csv --structure 'x1 x2 x3'", "as in 'visual: x1 x2 x3'"),
        ("fit table.csv --structure 'a: x1 x2 y3'", "no column 'y3'"),
        ("fit table.csv --structure 'a: x1 x2'", "identif"),
        ("fit table.csv --structure 'a: x?' --structure 'a: x1'", "'a' twice"),
        ("fit table.csv --structure 'a: x?' --factors 2", "structure has 1"),
        ("fit table.csv --structure 'a: x?' --rotation promax", "nor --rotation"),
        ("fit table.csv --structure 'a =~ x1 + x2 + x3; a ~ x44'", "Line 1.*nearest is 'x4'"),
        ("fit table.csv --structure 'a =~ x1 + x2 + x3; a ~ x4' --flip a", "neither lavaan's"),
        ("fit table.csv --structure 'a =~ x1 + x2 + x3; a ~ x4' --group x4", "makes the groups"),
        ("fit table.csv --structure ''", "--structure is empty"),
        ("fit table.csv --group x1", "Groups need a structure"),
        ("fit table.csv --structure 'a: x?' --group school", "no column 'school'"),
        ("fit table.csv --structure 'a: x?' --equal loadings", "give group too"),
        ("fit table.csv --structure 'a: x?' --group x1 --equal slopes", "lv.variances"),
        ("fit table.csv --structure 'a: x?' --group x1 --n-rows 99", "Groups need the rows"),
        ("fit table.csv --n-rows 300 --ordinal", "ordinal model needs the rows"),
        ("fit table.csv --uncorrelated", "goes with --structure"),
        ("fit table.csv --factors 2 --name Anxiety", "OLD=NEW"),
        ("fit table.csv --factors 2 --flip F3", "the factors are 'F1', 'F2'"),
        ("score table.csv table.csv", "not a NetCDF file"),
        ("validate table.csv", "not a NetCDF file"),
    ],
)
def test_a_users_mistake_exits_with_2_and_a_message(capsys, line, message):
    assert run(line) == 2
    assert re.search(message, capsys.readouterr().err)


@pytest.mark.parametrize(
    ("out", "message"), [("table.csv/below", "Cannot make the folder"), (".", "destroy the input")]
)
def test_a_bad_output_folder_is_found_before_fitting(capsys, monkeypatch, out, message):
    monkeypatch.setattr(loadstone, "fit", None)
    Path("scores.csv").write_bytes(Path("table.csv").read_bytes())
    assert run(f"fit scores.csv --factors 2 --out {out}") == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("mishap", "status"), [(OSError(errno.ENOSPC, "No space left"), 2), (KeyboardInterrupt(), 130)]
)
def test_a_mishap_on_the_last_file_leaves_all_earlier_results_whole(monkeypatch, mishap, status):
    Path("results").mkdir()
    for name in OUTPUTS:
        Path("results", name).write_text("earlier")

    def fail_on_the_last(_descriptor):
        if len(list(Path("results").glob(".*.partial"))) == len(OUTPUTS):
            raise mishap

    monkeypatch.setattr(os, "fsync", fail_on_the_last)
    assert run("fit table.csv --factors 1 --method ml --quiet") == status
    assert results() == dict.fromkeys(OUTPUTS, b"earlier")


def test_names_stay_text_in_the_terminal_the_fit_and_the_spreadsheets(holzinger, capsys):
    names = ["<script>", "$x_1$", "[red]", "a/b", "=1+1", "@cmd", r"$\frac$", "\x1b[31m", "-2+3"]
    holzinger.set_axis(names, axis=1).rename(index="={}+1".format).rename_axis("+id").to_csv(
        "table.csv"
    )
    assert run("fit table.csv --factors 2 --seed 1") == 0
    out = capsys.readouterr().out
    assert "\x1b" not in out
    assert all(name in out for name in names[:7])
    assert list(loadstone.load("results/fit.nc").loadings.index) == names
    loadings, scores = (pd.read_csv(f"results/{name}.csv") for name in ("loadings", "scores"))
    assert list(loadings["feature"]) == [f"'{name}" if name[0] in "=@-" else name for name in names]
    assert (scores.columns[0], scores.iloc[0, 0]) == ("'+id", "'=0+1")


def test_score_applies_the_fits_codes_for_missing(holzinger, capsys):
    assert run("fit table.csv --factors 1 --method ml --missing=-99 --seed 1 --quiet") == 0
    (0 * holzinger[:1] - 99).to_csv("new.csv", index=False)
    assert run("score results/fit.nc new.csv") == 0
    assert capsys.readouterr().out == "row,F1,F1_sd\n1,0,1\n"
    holzinger[:1].assign(x2=99).rename_axis("F1").to_csv("new.csv")
    assert run("score results/fit.nc new.csv --id F1") == 0
    out, err = capsys.readouterr()
    assert out.startswith("F1 (row),F1,F1_sd")
    assert "The value 99 lies apart" in err


def test_a_matrix_can_be_fitted_less_a_column(holzinger):
    holzinger.corr().to_csv("table.csv")
    assert run("fit table.csv --n-rows 301 --exclude x9 --factors 2 --method ml --quiet") == 0
    assert len(pd.read_csv("results/loadings.csv")) == 8


def test_advice_names_options_but_columns_keep_their_names(holzinger, capsys):
    holzinger.rename(columns={"x1": "n_rows", "x2": "max_factors"}).to_csv("table.csv")
    assert run("fit table.csv --factors 2 --method ml --seed 1") == 0
    assert len(re.findall(r"\n(n_rows|max_factors) +[\d(]", capsys.readouterr().out)) == 2
    assert run("select table.csv --method ml --max-factors 1 --seed 1") == 0
    assert re.search(r"higher\s+--max-factors", "".join(capsys.readouterr()))
    holzinger.corr().to_csv("table.csv")
    assert run("fit table.csv --factors 2 --method ml") != 0
    assert "behind it as --n-rows" in capsys.readouterr().err


def test_a_star_in_an_option_is_not_expanded_into_file_names_on_windows(holzinger, monkeypatch):
    holzinger.to_csv("xs.csv", index=False)
    arguments = "loadstone fit xs.csv --columns x* --factors 2 --method ml --quiet"
    monkeypatch.setattr(sys, "argv", arguments.split())
    monkeypatch.setattr(click.core, "os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    assert main() == 0


def test_choosing_the_number_of_factors_knows_which_columns_are_ordinal(holzinger, monkeypatch):
    said = []

    def select(*arguments, select=loadstone.select, **keywords):
        said.append(" ".join(select(*arguments, **keywords).warnings))
        raise KeyboardInterrupt  # This spares the sampling.

    monkeypatch.setattr(loadstone, "select", select)
    holzinger.assign(x9=1 * (holzinger["x9"] > 5)).to_csv("table.csv")
    run("fit table.csv --seed 1")
    run("fit table.csv --seed 1 --ordinal-columns x9")
    assert ["unlike the rest" in each for each in said] == [True, False]


def test_an_ordinal_fit_is_refused_as_the_parameters_of_equation_3_7(capsys):
    saved = str(Path(__file__).parents[1] / "data" / "fit_version_3_ordinal.nc")
    assert main(["validate", saved, "--parameters", saved]) == 2
    assert "cannot be an ordinal fit" in capsys.readouterr().err


def test_the_commands_count_ordinal_columns_factors_on_polychoric_correlations(capsys, monkeypatch):
    rng = np.random.default_rng(0)
    responses = 0.7 * rng.normal(size=(1000, 1)) + 0.714 * rng.normal(size=(1000, 20))
    answers = pd.DataFrame(1 * (responses > np.linspace(-1.5, 1.5, 20))).add_prefix("item")
    answers.to_csv("table.csv", index=False)
    assert run("select table.csv --ordinal --max-factors 2 --quiet") == 0
    assert capsys.readouterr().out == "1\n"
    assert run("select table.csv --ordinal --method nuts") == 2
    asked = []

    def fit(table, n_factors, **keywords):
        asked.append(n_factors)
        raise KeyboardInterrupt  # This spares the sampling.

    monkeypatch.setattr(loadstone, "fit", fit)
    run("fit table.csv --ordinal --seed 1")
    assert asked == [1]
