"""What can be read back from `model.npz`. docs/guarantees.md states the same in words."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import least_squares

from ensemble_cli.clustering.fit import cluster_table
from ensemble_cli.clustering.label_overrides import LabelOverrides, compute_row_keys
from ensemble_cli.clustering.model import scale_rows
from ensemble_cli.clustering.model_file import load_model, serialize_model
from ensemble_cli.clustering.settings import Settings
from ensemble_cli.preprocessing.new_rows import convert_new_rows
from ensemble_cli.preprocessing.table import convert_table

FORMAT_1_DIRECTORY = Path(__file__).parent / "model_1"


def make_income_table(n_rows=120):
    """Draw synthetic people of three kinds."""
    rng, kinds = np.random.default_rng(0), np.arange(n_rows) % 3
    columns = {
        "age": rng.normal(np.array([28, 45, 68])[kinds], 4),
        "income": rng.lognormal(np.log([30_000, 90_000, 22_000])[kinds], 0.25),
        "rent": rng.normal(np.array([900, 1900, 500])[kinds], 110),
        "savings": rng.lognormal(np.log([4000, 40_000, 90_000])[kinds], 0.3),
    }
    return pd.DataFrame(columns).round()


@pytest.fixture
def fit_stored_model(tmp_path):
    def fit_model(table, **settings):
        (tmp_path / "model.npz").write_bytes(
            serialize_model(cluster_table(convert_table(table), Settings(**settings)).model)
        )
        return load_model(tmp_path / "model.npz")

    return fit_model


def reconstruct_rows(model, landmarks, table):
    """Invert the stored projection at each landmark. `table` gives only the starting point and the units."""
    mean, std = table.mean().to_numpy(), table.std().to_numpy()

    def compute_residuals(z_scores, landmark):
        features = scale_rows(model.scaler, (mean + std * z_scores)[None])
        return model.classifier.projection.transform(features)[0] - landmark

    solutions = [
        least_squares(compute_residuals, np.full(len(mean), 0.1), args=(landmark,), method="lm").x
        for landmark in landmarks[-30:]
    ]
    return mean + std * np.array(solutions)


def compute_errors_to_nearest_row(rows, table):
    """Return, for each of `rows`, its largest error in a column against the best matching row of `table`."""
    return np.abs(rows[:, None] - table.to_numpy()).max(axis=2).min(axis=1)


def test_the_reconstruction_recovers_rows_from_format_1():
    """The file is our own output, written by 0.2.0 for this table. It shows that the attempt can succeed."""
    table, model = (
        pd.read_csv(FORMAT_1_DIRECTORY / "incomes.csv"),
        load_model(FORMAT_1_DIRECTORY / "incomes.npz"),
    )
    assert (
        np.mean(
            compute_errors_to_nearest_row(reconstruct_rows(model, model.classifier.landmarks, table), table)
            < 1
        )
        > 0.9
    )


@pytest.mark.parametrize(
    ("n_copies", "settings"), [(1, {}), (6, {}), (1, {"method": "lwea"}), (1, {"k": 40})], ids=str
)
def test_the_reconstruction_recovers_no_row(fit_stored_model, n_copies, settings):
    table = make_income_table()
    copied = pd.concat([table, *[table[:40]] * (n_copies - 1)], ignore_index=True)
    model = fit_stored_model(copied, **{"k": 3} | settings)
    assert (
        compute_errors_to_nearest_row(
            reconstruct_rows(model, *model.classifier.landmarks, table), table
        ).min()
        > 20
    )


@pytest.mark.parametrize("n_outliers", [1, 2])
def test_a_cluster_of_one_or_two_rows_is_kept_but_not_stored(fit_stored_model, n_outliers):
    table = make_income_table()[::3].reset_index(drop=True)
    table.iloc[:n_outliers] = np.array([[75, 61_234, 2345, 14_321], [77, 63_456, 2456, 13_210]])[:n_outliers]
    model = fit_stored_model(table, k=2, method="kmeans")
    labels = model.predict(convert_new_rows(table, model.encoder)).labels
    assert model.overrides is None
    assert np.flatnonzero(labels == labels[0]).tolist() == list(range(n_outliers))
    secrets = pd.concat([table, table[:n_outliers].mean().to_frame().T])
    assert (
        compute_errors_to_nearest_row(
            reconstruct_rows(model, *model.classifier.landmarks, table), secrets
        ).min()
        > 20
    )


def test_a_row_is_not_the_difference_between_the_overall_mean_and_the_prototypes(fit_stored_model):
    points = np.random.default_rng(0).normal(size=(11, 3)) + np.repeat(30 * np.eye(3), [5, 5, 1], axis=0)
    model = fit_stored_model(points, k=3, method="kmeans")
    projected = model.classifier.projection.transform(scale_rows(model.scaler, points))
    assert projected.sum(axis=0) == pytest.approx(0, abs=1e-9)
    estimate = -5 * model.classifier.landmarks[0][:2].sum(axis=0)
    assert np.linalg.norm(estimate - projected[-1]) > 0.3 * np.linalg.norm(projected[:5].std(axis=0))


def test_the_top_income_is_neither_stored_nor_implied_by_the_bounds(fit_stored_model, tmp_path):
    table, bounds = make_income_table(), []
    for top_income in 1_234_567, 1_280_000:
        table.loc[1, "income"] = top_income
        model = fit_stored_model(table, k=3)
        bounds.append(np.sort([model.lower_bounds, model.upper_bounds]))
        with np.load(tmp_path / "model.npz") as arrays:
            assert not any(np.isclose(array, top_income, rtol=1e-3).any() for array in arrays.values())
    np.testing.assert_array_equal(*bounds)


def test_a_search_for_an_overridden_row_finds_many_false_matches():
    rng = np.random.default_rng(0)
    candidates = np.arange(20_000.0, 220_000)[:, None]
    keys = compute_row_keys(candidates, np.zeros(len(candidates), int))
    fitted = rng.choice(len(candidates), 8, replace=False)
    overrides = LabelOverrides.from_rows(keys[fitted], np.arange(8), np.arange(8) == 5)
    matches, labels = overrides.find_rows(keys)
    assert np.intersect1d(matches, fitted).tolist() == [fitted[5]]
    assert set(labels) == {5}
    assert 20 < len(matches) < 0.01 * len(candidates)
