"""Which loadings a confirmatory model leaves free."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from loadstone.core.errors import InputError
from loadstone.core.identification import check_identified
from loadstone.core.names import check_factor_names
from loadstone.core.wording import listing

type Listing = Mapping[str, Iterable[Any]]


@dataclass(frozen=True)
class Structure:
    """Named factors, each with the columns that load on it. All other loadings are zero."""

    factors: tuple[str, ...]
    members: tuple[tuple[int, ...], ...]
    """The positions of each factor's columns, as they were listed. The first loads positively."""
    columns: tuple[Any, ...]
    correlated: bool
    text: str | None = field(default=None, compare=False)
    """The structure in lavaan's syntax, if it was given so."""

    @classmethod
    def of(cls, given: Listing, columns: Iterable[Any], correlated: bool | None) -> Self:
        """Check a user's structure against the columns, all of which it must list."""
        columns = tuple(columns)
        listed = positions_listed(given, columns)
        used = {position for members in listed.values() for position in members}
        if unlisted := [name for i, name in enumerate(columns) if i not in used]:
            raise InputError(
                f"The structure gives no factor to column {listing(unlisted)}. Remove it from x."
            )
        is_correlated = len(listed) > 1 and (correlated is None or bool(correlated))
        structure = cls(tuple(listed), tuple(listed.values()), columns, is_correlated)
        check_identified(structure.free, is_correlated, structure.factors, structure.columns)
        return structure

    @classmethod
    def from_listing(cls, listed: Listing, columns: Sequence[Any], correlated: bool) -> Self:
        """Undo `as_listing`, with no check."""
        place = {str(name): position for position, name in enumerate(columns)}
        members = tuple(tuple(place[str(name)] for name in each) for each in listed.values())
        return cls(tuple(listed), members, tuple(columns), correlated)

    @classmethod
    def from_places(
        cls, places: NDArray[Any], factors: Iterable[str], columns: Iterable[Any], correlated: bool
    ) -> Self:
        """Undo `places`."""
        members = (np.argsort(each)[np.sum(each == 0) :] for each in places.T)
        return cls(
            tuple(factors),
            tuple(tuple(each.tolist()) for each in members),
            tuple(columns),
            correlated,
        )

    @property
    def places(self) -> NDArray[np.int64]:
        """Each column's place in each factor's list, counting from 1; zero if it is not in it."""
        places = np.zeros((len(self.columns), len(self.factors)), dtype=np.int64)
        for factor, members in enumerate(self.members):
            places[list(members), factor] = np.arange(1, len(members) + 1)
        return places

    @property
    def free(self) -> NDArray[np.bool_]:
        """Which loadings are free."""
        return self.places > 0

    @property
    def markers(self) -> tuple[int, ...]:
        """The column that gives each factor its sign."""
        return tuple(members[0] for members in self.members)

    def as_listing(self) -> dict[str, list[Any]]:
        """Return the structure as a user gives it."""
        return {
            factor: [self.columns[position] for position in members]
            for factor, members in zip(self.factors, self.members, strict=True)
        }


def as_lists(given: Listing) -> dict[str, list[Any]]:
    """Return a user's structure with its columns in lists, since a generator can be read once."""
    if not isinstance(given, Mapping) or not given:
        raise InputError(
            "structure must map each factor's name to its columns, as in "
            f'{{"visual": ["x1", "x2", "x3"]}}, or be text in lavaan\'s syntax, but is {given!r}.'
        )
    check_factor_names([str(factor) for factor in given])
    for factor, members in given.items():
        # A set has no first column, to give the factor its sign.
        if isinstance(members, str | set | frozenset) or not isinstance(members, Iterable):
            raise InputError(f"Factor '{factor}' needs a list of columns, but has {members!r}.")
    return {str(factor): list(members) for factor, members in given.items()}


def positions_listed(given: Listing, columns: Sequence[Any]) -> dict[str, tuple[int, ...]]:
    """Return where each factor's columns stand. Names are compared as text."""
    place = {str(name): position for position, name in enumerate(columns)}
    listed = {}
    for factor, members in as_lists(given).items():
        names = list(map(str, members))
        if unknown := [name for name in names if name not in place]:
            raise InputError(
                f"Factor '{factor}' lists {listing(unknown)}, which is not among the columns: "
                f"{listing(list(columns), 30)}."
            )
        if repeated := [name for i, name in enumerate(names) if name in names[:i]]:
            raise InputError(f"Factor '{factor}' lists {listing(repeated)} twice.")
        listed[factor] = tuple(place[name] for name in names)
    return listed


def check_arguments(
    structure: str | Listing | None, n_factors: int | None, correlated: bool | None
) -> None:
    """Refuse arguments that contradict a structure, or that mean nothing without one."""
    if structure is None and correlated is not None:
        raise InputError(
            "correlated goes with structure. Exploratory factors correlate after an oblique "
            'rotation, such as rotation="oblimin".'
        )
    if isinstance(structure, Mapping) and n_factors not in (None, len(structure)):
        raise InputError(f"n_factors is {n_factors!r}, but the structure has {len(structure)}.")
