"""`Fit.validate` of structural fits. The faults that it catches are in tests/checks."""

import warnings
from dataclasses import replace

import numpy as np
import pymc as pm
import pytest

import loadstone
from benchmarks.faults import PATHS
from benchmarks.tables import pupils
from loadstone import InputError
from loadstone.api.reporting import check_without_sampling
from loadstone.api.result import solution_of
from loadstone.checks.structural.density import check_density
from loadstone.checks.structural.subject import Subject
from loadstone.core.structural.scaling import scales
from loadstone.inference.path_draws import with_reported
from tests.structural.cases import CASES, estimated

ALPHA = 1e-3  # A dozen fits are judged, and they share the risk.
EVERY_PART = ["parameters", "density", "scores", "3.6", "3.7"]
PUPILS = pupils()
GAPS = pupils(with_gaps=True)
WEAK = GAPS.assign(weak=np.random.default_rng(0).standard_normal(len(GAPS)) + 0.1 * PUPILS["x2"])


def _fit(data, structure, **options):
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return loadstone.fit(data, structure=structure, seed=1, **options)


def _passed(fit, new=None):
    verdict = fit.validate(new, alpha=ALPHA)
    verdict.assert_passed()
    return verdict


@pytest.fixture(scope="module")
def hard():
    """Groups, a covariate, missing cells, a weak first column, and units far from 1."""
    data = WEAK.assign(x2=WEAK["x2"] * 1e4 + 1e6, x4=WEAK["x4"] / 1e3, age=WEAK["age"] + 2000)
    text = PATHS["structure"].replace("=~ x1", "=~ weak + x1")
    return data, _fit(data, **PATHS | {"structure": text}, method="ml")


@pytest.fixture(scope="module")
def sampled():
    return _fit(PUPILS, **PATHS)


@pytest.mark.parametrize("case", CASES[1:])
def test_the_reports_check_passes_each_reference_estimate_without_sampling(case):
    verdict = check_without_sampling(solution_of(estimated(case)))
    verdict.assert_passed()
    assert list(verdict.parts) == ["parameters", "density"]
    assert "Nothing was sampled" in verdict.notes[0]


def test_a_hard_estimate_passes_every_part_and_its_verdict_can_be_drawn(hard):
    verdict = _passed(hard[1])
    assert list(verdict.parts) == EVERY_PART
    assert "as they were fitted, with 'visual =~ x" in verdict.parts["parameters"].notes[-1]
    assert verdict.checks.index.nlevels == 2
    legend = loadstone.plots.agreement(verdict).axes[0].get_legend()
    assert [each.get_text() for each in legend.get_texts()] == ["visual", "textual"]


def test_new_rows_are_checked_in_their_own_groups_unless_they_lack_a_covariate(hard):
    data, fit = hard
    new = data.iloc[:-6:-1, ::-1].copy()
    new.loc[new.index[0], "age"] = np.nan
    verdict = _passed(fit, new)
    assert "Rows: all 4" in str(verdict)
    assert "lack a covariate" in str(verdict)
    with pytest.raises(InputError, match="every covariate"):
        fit.validate(new[:1])
    with pytest.raises(InputError, match="one column named 'school'"):
        fit.validate(new.drop(columns="school"))


@pytest.mark.parametrize(
    ("text", "parts", "words"),
    [
        ("F =~ x1 + x2 + x3; G =~ x4; G ~ F", ["scores", "3.6"], "'x4 ~~ x4' is fixed at 0"),
        ("F =~ x4 + x5 + x1; x5 ~~ 0.3*x1", ["3.6"], "no real variables could have"),
        ("x4 ~ x1 + age; x5 ~ x4", ["3.6"], "has no factor"),
    ],
)
def test_a_model_in_which_z_has_no_density_gets_the_parts_that_have_a_meaning(text, parts, words):
    verdict = _passed(_fit(GAPS.dropna(subset="x1"), text, method="ml"))
    assert list(verdict.parts) == ["parameters", "density", *parts]
    assert words in verdict.notes[0]


@pytest.mark.parametrize("method", ["ml", pytest.param("nuts", marks=pytest.mark.slow)])
def test_a_matrix_gets_the_parts_that_need_no_rows(method):
    matrix = PUPILS[["x1", "x2", "x3", "x4", "age"]].cov()
    verdict = _passed(_fit(matrix, "F =~ x1 + x2 + x3; x4 ~ F + age", n_rows=301, method=method))
    assert list(verdict.parts) == ["parameters", "density"]


@pytest.mark.parametrize("equal", [(), "loadings"])
def test_a_first_loading_that_changes_sign_leaves_the_derived_values_with_the_anchors(equal):
    text = "F =~ weak + x1 + x2 + x3; G =~ x4 + x5 + x6; F ~~ c(r,s)*G; F ~ c(a,b)*age; t := a*s"
    fit = _fit(WEAK, text, group="school", equal=equal, method="ml")
    subject = Subject(solution_of(fit))
    assert subject.written.anchors
    reversed_ = subject.solution.draws.copy(deep=True)
    (scale,) = (s for s in scales(subject.written) if subject.written.anchors[0][0] in s.loadings)
    reversed_["parameters"] *= (-1.0) ** scale.powers[subject.written.firsts]
    for draws in (
        subject.solution.draws,
        with_reported(reversed_, subject.solution.table, subject.written),
    ):
        solution = replace(subject.solution, result=replace(subject.solution.result, draws=draws))
        checks = check_density(Subject(solution)).checks
        assert checks.loc[["derived values", "parameter table"], "passed"].all()


