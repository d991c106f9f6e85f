"""Long tables whose rows come in a cycle, with which a sample must not fall in step."""

import numpy as np
import pandas as pd
import pytest

from localsvm._table import TableEncoder
from localsvm._table.calendars import is_related

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("n_rows", [4999, 49_990])
def test_shops_that_take_turns_are_not_unusual_in_their_own_table(n_rows):
    shop = np.arange(49_990) % 10
    table = pd.DataFrame({f"is shop {each}": 1.0 * (shop == each) for each in range(10)})
    encoder = TableEncoder().fit(table)
    assert len(encoder.transform(table[:n_rows])) == n_rows
    assert len(encoder.transform(table[1:n_rows])) == n_rows - 1


def test_a_cycle_is_found_though_only_one_of_two_alternating_shops_has_it():
    rows = np.arange(80_000)
    hours, is_second_shop = rows // 2, rows % 2 == 1
    labels = is_second_shop & (hours % 24 < 8)
    assert is_related(3600.0 * hours, "hour", labels)
    assert not is_related(3600.0 * hours, "hour", is_second_shop)
