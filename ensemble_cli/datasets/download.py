"""Download of datasets from UCI and GitHub, each as a data frame with the ground truth in `class`."""

import gzip
import hashlib
import io
import json
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from ensemble_cli.datasets.network import DownloadError, fetch_url
from ensemble_cli.errors import InputError
from ensemble_cli.io.column_names import deduplicate_names
from ensemble_cli.messages import IfAvailable, Parameter
from ensemble_cli.preprocessing.column_types import MAX_CATEGORIES
from ensemble_cli.text import suggest_choice

# The name of the ground-truth column in downloaded and bundled files.
LABEL_COLUMN = "class"
GITHUB_URL = "https://raw.githubusercontent.com"

# The paper uses the training part of User Knowledge Modeling, which comes first in UCI's table.
_N_KNOWLEDGE_TRAINING_ROWS = 258
# The layout of the decompressed galaxy.RData, which its checksum fixes: a header, then five vectors.
_GALAXY_N_ROWS = 323
_GALAXY_FILE_HEADER_BYTES = 49
_GALAXY_VECTOR_HEADER_BYTES = 8


class _UciTable(NamedTuple):
    """A UCI dataset as strings."""

    all_columns: pd.DataFrame
    features: pd.DataFrame
    targets: pd.DataFrame
    declared_types: dict[str, str]  # by column, such as "Categorical", "Integer" or "Continuous"


class Download(NamedTuple):
    """A dataset with the ground truth in `LABEL_COLUMN`."""

    frame: pd.DataFrame
    column_roles: dict[str, list[str]]  # fields of `ColumnRoles`, from the types that the source declares


class PinnedFile(NamedTuple):
    """A file at a fixed commit on GitHub."""

    path: str  # relative to `GITHUB_URL`
    sha256: str
    parse: Callable[[bytes], pd.DataFrame]


def download_catalogue_dataset(name: str, uci_id: int | None) -> Download:
    """Download one of the catalogue's datasets that may not be bundled. All their features are numeric."""
    if pinned_file := PINNED_FILES.get(name):
        content = fetch_url(f"{GITHUB_URL}/{pinned_file.path}")
        if hashlib.sha256(content).hexdigest() != pinned_file.sha256:
            raise DownloadError("its content has changed: the SHA-256 checksum is not the pinned one")
        return Download(pinned_file.parse(content), {})
    assert uci_id is not None
    try:
        frame = download_uci_dataset(uci_id, "CLASS" if name == "cardio" else None).frame
    except InputError as error:
        raise DownloadError("its content has changed: the expected ground-truth column is absent") from error
    if name == "knowledge":
        frame = frame.iloc[:_N_KNOWLEDGE_TRAINING_ROWS].replace({LABEL_COLUMN: {"very_low": "Very Low"}})
    return Download(frame, {})


def download_uci_dataset(uci_id: int, label: str | None = None) -> Download:
    """Download the features of a UCI dataset, and its ground truth as the last column."""
    try:
        table = _fetch_uci_table(uci_id)
    except json.JSONDecodeError as error:
        raise DownloadError("the response was not JSON, as when a proxy or a login page answers") from error
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise DownloadError(f"the response is not in the expected format ({error!r:.200})") from error
    ground_truth = _select_ground_truth(table, uci_id, label)
    features = table.features.drop(columns=[label], errors="ignore")
    types = [table.declared_types[name] for name in features]
    features = features.rename(columns={LABEL_COLUMN: f"{LABEL_COLUMN} feature"})
    features.columns = deduplicate_names(features.columns)  # as the reader will name them
    column_roles: dict[str, list[str]] = {}
    for (name, column), declared_type in zip(features.items(), types, strict=True):
        if role := _select_column_role(column, declared_type):
            column_roles.setdefault(role, []).append(str(name))
    return Download(features.assign(**{LABEL_COLUMN: ground_truth}), column_roles)


def _select_column_role(column: pd.Series, declared_type: str) -> str | None:
    """Return the field of `ColumnRoles` for a declared type, or None to infer the type from the values.

    Donors declare names and measurements as categorical too, and row numbers as integer features.
    """
    match declared_type:
        case "Categorical" | "Binary" if column.nunique() <= MAX_CATEGORIES:
            return "categorical"
        case "Continuous" | "Real" if pd.to_numeric(column, errors="coerce").notna().any():
            return "feature"
        case "Date":
            return "ignore"
    return None


