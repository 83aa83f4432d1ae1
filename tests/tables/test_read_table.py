import numpy as np
import pandas as pd
import pytest

import loadstone
from loadstone import InputError
from loadstone.api.reading import read_table
from tests.helpers import ROOT


def test_a_clean_file_gives_what_pandas_does_without_a_word(bfi):
    frame = read_table(str(ROOT / "data/bfi.csv"))
    assert list(frame.columns) == list(bfi.columns)
    np.testing.assert_array_equal(frame, bfi)


def test_the_record_of_reading_reaches_the_fit_through_pandas(bfi, tmp_path):
    bfi.fillna(9).assign(site="north").to_csv(tmp_path / "table.csv")
    with pytest.warns(UserWarning, match=r"^Left out, as it holds text: 'site'\.$"):
        frame = read_table(tmp_path / "table.csv", missing=9, exclude="O*")
    assert frame.index[0] == "person 0"
    fit = loadstone.fit(frame.assign(O1=bfi["O1"]).dropna(), 4, method="ml")
    assert fit.missing_codes == ("9",)
    assert list(fit.left_out) == ["(unnamed first column)", "O2", "O3", "O4", "O5", "site"]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (b"1,2\n3,5\n", {}, r"Give header=False if it is data, or header=True"),
        (b"a,a\n3,5\n", {}, r"header=False skip_rows=1\. "),
        (b"a;b\n1.200;3\n", {}, r"Give decimal='\.' if .* or decimal=','"),
        (b"\xe4,b\n1,2\n", {}, r"encoding='cp1252' or encoding='utf-16'\. "),
        (b"a,b\n1,2\n", {"separator": "tab"}, "separator must be one character"),
        (b"a,b\n1,2\n", {"decimal": ";"}, "decimal must be one of"),
        (b"a,b\n1,2\n", {"skip_rows": -1}, "skip_rows must be"),
    ],
)
def test_advice_names_keywords_and_not_flags(tmp_path, content, options, message):
    (tmp_path / "table.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / "table.csv", **options)


def test_the_frame_can_be_saved_by_pandas_with_its_record(tmp_path):
    frame = read_table(ROOT / "data/bfi.csv", columns="A1,A2")
    frame.to_parquet(tmp_path / "table.parquet")
    left_out = pd.read_parquet(tmp_path / "table.parquet").attrs["loadstone"]["left_out"]
    assert left_out["A3"] == "was not chosen"
