"""Which columns are ordinal, and the ordered categories of each."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, pairwise
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from loadstone.core import limits
from loadstone.core.arrays import Array
from loadstone.core.errors import InputError
from loadstone.core.wording import listing

type Ordinal = bool | Iterable[Hashable]
"""How a user names the ordinal columns: all, none, or a list."""
type Scale = Mapping[str, float]
"""A column's categories in order: each one's label, and the number that stands for it."""

MISSING = -1


@dataclass(frozen=True)
class Categories:
    """The scale of every column. That of a continuous column is empty."""

    columns: tuple[Hashable, ...]
    scales: tuple[Scale, ...]

    @classmethod
    def of(
        cls, x: Array, columns: Sequence[Hashable], ordinal: Ordinal, declared: Mapping[str, Scale]
    ) -> Self:
        """Give each ordinal column the scale that was declared for it, or else its own values."""
        chosen = ordinal_names(ordinal, columns)
        scales = [
            (declared.get(name) or _scale_of_values(values, name)) if name in chosen else {}
            for name, values in zip(map(str, columns), x.T, strict=True)
        ]
        return cls(tuple(columns), tuple(scales))

    @classmethod
    def from_listing(cls, scales: Mapping[str, Scale], columns: Sequence[Hashable]) -> Self:
        """Undo `as_listing`."""
        return cls(tuple(columns), tuple(scales.get(str(name), {}) for name in columns))

    def as_listing(self) -> dict[str, dict[str, float]]:
        """Return the ordinal columns' scales, by name."""
        pairs = zip(self.columns, self.scales, strict=True)
        return {str(name): dict(scale) for name, scale in pairs if scale}

    def of_columns(self, kept: NDArray[np.bool_]) -> Self:
        """Return the scales of some of the columns."""
        return type(self)(tuple(compress(self.columns, kept)), tuple(compress(self.scales, kept)))

    def chosen_in(self, x: Array) -> Self:
        """Return the scales without the categories that none of these rows has."""
        scales = (
            {label: value for label, value in scale.items() if value in cells}
            for scale, cells in zip(self.scales, x.T, strict=True)
        )
        return type(self)(self.columns, tuple(scales))

    @cached_property
    def is_ordinal(self) -> NDArray[np.bool_]:
        """Which columns are ordinal."""
        return np.array([bool(scale) for scale in self.scales])

    @property
    def has_text(self) -> bool:
        """Whether any column's categories are text."""
        return any(map(_is_text, self.scales))

    @cached_property
    def has_threshold(self) -> NDArray[np.bool_]:
        """For each column, which thresholds it has: one fewer than its categories.

        Thresholds are held in one vector, column after column, in the order of these marks.
        """
        counts = np.array([len(scale) for scale in self.scales])
        return np.asarray(np.arange(1, counts.max()) < counts[:, None])

    @cached_property
    def column_of_threshold(self) -> NDArray[np.intp]:
        """The position of each threshold's column."""
        return np.nonzero(self.has_threshold)[0]

    @cached_property
    def values(self) -> Array:
        """The number that stands for each column's each category, and NaN after its last."""
        values = np.full((len(self.scales), self.has_threshold.shape[1] + 1), np.nan)
        for row, scale in zip(values, self.scales, strict=True):
            row[: len(scale)] = list(scale.values())
        return values

    @property
    def threshold_labels(self) -> list[str]:
        """A label for each threshold, such as "N1: 2|3"."""
        return [
            f"{name}: {below}|{above}"
            for name, scale in zip(self.columns, self.scales, strict=True)
            for below, above in pairwise(scale)
        ]

    def by_column(self, thresholds: Array, fill: float) -> Array:
        """Return thresholds with a row for each column, which is filled up after its last."""
        rows = np.full((*thresholds.shape[:-1], *self.has_threshold.shape), fill, dtype=float)
        rows[..., self.has_threshold] = thresholds
        return rows

    def codes(self, x: Array) -> NDArray[np.intp]:
        """Return each cell's category, from 0; `MISSING` if it is empty or not ordinal."""
        codes = np.full(x.shape, MISSING)
        for code, values in enumerate(self.values.T):
            codes[x == values] = code
        unknown = (codes == MISSING) & ~np.isnan(x) & self.is_ordinal
        if unknown.any():
            row, column = np.argwhere(unknown)[0]
            raise _unseen(self.columns[column], label_of(x[row, column]), self.scales[column])
        return codes


