"""From what a text says to the whole table of parameters, by the defaults of lavaan's `sem()`."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Sequence
from difflib import get_close_matches
from itertools import combinations, combinations_with_replacement

from loadstone.core.errors import InputError
from loadstone.core.names import check_factor_names
from loadstone.core.structural import syntax
from loadstone.core.structural.syntax import COVARIANCE, LOADING, MEAN, SLOPE, Free, Term, Written
from loadstone.core.structural.table import FIXED, Cell, ParameterTable, Request
from loadstone.core.structural.tokens import mistake
from loadstone.core.wording import counted, listing

EQUAL = (
    "loadings",
    "intercepts",
    "residuals",
    "residual.covariances",
    "means",
    "lv.variances",
    "lv.covariances",
    "regressions",
)

_ZERO = ((0.0,),)
_ONE = ((1.0,),)


def written_in(structure: str | dict[str, list[str]]) -> Written:
    """Return what a text or a dict says."""
    return syntax.read(structure) if isinstance(structure, str) else syntax.from_listing(structure)


def check_names(written: Written, columns: Sequence[str]) -> None:
    """Refuse a name that is neither a factor nor one of these columns."""
    known = set(columns)
    for name, line in written.columns.items():
        if name not in known:
            hint = _nearest(name, [*columns, *written.factors])
            raise mistake(line, f"{name!r} is neither a column nor a factor{hint}")
    labels = known - {name for each, _ in written.definitions for name in each.names}
    for term in written.terms:
        if term.op == SLOPE and (mistaken := [m[0] for m in term.modifiers if m[0] in labels]):
            raise mistake(
                term.line,
                f"in '{mistaken[0]}*{term.rhs}' the column {mistaken[0]!r} would be only a label. "
                "For an interaction, make the product a column. For a label, choose another",
            )


def completed(
    request: Request, columns: Sequence[str], groups: Sequence[str] = ("",)
) -> ParameterTable:
    """Return the table of a model of these columns, all of which it must mention."""
    written = written_in(request.structure)
    check_factor_names(written.factors)
    check_names(written, columns)
    _check_terms(written, columns)
    roles = _Roles(written, columns)
    said = {term.key for term in written.terms}
    added = [term for term in roles.defaults(request, len(groups)) if term.key not in said]
    table = ParameterTable(
        request=request,
        factors=tuple(written.factors),
        columns=tuple(columns),
        covariates=tuple(roles.covariates),
        groups=tuple(groups),
        cells=tuple(_cells([*written.terms, *added], roles, request, len(groups))),
        definitions=tuple(definition for definition, _ in written.definitions),
        has_mean_structure=len(groups) > 1 or any(term.op == MEAN for term in written.terms),
    )
    _check_definitions(written, table.labelled)
    return table


def as_listing(table: ParameterTable) -> tuple[dict[str, list[str]], bool] | None:
    """Return the dict that says as much as a table, and whether its factors correlate; if any."""
    listed = {factor: table.indicators(factor) for factor in table.factors}
    measured = {name for each in listed.values() for name in each}
    if table.has_mean_structure or table.definitions or measured != set(table.columns):
        return None
    for correlated in (True, False):
        plain = completed(Request(listed, correlated=correlated), table.columns)
        if _meaning(plain) == _meaning(table) and min(map(len, listed.values())) > 1:
            return listed, correlated
    return None


class _Roles:
    """What each variable does in a model, on which the defaults depend."""

    def __init__(self, written: Written, columns: Sequence[str]) -> None:
        loadings = [term for term in written.terms if term.op == LOADING]
        slopes = [term for term in written.terms if term.op == SLOPE]
        others = [term for term in written.terms if term.op in (COVARIANCE, MEAN)]
        indicators = {term.rhs for term in loadings}
        predicted = {term.lhs for term in slopes}
        predictors = {term.rhs for term in slopes}
        modelled = indicators | predicted | {name for each in others for name in each[:3:2]}
        sizes = Counter(term.lhs for term in loadings)
        uses = Counter(term.rhs for term in loadings)

        self.factors = written.factors
        self.columns = [name for name in written.columns if name in modelled]
        self.covariates = [name for name in written.columns if name not in modelled]
        self.markers = {term.lhs: term.key for term in reversed(loadings)}
        self.single = {t.rhs for t in loadings if sizes[t.lhs] == 1 and uses[t.rhs] == 1}
        self.exogenous = [name for name in self.factors if name not in indicators | predicted]
        self.outcomes = [
            name
            for name in (*self.factors, *self.columns)
            if name in predicted - predictors - indicators
        ]

    def defaults(self, request: Request, n_groups: int) -> Iterator[Term]:
        """Yield the parameters that a model has unless its text says otherwise."""
        for name in self.columns:
            yield Term(name, COVARIANCE, name, _ZERO if name in self.single else ())
        for name in self.factors:
            yield Term(name, COVARIANCE, name, _ONE if request.unit_variance else ())
        for one, other in (*combinations(self.exogenous, 2), *combinations(self.outcomes, 2)):
            is_apart = request.correlated is False and {one, other} <= set(self.factors)
            yield Term(one, COVARIANCE, other, _ZERO if is_apart else ())
        for one, other in combinations_with_replacement(self.covariates, 2):
            yield Term(one, COVARIANCE, other, _ZERO)
        for name in self.columns:
            yield Term(name, MEAN, "")
        for name in self.covariates:
            yield Term(name, MEAN, "", _ZERO)
        # Equal intercepts leave it to the factors' means to explain how the groups differ.
        differ = "intercepts" in request.equal and "means" not in request.equal
        for name in self.factors:
            yield Term(name, MEAN, "", ((0.0, *[Free] * (n_groups - 1)),) if differ else _ZERO)

    def kind(self, term: Term) -> str:
        """Return the word by which `equal` names a parameter."""
        is_latent = term.lhs in self.factors
        if term.op == MEAN:
            return "means" if is_latent else "intercepts"
        if term.op != COVARIANCE:
            return "loadings" if term.op == LOADING else "regressions"
        if term.lhs == term.rhs:
            return "lv.variances" if is_latent else "residuals"
        return "lv.covariances" if is_latent else "residual.covariances"


def _cells(terms: list[Term], roles: _Roles, request: Request, n_groups: int) -> list[Cell]:
    """Return each term's cell in each group, with the cells that are held equal tied together."""
    equal = {term.key for term in terms if roles.kind(term) in request.equal}
    released = _released(request.free, equal)
    equal -= released
    cells = []
    ties: list[list[Hashable]] = []
    for group in range(n_groups):
        for term in terms:
            label, value = _modified(term, group, n_groups)
            is_marker = roles.markers.get(term.lhs) == term.key and not request.unit_variance
            # Where the other loadings are equal, the first group alone can set the scale.
            if value is None and is_marker and (group == 0 or term.key not in released):
                value = 1.0
            ties.append([label] if label else [])
            if isinstance(value, float):
                cells.append(Cell(term.lhs, term.op, term.rhs, group, label, FIXED, value))
                continue
            cells.append(Cell(term.lhs, term.op, term.rhs, group, label, unknown=0))
            if term.key in equal:
                ties[-1].append(term.key)
    for i, term in enumerate(terms):
        if term.key in released and all(each.unknown == FIXED for each in cells[i :: len(terms)]):
            raise InputError(f"free has '{cells[i].name}', but the structure fixes that.")
    return _tied(cells, ties)


