from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import loadstone
from loadstone import analytic
from loadstone.tables.intake import as_table
from tests.helpers import rows

STEM = "How much do you agree with this? I"


@pytest.fixture(scope="session")
def survey_fit():
    """70 items with long labels. Item i belongs to factor i mod 5."""
    loadings = np.tile(np.eye(5), (14, 1)) * np.linspace(0.45, 0.8, 70)[:, None]
    frame = pd.DataFrame(rows(analytic.Parameters(loadings, 0.5), 500)).add_prefix("item")
    labels = {name: f"{STEM} {i} times {'very ' * 12}much" for i, name in enumerate(frame)}
    table = replace(as_table(frame), labels=labels)
    return loadstone.fit(table, 5, method="ml", rotation="promax", seed=1)
