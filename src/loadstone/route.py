"""The road from the likelihood's optima to draws of the parameters, for fits and calibration."""

from dataclasses import asdict, replace
from typing import NamedTuple

import numpy as np
import xarray as xr

from loadstone import names
from loadstone.analytic import Parameters
from loadstone.analytic.estimation import comparable_optima
from loadstone.analytic.parameters import rescaled
from loadstone.checks import Array
from loadstone.diagnosis import Convergence, convergence
from loadstone.models.gauge import Gauge
from loadstone.models.gauged import gauged_model
from loadstone.models.priors import COMMON_NOISE_VARIANCE, Priors, is_rotation_invariant
from loadstone.models.sampling import Effort, Point, sample
from loadstone.models.summary import Summary
from loadstone.problem import Problem
from loadstone.progress import Stages


class Outcome(NamedTuple):
    """Aligned draws in the data's units, and how well they mixed."""

    posterior: xr.Dataset
    sample_stats: xr.Dataset
    convergence: Convergence


class Route:
    """The PyMC model of a standardised table, with the gauge and the optima that guide its chains.

    Calibration passes `as_given`, since its priors must not depend on the data.
    """

    def __init__(self, problem: Problem, priors: Priors, as_given: bool = False) -> None:
        table, settings = problem.table, problem.settings
        center, scale = settings.scaling(table)
        if as_given:
            center, scale = np.zeros_like(center), np.ones_like(scale)
        self.problem, self.center, self.scale = problem, center, scale
        self.optima = [
            rescaled(each.parameters, -center / scale, 1 / scale)
            for each in comparable_optima(problem.estimate)
        ]
        self.priors, self.invariant = priors, is_rotation_invariant(priors)
        self.pin(_pinnable(self.optima, problem.supported if self.invariant else 0))

    def pin(self, n_pinned: int) -> None:
        """Declare the model in the gauge that pins this many factors."""
        table, settings, best = self.problem.table, self.problem.settings, self.optima[0]
        self.gauge = Gauge(best.loadings, best.noise_variance, best.intercept, n_pinned)
        rows = np.empty((0, len(self.scale))) if table.frame is None else table.frame.to_numpy()
        if settings.marginalize:
            moments = table.sample.complete.scaled(self.center, self.scale)
            incomplete = rows[np.isnan(rows).any(axis=1)] if table.sample.total else rows[:0]
            data: Summary | Array = Summary.of_parts(
                moments.count, moments.mean, moments.root, (incomplete - self.center) / self.scale
            )
        else:
            data = (rows - self.center) / self.scale
        features, kernel = list(table.columns), settings.sampler == "nutpie"
        self.model = gauged_model(settings.model, data, features, self.priors, self.gauge, kernel)

    def run(self, stages: Stages) -> Outcome:
        """Sample; and if the chains fall short, once more, with longer and finer trajectories."""
        asked, rng = self.problem.settings, np.random.default_rng(self.problem.settings.seed)
        # Long trajectories are needed along a free rotation, and where z holds the parameters back.
        depth = 6 if not asked.marginalize else 4 if self.gauge.n_pinned < asked.n_factors else 0
        # A mass matrix from the draws alone serves a weakly determined noise variance better than
        # nutpie's default, which also weighs the gradients.
        effort = Effort(
            asked.draws,
            asked.tune,
            asked.chains,
            asked.target_accept,
            asked.sampler,
            depth,
            "draw_diag",
        )
        outcome = self._attempt(effort, rng, stages, "Sampling")
        if outcome.convergence.sound or not outcome.convergence.curable:
            return outcome
        spent = {k: v for k, v in outcome.sample_stats.attrs.items() if k.endswith("_time")}
        if outcome.convergence.divergences:  # A free Λ has no singular points to diverge at.
            self.pin(0)
        del outcome
        careful = replace(
            effort,
            tune=2 * effort.tune,
            target_accept=max(effort.target_accept, 0.97 if depth else 0.95),
            min_depth={0: 4, 4: 6, 6: 7}[depth],
        )
        outcome = self._attempt(careful, rng, stages, "Sampling again, with more care")
        for name, seconds in spent.items():
            outcome.sample_stats.attrs[name] += seconds
        return outcome

    def _attempt(
        self, effort: Effort, rng: np.random.Generator, stages: Stages, label: str
    ) -> Outcome:
        starts = [self._start(self.optima[c % len(self.optima)], rng) for c in range(effort.chains)]
        # On the sampler's scale, posterior sds are near 1/√N; the starts are more spread than that.
        jitter = min(3 / np.sqrt(self.problem.table.sample.n_rows), 0.5)
        trace = sample(self.model, starts, effort, rng, jitter, stages.sampler(label))
        draws, scale = trace["posterior"].to_dataset(), xr.Variable(names.FEATURE, self.scale)
        draws[names.LOADINGS] = draws[names.LOADINGS] * scale
        draws[names.NOISE_VARIANCE] = draws[names.NOISE_VARIANCE] * scale**2
        draws[names.INTERCEPT] = draws[names.INTERCEPT] * scale + self.center
        posterior = self.problem.orient(draws)
        stats = (
            trace["sample_stats"]
            .to_dataset()
            .assign_attrs(asdict(effort), n_pinned=self.gauge.n_pinned)
        )
        return Outcome(posterior, stats, convergence(posterior, stats))

    def _start(self, optimum: Parameters, rng: np.random.Generator) -> Point:
        q = optimum.n_factors
        # Where the gauge leaves Λ free to turn, the chains should not all start facing one way.
        loadings = optimum.loadings @ np.linalg.qr(rng.standard_normal((q, q))).Q
        start = self.gauge.coordinates(loadings, optimum.intercept) | {
            names.LOADINGS: loadings,
            names.INTERCEPT: optimum.intercept,
            names.NOISE_VARIANCE: optimum.noise_variance,
            COMMON_NOISE_VARIANCE: np.asarray(optimum.noise_variance[0]),
        }
        if rows := self.model.coords.get(names.OBS):
            start[names.Z] = np.zeros((len(rows), q))
        return start


def _pinnable(optima: list[Parameters], supported: int) -> int:
    """Count the factors that the data support and that every optimum shares.

    The gauge's coordinates are singular where a pinned Tⱼⱼ is zero. A weak factor comes near that,
    and so does a rival optimum that lacks the factor.
    """
    best = optima[0]
    gauge = Gauge(best.loadings, best.noise_variance, best.intercept, supported)
    diagonals = np.array([np.diag(gauge.triangle(each.loadings))[:supported] for each in optima])
    return int(np.cumprod((diagonals > diagonals[0] / 4).all(axis=0)).sum())