def _tied(cells: list[Cell], ties: list[list[Hashable]]) -> list[Cell]:
    """Give each cell its unknown. Cells that share a tie share an unknown, or any fixed value."""
    leader = list(range(len(cells)))

    def root(i: int) -> int:
        while leader[i] != i:
            i = leader[i]
        return i

    first: dict[Hashable, int] = {}
    for i, own in enumerate(ties):
        for tie in own:
            leader[root(i)] = root(first.setdefault(tie, i))
    fixed: dict[int, Cell] = {}
    for i, cell in enumerate(cells):
        if cell.unknown == FIXED and (other := fixed.setdefault(root(i), cell)).value != cell.value:
            raise InputError(
                f"'{other.name}' and '{cell.name}' share a label, but are fixed at "
                f"{other.value:g} and {cell.value:g}."
            )
    numbers: dict[int, int] = {}
    return [
        cell._replace(unknown=FIXED, value=fixed[root(i)].value)
        if root(i) in fixed
        else cell._replace(unknown=numbers.setdefault(root(i), len(numbers)))
        for i, cell in enumerate(cells)
    ]


def _modified(term: Term, group: int, n_groups: int) -> tuple[str, float | type[Free] | None]:
    """Return a term's label in one group, and its fixed value or NA if the text gives either."""
    for each in term.modifiers:
        if len(each) not in (1, n_groups):
            there = counted(n_groups, "group")
            raise mistake(term.line, f"c() has {len(each)} values, but the data have {there}")
    own = {each[group % len(each)] for each in term.modifiers}
    labels = [each for each in own if isinstance(each, str)]
    values = [each for each in own if not isinstance(each, str)]
    if len(labels) > 1 or len(values) > 1:
        raise mistake(term.line, f"{term.rhs or '1'!r} has two labels, or two values")
    value = next(iter(values), None)
    if term.op == COVARIANCE and term.lhs == term.rhs and isinstance(value, float) and value < 0:
        raise mistake(term.line, f"the variance of {term.lhs!r} cannot be negative")
    return next(iter(labels), ""), value


