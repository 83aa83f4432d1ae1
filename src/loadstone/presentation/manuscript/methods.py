"""The methods paragraph of a manuscript: what was fitted to what, and how."""

from loadstone.analytic.estimation.families import family_of
from loadstone.analytic.rotation import OBLIQUE
from loadstone.core import names
from loadstone.core.settings import Settings
from loadstone.core.specification import Specification
from loadstone.core.structure import Structure
from loadstone.core.symmetry import MATCHED, SIGNS_AND_ORDER
from loadstone.core.wording import counted
from loadstone.inference.solution import Solution
from loadstone.presentation.estimates import level
from loadstone.presentation.repeating import relabelling

_ROTATIONS = {
    "promax": "promax (power 4, from varimax)",
    "oblimin": "direct oblimin (gamma 0, or quartimin)",
    "geomin": "oblique geomin (epsilon 0.01)",
    "oblique_target": "oblique rotation toward a target",
    "target": "orthogonal rotation toward a target",
}
_NORMALIZED_BY_DEFAULT = ("varimax", "promax")
_PARAMETERS = {
    names.LOADINGS: "loadings",
    names.FACTOR_CORRELATION: "factor correlations",
    names.NOISE_VARIANCE: "noise variances",
    names.INTERCEPT: "intercepts",
    names.THRESHOLDS: "thresholds",
}
_PROGRAMS = {
    "python": "Python",
    "numpy": "NumPy",
    "scipy": "SciPy",
    "pymc": "PyMC",
    "pytensor": "PyTensor",
    "arviz": "ArviZ",
    "numpyro": "NumPyro",
}


def methods(solution: Solution, probability: float) -> str:
    """Return the paragraph."""
    settings = solution.settings
    structure = settings.specification.structure
    sentences = [
        _model(solution),
        _structure(structure) if structure else None,
        _missing_cells(solution),
        _scaling(settings),
    ]
    if settings.sampled:
        sentences += [_priors(solution), _sampler(solution, probability)]
    else:
        sentences += [_maximum_likelihood(solution), _standard_errors(solution, probability)]
    if solution.failure:
        sentences.append("The fit did not converge.")
    sentences += [_rotation(settings), _relabelling(settings), _software(settings)]
    return " ".join(filter(None, sentences))


def rotation_name(settings: Settings) -> str:
    """Name the rotation with its variant, in which programs differ."""
    orientation = settings.orientation
    if not _is_rotated(settings):
        return "none"
    normalized = orientation.normalize
    if normalized is None:
        normalized = orientation.rotation in _NORMALIZED_BY_DEFAULT
    name = _ROTATIONS.get(orientation.rotation, orientation.rotation)
    return f"{name} {'with' if normalized else 'without'} Kaiser normalisation"


def _is_rotated(settings: Settings) -> bool:
    several = settings.specification.n_factors > 1
    return several and settings.orientation.rotation not in ("none", *MATCHED)


def _model(solution: Solution) -> str:
    table = solution.table
    specification = solution.settings.specification
    data = (
        f"{counted(len(table.columns), 'variable')} in {counted(table.statistics.n_rows, 'case')}"
    )
    if not table.has_means:
        data = f"the covariance or correlation matrix of {data}"
    correlated = specification.structure and specification.structure.correlated
    return (
        f"We fitted {specification.title} with {counted(specification.n_factors, 'factor')} to "
        f"{data}. The model is z ~ N(0, {'Φ' if correlated else 'I'}) and x | z ~ N(μ + Λz, Ψ), "
        f"with {family_of(specification).noise_description}{_measurement(specification)}."
    )


def _measurement(specification: Specification) -> str:
    if (categories := specification.categories) is None:
        return ", so it treats every variable as continuous"
    ordinal = list(categories.as_listing())
    which = "Every variable" if categories.is_ordinal.all() else f"Each of {', '.join(ordinal)}"
    return (
        f". {which} was taken as ordinal: it shows only between which two thresholds its x lies (a "
        "probit model, with μ = 0 and ψ = 1)"
    )


def _structure(structure: Structure) -> str:
    listed = "; ".join(
        f"{factor} ({', '.join(map(str, columns))})"
        for factor, columns in structure.as_listing().items()
    )
    if len(structure.factors) == 1:
        return f"The factor was {listed}, with variance 1."
    relation = "free to correlate" if structure.correlated else "uncorrelated"
    return (
        f"The factors were {listed}. All other loadings were held at zero. The factors had "
        f"variance 1 and were {relation}."
    )


