"""The block of a structural model has the density that the manual states."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from loadstone import InputError, models
from loadstone.core.structural import scaling
from loadstone.models.blocks import every_block, find_blocks
from loadstone.models.evaluation import constrained, draw_forward
from loadstone.models.kernels import without_kernels
from loadstone.models.structural import kernel
from loadstone.models.structural.matrices import Matrices
from loadstone.models.tensors import gradients, interpret
from tests.models.structural_cases import CASES, FRAME, GAPS, TWO, block_of, joint, matrices

WITH_FACTORS = [case for case in CASES if case != "no factor"]


def some_point(model, seed=0):
    rng = np.random.default_rng(seed)
    return {k: v + rng.normal(0.1, 0.1, v.shape) for k, v in model.initial_point().items()}


def at(model, point, tensors):
    return interpret(model.value_vars, model.replace_rvs_by_values(tensors))(**point)


def by_oracle(block, unknowns, z):
    """Return each row's density of the cells and the z that it has, given its covariates."""
    table = block.table
    given = np.isin(table.variables, table.covariates)
    found = []
    for v, group in zip(np.hstack([z, block.data.values]), block.data.codes, strict=True):
        mean, covariance = joint(table, unknowns, group)

        def density(has, v=v, mean=mean, covariance=covariance):
            part = covariance[np.ix_(has, has)]
            white = np.linalg.solve(np.linalg.cholesky(part), (v - mean)[has])
            return stats.norm.logpdf(white).sum() - np.linalg.slogdet(part)[1] / 2

        found.append(density(~np.isnan(v)) - density(given))
    return np.array(found)


@pytest.mark.parametrize("case", CASES)
def test_each_row_has_the_density_of_the_joint_gaussian_and_the_moments_have_their_sum(case):
    block = block_of(case)
    model = block.model
    point = some_point(model)
    summed = without_kernels(model.replace_rvs_by_values([block.likelihood().invariant]))
    graphs = [*model.logp([block["x"]], sum=False), *summed]
    unknowns, by_row, total = at(model, point, [block["parameters"], *graphs])
    expected = by_oracle(block, unknowns, np.full((len(by_row), len(block.table.factors)), np.nan))
    assert_allclose(by_row, expected, rtol=1e-7)
    assert_allclose(total, expected.sum(), rtol=1e-7)


@pytest.mark.parametrize("case", WITH_FACTORS)
def test_with_z_explicit_each_row_has_the_joint_density_of_z_and_its_cells(case):
    block = block_of(case, marginalize=False)
    model = block.model
    point = some_point(model)
    terms = model.logp([block["z"], block["x"]], sum=False)
    unknowns, of_z, of_x = at(model, point, [block["parameters"], *terms])
    assert_allclose(of_z + of_x, by_oracle(block, unknowns, point["z"]), rtol=1e-7)


