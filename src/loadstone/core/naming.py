"""The names, signs and order in which a fit shows its factors."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from loadstone.core.arrays import Array
from loadstone.core.errors import InputError
from loadstone.core.names import check_factor_names
from loadstone.core.wording import listing


@dataclass(frozen=True)
class Naming:
    """For each factor as it is shown: its name, which fitted factor it is, and its sign."""

    names: tuple[str, ...]
    order: tuple[int, ...]
    signs: tuple[int, ...]

    @classmethod
    def plain(cls, names: Iterable[str]) -> Self:
        """Return the naming that changes nothing."""
        names = tuple(names)
        return cls(names, tuple(range(len(names))), (1,) * len(names))

    @property
    def matrix(self) -> Array:
        """The signed permutation M, such that the loadings that are shown are ΛM."""
        return np.asarray(np.eye(len(self.names))[:, self.order] * self.signs)

    def changed(
        self, renamed: Mapping[str, str], flip: Iterable[str], order: Iterable[str] | None
    ) -> Self:
        """Rename, flip and reorder. A factor may go by its present name or by its new one."""
        if not isinstance(renamed, Mapping):
            raise InputError(
                f'Give the new names as a dict, such as {{"F1": "a"}}, not {renamed!r}.'
            )
        if unknown := [name for name in renamed if name not in self.names]:
            raise InputError(f"There is no factor {listing(unknown)}, only {listing(self.names)}.")
        names = [str(renamed.get(name, name)) for name in self.names]
        check_factor_names(names)
        flipped = self._places(flip, names, "flip")
        places = list(range(len(names))) if order is None else self._places(order, names, "order")
        if absent := [name for j, name in enumerate(names) if j not in places]:
            raise InputError(f"order must list every factor, but lacks {listing(absent)}.")
        return type(self)(
            tuple(names[j] for j in places),
            tuple(self.order[j] for j in places),
            tuple(-self.signs[j] if j in flipped else self.signs[j] for j in places),
        )

    def _places(self, given: Iterable[str], new_names: list[str], argument: str) -> list[int]:
        places = []
        for name in [given] if isinstance(given, str) else given:
            meant = [
                j for j, both in enumerate(zip(self.names, new_names, strict=True)) if name in both
            ]
            if not meant:
                raise InputError(
                    f"{argument} names {listing([name])}, but the factors are {listing(new_names)}."
                )
            if len(meant) > 1:
                raise InputError(
                    f"In {argument}, '{name}' is one factor's old name and another's new one. "
                    "Rename first, and call relabel again."
                )
            if meant[0] in places:
                raise InputError(f"{argument} names the factor '{name}' twice.")
            places += meant
        return places
