"""The results of a clustering as the pandas objects that an estimator gives."""

from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import pandas as pd

from ensemble_cli.formula_guard import unescape_spreadsheet_formula

# The columns of profiles.csv that hold the user's text, which may look like numbers.
PROFILE_DTYPES = {"column": "str", "category": "str", "typical_id": "str"}


def read_result_table(source: Path | IO[str], dtypes: Mapping[Any, str]) -> pd.DataFrame:
    """Read one of our CSV files. Only an empty cell is missing, and text loses its formula guard."""
    table = pd.read_csv(source, dtype=dict(dtypes), keep_default_na=False, na_values=[""])
    for name, column in table.select_dtypes("str").items():
        is_guarded = column.str.startswith("'")
        table.loc[is_guarded, str(name)] = column[is_guarded].map(unescape_spreadsheet_formula)
    return table.rename(columns=unescape_spreadsheet_formula)


def drop_inner_nodes(subclusters: pd.Categorical) -> pd.Categorical:
    """Keep only the leaves as categories: the other nodes would be empty groups in a plot or a `groupby`."""
    parents = {path.rpartition(".")[0] for path in subclusters.categories}
    return subclusters.set_categories([path for path in subclusters.categories if path not in parents])