def terms_freed(text: str) -> list[Term]:
    """Read one entry of the argument `free`."""
    try:
        return syntax.read(text).terms
    except InputError:
        raise InputError(f"free names parameters, as in 'x3 ~ 1', but has {text!r}.") from None


def _released(free: Sequence[str], equal: Collection[tuple[str, str, str]]) -> set[object]:
    """Return the parameters that `free` exempts from `equal`."""
    released: set[object] = set()
    for text in free:
        terms = terms_freed(text)
        if any(term.key not in equal or term.modifiers for term in terms):
            hint = _nearest(text, [Cell(*key, 0).name for key in equal])
            raise InputError(f"free has {text!r}, which equal does not hold equal{hint}.")
        released.update(term.key for term in terms)
    return released


def _check_terms(written: Written, columns: Sequence[str]) -> None:
    if clash := [name for name in written.factors if name in columns]:
        raise InputError(f"Factor {listing(clash)} has the name of a column. Rename one.")
    if unused := [name for name in columns if name not in written.columns]:
        raise InputError(f"The structure does not mention column {listing(unused)}. Remove it.")
    lines: dict[object, int] = {}
    for term in written.terms:
        name = Cell(*term[:3], 0).name
        if term.lhs == term.rhs and term.op != COVARIANCE:
            raise mistake(term.line, f"in '{name}' a variable predicts itself")
        # A loading is a slope, written from the other end.
        key = (term.rhs, SLOPE, term.lhs) if term.op == LOADING else term.key
        if key in lines:
            raise mistake(term.line, f"'{name}' was given already, on line {lines[key]}")
        lines[key] = term.line


def _check_definitions(written: Written, labels: Collection[str]) -> None:
    known = set(labels)
    for definition, line in written.definitions:
        for name in definition.names:
            if name not in known:
                hint = _nearest(name, known)
                raise mistake(line, f"{name!r} is neither a label nor defined above{hint}")
        if definition.name in known:
            raise mistake(line, f"the name {definition.name!r} is taken")
        known.add(definition.name)


def _nearest(name: str, known: Collection[str]) -> str:
    by_case = {each.casefold(): each for each in sorted(known)}
    matches = get_close_matches(name.casefold(), by_case, n=1, cutoff=0.3)
    return f". The nearest is {by_case[matches[0]]!r}" if matches else ""


def _meaning(table: ParameterTable) -> dict[object, object]:
    """Return what a table says of each cell that is not zero, in any order."""
    return {
        Term(*cell[:3]).key: (cell.label, cell.value if cell.unknown == FIXED else None)
        for cell in table.cells
        if cell.unknown != FIXED or cell.value or cell.label
    }
