"""z given x in the PyMC model in which z is explicit, with no use of equation 3.7.

That model's log-density is a quadratic in each row's z. So its gradient at q + 1 points gives the
whole of it, and completing the square gives the moments of z. Nothing has to be compiled for that,
and NUTS then needs only one small program, the same for every structure.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt
import xarray as xr

from loadstone.checks.latent import sample_density
from loadstone.checks.posterior.function import Function
from loadstone.checks.structural.by_name import ByName
from loadstone.core.arrays import Array, row_blocks
from loadstone.models.structural.rows import Rows
from loadstone.models.tensors import Tensor, double_precision, gradients
from loadstone.sampling.chains import Effort, Report

_EFFORT = Effort(draws=500, tune=200)


class Quadratics(NamedTuple):
    """The log-density slope·d − dᵀ curvature d / 2 of d = z − center, for each draw and row."""

    center: Array
    slope: Array
    curvature: Array

    def at(self, draws: int | slice) -> "Quadratics":
        """Return those of some draws."""
        return Quadratics._make(each[draws] for each in self)

    def moments(self) -> tuple[Array, Array]:
        """Return each row's mean and variance of z, over all the draws."""
        covariance = np.linalg.inv(self.curvature)
        mean = self.center + np.matvec(covariance, self.slope)
        within = np.diagonal(covariance, axis1=2, axis2=3).mean(axis=0)
        return mean.mean(axis=0), within + mean.var(axis=0)


def quadratics_of(rows: Rows, unknowns: Array) -> Quadratics:
    """Return the model's log-density of z at some draws, with z in the units of a fit's scores."""
    table = rows.table
    n, q = len(rows.values), len(table.factors)
    probes = np.eye(q + 1, q, -1)[:, None]  # No step, and then a step along each factor.
    repeated = replace(
        rows, values=np.tile(rows.values, (q + 1, 1)), codes=np.tile(rows.codes, q + 1)
    )
    with double_precision():
        inputs = pt.tensor(shape=unknowns.shape[1:]), pt.tensor(shape=((q + 1) * n, q))
        total = repeated.joint(*inputs, pt.constant(repeated.x)).sum()
        gradient = Function(inputs, gradients(total, inputs[1:]), (q + 1) * n * q, len(unknowns))

    parts = []
    for some in row_blocks(len(unknowns), len(repeated.x) * len(table.variables) ** 2 // 32):
        prior = ByName(table, unknowns[some])
        unit = prior.units_of_scores[:, None, None]
        center = prior.mean[:, None, rows.codes, :q] / unit
        z = (center + probes) * unit
        slopes = gradient([unknowns[some], z.reshape(len(z), -1, q)]).reshape(z.shape) * unit
        parts.append((center[:, 0], slopes[:, 0], (slopes[:, :1] - slopes[:, 1:]).swapaxes(1, 2)))
    return Quadratics._make(map(np.concatenate, zip(*parts, strict=True)))


def sample_z(density: Quadratics, rng: np.random.Generator, report: Report | None) -> xr.DataTree:
    """Sample z by NUTS under one draw, from its mean before x is seen."""
    center, slope, curvature = density

    def log_density(z: Tensor) -> Tensor:
        d = z - center
        return pt.as_tensor(pt.sum(d * (slope - pt.sum(curvature * d[:, None], axis=2) / 2)))

    return sample_density(log_density, center, _EFFORT, rng, report)