def ordinal_names(ordinal: Ordinal, columns: Iterable[Hashable]) -> list[str]:
    """Return the names of the ordinal columns, as text."""
    names = list(map(str, columns))
    if isinstance(ordinal, bool | np.bool_):
        return names if ordinal else []
    if not isinstance(ordinal, Iterable) or isinstance(ordinal, str):
        raise InputError(f"ordinal must be True or a list of columns, but is {ordinal!r}.")
    chosen = list(map(str, ordinal))
    if unknown := [name for name in chosen if name not in names]:
        raise InputError(
            f"ordinal lists {listing(unknown)}, which is not among the columns: "
            f"{listing(names, 30)}."
        )
    return chosen


def declared_scales(frame: Any, ordinal: Ordinal) -> dict[str, Scale]:
    """Return the scales that a DataFrame's own types give: ordered categoricals, and booleans."""
    if not hasattr(frame, "dtypes"):
        return {}
    chosen = ordinal_names(ordinal, frame.columns)
    scales: dict[str, Scale] = {}
    for name, dtype in zip(map(str, frame.columns), frame.dtypes, strict=True):
        if name in chosen and dtype.kind == "b":
            scales[name] = {"False": 0.0, "True": 1.0}
        elif name in chosen and dtype.name == "category":
            scales[name] = _scale_of_categorical(list(dtype.categories), dtype.ordered, name)
    return scales


def as_numbers(frame: Any, scales: Mapping[str, Scale]) -> Any:
    """Return a DataFrame in which each category that is text has become its number.

    Such a column must hold labels. A number in it might count from 0 or from 1, or be a label.
    """
    for position, name in enumerate(getattr(frame, "columns", ())):
        column = frame.iloc[:, position]
        scale = scales.get(str(name))
        if scale and (_is_text(scale) or column.dtype != float):
            cells = column.astype(object)
            numbers = {cell: _number(cell, name, scale) for cell in cells.dropna().unique()}
            frame = frame.copy(deep=False)
            frame.isetitem(position, cells.map(numbers).to_numpy(float, na_value=np.nan))
    return frame


def as_labels(frame: Any, scales: Mapping[str, Scale]) -> Any:
    """Undo `as_numbers`."""
    frame = frame.copy(deep=False)
    for position, name in enumerate(frame.columns):
        if _is_text(scale := scales.get(str(name), {})):
            labels = {number: label for label, number in scale.items()}
            frame.isetitem(position, frame.iloc[:, position].map(labels))
    return frame


def label_of(value: float) -> str:
    """Return the label of a category that is a number."""
    return np.format_float_positional(value, trim="-")


def _unseen(column: Hashable, label: str, scale: Scale) -> InputError:
    """Return the error for a cell that is none of its column's categories."""
    return InputError(
        f"Column {listing([column])} holds {label}, which is not among its categories: "
        f"{', '.join(scale)}. Make the cell empty (--missing, on the command line); or, if it is a "
        "category, fit the column in Python as an ordered pandas Categorical that has it."
    )


def _scale_of_values(cells: Array, name: str) -> Scale:
    observed = cells[~np.isnan(cells)]
    values = np.unique(observed).tolist()
    limits.check_categories(len(values), name, n_cells=len(observed))
    return {label_of(value): value for value in values}


def _scale_of_categorical(categories: list[Any], is_ordered: bool, name: str) -> Scale:
    limits.check_categories(len(categories), name)
    if all(map(_is_number, categories)):
        if is_ordered and categories != sorted(categories):
            raise InputError(
                f"The categories of column '{name}' are numbers that do not rise: "
                f"{listing(categories)}. Recode them, so that their order is the one meant."
            )
        return {label_of(float(each)): float(each) for each in sorted(categories)}
    if not is_ordered:
        raise InputError(
            f"The categories of column '{name}' have no order. Give them one, with "
            "pd.Categorical(column, categories, ordered=True)."
        )
    return {str(each): float(code) for code, each in enumerate(categories)}


def _is_number(cell: object) -> bool:
    return isinstance(cell, Real | np.bool_)


def _is_text(scale: Scale) -> bool:
    return any(label not in (label_of(n), str(bool(n))) for label, n in scale.items())


def _number(cell: Any, column: Hashable, scale: Scale) -> float:
    if _is_number(cell) and not _is_text(scale):
        return float(cell)
    label = label_of(cell) if isinstance(cell, float) and str(cell) not in scale else str(cell)
    if label not in scale:
        raise _unseen(column, label, scale)
    return scale[label]
