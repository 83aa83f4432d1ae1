"""Factor models that hold no block, but only variables with the dimension "factor"."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose

import loadstone
from loadstone import ConvergenceWarning, InputError, models
from loadstone.core.symmetry import Symmetry, Turning
from loadstone.inference.posterior.sampler import Sampler
from loadstone.models.blocks import find_blocks
from loadstone.models.evaluation import unconstrained
from loadstone.models.rewriting.symmetry import Probe, ProbedModel
from loadstone.models.tensors import interpret

N = 60
TRUTH = np.kron(np.diag([1, 0.8]), np.ones((3, 1)))
RNG = np.random.default_rng(0)
X = RNG.standard_normal((N, 2)) @ TRUTH.T + RNG.normal(0, 0.5, (N, 6))
COORDS = {"obs": range(N), "item": range(6), "factor": ["F1", "F2"]}
BY_ITEM = "item", "factor"
BELOW = np.tril_indices(6, -1, 2)

ROTATION = Symmetry.rotation(2)
SIGNS_AND_ORDER = Symmetry.signs_and_order(2)
SIGNS = Symmetry(2, reversible=(0, 1))


def normal_loadings():
    return pm.Normal("W", dims=BY_ITEM)


def normal_scores():
    return pm.Normal("eta", dims=("obs", "factor"))


def triangular(diagonal):
    cells = pt.zeros((6, 2))[BELOW].set(pm.Normal("below", shape=9))
    return pm.Deterministic("W", cells[[0, 1], [0, 1]].set(diagonal), dims=BY_ITEM)


def with_scales():
    scales = pt.exp(pm.Normal("log_scale", dims="factor"))
    return pm.Deterministic("W", pm.Normal("raw", dims=BY_ITEM) * scales, dims=BY_ITEM)


def autoregressive():
    rho = pm.Uniform("rho", -1, 1, dims="factor")
    first = pm.Normal.dist()
    return pm.AR("eta", rho[:, None], init_dist=first, ar_order=1, dims=("factor", "obs")).T


def correlated():
    root, _, _ = pm.LKJCholeskyCov("root", n=2, eta=2, sd_dist=pm.LogNormal.dist(0, 0.1))
    return pm.MvNormal("eta", 0, chol=root, dims=("obs", "factor"))


def masked():
    return pm.Deterministic("W", pm.Normal("raw", dims=BY_ITEM) * (TRUTH != 0), dims=BY_ITEM)


def written(loadings=normal_loadings, scores=normal_scores, x=X):
    with pm.Model(coords=COORDS) as model:
        common = scores() @ loadings().T
        pm.Normal("y", common, pm.Gamma("sd", 4, 8, dims="item"), observed=x, dims=("obs", "item"))
    return model


MODELS = {
    "plain": (written, ROTATION),
    "factors first": (
        lambda: written(lambda: pm.Normal("W", dims=("factor", "item")).T),
        ROTATION,
    ),
    "unnamed axes": (lambda: written(scores=lambda: pm.Normal("eta", shape=(2, N)).T), ROTATION),
    "scales": (lambda: written(with_scales), SIGNS_AND_ORDER),
    "scales, autoregressive": (lambda: written(with_scales, autoregressive), SIGNS_AND_ORDER),
    "sparse, far from its start": (
        lambda: written(lambda: pm.Laplace("W", 0, 1, dims=BY_ITEM), x=X + 1e6),
        SIGNS_AND_ORDER,
    ),
    "positive": (
        lambda: written(lambda: pm.HalfNormal("W", dims=BY_ITEM)),
        Symmetry(2, exchangeable=((0, 1),)),
    ),
    "masked, correlated": (lambda: written(masked, correlated), SIGNS),
    "triangular": (lambda: written(lambda: triangular(pm.Normal("top", dims="factor"))), SIGNS),
    "triangular, positive": (
        lambda: written(lambda: triangular(pm.HalfNormal("top", dims="factor"))),
        Symmetry(2),
    ),
}


@pytest.mark.parametrize("kind", MODELS)
def test_the_symmetry_and_the_loadings_are_found_and_no_variable_is_left_behind(kind):
    declare, symmetry = MODELS[kind]
    (found,) = Sampler(declare(), {}).factors
    assert found.findings.symmetry == symmetry
    assert found.loadings == "W"
    assert found.unaligned(None) == []


@pytest.mark.parametrize(
    ("declare", "symmetry", "turning"),
    [
        (written, ROTATION, {"W", "eta"}),
        (lambda: models.factor_analysis(X, 2, marginalize=True), ROTATION, {"loadings"}),
        (
            lambda: models.factor_analysis(X, structure={"a": [0, 1, 2], "b": [3, 4, 5]}),
            Symmetry.signs((0, 3)),
            {"z", "loadings_free", "factor_correlation_coordinates"},
        ),
    ],
)
def test_the_declared_density_alone_shows_a_symmetry(declare, symmetry, turning):
    model = declare()
    density = interpret(model.value_vars, model.logp())
    (factors,) = find_blocks(model) or ["factor"]
    probe = Probe(factors, ProbedModel(model, lambda point: density(**point)))
    found, layout, _ = probe.search(model.initial_point())
    assert found == symmetry
    assert {*layout.ways, *layout.entries} == turning
    assert all(how is Turning.LIKE_LOADINGS for how, _ in layout.ways.values())


@pytest.mark.parametrize(
    ("kind", "rotation"),
    [("unnamed axes", "varimax"), ("scales", "signs_and_order"), ("triangular", "signs")],
)
def test_the_chains_agree_once_aligned_and_every_unknown_has_followed(kind, rotation):
    model = MODELS[kind][0]()
    with pytest.warns(ConvergenceWarning, match="Take more draws"):
        idata = loadstone.sample(model, draws=150, tune=200, seed=1)
    posterior = idata["posterior"]
    assert posterior.attrs == {"rotation": rotation, "aligned_by": "W"}
    by_chain = posterior["W"].mean("draw")
    assert (abs(by_chain - by_chain.mean("chain")) <= posterior["W"].std("draw")).all()
    assert (np.linalg.norm(by_chain, axis=1) > 1).all()

    # The declared model must give each aligned draw the density that it had when it was sampled.
    draws = [{v.name: posterior[v.name].data[c, -1] for v in model.free_RVs} for c in range(4)]
    outputs = [model.logp(), *model.replace_rvs_by_values([model["W"]])]
    function = interpret(model.value_vars, outputs)
    densities, loadings = zip(*(function(**p) for p in unconstrained(model, draws)), strict=True)
    assert_allclose(densities, idata["sample_stats"]["lp"][:, -1])
    assert_allclose(loadings, posterior["W"][:, -1], atol=1e-12)


@pytest.mark.slow
def test_factors_that_cannot_be_aligned_are_warned_of():
    def by_columns():
        columns = [pm.Normal(name, dims="item") for name in ("first", "second")]
        return pm.Deterministic("W", pt.stack(columns, axis=1), dims=BY_ITEM)

    with pytest.warns(ConvergenceWarning) as caught:
        idata = loadstone.sample(written(by_columns), seed=1)
    assert any("'W' still wander" in str(each.message) for each in caught)
    assert not idata["sample_stats"].attrs["converged"]


def test_a_model_without_factors_is_sampled_and_has_nothing_to_rotate():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("level"), 1, observed=X[:, 0])
    idata = loadstone.sample(model, seed=1)
    assert idata["sample_stats"].attrs["converged"]
    error = idata["posterior"]["level"].mean() - X[:, 0].sum() / (N + 1)
    assert abs(error) < 4 / np.sqrt((N + 1) * idata["sample_stats"].attrs["min_ess_bulk"])
    with pytest.raises(InputError, match="nothing to rotate"):
        loadstone.sample(model, rotation="varimax")


def test_an_oblique_rotation_of_written_factors_is_left_to_align():
    with pytest.raises(InputError, match='"loadings": "W"'):
        loadstone.sample(written(), rotation="oblimin")
