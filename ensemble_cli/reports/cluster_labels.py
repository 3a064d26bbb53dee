"""The CSV files of a clustering that have one line per input row, in input order, as chunks of bytes."""

import re
from collections.abc import Container, Iterator, Mapping

import numpy as np
import pandas as pd

from ensemble_cli.numerics.arrays import Floats, Labels
from ensemble_cli.preprocessing.batched_ids import BatchedIds
from ensemble_cli.reports.escaping import format_csv

# Rows formatted at a time, which bounds the memory held by Python strings.
_CHUNK_SIZE = 100_000
# More decimals would only show rounding errors.
CONFIDENCE_DECIMALS = 4
# Enough for the memberships of a row to sum to 1.
_MEMBERSHIP_DECIMALS = 8
# An id that needs no quoting and cannot be a spreadsheet formula skips the slow CSV writer.
_SAFE_ID_PATTERN = re.compile(r"\w[\w.:/@-]*")

type _Ids = pd.DataFrame | BatchedIds | None
type _Column = np.ndarray | pd.Categorical


def render_labels_csv(
    ids: _Ids,
    labels: Labels,
    memberships: Floats | None,
    confidence: Floats,
    unusual: np.ndarray | None = None,
    subclusters: pd.Categorical | None = None,
    *,
    has_header: bool = True,
) -> Iterator[bytes]:
    """Render `labels.csv`, or the output of `predict`, which has the column `unusual` as well."""
    columns: dict[str, _Column] = {"cluster": labels, "confidence": confidence}
    if memberships is not None:
        columns |= {f"membership_{cluster}": column for cluster, column in enumerate(memberships.T)}
    if unusual is not None:
        columns["unusual"] = unusual
    if subclusters is not None:
        columns["subcluster"] = subclusters
    return _render_csv(ids, columns, has_header=has_header)


def render_levels_csv(ids: _Ids, partitions: Mapping[int, Labels]) -> Iterator[bytes]:
    """Render `levels.csv`, which has a column of labels for each offered k."""
    return _render_csv(ids, {f"k{k}": labels for k, labels in partitions.items()})


def rename_id_columns(names: list[str], result_names: Container[str]) -> list[str]:
    """Return the names of id columns, with a suffix where a result column has the name."""
    id_names: list[str] = []
    for name in names:
        while name in result_names or name in id_names:
            name += "_input"
        id_names.append(name)
    return id_names


def _render_csv(ids: _Ids, columns: dict[str, _Column], *, has_header: bool = True) -> Iterator[bytes]:
    """Render the id columns, and then `columns`."""
    if has_header:
        id_names = rename_id_columns([] if ids is None else list(map(str, ids.columns)), columns)
        yield format_csv([[*id_names, *columns]]).encode()
    stop = 0
    for id_chunk in _iter_id_chunks(ids, len(next(iter(columns.values())))):
        start, stop = stop, stop + len(id_chunk)
        lines = _format_lines([_round_column(name, column[start:stop]) for name, column in columns.items()])
        if cells := [_format_ids(column) for _, column in id_chunk.items()]:
            lines = "".join(map(",".join, zip(*cells, lines.splitlines(keepends=True), strict=True)))
        yield lines.encode()


def _iter_id_chunks(ids: _Ids, n_rows: int) -> Iterator[pd.DataFrame]:
    """Yield the ids of consecutive rows. Without `ids`, the frames have no columns."""
    if isinstance(ids, BatchedIds):
        return ids.iter_frames()
    frame = pd.DataFrame(index=range(n_rows)) if ids is None else ids
    return (frame.iloc[start : start + _CHUNK_SIZE] for start in range(0, n_rows, _CHUNK_SIZE))


def _round_column(name: str, values: _Column) -> _Column:
    if values.dtype.kind != "f":
        return values
    return values.round(CONFIDENCE_DECIMALS if name == "confidence" else _MEMBERSHIP_DECIMALS)


def _format_lines(columns: list[_Column]) -> str:
    """Join the cells of each row without a Python loop: as fixed-width fields, less their NUL padding."""
    terminators = [","] * (len(columns) - 1) + ["\n"]
    records = np.rec.fromarrays(list(map(_format_values, columns, terminators, strict=True)))
    return records.tobytes().translate(None, b"\0").decode()


def _format_values(values: _Column, terminator: str) -> np.ndarray:
    """Format each distinct value once: labels and rounded confidences have few. A missing one is empty."""
    codes, distinct_values = pd.factorize(values)
    return np.array([f"{value}{terminator}" for value in [*distinct_values.tolist(), ""]], bytes).take(codes)


def _format_ids(column: pd.Series) -> list[str]:
    """Format ids as CSV cells. The appended empty cell keeps the writer from quoting an empty id."""
    is_safe = _SAFE_ID_PATTERN.fullmatch
    return [
        cell if isinstance(cell, str) and is_safe(cell) else format_csv([[cell, ""]]).removesuffix(",\n")
        for cell in (column.astype(str) if column.dtype.kind in "iu" else column).tolist()
    ]
