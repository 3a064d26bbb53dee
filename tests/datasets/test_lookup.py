"""Loading of datasets from local files."""

import pandas as pd
import pytest

from ensemble_cli.datasets.catalogue import CATALOGUE
from ensemble_cli.datasets.lookup import load_dataset
from ensemble_cli.errors import InputError

IRIS = pd.read_csv(CATALOGUE["iris"].bundled_file)


def test_data_directory_takes_precedence_in_any_csv_dialect(tmp_path):
    IRIS.to_csv(tmp_path / "iris.csv", sep=";", decimal=",", index=False)
    assert load_dataset("iris", data_dir=tmp_path).checksum == load_dataset("iris").checksum
    IRIS.assign(sepal_length=0.5).to_csv(tmp_path / "iris.csv", index=False)
    assert set(load_dataset("iris", data_dir=tmp_path).features[:, 0]) == {0.5}


@pytest.mark.parametrize("name", ["iris", "haberman"])  # Haberman has equal rows of different classes
def test_checksum_is_invariant_to_permutations_and_class_names(tmp_path, name):
    frame = pd.read_csv(CATALOGUE[name].bundled_file).sample(frac=1, random_state=0)
    frame["class"] = frame["class"].rank(ascending=False)
    frame[[*frame.columns[-2::-1], "class"]].to_csv(tmp_path / f"{name}.csv", index=False)
    assert load_dataset(name, data_dir=tmp_path).checksum == load_dataset(name).checksum
    in_file_order = load_dataset(name, data_dir=tmp_path, keep_order=True)
    assert in_file_order.features.tolist() == frame.iloc[:, :-1].to_numpy().tolist()


def test_copy_with_other_values_gets_a_note(tmp_path):
    IRIS.replace(5.1, 5.2).to_csv(tmp_path / "iris.csv", index=False)
    assert "other values" in load_dataset("iris", data_dir=tmp_path).notes[-1]


def test_every_copy_of_cardio_is_rounded_half_up(tmp_path):
    classes = [label for label, size in enumerate(CATALOGUE["cardio"].class_sizes) for _ in range(size)]
    frame = pd.DataFrame({f"x{i}": [0.0025, 0.00638] * 1063 for i in range(21)} | {"class": classes})
    frame.to_csv(tmp_path / "cardio.csv", index=False)
    assert set(load_dataset("cardio", data_dir=tmp_path).features.flat) == {0.003, 0.006}


def test_copy_with_another_shape_raises(tmp_path):
    IRIS[1:].to_csv(tmp_path / "iris.csv", index=False)
    with pytest.raises(InputError, match=r"iris.csv: it has 149 rows.*where iris has 150"):
        load_dataset("iris", data_dir=tmp_path)


def test_local_file_excludes_row_numbers_and_notes_the_label_column(tmp_path):
    IRIS.rename(columns={"class": "species"}).to_csv(tmp_path / "mine.csv")
    dataset = load_dataset("mine", path=tmp_path / "mine.csv")
    assert dataset.checksum == load_dataset("iris").checksum
    assert "'species'" in str(dataset.notes[0])


def test_misspelt_name_gets_a_suggestion():
    with pytest.raises(InputError, match="Did you mean 'iris'"):
        load_dataset("Irsi")
