"""What a saved fit holds, and its record as JSON. docs/files.md describes the format."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Self

import xarray as xr

from loadstone.analytic import Estimate
from loadstone.core.categories import Categories
from loadstone.core.settings import Naming, Orientation, Sampling, Settings
from loadstone.core.specification import Specification
from loadstone.core.structure import Structure
from loadstone.tables.table import Table

FORMAT_VERSION = 3

_NEW_IN_FORMAT_3: dict[str, Any] = {
    "structure": None,
    "correlated": None,
    "ordinal": None,
    "relabelled": None,
}


@dataclass(frozen=True, eq=False)
class SavedFit:
    """All that is written, and all that is read back."""

    table: Table
    settings: Settings
    estimate: Estimate
    supported_factors: int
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

    @classmethod
    def of(cls, saved: SavedFit) -> Self:
        """Return the record of a fit."""
        return cls(
            settings=saved.settings.arguments(),
            supported_factors=saved.supported_factors,
            cautions=list(saved.cautions),
            left_out=dict(saved.table.left_out),
            notes=list(saved.table.notes),
            missing_codes=list(saved.table.missing_codes),
            has_means=saved.table.has_means,
            labels=dict(saved.table.labels),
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
        given = _NEW_IN_FORMAT_3 | self.settings
        structure = given["structure"] and Structure.from_listing(
            given["structure"], columns, given["correlated"]
        )
        categories = given["ordinal"] and Categories.from_listing(given["ordinal"], columns)
        naming = given["relabelled"] and Naming(
            **{name: tuple(values) for name, values in given["relabelled"].items()}
        )
        return Settings(
            Specification(
                given["model"], given["n_factors"], given["standardize"], structure, categories
            ),
            given["method"],
            given["seed"],
            Orientation(**{each.name: given[each.name] for each in fields(Orientation)}),
            Sampling(**{each.name: given[each.name] for each in fields(Sampling)}),
            given["priors"],
            given["versions"],
            naming,
        )