def _select_ground_truth(table: _UciTable, uci_id: int, label: str | None) -> pd.Series:
    """Return the column `label`, or else the only target, or else the decoded one-hot targets."""
    if label is not None:
        if label not in table.all_columns:
            raise InputError(
                f"UCI dataset {uci_id} has no column {label!r}. {suggest_choice(label, table.all_columns)}",
                parameter="label_column",
                value=label,
            )
        return table.all_columns[label]
    targets = table.targets
    if targets.shape[1] == 1:
        return targets.iloc[:, 0]
    is_one = targets.isin(["1", "1.0"])
    if (is_one | targets.isin(["0", "0.0"])).all(axis=None) and (is_one.sum(axis=1) == 1).all():
        return is_one.idxmax(axis=1)
    means = IfAvailable(t"with {Parameter('label_column')}", "in a config's dataset entry")
    raise InputError(
        t"UCI dataset {uci_id} has {targets.shape[1]} target columns. Select the ground truth {means}, "
        t"from: {', '.join(targets if targets.size else table.all_columns)}."
    )


def _fetch_uci_table(uci_id: int) -> _UciTable:
    """Request the metadata, then the CSV file.

    `ucimlrepo.fetch_ucirepo` makes the same two requests, but it takes no timeout, and it trusts different
    certificate authorities for each.
    """
    from ucimlrepo import fetch

    response = json.loads(fetch_url(f"{fetch.API_BASE_URL}?id={uci_id}"))
    if response["status"] != 200:
        raise DownloadError(f"UCI answered {response.get('message', response['status'])!r:.200}")
    metadata = response["data"]
    if not metadata["data_url"]:
        raise DownloadError("UCI lists it, but not as a table that can be imported")
    frame = _fetch_uci_csv(metadata["data_url"], metadata.get("num_instances"))
    variables = pd.DataFrame(metadata["variables"], columns=["name", "role", "type"])
    # Some datasets repeat a name. `read_csv` has renamed the second `x` to `x.1`.
    repeat_numbers = variables.groupby("name").cumcount()
    variables["name"] += repeat_numbers.map(".{}".format).where(repeat_numbers > 0, "")
    features, targets = (
        frame[variables["name"][variables["role"] == role]] for role in ("Feature", "Target")
    )
    if features.empty:
        raise DownloadError("the response names no feature columns")
    return _UciTable(frame, features, targets, dict(zip(variables["name"], variables["type"], strict=True)))


def _fetch_uci_csv(url: str, n_listed_rows: object) -> pd.DataFrame:
    """Download a table as strings, and raise a DownloadError if it is truncated.

    A response without Content-Length can be cut off without an error. Too few rows do not prove that, since
    UCI lists 197 for the 195 of Parkinsons. They do if the last row is cut, or a second response differs.
    """
    content = fetch_url(url)
    frame = pd.read_csv(io.BytesIO(content), dtype=str, keep_default_na=False)
    if frame.empty:
        raise DownloadError("the response contained no rows, as when a proxy or a login page answers")
    if isinstance(n_listed_rows, int) and len(frame) < n_listed_rows:
        last_line = content.rpartition(b"\n")[2]
        if (last_line and last_line.count(b",") < frame.shape[1] - 1) or fetch_url(url) != content:
            raise DownloadError(
                f"the response was cut off after {len(frame):,} of the {n_listed_rows:,} rows that UCI lists"
            )
    return frame


def _parse_galaxy(compressed: bytes) -> pd.DataFrame:
    """Parse galaxy.RData by fixed offsets. The ground truth is the angle of the slit."""
    content = gzip.decompress(compressed)
    offset = _GALAXY_FILE_HEADER_BYTES
    columns = {}
    for name in ("east_west", "north_south", LABEL_COLUMN, "radial_position", "velocity"):
        offset += _GALAXY_VECTOR_HEADER_BYTES
        values = np.frombuffer(content, ">i4" if name == "velocity" else ">f8", _GALAXY_N_ROWS, offset)
        offset += values.nbytes
        columns[name] = values.astype(float)
    ground_truth = columns.pop(LABEL_COLUMN)
    return pd.DataFrame(columns | {LABEL_COLUMN: ground_truth})


def _parse_halfring(content: bytes) -> pd.DataFrame:
    """Parse halfring.mat."""
    from scipy.io import loadmat

    arrays = loadmat(io.BytesIO(content))
    return pd.DataFrame(arrays["data"], columns=["x", "y"]).assign(**{LABEL_COLUMN: arrays["target"].ravel()})


PINNED_FILES = {
    "galaxy": PinnedFile(
        "cran/ElemStatLearn/253e54016d004ac67879b594311651be3debbed4/data/galaxy.RData",
        "a1e9300745100ebff02d824ad092e0d198153e739d9c0fcdb35fdb51db24c619",
        _parse_galaxy,
    ),
    "halfring": PinnedFile(
        "nejci/Pepelka/af7d55eb09910bcec24f4f8a3962b91e0d31285b/datasets/artificial/halfring.mat",
        "be8d8823ccc9dd60022b9b8ce0ea0e43a9cd8223d046f32bcf3e6d0208677801",
        _parse_halfring,
    ),
}
