import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

from loadstone.core.categories import as_labels, as_numbers, declared_scales


@pytest.mark.parametrize(
    "categories",
    [["no", "maybe", "yes"], [1, 2, "3+"], [0.5, 1.0, "more"], ["1", "2", "3"], ["2", "1", "0"]],
)
def test_a_category_is_found_by_its_label_even_if_that_looks_like_a_number(categories):
    column = pd.Categorical.from_codes([2, 0, -1, 1], categories, ordered=True)
    frame = pd.DataFrame({"a": column})
    scales = declared_scales(frame, True)
    numbers = as_numbers(frame, scales)
    assert_array_equal(numbers["a"], [2, 0, np.nan, 1])
    assert_frame_equal(as_numbers(as_labels(numbers, scales), scales), numbers)


@pytest.mark.parametrize("cells", [[1, 3], [1.0, 3.0], ["1", "3"]])
def test_new_rows_may_give_such_a_label_as_a_number(cells):
    scales = {"a": {"1": 0.0, "2": 1.0, "3": 2.0}}
    assert_array_equal(as_numbers(pd.DataFrame({"a": cells}), scales)["a"], [0, 2])
