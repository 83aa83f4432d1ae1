"""`validate_posterior` on models without factors, whose exact posteriors are known."""

import tracemalloc
from functools import cache

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import signal, special, stats

from benchmarks import any_model
from benchmarks import known_posteriors as known
from loadstone import InputError, validate_posterior
from loadstone.checks.posterior import function
from loadstone.checks.posterior.declared import Declared

SHAPE = known.SHAPE


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@cache
def judge(name):
    return any_model.judge_of((any_model.EXACT | any_model.ONLY_EXACT)[name][0]())


def normals(size=3):
    with pm.Model(coords={"place": [f"p{i}" for i in range(size)]}) as model:
        pm.Normal("a", dims="place")
        pm.Normal("b")
    return model


def of_normals(rng, size=3, shape=SHAPE):
    return {"a": rng.standard_normal((*shape, size)), "b": rng.standard_normal(shape)}


@pytest.mark.parametrize("name", any_model.EXACT)
def test_exact_draws_pass(name, rng):
    verdict = judge(name)(any_model.EXACT[name][1](rng))
    verdict.assert_passed()
    assert "no mode was missed" in verdict.notes[-1]


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda a, b: a + 0.2, "lie 0.2[0-9]? sd too high"),
        (lambda a, b: 1.2 * a, "spread too widely"),
        (lambda a, b: stats.skewnorm(-9).ppf(special.ndtr(a)) / 0.61 + 1.3, "to the left"),
        (lambda a, b: 0.95 * a + 0.31 * b, "depend wrongly"),
    ],
)
def test_each_kind_of_error_is_named_with_its_unknown(spoil, words, rng):
    draws = of_normals(rng)
    draws["a"][..., 1] = spoil(draws["a"][..., 1], draws["b"])
    verdict = validate_posterior(draws, normals())
    assert verdict.status == "fail"
    assert ("tied to it" in " ".join(verdict.notes)) == (not verdict.parts["b"])
    with pytest.raises(AssertionError, match=f"draws of a.p1. .*{words}".replace(" ", r"\s+")):
        verdict.parts["a"].assert_passed()


def test_a_gross_error_is_no_impossible_variance_and_may_fail_other_variables(rng):
    with pm.Model() as model:
        pm.Normal("b", pm.Normal("a"), 0.5)
    a = rng.standard_normal(SHAPE)
    verdict = validate_posterior({"a": a, "b": 3 * rng.normal(a, 0.5)}, model)
    assert verdict.checks.loc[("a", "spread"), "error"] < -1
    assert "off the scale" in str(verdict.parts["a"])
    assert "no error of their variance alone" in " ".join(verdict.parts["a"].findings)
    assert "tied to it fail too" in verdict.notes[-1]


def test_chains_that_disagree_are_named_and_promised_no_cure(rng):
    draws = of_normals(rng)
    draws["b"][0] += 3
    (finding,) = validate_posterior(draws, normals()).findings
    assert " in b and " in finding
    assert "Take more draws" not in finding


@pytest.mark.parametrize(
    ("name", "sampler", "variable"),
    [
        ("Regression", lambda rng: known.of_regression(rng, jacobian=False), "variance"),
        ("Eight schools, non-centred", lambda rng: known.of_schools(rng, prior_sd=3.5), "mu"),
        ("Eight schools, centred", lambda rng: known.of_schools(rng, least_tau=1), "tau"),
        ("Positive rates", lambda rng: any_model.laplace(known.rates())(rng), "rate"),
    ],
)
def test_a_samplers_fault_fails_in_its_variable(name, sampler, variable, rng):
    assert judge(name)(sampler(rng)).parts[variable].status == "fail"


@pytest.mark.slow
def test_mean_field_advi_fails_for_the_dependence_that_it_leaves_out(rng):
    verdict = judge("Regression")(any_model.advi(known.regression())(rng))
    assert not verdict.checks.loc[("slopes", "dependence"), "passed"]


def test_autocorrelation_is_allowed_for_and_too_much_of_it_is_inconclusive(rng):
    def chains(rho):
        slowly = {
            name: signal.lfilter([np.sqrt(1 - rho**2)], [1, -rho], each, axis=1)[:, 500:]
            for name, each in of_normals(rng, shape=(4, 1500)).items()
        }
        return validate_posterior(slowly, normals())

    independent, correlated, stuck = map(chains, (0, 0.7, 0.99))
    correlated.assert_passed()
    seen = [each.checks.loc[("a", "location"), "detectable"] for each in (independent, correlated)]
    assert seen[1] > 1.5 * seen[0]
    assert stuck.status == "inconclusive"
    assert "mix too poorly" in stuck.findings[0]


def test_few_draws_heavy_tails_and_divergences_are_inconclusive(rng):
    diverged = xr.DataTree.from_dict(
        {
            "posterior": {"a": (("chain", "draw", "place"), of_normals(rng)["a"])}
            | {"b": (("chain", "draw"), of_normals(rng)["b"])},
            "sample_stats": {"diverging": (("chain", "draw"), np.eye(*SHAPE, dtype=bool))},
        },
        nested=True,
    )
    verdicts = {
        "too few": validate_posterior(of_normals(rng, shape=(2, 100)), normals()),
        "tails too heavy": judge("Eight schools, centred")(known.of_schools(rng)),
        "4 divergences": validate_posterior(diverged, normals()),
    }
    for words, verdict in verdicts.items():
        assert verdict.status == "inconclusive"
        assert words in verdict.findings[0]


