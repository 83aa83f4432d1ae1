"""What the options of `loadstone fit` ask for, as calls of the library."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import loadstone
from loadstone.cli.factors import read_names, read_structure, take_ordinal
from loadstone.cli.inputs import read_for_fitting, spelt_out
from loadstone.core.errors import InputError
from loadstone.core.settings import Naming
from loadstone.core.specification import Specification
from loadstone.tables.reading.options import Options
from loadstone.tables.table import Table


@dataclass(frozen=True)
class Request:
    """The options that decide a fit."""

    reading: Options
    n_rows: int | None
    n_factors: int | None
    structure: dict[str, list[str]]
    """Each factor's columns, which may still be wildcards. Empty in an exploratory fit."""
    ordinal: tuple[str, ...]
    """The ordinal columns, likewise."""
    names: dict[str, str]
    flip: tuple[str, ...]
    keywords: dict[str, Any]
    """The other arguments of `fit`."""

    @classmethod
    def of(cls, given: dict[str, Any], reading: Options) -> Self:
        """Read the options, and refuse those that contradict each other."""
        given = dict(given)
        structure = read_structure(given.pop("structure"), given.pop("structure_file"))
        if given.pop("uncorrelated"):
            given["correlated"] = False
        if not structure and "correlated" in given:
            raise InputError(
                "--uncorrelated goes with --structure. Otherwise --rotation decides that."
            )
        if structure and (given["rotation"] or reading.columns):
            raise InputError(
                "A structure chooses the columns and fixes the factors, so it goes with neither "
                "--columns nor --rotation."
            )
        ordinal = take_ordinal(given)
        return cls(
            reading=reading,
            n_rows=given.pop("n_rows"),
            n_factors=given.pop("factors"),
            structure=structure,
            ordinal=ordinal,
            names=read_names(given.pop("name")),
            flip=given.pop("flip"),
            keywords={name: value for name, value in given.items() if value is not None},
        )

    def read(self, path: Path, quiet: bool) -> Table:
        """Read the table."""
        listed = [each for patterns in self.structure.values() for each in patterns]
        return read_for_fitting(
            path, self.reading, self.n_rows, self._specification, quiet, self.ordinal, listed
        )

    def fit(
        self, table: Table, seed: int, quiet: bool
    ) -> tuple[loadstone.Fit, loadstone.Selection | None]:
        """Return the fit, and the selection if that chose its number of factors."""
        structure = {factor: spelt_out(each, table) for factor, each in self.structure.items()}
        ordinal = [name for name in spelt_out(self.ordinal, table) if name in table.columns]
        selection = None
        n_factors = self.n_factors
        if n_factors is None and not structure:
            selection = self._select(table, ordinal, seed, quiet)
            n_factors = max(selection.n_factors, 1)
        # A wrong name is refused before the sampling, and not after it.
        factors = structure or replace(self._specification, n_factors=n_factors or 0).factors
        Naming.plain(factors).changed(self.names, self.flip, None)
        result = loadstone.fit(
            table,
            n_factors,
            structure=structure or None,
            ordinal=ordinal or False,
            seed=seed,
            progress=not quiet,
            **self.keywords,
        )
        if self.names or self.flip:
            result = result.relabel(self.names, flip=self.flip)
        return result, selection

    @property
    def _specification(self) -> Specification:
        return Specification(self.keywords["model"], 0, self.keywords["standardize"])

    def _select(
        self, table: Table, ordinal: list[str], seed: int, quiet: bool
    ) -> loadstone.Selection:
        return loadstone.select(
            table,
            model=self._specification.family,
            method="wls" if ordinal else "ml",
            ordinal=ordinal or False,
            seed=seed,
            standardize=self._specification.standardize,
            progress=not quiet,
        )
