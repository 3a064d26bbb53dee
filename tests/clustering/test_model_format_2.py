"""A stored model of format 2 must always open. The expected predictions are our own output."""

from pathlib import Path

import pandas as pd

DIRECTORY = Path(__file__).parent / "model_2"


def test_a_stored_model_of_two_tables_with_missing_cells_predicts_as_it_did(ensemble):
    ensemble(f"predict {DIRECTORY} {DIRECTORY / 'people.csv'} {DIRECTORY / 'answers.csv'} --out p.csv")
    expected = pd.read_csv(DIRECTORY / "predicted.csv")
    pd.testing.assert_frame_equal(pd.read_csv("p.csv")[expected.columns], expected, atol=2e-3)