@pytest.mark.parametrize(
    ("name", "variable", "spoil", "words"),
    [
        ("Positive rates", "rate", lambda rate: rate - 1, "outside its bounds"),
        ("A simplex", "share", lambda share: 1.01 * share, "breaks its constraint"),
        ("Eight schools, non-centred", "theta", lambda theta: theta + 0.01, "deterministic theta"),
    ],
)
def test_a_draw_that_cannot_be_the_models_fails(name, variable, spoil, words, rng):
    draws = any_model.EXACT[name][1](rng)
    verdict = judge(name)(draws | {variable: spoil(draws[variable])})
    assert verdict.status == "fail"
    assert words in verdict.findings[0]


def test_draws_are_matched_by_their_dimensions_and_labels(rng):
    with pm.Model(coords={"place": ["x", "y", "z"]}):
        pm.Normal("a", [0, 10, 20], dims="place")
        values = rng.normal([20, 10, 0], 1, (*SHAPE, 3)).T
        draws = xr.Dataset({"a": (("place", "draw", "chain"), values)}, {"place": ["z", "y", "x"]})
        validate_posterior(draws).assert_passed()
        assert validate_posterior(draws.drop_vars("place")).status == "fail"


def test_a_hard_edge_is_refused_but_a_kink_or_a_transformed_bound_is_not(rng):
    halves = {"a": np.abs(rng.standard_normal(SHAPE))}
    with pm.Model():
        pm.Potential("edge", pt.where(pm.Normal("a") > 0, 0, -np.inf))
        with pytest.raises(InputError, match="hard edge or a jump along 'a'"):
            validate_posterior(halves)
    with pm.Model():
        pm.HalfNormal("a")
        validate_posterior(halves).assert_passed()
    with pm.Model():
        pm.Laplace("a", 0, 1)
        validate_posterior({"a": rng.laplace(size=SHAPE)}).assert_passed()
        assert validate_posterior({"a": rng.laplace(0.3, size=SHAPE)}).status == "fail"


def test_a_gradient_lost_to_rounding_is_passed_over_only_in_a_few_draws(rng):
    with pm.Model():
        pm.Bernoulli("y", pm.math.invprobit(pm.Normal("a", 6, 0.5) * [1, -1]), observed=[1, 0])
        draws = rng.normal(6, 0.5, SHAPE)
        draws[0, :1] = 8.5
        verdict = validate_posterior({"a": draws})
        verdict.assert_passed()
        assert "not finite in 1 draw" in " ".join(verdict.notes)
        draws[0, :20] = 8.5
        assert "not finite in too many" in validate_posterior({"a": draws}).findings[0]


def test_bad_input_is_named(rng):
    with pm.Model() as discrete:
        pm.Poisson("b", pm.LogNormal("a"))
    draws = of_normals(rng)
    for arguments, message in [
        ((draws, discrete), "discrete unknown 'b'"),
        (({"a": draws["a"]}, normals()), "hold no 'b'"),
        ((draws, normals(4)), r"shape \(chain, draw, 4\)"),
        ((draws["a"], normals()), "not ndarray"),
        ((draws, None), "must be the PyMC model"),
    ]:
        with pytest.raises(InputError, match=message):
            validate_posterior(*arguments)


@pytest.mark.slow
def test_batches_and_compiled_code_give_what_single_draws_give(rng, monkeypatch):
    with pm.Model() as model:
        a = pm.Normal("a", shape=2)
        pm.Bernoulli("y", logit_p=a * pm.HalfNormal("s"), observed=[0, 1])
        pm.Normal("w", 0, a[0] + 2, observed=1)  # Impossible at some positions.
    positions = rng.normal(0, 1.5, (64, 3))
    single = Declared(model, (), 0)
    expected = np.vstack([single.at(each[None]).gradient for each in positions])
    assert 0 < np.isnan(expected[:, 0]).sum() < 16
    positions, expected = (each[np.argsort(-positions[:, 0])] for each in (positions, expected))
    assert_allclose(Declared(model, (), 64).at(positions).gradient, expected)
    monkeypatch.setattr(function, "_WORTH_COMPILING", 0)
    assert_allclose(Declared(model, (), 64).at(positions).gradient, expected)


@pytest.mark.slow
def test_a_model_of_very_many_variables_can_be_evaluated(rng):
    with pm.Model():
        total = sum(pm.Normal(f"v{i}") for i in range(33))
        pm.Normal("y", total, 1e4, observed=0)
        draws = {f"v{i}": rng.standard_normal((2, 250)) for i in range(33)}
        assert validate_posterior(draws).status != "fail"
        assert validate_posterior(draws | {"v7": draws["v7"] + 1}).findings[0].startswith("v7")


def test_memory_grows_only_in_proportion_to_the_unknowns(rng):
    def peak(size):
        model = normals(size)
        draws = of_normals(rng, size, (2, 200))
        tracemalloc.start()
        validate_posterior(draws, model)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(4000) < 5 * peak(1000)


@pytest.mark.slow
@pytest.mark.study
def test_a_short_study_finds_few_false_alarms():
    study = [row for row in any_model.false_alarms(runs=10) if row["Model"] == "All"]
    failures = sum(int(row["Failed (95% interval)"].split()[0]) for row in study)
    assert failures <= stats.binom(sum(row["Runs"] for row in study), 0.01).isf(0.002)
