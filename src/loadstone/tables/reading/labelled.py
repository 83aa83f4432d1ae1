"""SPSS and Stata files, which describe their own columns.

A labelled answer is read as its code, so ordered categories keep their order and their spacing.
"""

import re
from collections import Counter
from math import ceil
from pathlib import Path

import pandas as pd
import pyreadstat

from loadstone.core.errors import InputError
from loadstone.core.wording import listing
from loadstone.tables.reading.grid import Grid, typed_cells
from loadstone.tables.reading.notation import column_code
from loadstone.tables.reading.options import Options
from loadstone.tables.table import NonAnswer

type Metadata = pyreadstat.metadata_container

_NO_ANSWER = re.compile(
    r"(?i)\b(do(n.?t| not) know|refus(ed|al)|declined|prefer not|no (answer|response|opinion)"
    r"|(not |in)applicable|not (answered|asked|stated|sure)|skipped|missing"
    r"|can(no|.?)t (say|choose)|^(dk|n/?a)$)\b"
)
_DATE_FORMAT = re.compile(r"%-?[td]|.?DATE|.?TIME|YMDHMS|(Q|MO|WK)YR|WKDAY|MONTH")


def read(path: Path, options: Options) -> Grid:
    """Read a .sav, .zsav or .dta file. In the last, .a to .z are missing too."""
    is_stata = path.suffix.lower() == ".dta"
    frame, described = _load(path, options, is_stata)
    numeric = [name for name, kind in described.readstat_variable_types.items() if kind != "string"]
    formats = described.original_variable_types
    dates = [name for name in numeric if _DATE_FORMAT.match(formats[name] or "")]
    numbers = frame[numeric].drop(columns=dates).astype(float)
    non_answers = _non_answers(described)
    for name, code, _ in non_answers:
        numbers = numbers.replace({name: code}, float("nan"))
    set_aside, unsure = _background(numbers, described)
    set_aside |= dict.fromkeys(dates, "holds dates")

    notes = []
    if coded := listing(list(described.missing_ranges), 4):
        notes.append(f"The codes that the file declares missing, for {coded}, were read as such.")
    if unsure and not (options.columns or options.exclude):
        notes.append(f"Taken for an item only by its values: {listing(unsure)}. See --exclude.")
    if not is_stata and (weight := _weight(path, described)):
        set_aside[weight] = "weights the rows"
        notes.append(f"Weights are not applied, though the file is weighted by '{weight}'.")
    return Grid(
        typed_cells(frame),
        named=True,
        notes=tuple(notes),
        labels={name: text for name, text in described.column_names_to_labels.items() if text},
        value_labels=described.variable_value_labels,
        set_aside=set_aside,
        missing_codes=tuple(
            column_code(name, each["lo"], each["hi"])
            for name in numeric
            for each in described.missing_ranges.get(name, ())
            if isinstance(each, dict)
        ),
        non_answers=non_answers,
    )


def _load(path: Path, options: Options, is_stata: bool) -> tuple[pd.DataFrame, Metadata]:
    reader = pyreadstat.read_dta if is_stata else pyreadstat.read_sav
    encoding = None if options.encoding == Options.encoding else options.encoding
    try:
        # The library either applies the declared codes or lists them.
        _, described = reader(path, encoding=encoding, user_missing=True, metadataonly=True)
        try:
            frame, _ = reader(path, encoding=encoding)
        except OverflowError:  # One date is beyond Python's calendar, so all stay numbers.
            frame, _ = reader(path, encoding=encoding, disable_datetime_conversion=True)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise InputError(
            f"{path} cannot be read as a file of {'Stata' if is_stata else 'SPSS'}: {error}. If "
            "its text is the cause, give its encoding, as in --encoding cp1252."
        ) from error
    return pd.DataFrame(frame), described


def _weight(path: Path, described: Metadata) -> str | None:
    """Return the column that SPSS's WEIGHT BY names, if any. pyreadstat does not report it.

    The file's header gives its place in a row, counting from 1 in slots of 8 bytes.
    """
    with path.open("rb") as file:
        header = file.read(80)
    place = int.from_bytes(header[76:80], "little" if header[64] else "big")
    slot = 1
    for name, width in described.variable_storage_width.items():
        if slot == place:
            return name
        n_joints = (width - 1) // 252 if width > 255 else 0  # Long text is stored in pieces.
        slot += ceil((width + 4 * n_joints) / 8)
    return None


def _non_answers(described: Metadata) -> tuple[NonAnswer, ...]:
    """Return the codes that are labelled as no answer. One inside the scale is its midpoint."""
    found = []
    for name, labels in described.variable_value_labels.items():
        codes = [code for code in labels if not isinstance(code, str)]
        scale = [code for code in codes if not _NO_ANSWER.search(labels[code])]
        outside = [code for code in codes if not (scale and min(scale) <= code <= max(scale))]
        found += [NonAnswer(name, code, labels[code]) for code in outside]
    return tuple(found)


def _background(numbers: pd.DataFrame, described: Metadata) -> tuple[dict[str, str], list[str]]:
    """Return the columns that are no items, with reasons; and those that only seem to be items.

    A file marks its items by sharing labels among them, or by declaring them ordinal. A column
    that lacks a mark that most columns have is no item, unless it is answered like the items.
    """
    values = {name: set(numbers[name].dropna().unique()) for name in numbers.columns}
    answers = {}
    for name, given in values.items():
        labels = described.variable_value_labels.get(name, {})
        answers[name] = {labels[code].strip().casefold() for code in given & labels.keys()}
    uses = Counter(label for labels in answers.values() for label in labels)
    shared = {label for label, count in uses.items() if count > 1}
    marks = {
        "does not share the items' answers": {n for n in values if _half_in(answers[n], shared)},
        "is not declared ordinal, unlike most columns": {
            name for name in values if described.variable_measure.get(name) == "ordinal"
        },
    }
    unmarked: dict[str, str] = {}
    for why, marked in marks.items():
        if len(marked) > len(values) / 2:
            unmarked |= {name: why for name in values if name not in marked}

    items = values.keys() - unmarked
    their_answers = {label for name in items for label in answers[name]}
    scale = {value for name in items for value in values[name]}
    others = [name for name in unmarked if not _half_in(answers[name], their_answers)]
    on_scale = [n for n in others if values[n] <= scale and len(values[n]) >= min(3, len(scale))]
    unsure = [name for name in on_scale if not answers[name]]
    return {name: unmarked[name] for name in others if name not in unsure}, unsure


def _half_in(answers: set[str], others: set[str]) -> bool:
    return bool(answers) and len(answers & others) >= len(answers) / 2