def _missing_cells(solution: Solution) -> str | None:
    statistics = solution.table.statistics
    cells = statistics.n_rows * len(statistics.counts)
    missing = cells - int(statistics.counts.sum())
    if not missing:
        return None
    return (
        f"Of {cells:,} values, {missing:,} ({100 * missing / cells:.2g}%) "
        f"{'was' if missing == 1 else 'were'} missing. We used the likelihood of all observed "
        "values (full information), which assumes that the others are missing at random."
    )


def _scaling(settings: Settings) -> str | None:
    if categories := settings.specification.categories:
        return None if categories.is_ordinal.all() else "The other variables were standardised."
    if family_of(settings.specification).keeps_units:
        return "The variables were centred and divided by one common scale."
    return "The variables were standardised."


def _priors(solution: Solution) -> str:
    from loadstone.models.observations import describe_defaults  # Maximum likelihood needs no PyMC.

    settings = solution.settings
    priors = describe_defaults(settings.specification) | dict(settings.priors)
    listed = "; ".join(f"{_PARAMETERS.get(name, name)}, {text}" for name, text in priors.items())
    return f"On that scale the priors were: {listed}."


def _sampler(solution: Solution, probability: float) -> str:
    assert solution.sample_stats is not None
    sampling = solution.settings.sampling
    run = solution.sample_stats.attrs  # A second run may have changed what was asked for.
    sizes = solution.draws.sizes
    is_marginal = sampling.marginalize and solution.table.categories is None
    scores = "integrated out" if is_marginal else "sampled too"
    return (
        f"The posterior was sampled by the No-U-Turn sampler ({_program(sampling.sampler)}), with "
        f"the factor scores {scores}: {counted(sizes[names.CHAIN], 'chain')} of "
        f"{counted(sizes[names.DRAW], 'draw')} after {run['tune']:,} of warm-up, at target "
        f"acceptance {run['target_accept']:g}, started near {_starts(solution)}, with seed "
        f"{solution.settings.seed} ({solution.convergence}). We report posterior means with "
        f"{level(probability)} equal-tailed intervals."
    )


def _starts(solution: Solution) -> str:
    return "a fit to normal scores" if solution.table.categories else "the likelihood's optima"


def _maximum_likelihood(solution: Solution) -> str:
    family = family_of(solution.settings.specification)
    whose = "the least variable's" if family.keeps_units else "its variable's"
    sentence = (
        "The parameters were estimated by maximum likelihood, with no priors and with each noise "
        f"variance at least {family.floor:g} of {whose} variance."
    )
    if floored := len(solution.optima.best.at_floor):
        sentence += f" That bound was reached for {counted(floored, 'variable')}."
    return sentence


def _standard_errors(solution: Solution, probability: float) -> str:
    if isinstance(why_not := solution.neighbourhood, str):
        return why_not
    kind = "observed" if solution.table.statistics.n_incomplete else "expected"
    return (
        f"We report {level(probability)} Wald intervals, from the {kind} information by the delta "
        "method."
    )


def _relabelling(settings: Settings) -> str | None:
    changes = relabelling(settings)
    clauses = [f"reversed the sign of {', '.join(changes.flip)}"] if changes.flip else []
    if changes.order:
        clauses.append(f"put the factors in the order {', '.join(changes.order)}")
    if changes.names:
        clauses.append("named " + ", ".join(f"{a} “{b}”" for a, b in changes.names.items()))
    return f"After fitting, we {'; '.join(clauses)}." if clauses else None


def _rotation(settings: Settings) -> str:
    rotation = settings.orientation.rotation
    oblique = rotation in OBLIQUE
    if settings.specification.structure:
        return "Each factor was signed so that its first listed variable loads positively."
    if rotation == SIGNS_AND_ORDER:
        return (
            "The prior of the loadings sets their orientation, so the draws were not rotated, but "
            "only matched in the signs and order that it leaves open."
        )
    if settings.specification.n_factors == 1:
        return "One factor needs no rotation."
    sentence = "The factors were not rotated, so ΛᵀΨ⁻¹Λ is diagonal."
    if _is_rotated(settings):
        factors = "lets the factors correlate" if oblique else "keeps the factors uncorrelated"
        sentence = f"The rotation was {rotation_name(settings)}, which {factors}."
    if not settings.sampled:
        return sentence
    if oblique:
        return f"{sentence} Each draw was rotated by itself, and matched in order and sign."
    return f"{sentence} Each draw was turned toward that solution for the mean draw (Procrustes)."


def _software(settings: Settings) -> str:
    used = ["python", "numpy", "scipy"]
    if settings.sampled:
        used += ["pymc", "pytensor", settings.sampling.sampler, "arviz"]
    versions = settings.versions
    others = ", ".join(f"{_program(name)} {versions[name]}" for name in used if name in versions)
    return f"The software was loadstone {versions['loadstone']}, with {others}."


def _program(name: str) -> str:
    return _PROGRAMS.get(name, name)
