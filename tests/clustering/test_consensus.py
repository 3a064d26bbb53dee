"""The consensus of given labelings, from the command and from the function."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ensemble_cli import InputError, consensus
from ensemble_cli.clustering.method_output import run_method_or_raise
from ensemble_cli.ensembles.ensemble import Ensemble
from ensemble_cli.ensembles.features import Features
from ensemble_cli.methods.method import Method
from ensemble_cli.methods.registry import get_method
from ensemble_cli.methods.result import ConsensusResult
from ensemble_cli.preprocessing.scaling import scale_features
from tests.clustering.tables import make_separated_blobs
from tests.partitions import is_same_partition

POINTS, TRUTH = make_separated_blobs()
# Each labeling permutes the class labels and mislabels a different eight rows.
LABELINGS = np.column_stack([(TRUTH + j + (np.arange(125) // 8 == j)) % 3 for j in range(9)])


def make_labelings_with_missing_labels():
    return pd.DataFrame(LABELINGS).mask((np.arange(125)[:, None] + np.arange(9)) % 4 == 0)


def read_labels():
    return pd.read_csv("c.csv")["cluster"]


@pytest.mark.parametrize("header", [True, False])
def test_the_majority_is_recovered_with_or_without_a_header(ensemble, header):
    pd.DataFrame(LABELINGS).add_prefix("run").to_csv("p.csv", index=False, header=header)
    ensemble("consensus p.csv --k 3 --out c.csv")
    assert is_same_partition(read_labels(), TRUTH)
    assert (read_labels() == consensus(LABELINGS, np.int64(3))).all()


def test_text_labels_are_combined_and_ids_are_copied(ensemble):
    ids = [f"s{row}" for row in range(125)]
    frame = pd.DataFrame(np.array(["red", "-1", "x|y"])[LABELINGS], index=pd.Index(ids, name="who"))
    frame.add_prefix("run").to_csv("p.csv")
    ensemble("consensus p.csv --k 3 --method lwea --param theta=0.3 --id-column who --out c.csv")
    assert is_same_partition(read_labels(), TRUTH)
    assert pd.read_csv("c.csv")["who"].tolist() == ids


def test_missing_labels_are_accepted_or_the_error_names_methods_that_accept_them(ensemble):
    make_labelings_with_missing_labels().add_prefix("run").to_csv("p.csv", index=False)
    ensemble("consensus p.csv --k 3 --out c.csv")
    assert is_same_partition(read_labels(), TRUTH)
    assert "spectral" in ensemble("consensus p.csv --k 3 --method pta --out d.csv", status=2).stderr


def test_a_method_that_needs_features_requires_data_with_the_same_row_count(ensemble):
    np.save("p.npy", LABELINGS)
    np.save("x.npy", POINTS)
    np.save("short.npy", POINTS[1:])
    command_line = "consensus p.npy --k 3 --method frec --out c.csv"
    assert "--data" in ensemble(command_line, status=2).stderr
    assert "124" in ensemble(f"{command_line} --data short.npy", status=2).stderr
    ensemble(f"{command_line} --data x.npy")
    assert is_same_partition(read_labels(), TRUTH)
    assert is_same_partition(consensus(LABELINGS, 3, "frec", data=pd.DataFrame(POINTS)), TRUTH)


def test_only_an_earlier_output_is_overwritten(ensemble):
    np.savetxt("p.csv", LABELINGS, fmt="%d", delimiter=",")
    Path("mine.csv").write_text("mine")
    assert "is an input" in ensemble("consensus p.csv --k 3 --out p.csv", status=2).stderr
    ensemble("consensus p.csv --k 3 --out mine.csv", status=2)
    assert Path("mine.csv").read_text() == "mine"
    ensemble("consensus p.csv --k 3 --out c.csv")
    ensemble("consensus p.csv --k 2 --out c.csv")
    assert read_labels().nunique() == 2


def test_fewer_clusters_than_requested_gives_a_warning(ensemble):
    np.save("p.npy", TRUTH[:, None])
    assert "found 3 clusters, not 5" in ensemble("consensus p.npy --k 5 --out c.csv").stderr
    with pytest.warns(UserWarning, match="found 3 clusters, not 5"):
        assert is_same_partition(consensus(TRUTH[:, None], 5), TRUTH)


def test_a_method_that_ignores_the_labelings_gives_a_warning():
    with pytest.warns(UserWarning, match="does not use the labelings"):
        consensus(LABELINGS, 3, "kmeans", data=POINTS)


def test_the_function_accepts_lists_dataframes_and_random_generators():
    assert consensus([["a", 1], ["a", 1], ["b", None], ["b", -2]], 2).tolist() == [0, 0, 1, 1]
    assert is_same_partition(
        consensus(make_labelings_with_missing_labels(), 3, random_state=np.random.RandomState(0)), TRUTH
    )


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ((LABELINGS, 0), "`k` must be"),
        ((LABELINGS, 126), "`k` must be"),
        ((TRUTH, 3), "shape"),
        ((LABELINGS, 3, "eac", "x"), "random_state"),
    ],
)
def test_an_invalid_argument_is_named_in_the_error(arguments, expected):
    with pytest.raises(InputError, match=expected):
        consensus(*arguments)


def test_an_unreliable_result_raises_input_error():
    method = Method.from_function(
        "coin", lambda ensemble, k: ConsensusResult(TRUTH, unreliable_reason="the weights vanish.")
    )
    with pytest.raises(InputError, match="coin gives no usable clusters here: the weights vanish"):
        run_method_or_raise(method, Ensemble(LABELINGS), 3, 0, None)


def test_k_is_selected_when_it_is_not_given(ensemble):
    labelings = np.column_stack([LABELINGS, 2 * TRUTH + np.arange(125) % 2, TRUTH > 0])
    assert is_same_partition(consensus(labelings), TRUTH)
    pd.DataFrame(labelings).add_prefix("run").to_csv("p.csv", index=False)
    assert "Chose k = 3" in ensemble("consensus p.csv --out c.csv").stdout
    assert is_same_partition(read_labels(), TRUTH)
    assert not consensus(np.zeros((9, 3), int)).any()


def test_the_noise_label_is_missing_and_transposed_labelings_are_rejected():
    noise_labels = np.where(np.arange(125)[:, None] % 5 < 3, [-1] * 7 + [0] * 2, 0)
    assert is_same_partition(consensus(np.where(noise_labels < 0, -1, TRUTH[:, None]), 3), TRUTH)
    with pytest.raises(InputError, match="column_stack"):
        consensus(list(LABELINGS.T), 3)


def test_data_is_matched_to_the_labelings_by_id(ensemble):
    ids, order = np.arange(125) * 37 + 1000, np.random.default_rng(0).permutation(125)
    pd.DataFrame(LABELINGS).add_prefix("run").assign(who=ids).to_csv("p.csv", index=False)
    data = pd.DataFrame(POINTS).add_prefix("v").assign(who=ids).iloc[order]
    data.to_csv("x.csv", index=False)
    command_line = "consensus p.csv --id-column who --k 3 --method kmeans --data x.csv --out c.csv"
    ensemble(command_line)
    assert is_same_partition(read_labels(), TRUTH)
    data.assign(who=data["who"] + 1).to_csv("x.csv", index=False)
    assert "cannot be matched" in ensemble(command_line, status=2).stderr


def test_the_function_and_the_command_read_scale_and_align_the_data_alike(ensemble):
    ids = [f"s{row}" for row in range(125)]
    labelings = pd.DataFrame(LABELINGS).add_prefix("run").assign(who=ids)
    data = pd.DataFrame(POINTS.round(3)).add_prefix("v").assign(who=ids, site=np.array(list("abb"))[TRUTH])
    data.loc[7, "v0"] = np.nan
    data = data.sample(frac=1, random_state=0)
    labelings.to_csv("p.csv", index=False)
    data.to_csv("x.csv", index=False)

    ensemble("consensus p.csv --k 6 --method kmeans --data x.csv --scaling minmax --out c.csv")
    with pytest.warns(UserWarning) as caught:
        labels = consensus(labelings, 6, "kmeans", data=data, scaling="minmax")
    assert (labels == read_labels()).all()
    assert len(set(zip(labels, TRUTH, strict=True))) == 6  # each cluster lies within one class
    assert not any("--" in str(warning.message) for warning in caught)


@pytest.mark.filterwarnings("ignore:kmeans clusters the features")
@pytest.mark.parametrize("scaling", ["zscore", "minmax", "none"])
@pytest.mark.parametrize("method", ["frec", "kmeans"])
def test_every_column_of_a_numeric_array_is_a_scaled_feature(method, scaling):
    # In a DataFrame, the added columns would be excluded as an id and as a constant.
    data = np.column_stack([np.arange(125), POINTS, np.ones(125)])
    ensemble = Ensemble.from_labelings(LABELINGS, Features(scale_features(data, scaling)))
    expected = get_method(method).run(ensemble, 4).labels
    assert (consensus(LABELINGS, 4, method, data=data, scaling=scaling) == expected).all()


def test_the_scaling_of_data_must_be_an_explicit_one():
    with pytest.raises(InputError, match=r"`scaling` must be .*got 'auto'"):
        consensus(LABELINGS, 3, "frec", data=POINTS, scaling="auto")
