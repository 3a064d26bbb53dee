"""Score matrices as one CSV table at full precision, with a row per cell and a row per method's average."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ensemble_cli.experiments.analysis.score_matrix import Outcome, ScoreMatrix, count_wins_ties_losses
from ensemble_cli.experiments.analysis.tuning import TunedMethod, get_dataset_setting
from ensemble_cli.reports.escaping import format_csv
from ensemble_cli.reports.formatting import format_setting

_COLUMNS = [
    "experiment",
    "metric",
    "ensemble_size",
    "dataset",
    "method",
    "reconstructed",
    "status",
    "runs",
    "failed",
    "flagged",
    "mean",
    "sd",
    "best",
    "p",
    "reference_outcome",
    "wins",
    "ties",
    "losses",
    "datasets",
    "mean_rank",
    "holm_p",
    "friedman_p",
    "iman_davenport_p",
    "setting",
    "chosen_with_labels",
    "reference",
    "unit",
]
_OUTCOME_NAMES = {Outcome.WIN: "win", Outcome.TIE: "tie", Outcome.LOSS: "loss", None: ""}

type _Record = dict[str, Any]  # by column; an absent column is left empty


def render_tidy_csv(matrices: Iterable[ScoreMatrix]) -> str:
    """Render the cells of each matrix, followed by its averages."""
    records = [record for matrix in matrices for record in _iter_records(matrix)]
    return format_csv([_COLUMNS, *([record.get(column) for column in _COLUMNS] for record in records)])


def _iter_records(matrix: ScoreMatrix) -> Iterator[_Record]:
    method_records = [_build_method_record(matrix, index) for index in range(len(matrix.methods))]
    for dataset_index, method_index in np.ndindex(matrix.mean.shape):
        yield method_records[method_index] | _build_cell_record(matrix, dataset_index, method_index)
    for method_index, method_record in enumerate(method_records):
        yield method_record | _build_average_record(matrix, method_index)


def _build_method_record(matrix: ScoreMatrix, method_index: int) -> _Record:
    """Return the columns that all rows of one method share."""
    method = matrix.methods[method_index]
    return {
        "experiment": matrix.results.name,
        "metric": matrix.metric,
        "ensemble_size": matrix.ensemble_size,
        "method": method.label,
        "reconstructed": bool(method.reconstruction),
        "chosen_with_labels": method.uses_ground_truth if isinstance(method, TunedMethod) else None,
        "reference": None if matrix.reference_index is None else matrix.results.reference,
        "unit": "%" if matrix.is_percentage else "s" if matrix.is_time else None,
    }


def _build_cell_record(matrix: ScoreMatrix, dataset_index: int, method_index: int) -> _Record:
    """Return the statistics of one method on one dataset."""
    cell = dataset_index, method_index
    dataset = matrix.datasets[dataset_index]
    return {
        "dataset": dataset,
        "status": matrix.get_cell_status(*cell).value,
        "runs": matrix.n_scores[cell],
        "failed": matrix.n_failed[cell],
        "flagged": matrix.n_flagged[cell],
        "mean": matrix.mean[cell],
        "sd": matrix.std[cell],
        "best": matrix.best[cell],
        "p": matrix.paired_tests.p_values[cell],
        "reference_outcome": _OUTCOME_NAMES[Outcome.from_value(matrix.paired_tests.outcomes[cell])],
        "setting": format_setting(get_dataset_setting(matrix.methods[method_index], dataset)),
    }


def _build_average_record(matrix: ScoreMatrix, method_index: int) -> _Record:
    """Return the averages of one method, and its tests over the datasets."""
    record = {
        "dataset": "(average)",
        "status": "average",
        "mean": matrix.average[method_index],
        "best": matrix.average_best[method_index],
        "datasets": matrix.is_complete.sum(),
    }
    counts = count_wins_ties_losses(matrix.paired_tests.outcomes[:, method_index])
    if any(counts):
        record |= {"wins": counts.wins, "ties": counts.ties, "losses": counts.losses}
    ranking = matrix.ranking
    if ranking and method_index in matrix.ranked_indices:
        record |= {
            "mean_rank": ranking.mean_ranks[method_index],
            "p": ranking.p_values[method_index],
            "holm_p": ranking.holm_p[method_index],
            "friedman_p": ranking.friedman.p_value,
            "iman_davenport_p": ranking.friedman.iman_davenport_p_value,
        }
    return record
