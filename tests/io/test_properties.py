"""Property-based tests: a reader returns every row of any file, or raises an InputError."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ensemble_cli.errors import InputError
from ensemble_cli.preprocessing.labelings import read_labelings
from ensemble_cli.preprocessing.table import read_table

TOKENS = [*",,,;\t \n\n\n\r\"'?#-.(\0\xa0é012a", "NA", "id", "1e999", "9" * 25, "@relation", "@data\n"]
SEEDS = st.integers(0, 2**32 - 1)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("properties") / "table.csv"


@given(SEEDS, st.sampled_from([",.", ";,", "\t.", " .", "\t,"]), st.booleans(), st.integers(-300, 300))
def test_floats_round_trip_exactly(file, seed, separators, header, exponent):
    values = np.random.default_rng(seed).normal(size=(15, 2)) * 10.0 ** (exponent - 20)
    values[0] = 0.25, 0.125
    separator, decimal = separators
    pd.DataFrame(values).to_csv(
        file, sep=separator, decimal=decimal, index=False, header=["a", "b"] if header else False
    )
    assert np.array_equal(read_table(file).features, values)


@settings(max_examples=150)
@given(SEEDS, st.sampled_from(["0123", "abcd", ["c1", "c2", "low", "high"]]), st.booleans(), st.booleans())
def test_labelings_keep_their_rows_and_missing_labels(file, seed, labels, header, index):
    rng = np.random.default_rng(seed)
    pool = pd.DataFrame(rng.choice(list(labels), size=(rng.integers(12, 40), rng.integers(2, 7))))
    pool = pool.mask((rng.random(pool.shape) < 0.2) & (np.arange(pool.shape[1]) > 0))
    pool.to_csv(file, header=header, index=index)
    try:
        assert read_labelings(file).values.isna().to_numpy().tolist() == pool.isna().to_numpy().tolist()
    except InputError as error:
        assert "`header=True`" in str(error)


@pytest.mark.filterwarnings("error::pandas.errors.ParserWarning")
@settings(max_examples=200)
@given(st.lists(st.sampled_from(TOKENS), max_size=40), st.booleans(), st.sampled_from([None, True, False]))
def test_any_text_gives_a_table_or_an_input_error(file, tokens, transpose, header):
    file.write_bytes("".join(tokens).encode())
    try:
        assert not read_labelings(file, transpose=transpose, header=header).values.empty
        assert np.isfinite(read_table(file, transpose=transpose, header=header).features).all()
    except InputError as error:
        assert str(error).startswith(f"{file}: ")
