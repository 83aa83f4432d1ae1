"""Each fast form of a model has the density of the model that was declared."""

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose

from benchmarks import joint
from loadstone import analytic, models
from loadstone.core.specification import Specification
from loadstone.inference.posterior.learned import Guide
from loadstone.inference.posterior.sampler import Sampler
from loadstone.inference.posterior.standardized import standard_block
from loadstone.models.blocks import find_blocks
from loadstone.models.evaluation import unconstrained
from loadstone.models.gaussian.stand_ins import StandIns
from loadstone.models.rewriting.rewritten import Rewritten
from tests.helpers import with_gaps
from tests.models import structural_cases
from tests.models.helpers import interpret

N = 14
RNG = np.random.default_rng(0)
TRUTH = analytic.Parameters(np.kron(np.eye(2), [[1.5], [1.2], [1]]) + 0.1, 0.3, np.arange(6))
X = analytic.simulate(TRUTH, N, seed=RNG).x
GAPS = with_gaps(X, 0.1)
W, Y = RNG.standard_normal((N, 1)), RNG.standard_normal(N)
RATINGS = np.where(np.isnan(GAPS), np.nan, np.digitize(X - X.mean(axis=0), [-0.7, 0.6]))
RATINGS[:, 2] = RATINGS[:, 2].clip(max=1)
MIXED = np.where(np.isin(range(6), [1, 4]), GAPS, RATINGS)
LISTED = {"a": [0, 1, 2], "b": [3, 4, 5]}


def with_covariate(x, **options):
    with pm.Model() as model:
        models.factor_analysis(x, z_mean=W @ pm.Normal("effects", shape=(1, 2)), **options)
    return model


def two_blocks():
    with pm.Model() as model:
        models.factor_analysis(GAPS[:, :3], 1, name="a")
        z_mean = model["a::z"] * pm.Normal("effect")
        models.ppca(pm.Data("rows", X[:, 3:]), 1, name="b", z_mean=z_mean)
    return model.copy()  # The copy lists its variables in another order.


def with_outcome():
    """Return a structural block with explicit z, a hierarchical prior, and an outcome."""
    frame = structural_cases.GAPS.iloc[:N]
    with pm.Model() as model:
        priors = {"slopes": pm.Normal.dist(0, pm.HalfNormal("spread"))}
        text = "F =~ a + b + c; F ~ age; a ~~ d"
        models.factor_analysis(frame, structure=text, priors=priors, name="paths")
        pm.Normal("y", model["paths::z"][:, 0] * pm.Normal("effect"), observed=Y)
    return model


DECLARED = {
    "marginal": lambda: models.factor_analysis(GAPS, 2, marginalize=True),
    "marginal PPCA": lambda: models.ppca(X, 2, marginalize=True),
    "marginal, structure": lambda: with_covariate(GAPS, structure=LISTED, marginalize=True),
    "marginal, outcome": lambda: joint.gaussian_outcome(X, W, Y, 2),
    "explicit, outcome": lambda: joint.yes_or_no_outcome(GAPS, Y > 0, 2),
    "explicit, structure": lambda: with_covariate(X, structure=LISTED),
    "two blocks": two_blocks,
    "ordinal": lambda: models.factor_analysis(RATINGS, 2, ordinal=True),
    "mixed": lambda: with_covariate(MIXED, n_factors=2, ordinal=[0, 2, 3, 5]),
    "mixed, structure": lambda: models.factor_analysis(MIXED, structure=LISTED, ordinal=[0, 2, 5]),
    "paths, groups": lambda: structural_cases.block_of("groups").model,
    "paths, weak first column": lambda: structural_cases.block_of("weak first column").model,
    "paths, explicit, outcome": with_outcome,
}
MARKS = {"paths, groups": pytest.mark.slow}


