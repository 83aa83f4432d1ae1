"""What a saved fit holds, and its record as JSON. docs/files.md describes the format."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, NamedTuple, Self

import xarray as xr

from loadstone.analytic import Estimate
from loadstone.analytic.structural.search import Optimum
from loadstone.core.categories import Categories
from loadstone.core.settings import Naming, Orientation, Sampling, Settings
from loadstone.core.specification import Specification
from loadstone.core.structural.table import ParameterTable
from loadstone.core.structure import Structure
from loadstone.tables.table import Table

FORMAT_VERSION = 4

_NEW_IN_FORMAT_3: dict[str, Any] = {
    "structure": None,
    "correlated": None,
    "ordinal": None,
    "relabelled": None,
}
_NEW_IN_FORMAT_4: dict[str, Any] = {"robust": False}


class SavedOptimum(NamedTuple):
    """What the search found, for a factor model or for a table of parameters."""

    best: Estimate | Optimum
    supported_factors: int


@dataclass(frozen=True, eq=False)
class SavedFit:
    """All that is written, and all that is read back."""

    table: Table
    settings: Settings
    optimum: SavedOptimum
    cautions: tuple[str, ...]
    idata: xr.DataTree


@dataclass(frozen=True)
class Record:
    """The part of the file that is not arrays. Its fields are the keys of the JSON."""

    settings: dict[str, Any]
    supported_factors: int
    cautions: list[str]
    left_out: dict[str, str]
    notes: list[str]
    missing_codes: list[str]
    has_means: bool
    labels: dict[str, str] = field(default_factory=dict)
    """Format 1 has none."""
    listed: dict[str, list[Any]] | None = None
    """Each factor's columns. Before format 4, only the settings hold them."""
    paths: dict[str, Any] | None = None
    """A table of parameters. Format 4 is the first with any."""

    @classmethod
    def of(cls, saved: SavedFit) -> Self:
        """Return the record of a fit."""
        specification = saved.settings.specification
        return cls(
            settings=saved.settings.arguments(),
            supported_factors=saved.optimum.supported_factors,
            cautions=list(saved.cautions),
            left_out=dict(saved.table.left_out),
            notes=list(saved.table.notes),
            missing_codes=list(saved.table.missing_codes),
            has_means=saved.table.has_means,
            labels=dict(saved.table.labels),
            listed=specification.structure.as_listing() if specification.structure else None,
            paths=specification.paths.as_record() if specification.paths else None,
        )

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Read a record."""
        return cls(**json.loads(text))

    def to_json(self) -> str:
        """Write the record."""
        return json.dumps(asdict(self))

    def as_settings(self, columns: Sequence[Any]) -> Settings:
        """Return the settings that the fit was made with.

        They are not checked again, so that a later and stricter check cannot lock a file.
        """
        given = _NEW_IN_FORMAT_3 | _NEW_IN_FORMAT_4 | self.settings
        paths = ParameterTable.from_record(self.paths) if self.paths else None
        structure = None
        if given["structure"] and not paths:
            listed = self.listed or given["structure"]
            text = given["structure"] if isinstance(given["structure"], str) else None
            structure = replace(
                Structure.from_listing(listed, columns, given["correlated"]), text=text
            )
        categories = given["ordinal"] and Categories.from_listing(given["ordinal"], columns)
        naming = given["relabelled"] and Naming(
            **{name: tuple(values) for name, values in given["relabelled"].items()}
        )
        return Settings(
            Specification(
                given["model"],
                given["n_factors"],
                given["standardize"],
                structure,
                categories,
                paths,
            ),
            given["method"],
            given["seed"],
            Orientation(**{each.name: given[each.name] for each in fields(Orientation)}),
            Sampling(**{each.name: given[each.name] for each in fields(Sampling)}),
            given["priors"],
            given["versions"],
            naming,
            given["robust"],
        )
