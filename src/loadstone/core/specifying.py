"""From the arguments structure, group, equal and free to the model that they specify."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from loadstone.core import limits
from loadstone.core.arguments import check_choice
from loadstone.core.errors import InputError
from loadstone.core.specification import Specification
from loadstone.core.structural import defaults
from loadstone.core.structural.responses import of_responses
from loadstone.core.structural.table import Request
from loadstone.core.structure import Listing, Structure, as_lists, positions_listed

type Names = str | Iterable[str]


def as_request(
    structure: str | Listing | None,
    correlated: bool | None = None,
    group: object = None,
    equal: Names = (),
    free: Names = (),
) -> Request | None:
    """Check the arguments against each other. An exploratory model makes no request."""
    equal, free = _as_tuple(equal, "equal"), _as_tuple(free, "free")
    for word in equal:
        check_choice(word, "Each of equal", defaults.EQUAL)
    if free and not equal:
        raise InputError("free names the exceptions to equal, so give equal too.")
    if equal and group is None:
        raise InputError("equal holds parameters equal across groups, so give group too.")
    if not isinstance(group, str | int | None):
        raise InputError(f"group must be the name of a column, but is a {type(group).__name__}.")
    if structure is None and group is not None:
        raise InputError("Groups need a structure, so that a factor means the same in each.")
    if structure is None:
        return None
    name = None if group is None else str(group)
    is_correlated = None if correlated is None else bool(correlated)
    if isinstance(structure, str):
        return Request(structure, name, equal, free, is_correlated)
    listed = {factor: list(map(str, each)) for factor, each in as_lists(structure).items()}
    return Request(listed, name, equal, free, is_correlated)


def columns_named(request: Request) -> list[str]:
    """Return the names of the columns that a structure uses."""
    if isinstance(request.structure, str):
        return list(defaults.written_in(request.structure).columns)
    return list(dict.fromkeys(name for each in request.structure.values() for name in each))


def positions_named(request: Request, columns: Sequence[object]) -> list[int]:
    """Return where those columns stand among these, in order. Refuse a name that is not there."""
    names = list(map(str, columns))
    if isinstance(request.structure, str):
        defaults.check_names(defaults.written_in(request.structure), names)
    else:
        positions_listed(request.structure, columns)
    used = set(columns_named(request))
    if request.group in used:
        raise InputError(
            f"Column '{request.group}' makes the groups, so it cannot be modelled too."
        )
    return [i for i, name in enumerate(names) if name in used]


def with_structure(
    specification: Specification,
    request: Request,
    columns: Sequence[object],
    groups: Sequence[str] = ("",),
) -> Specification:
    """Return the model of these columns, all of which the structure must use.

    A structure that only lists each factor's columns has faster code of its own. Any other becomes
    a table of parameters, which `structural.scaling.for_data` must then give its units.
    """
    if not isinstance(request.structure, str) and request.group is None:
        listed = Structure.of(request.structure, columns, request.correlated)
        return replace(specification, n_factors=len(listed.factors), structure=listed)
    written = defaults.written_in(request.structure)
    limits.check_paths(len(written.factors) + len(written.columns), len(groups))
    table = defaults.completed(request, list(map(str, columns)), groups)
    if plain := defaults.as_listing(table):
        listed = replace(Structure.of(plain[0], columns, plain[1]), text=str(request.structure))
        return replace(specification, n_factors=len(listed.factors), structure=listed)
    if specification.categories:
        table = of_responses(table, specification.categories.as_listing())
    limits.check_structure(len(table.firsts))
    return replace(specification, n_factors=len(table.factors), paths=table)


def _as_tuple(given: Names, name: str) -> tuple[str, ...]:
    items = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
    if not all(isinstance(each, str) for each in items):
        raise InputError(f"{name} must be text, or a list of text, but is {given!r}.")
    return tuple(map(str, items))