@pytest.mark.parametrize("case", ["groups", "loop"])
def test_the_kernel_has_the_value_and_gradient_of_its_statement(case):
    block = block_of(case)
    (values,) = at(block.model, some_point(block.model), [block["parameters"]])
    unknowns = pt.vector()
    total = kernel.log_likelihood(Matrices.of(block.table, unknowns), block.moments)
    graphs = [total, *gradients(total, [unknowns])]
    found = interpret([unknowns], [*graphs, *without_kernels(graphs)])(values)
    assert_allclose(np.hstack(found[:2]), np.hstack(found[2:]), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("case", ["sparse covariances", "groups", "weak first column", "no factor"])
def test_the_prior_is_the_formula_in_the_manual(case):
    block = block_of(case)
    model = block.model
    table = scaling.anchored(block.table)
    center, unit = scaling.units_of_unknowns(table)
    cells = [table.cells[i] for i in table.firsts]
    is_variance = np.array([cell.is_variance for cell in cells])
    ops = np.array([cell.op for cell in cells])
    width = 10 * (1 + max(abs(c) / d for c, d in zip(table.centers, table.units, strict=True)))
    free = np.array([name not in table.covariates for name in table.variables])

    def by_formula(unknowns):
        raw = (unknowns - center) / unit
        total = -np.sum(raw[np.isin(ops, ["=~", "~"])] ** 2) / 8 - raw[is_variance].sum()
        total -= np.sum(raw[ops == "~1"] ** 2) / (2 * width**2)
        for group in range(len(table.groups)):
            s = matrices(table, unknowns, group)[2][np.ix_(free, free)]
            total += np.linalg.slogdet(s)[1] - np.log(np.diag(s)).sum()
        return total

    def as_in_formula(unknowns):
        """Return the raw unknowns, with correlations in place of covariances."""
        found = (unknowns - center) / unit
        for i in np.flatnonzero((ops == "~~") & ~is_variance):
            variances = np.diag(matrices(table, unknowns, cells[i].group)[2])
            pair = [table.variables.index(name) for name in (cells[i].lhs, cells[i].rhs)]
            found[i] = unknowns[i] / np.sqrt(variances[pair].prod())
        return found

    plain = every_block(models.generative.declare_paths(type(block.layout)(table), block.data))[0]
    graphs = [model.logp([*model.free_RVs, *model.potentials])]
    density = interpret(model.value_vars, graphs[0])
    (anchored,) = plain.model.replace_rvs_by_values([plain["parameters"]])
    anchored = interpret(plain.model.value_vars, anchored)
    gaps = []
    for seed in range(3):
        point = some_point(model, seed)
        slopes = [
            as_in_formula(anchored(**point | {name: value + move}))
            - as_in_formula(anchored(**point | {name: value - move}))
            for name, value in point.items()
            for move in 1e-6 * np.eye(len(value))
        ]
        expected = by_formula(anchored(**point)) + np.linalg.slogdet(slopes)[1]
        gaps.append(density(**point) - expected)
    assert np.ptp(gaps) < 1e-5


@pytest.mark.parametrize(
    "covariances", ["a ~~ b + d; c ~~ b + d; e ~~ f", "a + b + c ~~ e; a ~~ d"]
)
def test_any_coordinates_of_a_sparse_set_give_a_correlation_matrix_with_their_jacobian(covariances):
    variances = "".join(f"{name} ~~ {name};" for name in "abcdef")
    (block,) = every_block(models.factor_analysis(FRAME, structure=variances + covariances))
    transform = block.model.rvs_to_transforms[block["correlations"]]
    t = pt.dvector()
    r = transform.backward(t)
    function = interpret([t], [r, transform.forward(r), transform.log_jac_det(t)])
    sets = block.layout.correlations.sparse
    sizes = [len(each.cells) for each in sets]
    for point in np.random.default_rng(0).normal(0, 3, (10, sum(sizes))):
        correlations, returned, log_jacobian = function(point)
        for each, own in zip(sets, np.split(correlations, np.cumsum(sizes)[:-1]), strict=True):
            assert np.linalg.eigvalsh(each.matrix(own))[0] > 0
        assert_allclose(returned, point, rtol=1e-6)
        moves = 1e-5 * np.eye(len(point))
        slopes = [(function(point + h)[0] - function(point - h)[0]) / 2e-5 for h in moves]
        assert np.linalg.slogdet(slopes)[1] == pytest.approx(log_jacobian, abs=1e-4)


def test_drawn_correlations_of_a_sparse_set_have_the_density_det_r():
    block = block_of("sparse covariances")
    (drawn,) = draw_forward([block["correlations"]], 1000, np.random.default_rng(0))
    # Here det R = 1 − r² − s², so r² + s² is Beta(1, 2).
    assert stats.kstest(np.sum(drawn**2, axis=1), stats.beta(1, 2).cdf).pvalue > 0.001
    assert stats.kstest(np.arctan2(*drawn.T), stats.uniform(-np.pi, 2 * np.pi).cdf).pvalue > 0.001


@pytest.mark.parametrize("marginalize", [True, False])
def test_simulated_rows_follow_each_groups_distribution_given_the_covariates(marginalize):
    block = block_of("groups", marginalize)
    (unknowns,) = at(block.model, some_point(block.model), [block["parameters"]])
    model = pm.do(block.model, {"parameters": unknowns})
    (drawn,) = draw_forward([model["x"]], 50, np.random.default_rng(0))
    white = []
    for x, row, group in zip(
        drawn.swapaxes(0, 1), block.data.values, block.data.codes, strict=True
    ):
        mean, covariance = joint(block.table, unknowns, group)
        order = [8, *range(2, 8)]  # The covariate comes first, so that the rest is conditional.
        deviations = np.column_stack([np.full(len(x), row[-1]), x]) - mean[order]
        root = np.linalg.cholesky(covariance[np.ix_(order, order)])
        white.append(np.linalg.solve(root, deviations.T)[1:])
    white = np.hstack(white)
    assert_allclose(white @ white.T / 2000, np.eye(6), atol=4 * np.sqrt(2 / 2000))


def test_an_anchor_changes_the_unknowns_but_not_the_model():
    block = block_of("weak first column")
    assert block.table.anchors
    assert "F =~ weak" in block.model.coords["raw_loadings_name"]
    assert "F =~ weak" not in block.model.coords["parameter"]
    point = some_point(block.model)
    table = scaling.anchored(block.table)
    plain = models.generative.declare_paths(type(block.layout)(table), block.data)
    (written,) = at(block.model, point, [block["parameters"]])
    (anchored,) = at(plain, point, [plain["parameters"]])
    _, one = joint(block.table, written, 0)
    _, other = joint(table, anchored, 0)
    assert_allclose(one[1:, 1:], other[1:, 1:])


def test_a_users_prior_is_of_the_parameter_itself_on_the_texts_scale():
    block = block_of("weak first column", priors={"loadings": pm.Normal.dist(3, 1)})
    point = some_point(block.model)
    (values,) = at(block.model, point, [block["parameters"]])
    assert not block.table.anchors
    assert_allclose(values[:3], constrained(block.model, point)["raw_loadings"])


def test_a_defined_parameter_is_its_arithmetic():
    block = block_of("covariate")
    values, defined = at(
        block.model, some_point(block.model), [block["parameters"], block["defined"]]
    )
    named = dict(zip(block.model.coords["parameter"], values, strict=True))
    assert_allclose(defined, [named["F ~ age"] * named["G ~ F"]])


def test_text_that_says_no_more_than_a_dict_gives_the_dicts_block_of_the_columns_it_names():
    (block,) = find_blocks(models.factor_analysis(FRAME, structure=TWO))
    assert block.specification.structure.factors == ("F", "G")
    assert block.model.coords["feature"] == tuple("abcdef")


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (FRAME, {"structure": "F =~ a; b ~ F"}, "'a ~~ a' is 0.*marginalize=True"),
        (FRAME, {"structure": TWO + "G ~~ 0*G"}, "'G' cannot covary"),
        (GAPS, {"structure": "b ~ a"}, "conditional on 'a', which has missing cells"),
        (FRAME.assign(a=0.1), {"structure": "b ~ a"}, "Constant columns"),
        (FRAME.to_numpy(), {"structure": "b ~ a"}, "must be a DataFrame"),
        (FRAME, {"structure": TWO + "G ~ F", "z_mean": 1}, "takes no z_mean"),
        (FRAME, {"structure": TWO + "G ~ F", "n_factors": 3}, "the structure has 2"),
        (FRAME, {"structure": "b ~ a", "priors": {"loadings": 1}}, "can replace 'slopes'"),
        (
            FRAME,
            {"structure": TWO + "G ~ F", "priors": {"factor_variance": pm.Normal.dist()}},
            "positive values only",
        ),
    ],
)
def test_what_cannot_be_declared_is_refused_by_name(x, options, message):
    with pytest.raises(InputError, match=message):
        models.factor_analysis(x, **options)
