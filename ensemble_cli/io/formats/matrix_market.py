"""Matrix Market's .mtx files, including the output directory of 10x Genomics' Cell Ranger."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from ensemble_cli.errors import InputError
from ensemble_cli.io.column_names import deduplicate_names
from ensemble_cli.io.files import open_input_file, read_text
from ensemble_cli.io.formats.named_arrays import convert_named_arrays
from ensemble_cli.io.limits import validate_unoriented_shape
from ensemble_cli.io.options import ReadOptions
from ensemble_cli.io.raw_table import RawTable, prefix_errors_with_path
from ensemble_cli.messages import IfAvailable, Message, MessageLike, Parameter
from ensemble_cli.text import format_count, format_list, format_value

# It captures the prefix that GEO gives all the files of a sample, as in GSM123_matrix.mtx.gz.
_MATRIX_NAME_PATTERN = re.compile(r"(?!\.)(.*)matrix\.mtx(?:\.gz)?")
# The third field of features.tsv, as Cell Ranger, Cell Ranger ARC and Space Ranger write it.
_FEATURE_TYPE_PATTERN = re.compile(r"Gene Expression|.+ Capture|Peaks|Custom")
# Antibody, hashtag and guide counts are on other scales than genes, so Scanpy reads only this type too.
_DEFAULT_FEATURE_TYPE = "Gene Expression"


def find_cell_ranger_matrix(directory: Path) -> Path | None:
    """Return the matrix.mtx of `directory`, if any. Raise an InputError if the user has to select one."""
    # `outs` holds a raw and a filtered matrix, and before version 3 each has a directory per genome.
    for subdirectories in "", "*/", "*/*/":
        paths_by_sample = {
            (path.parent, match[1]): path
            for path in sorted(directory.glob(f"{subdirectories}*matrix.mtx*"))
            if (match := _MATRIX_NAME_PATTERN.fullmatch(path.name))
        }
        paths = list(paths_by_sample.values())
        if len(paths) == 1 and not subdirectories:
            return paths[0]
        if paths:
            names = format_list(path.relative_to(directory) for path in paths)
            raise InputError(f"it is not the directory of one matrix. Give the path of one of {names}.")
    return None


def read_matrix_market(path: Path, options: ReadOptions) -> RawTable:
    """Read a matrix. With Cell Ranger's barcodes or features beside it, return one row per cell."""
    from scipy.io import mminfo, mmread

    with open_input_file(path, "a Matrix Market file"):
        n_rows, n_columns, n_stored, storage_format, *_ = mminfo(path)
        validate_unoriented_shape((n_rows, n_columns), n_stored if storage_format == "coordinate" else None)
        matrix = mmread(path, spmatrix=False)
    barcodes = [fields[0] for fields in _read_sidecar(path, "barcodes")]
    features = _read_sidecar(path, "features") or _read_sidecar(path, "genes")
    if not (barcodes or features):
        return convert_named_arrays({"matrix": matrix}, options)

    matrix = _orient_cells_as_rows(sparse.coo_array(matrix), len(barcodes), len(features))
    is_selected, type_notes = _select_feature_type(features, options)
    if not is_selected.all():
        matrix = matrix.tocsc()[:, is_selected]
    table = convert_named_arrays({"matrix": matrix}, replace(options, transpose=False, sheet=None))
    # The second field is the gene's symbol, unless there is only one.
    gene_names = [features[index][:2][-1] for index in np.flatnonzero(is_selected)]
    *matrix_names, barcode_column = deduplicate_names([*(gene_names or table.matrix_names), "barcode"])
    if barcodes:
        frame = table.frame.assign(**{barcode_column: barcodes})
        table = replace(table, frame=frame, id_columns=(barcode_column,))
    return replace(
        table,
        notes=["Read one row per cell, with the names from the files beside the matrix.", *type_notes],
        has_header=bool(features),
        matrix_names=matrix_names,
    )


def _read_sidecar(matrix_path: Path, stem: str) -> list[list[str]]:
    """Return the fields of each line of `<stem>.tsv` or `<stem>.tsv.gz` beside the matrix, if it exists."""
    if match := _MATRIX_NAME_PATTERN.fullmatch(matrix_path.name):
        for suffix in ".tsv.gz", ".tsv":
            if (path := matrix_path.with_name(f"{match[1]}{stem}{suffix}")).is_file():
                with prefix_errors_with_path(path.name):
                    return [line.split("\t") for line in read_text(path).splitlines() if line]
    return []


def _orient_cells_as_rows(matrix: Any, n_barcodes: int, n_features: int) -> Any:
    """Return `matrix` with one row per barcode and one column per feature. An absent file counts 0."""
    for oriented in matrix.T, matrix:  # Cell Ranger's own orientation wins a tie
        if n_barcodes in (0, oriented.shape[0]) and n_features in (0, oriented.shape[1]):
            return oriented
    raise InputError(
        f"the matrix has shape {matrix.shape}, but the files beside it list "
        f"{format_count(n_features, 'feature')} and {format_count(n_barcodes, 'barcode')}. They must come "
        "from the same sample, and have no header line."
    )


def _select_feature_type(
    features: list[list[str]], options: ReadOptions
) -> tuple[np.ndarray, list[MessageLike]]:
    """Return a mask of the features of the type `options.sheet`, by default genes, and a note on the rest."""
    types = [fields[2] if len(fields) > 2 else "" for fields in features]
    distinct_types = list(dict.fromkeys(types))
    if not any(map(_FEATURE_TYPE_PATTERN.fullmatch, distinct_types)):
        distinct_types = []
    selected_type = options.validate_sheet(distinct_types) or _DEFAULT_FEATURE_TYPE
    if len(distinct_types) <= 1:
        return np.ones(len(types), dtype=bool), []
    if selected_type not in distinct_types:
        advice = IfAvailable(t"Select one with {Parameter('sheet')}.", "Save the features of one type.")
        raise InputError(t"it has features of the types {format_list(distinct_types)}. {advice}")
    is_selected = np.array(types) == selected_type
    distinct_types.remove(selected_type)
    advice = IfAvailable(t" {Parameter('sheet', distinct_types[0])} reads those instead.")
    note = Message(
        t"Read the {format_count(is_selected.sum(), 'feature')} of type {format_value(selected_type)}, "
        t"without the {(~is_selected).sum():,} of {format_list(distinct_types)}.{advice}"
    )
    return is_selected, [note]