def gaps_between(declared, n_pinned):
    """Return, at three points, the rewritten density less the declared one and its Jacobian."""
    sampler = Sampler(declared, {})
    pins = [n_pinned * each.findings.symmetry.is_rotation for each in sampler.learned]
    pairs = zip(sampler.learned, pins, strict=True)
    coordinates = [found for each, n in pairs for found in each.coordinates(n)]
    coordinates += sampler.of_paths
    names = [variable.name for variable in declared.free_RVs]
    rewritten = Rewritten(
        declared, sampler.blocks, coordinates, sampler.point, dict.fromkeys(names)
    )
    fast = rewritten.model
    fast_density = interpret(fast, fast.logp())
    variables = interpret(fast, fast.replace_rvs_by_values([fast[name] for name in names]))
    declared_density = interpret(declared, declared.logp())
    rng = np.random.default_rng(1)
    start = list(rewritten.start(sampler.point, rng).values())
    ends = np.cumsum([each.size for each in start])[:-1]

    def arrays(position):
        return [a.reshape(b.shape) for a, b in zip(np.split(position, ends), start, strict=True)]

    def gap(position):
        moves = 1e-6 * np.eye(len(position))
        nearby = [position, *(position + moves), *(position - moves)]
        values = [dict(zip(names, variables(*arrays(each)), strict=True)) for each in nearby]
        point, *others = unconstrained(declared, values)
        ahead, behind = np.split(np.array([np.concatenate([*p.values()], None) for p in others]), 2)
        columns = [*((ahead - behind) / 2e-6)]
        # The gauge leaves out the rotation, whose volume belongs to its Jacobian.
        if any(pins[:1]) and sampler.blocks[0].specification.n_factors == 2:
            turning = sampler.learned[0].findings.turnings
            plane = np.array([[0, 1], [-1, 0]])
            parts = [v @ plane if name in turning else 0 * v for name, v in point.items()]
            columns.append(np.concatenate(parts, axis=None))
        log_jacobian = np.linalg.slogdet(columns)[1]
        return fast_density(*arrays(position)) - declared_density(**point) - log_jacobian

    center = np.concatenate(start, axis=None)
    with np.errstate(all="ignore"):
        return [gap(center + rng.normal(0, 0.15, center.shape)) for _ in range(3)]


@pytest.mark.parametrize(
    ("kind", "n_pinned"),
    [
        *(
            pytest.param(kind, 1 if kind == "two blocks" else 2, marks=MARKS.get(kind, ()))
            for kind in DECLARED
        ),
        *((kind, n) for kind in ("marginal", "mixed") for n in (0, 1)),
    ],
)
def test_the_rewritten_model_has_the_declared_density_times_its_jacobian(kind, n_pinned):
    gaps = gaps_between(DECLARED[kind](), n_pinned)
    assert np.isfinite(gaps).all()
    assert np.ptp(gaps) < 1e-5


def test_the_block_of_moments_that_fit_samples_has_the_density_of_the_block_of_rows():
    x = (GAPS - np.nanmean(GAPS, axis=0)) / np.nanstd(GAPS, axis=0)
    of_rows = models.factor_analysis(x, 2, marginalize=True)
    block = standard_block(Specification("fa", 2), range(6), {}, StandIns.of(x))
    point = {k: v + RNG.normal(0, 0.3, v.shape) for k, v in of_rows.initial_point().items()}
    densities = [interpret(each, each.logp())(**point) for each in (block.model, of_rows)]
    assert_allclose(*densities)

    guide = Guide.of(*find_blocks(of_rows))
    fast = [Sampler(each, {}, guide).rewritten(True).model for each in (block.model, of_rows)]
    point = {k: v + RNG.normal(0, 0.3, v.shape) for k, v in fast[0].initial_point().items()}
    assert_allclose(*(interpret(each, each.logp())(**point) for each in fast))


@pytest.mark.parametrize(
    "transform",
    [
        lambda model: model.copy(),
        lambda model: pm.do(model, {"other": 1.0}),
        lambda model: pm.observe(model, {"other": 1.0}),
        pm.model.transform.optimization.freeze_dims_and_data,
    ],
)
@pytest.mark.parametrize("kind", ["marginal", "explicit, outcome", "two blocks", "ordinal"])
def test_a_block_stays_known_in_a_model_that_pymc_has_transformed(transform, kind):
    with DECLARED[kind]() as declared:
        pm.Normal("other")
    model = transform(declared)
    blocks = find_blocks(model)
    assert {each.name for each in blocks} == ({"a", "b"} if kind == "two blocks" else {None})
    assert all(each.parameters.loadings in model.free_RVs for each in blocks)


def test_a_hand_written_model_with_a_blocks_names_is_no_block():
    with pm.Model(coords={"obs": range(N), "feature": range(6)}) as model:
        loadings = pm.Normal("loadings", shape=(6, 2))
        mean = pm.Normal("intercept", shape=6) + pm.StudentT("z", 3, shape=(N, 2)) @ loadings.T
        sd = pm.HalfNormal("noise_variance", shape=6)
        pm.Laplace("x", mean, sd, observed=X, dims=("obs", "feature"))
    assert find_blocks(model) == []
