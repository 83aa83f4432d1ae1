"""What the options of `loadstone fit` ask for, as calls of the library."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import loadstone
from loadstone.cli.factors import as_lists, read_names, structure_text, take_ordinal
from loadstone.cli.inputs import read_for_fitting, spelt_out
from loadstone.core.errors import InputError
from loadstone.core.settings import Naming
from loadstone.core.specification import Specification
from loadstone.core.specifying import as_request
from loadstone.core.structural.defaults import check_names, written_in
from loadstone.tables.reading.choice import matching
from loadstone.tables.reading.columns import column_names
from loadstone.tables.reading.options import Options
from loadstone.tables.table import Table


@dataclass(frozen=True)
class Request:
    """The options that decide a fit."""

    reading: Options
    n_rows: int | None
    n_factors: int | None
    structure: dict[str, list[str]] | str
    """lavaan's syntax, or each factor's columns or wildcards. Empty in an exploratory fit."""
    ordinal: tuple[str, ...]
    """The ordinal columns, likewise."""
    names: dict[str, str]
    flip: tuple[str, ...]
    keywords: dict[str, Any]
    """The other arguments of `fit`."""

    @classmethod
    def of(cls, given: dict[str, Any], reading: Options, table: Path) -> Self:
        """Read the options, and refuse those that contradict each other."""
        given = dict(given)
        text = structure_text(given.pop("structure"), given.pop("structure_file"))
        structure = read_structure(text, table, reading)
        given["equal"] = [each.strip() for kinds in given["equal"] for each in kinds.split(",")]
        given["group"] = reading.group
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
        # Before a table is read, or an exploratory fit chooses its number of factors.
        as_request(structure or None, None, reading.group, given["equal"], given["free"])
        if reading.group is not None and given["n_rows"] is not None:
            raise InputError("Groups need the rows, and --n-rows means a matrix.")
        is_structural = isinstance(structure, str) or reading.group is not None
        if is_structural and (given["name"] or given["flip"]):
            raise InputError(
                "--name and --flip go with neither lavaan's syntax nor --group. Name each factor "
                "in the structure, where its first column gives it its sign."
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
        listed = listed_in(self.structure, self.reading)
        return read_for_fitting(
            path, self.reading, self.n_rows, self._specification, quiet, self.ordinal, listed
        )

    def fit(
        self, table: Table, seed: int, quiet: bool
    ) -> tuple[loadstone.Fit, loadstone.Selection | None]:
        """Return the fit, and the selection if that chose its number of factors."""
        structure = without_wildcards(self.structure, table)
        ordinal = [name for name in spelt_out(self.ordinal, table) if name in table.columns]
        selection = None
        n_factors = self.n_factors
        if n_factors is None and not structure:
            selection = self._select(table, ordinal, seed, quiet)
            n_factors = max(selection.n_factors, 1)
        # A wrong name is refused before the sampling, and not after it.
        if self.names or self.flip:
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


def read_structure(text: str, table: Path, reading: Options) -> dict[str, list[str]] | str:
    """Read text as lists of columns or wildcards if it can be read so, and else as lavaan's.

    Only the table can tell whether a*x2 is a wildcard, or a label and a column.
    """
    if "~" not in text:
        return as_lists(text)
    columns = column_names(table, reading)
    with suppress(InputError):
        lists = as_lists(text)
        matching([each for patterns in lists.values() for each in patterns], columns)
        return lists
    check_names(written_in(text), columns)
    return text


def listed_in(structure: dict[str, list[str]] | str, reading: Options) -> list[str]:
    """Return the columns or wildcards that a structure names."""
    if isinstance(structure, str):
        listed = list(written_in(structure).columns)
    else:
        listed = [each for patterns in structure.values() for each in patterns]
    if reading.group in listed:
        raise InputError(
            f"Column '{reading.group}' makes the groups, so it cannot be modelled too."
        )
    return listed


def without_wildcards(
    structure: dict[str, list[str]] | str, table: Table
) -> dict[str, list[str]] | str:
    """Return a structure as the library takes it."""
    if isinstance(structure, str):
        return structure
    return {factor: spelt_out(each, table) for factor, each in structure.items()}
