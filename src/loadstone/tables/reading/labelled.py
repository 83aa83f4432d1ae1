"""SPSS and Stata files, which describe their own columns.

A labelled answer is read as its code, so ordered categories keep their order and their spacing.
"""

import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd
import pyreadstat

from loadstone.core.errors import InputError
from loadstone.core.wording import listing
from loadstone.tables.reading.grid import Grid, typed_cells
from loadstone.tables.reading.options import Options
from loadstone.tables.table import NonAnswer

_NO_ANSWER = re.compile(
    r"(?i)\b(do(n.?t| not) know|refus(ed|al)|declined|prefer not|no (answer|response|opinion)"
    r"|(not |in)applicable|not (answered|asked|stated|sure)|skipped|missing"
    r"|can(no|.?)t (say|choose)|^(dk|n/?a)$)\b"
)


def read_spss(path: Path, options: Options) -> Grid:
    """Read a .sav or .zsav file."""
    return _read(pyreadstat.read_sav, "SPSS", path, options)


def read_stata(path: Path, options: Options) -> Grid:
    """Read a .dta file, in which .a to .z are missing too."""
    return _read(pyreadstat.read_dta, "Stata", path, options)


def _read(reader: Callable[..., Any], program: str, path: Path, options: Options) -> Grid:
    encoding = None if options.encoding == Options.encoding else options.encoding
    try:
        frame, described = reader(path, encoding=encoding)
        # The library either applies the declared codes or lists them.
        _, declared = reader(path, encoding=encoding, user_missing=True, metadataonly=True)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise InputError(f"{path} cannot be read as a file of {program}: {error}.") from error
    coded = list(declared.missing_ranges)
    note = f"The codes that the file declares missing, for {listing(coded, 4)}, were read as such."
    return Grid(
        typed_cells(frame),
        named=True,
        notes=(note,) if coded else (),
        labels={name: text for name, text in described.column_names_to_labels.items() if text},
        set_aside=_with_answers_of_their_own(frame, described.variable_value_labels)
        | _beside_the_items(frame, described.variable_measure),
        non_answers=tuple(
            NonAnswer(name, code, labels[code])
            for name, labels in described.variable_value_labels.items()
            for code in _non_answers(labels)
        ),
    )


def _non_answers(labels: dict[Any, str]) -> list[float]:
    """Return the codes that are labelled as no answer. One inside the scale is its midpoint."""
    numeric = [code for code in labels if not isinstance(code, str)]
    suspect = [code for code in numeric if _NO_ANSWER.search(labels[code])]
    others = [code for code in numeric if code not in suspect]
    return [code for code in suspect if not (others and min(others) < code < max(others))]


def _with_answers_of_their_own(
    frame: pd.DataFrame, value_labels: dict[str, dict[Any, str]]
) -> dict[str, str]:
    """Return the columns that are no items, if most columns share their labelled answers.

    Such a column has other labelled answers; or none, and values beyond the items' scale.
    """
    numeric = frame.select_dtypes("number").columns
    answers = {
        name: frozenset(value_labels[name].values()) for name in numeric if name in value_labels
    }
    uses = Counter(answers.values())
    own = [name for name, each in answers.items() if uses[each] == 1]
    if len(answers) - len(own) <= len(numeric) / 2:
        return {}
    items = frame[[name for name in answers if name not in own]]
    scale = items.min(axis=None), items.max(axis=None)
    unlabelled = [name for name in numeric if name not in answers]
    beyond = [name for name in unlabelled if not frame[name].dropna().between(*scale).all()]
    return dict.fromkeys([*own, *beyond], "does not share the items' answers")


def _beside_the_items(frame: pd.DataFrame, measures: dict[str, str]) -> dict[str, str]:
    """Return the other columns of numbers, if the file declares most of them ordinal.

    Nominal alone shows nothing: SPSS gives that level, unasked, to any column with few values.
    """
    numeric = frame.select_dtypes("number").columns
    others = [name for name in numeric if measures.get(name) in ("nominal", "scale")]
    n_ordinal = sum(measures.get(name) == "ordinal" for name in numeric)
    if n_ordinal <= len(numeric) / 2:
        return {}
    return dict.fromkeys(others, "is not declared ordinal, as most columns are")
