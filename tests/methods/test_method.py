"""What `Method.run` does for every method: guards, trivial cases, and validation of the result."""

from dataclasses import replace

import numpy as np
import pytest

from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.errors import InputError, MethodError
from ensemble_cli.messages import Front, Syntax
from ensemble_cli.methods.method import Method
from ensemble_cli.methods.registry import get_method
from ensemble_cli.methods.result import ConsensusResult
from tests.partitions import is_same_partition

TRUTH = np.array([2, 0, 0, 1, 2, 1, 0, 0, 2, 1])
UNANIMOUS = Ensemble(np.column_stack([TRUTH, (TRUTH + 1) % 3]))


def fail_if_called(ensemble, k):
    pytest.fail("Method.run called the consensus function")


UNCALLED = Method("uncalled", fail_if_called)


def run_function_returning(output, k=2):
    return Method.from_function("custom", lambda ensemble, k: output).run(Ensemble([[0], [1], [1]]), k)


def test_k_of_one_gives_a_single_cluster():
    assert not UNCALLED.run(UNANIMOUS, 1).labels.any()


def test_k_equal_to_the_distinct_rows_gives_those_rows():
    result = UNCALLED.run(UNANIMOUS, 3)
    assert is_same_partition(result.labels, TRUTH)
    assert not result.flags


def test_k_above_the_distinct_rows_gives_those_rows_and_a_flag():
    result = UNCALLED.run(UNANIMOUS, 5)
    assert is_same_partition(result.labels, TRUTH)
    assert "3 clusters, not 5" in result.flags["fewer_clusters"]


def test_members_that_all_have_a_single_cluster_give_one_cluster_and_a_flag():
    result = UNCALLED.run(Ensemble(np.zeros((10, 3), int)), 2)
    assert not result.labels.any()
    assert "fewer_clusters" in result.flags


def test_trivial_partition_of_a_fuzzy_method_has_one_hot_memberships():
    result = replace(UNCALLED, fuzzy=True).run(UNANIMOUS, 5)
    np.testing.assert_array_equal(result.memberships, np.eye(5)[result.labels])


def test_user_defined_function_is_called_even_for_a_trivial_k():
    assert run_function_returning([7, 8, 9], k=1).flags == {"more_clusters": "found 3 clusters, not 1."}


@pytest.mark.parametrize("k", [0, 11, 2.0, True])
def test_invalid_k_is_rejected_under_the_name_that_the_user_typed(k):
    with pytest.raises(InputError) as raised:
        UNCALLED.run(UNANIMOUS, k)
    assert (raised.value.parameter, raised.value.value) == ("k", k)
    assert Front(Syntax.KEYWORD, {"k": "n_clusters"}).render(raised.value.message) == (
        f"`n_clusters` must be an integer from 1 to the number of rows (10), got {k}."
    )


def test_too_few_members_are_rejected():
    with pytest.raises(MethodError, match="at least 3 base clusterings, got 2"):
        replace(UNCALLED, min_members=3).run(UNANIMOUS, 2)


def test_missing_features_are_rejected_with_advice_only_where_the_front_takes_data():
    with pytest.raises(MethodError, match="uncalled needs the features") as raised:
        replace(UNCALLED, needs_features=True).run(UNANIMOUS, 2)
    assert Front(Syntax.OPTION, {"data": "--data"}).render(raised.value.message).endswith("Give --data.")
    assert "Give" not in Front(Syntax.CONFIG_KEY, {}).render(raised.value.message)


def test_missing_labels_are_rejected_with_the_methods_that_accept_them():
    with pytest.raises(MethodError, match=r"missing labels.*eac.*spectral"):
        replace(get_method("lwea"), function=fail_if_called).run(Ensemble([[0, 0], [0, -1], [1, 1]]), 2)


def test_row_without_any_label_is_rejected():
    with pytest.raises(MethodError, match="row 2 has no label"):
        replace(UNCALLED, accepts_missing_labels=True).run(Ensemble([[0, 0], [-1, -1], [1, 1]]), 2)


@pytest.mark.parametrize(
    "output", [None, [0, 1], [0, np.nan, 1], [0, 0.5, 1], ["a", None, "b"], ["a", np.nan, "b"]]
)
def test_output_that_is_not_a_partition_is_rejected(output):
    with pytest.raises(MethodError, match="custom"):
        run_function_returning(output)


@pytest.mark.parametrize("output", [[5, 3, 5], [5.0, 3.0, 5.0], ["b", "a", "b"], [[5], [3], [5]]])
def test_labels_are_numbered_by_first_occurrence(output):
    assert run_function_returning(output).labels.tolist() == [0, 1, 0]


def test_membership_columns_follow_the_labels_with_empty_clusters_last():
    memberships = np.array([[0.2, 0.1, 0.7], [0.3, 0.6, 0.1], [0.1, 0.1, 0.8]])
    result = run_function_returning(ConsensusResult(np.array([2, 1, 2]), memberships), k=3)
    np.testing.assert_array_equal(result.memberships, memberships[:, [2, 1, 0]])