def test_a_search_that_stops_early_is_caught(monkeypatch):
    for steps in ("_FIRST_STEPS", "_LAST_STEPS"):
        monkeypatch.setattr(f"loadstone.analytic.structural.search.{steps}", 2)
    verdict = check_without_sampling(solution_of(_fit(PUPILS, **PATHS, method="ml")))
    assert verdict.findings[0].startswith("parameters: The likelihood still rises along '")
    assert verdict.parts["density"].passed


def test_right_draws_pass_every_part(sampled):
    verdict = _passed(sampled)
    assert list(verdict.parts) == EVERY_PART
    assert list(verdict.checks.loc["parameters"].index) == [
        "location",
        "spread",
        "skew",
        "dependence",
    ]


def _shifted(values):
    return values + 0.3 * values.std()


def _widened(values):
    return values.mean() + 1.3 * (values - values.mean())


@pytest.mark.parametrize(
    ("name", "spoil", "words"),
    [
        ("x2 ~~ x5 (Pasteur)", _shifted, "sd too high"),
        ("textual ~ visual (Grant-White)", _widened, "spread too widely"),
        ("textual =~ x5", _shifted, "sd too high"),
        ("visual ~ 1 (Grant-White)", _shifted, "sd too high"),
    ],
)
def test_wrong_draws_of_one_parameter_fail_by_its_name(sampled, name, spoil, words):
    spoiled = _with_draws(sampled, name, spoil)
    verdict = check_without_sampling(solution_of(spoiled))
    findings = verdict.parts["parameters"].findings
    assert any(f"'{name}'" in each and words in each for each in findings), verdict
    assert verdict.parts["density"].status == "fail"  # What was derived no longer follows.


def test_draws_with_a_negative_variance_fail(sampled):
    verdict = _with_draws(sampled, "x2 ~~ x2", np.negative).validate()
    assert "outside the bounds of its prior" in verdict.findings[0]


def test_a_derived_value_that_does_not_follow_fails_by_its_name(sampled):
    fit = loadstone.Fit(solution_of(sampled), sampled.idata.copy(deep=True))
    fit.idata["posterior"]["defined"][2, 7] *= 1.001
    (finding,) = check_without_sampling(solution_of(fit)).findings
    assert finding.startswith("density: defined[indirect] differs by 0.00"), finding


def test_the_checks_of_factor_models_refuse_structural_draws_and_name_the_right_one(sampled):
    for check in (
        lambda: loadstone.validate(sampled.idata),
        lambda: loadstone.validate_parameters(sampled.idata, PUPILS),
        lambda: loadstone.validate_parameters({}, PUPILS, structure=PATHS["structure"]),
    ):
        with pytest.raises(InputError, match=r"validate_posterior\(draws, model\)"):
            check()


@pytest.mark.slow
def test_draws_of_a_structural_block_pass_the_check_of_any_model_and_spoiled_ones_fail():
    text = "F =~ x4 + x5 + x6; F ~ x1"
    model = loadstone.models.factor_analysis(PUPILS[::3], structure=text, marginalize=True)
    draws = loadstone.sample(model, seed=1)["posterior"].to_dataset()
    loadstone.validate_posterior(draws, model, alpha=ALPHA).assert_passed()
    spoiled = draws.drop_vars("parameters").assign(raw_slopes=1.3 * draws["raw_slopes"])
    assert loadstone.validate_posterior(spoiled, model).status == "fail"


@pytest.mark.slow
def test_own_priors_are_judged_until_a_file_has_lost_them(tmp_path):
    priors = {"slopes": pm.Normal.dist(0.5, 0.1), "noise_variance": pm.Gamma.dist(20, 20)}
    fit = _fit(PUPILS[::5], "F =~ x1 + x2 + x3; x4 ~ F + age", priors=priors)
    assert "came from PyMC" in str(_passed(fit))
    fit.save(tmp_path / "fit.nc")
    verdict = check_without_sampling(solution_of(loadstone.load(tmp_path / "fit.nc")))
    verdict.assert_passed()
    assert set(verdict.unchecked) == set(priors)


@pytest.mark.slow
def test_a_fit_that_sampled_z_beside_a_weak_first_column_has_those_draws_checked():
    text = "F =~ weak + x4 + x5 + x6; F ~ age"
    fit = _fit(WEAK.dropna()[::5], text, marginalize=False, draws=300)
    assert list(_passed(fit).parts) == [*EVERY_PART, "3.7, joint"]
    fit.idata["posterior"]["z"] *= 1.05
    assert check_without_sampling(solution_of(fit)).parts["3.7, joint"].status == "fail"


@pytest.mark.slow
def test_draws_pass_whose_factor_is_so_weak_that_the_fit_must_choose_its_sign():
    fit = _fit(PUPILS[:30], "F =~ NA*x2 + x4 + x7 + x9; F ~~ 1*F; F ~ age")
    loadings = fit.idata["posterior"]["standardized_loadings"].drop_sel(feature="age")
    assert ((loadings < 0).mean(("chain", "draw")) > 0.02).all()
    _passed(fit)


def _with_draws(fit, name, spoil):
    changed = loadstone.Fit(solution_of(fit), fit.idata.copy(deep=True))
    draws = changed.idata["posterior"]["parameters"]
    draws.loc[{"parameter": name}] = spoil(draws.sel(parameter=name))
    return changed
