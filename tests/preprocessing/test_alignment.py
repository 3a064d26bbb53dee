"""Row alignment by ids, verified by the ground truth."""

import numpy as np
import pandas as pd
import pytest

from ensemble_cli.errors import InputError
from ensemble_cli.preprocessing.alignment import RowKeys, align_rows


def make_keys(name, ids=None, ground_truth=None):
    return RowKeys(
        name,
        None if ids is None else pd.DataFrame({"id": list(ids)}),
        None if ground_truth is None else np.array(ground_truth),
    )


def test_ground_truth_is_compared_after_reordering_and_up_to_relabelling():
    order = align_rows(make_keys("x", "abc", [0, 0, 1]), make_keys("y", "cab", [5, 7, 7]))
    assert order.tolist() == [1, 2, 0]


def test_order_is_kept_if_one_table_has_no_ids():
    assert align_rows(make_keys("x", "abc", [0, 0, 1]), make_keys("y", None, [1, 1, 0])) is None


def test_different_ground_truth_raises_with_the_first_differing_row():
    with pytest.raises(InputError, match="in y are not those of x, from row 2"):
        align_rows(make_keys("x", None, [0, 0, 1]), make_keys("y", None, [0, 1, 1]))
