"""The conclusion with which an experiment's report opens."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ensemble_cli.experiments.analysis.published import PublishedComparison, Verdict
from ensemble_cli.experiments.analysis.score_matrix import Outcome, Ranking, ScoreMatrix
from ensemble_cli.experiments.analysis.tuning import TunedMethod, TunedResults
from ensemble_cli.experiments.store.results import MethodInfo
from ensemble_cli.reports.formatting import (
    describe_tuning_losses,
    format_dataset_names,
    format_matrix_title,
    format_method_name,
    format_method_names,
    format_metric_value,
    format_p_clause,
    get_metric_name,
    is_tuned_on_ground_truth,
    join_selected,
)
from ensemble_cli.text import format_count

# A longer list of methods is counted. The table of ranks has them all.
_MAX_LISTED_METHODS = 5
# Averages that are equal to this many decimals are tied, so that rounding error selects no leader.
_TIE_DECIMALS = 10
# The intervals are 95% intervals, so an exact replication agrees in about 95% of its cells.
_MIN_AGREEING_FRACTION = 0.9


class Finding(NamedTuple):
    """One paragraph of the conclusion."""

    topic: str
    headline: str
    details: str = ""


def build_findings(
    results: TunedResults, matrices: Sequence[ScoreMatrix], comparisons: Sequence[PublishedComparison]
) -> list[Finding]:
    """State the leader by each of `matrices`, the use of the ground truth, and the agreement with a paper."""
    score_matrices = [matrix for matrix in matrices if not matrix.is_time] or matrices
    return [
        *map(_describe_leader, score_matrices),
        _describe_ground_truth_use(results),
        *(_describe_reproduction(comparison) for comparison in comparisons if not comparison.matrix.is_time),
    ]


def _describe_leader(matrix: ScoreMatrix) -> Finding:
    """Name the best method, and say whether its lead is significant."""
    topic = format_matrix_title(matrix)
    if not matrix.is_complete.any():
        return Finding(topic, "No method leads.", "No dataset has a score from every method.")
    names = format_method_names(matrix)
    dataset_names = format_dataset_names(matrix)
    leaders = _find_leaders(matrix)
    leader = leaders[0]
    average = format_metric_value(matrix, matrix.average[leader])
    if len(matrix.ranked_indices) == 1:
        return Finding(topic, f"Only {names[leader]} has scores.", f"Its average is {average}.")

    worse_indices: list[int] | None
    if ranking := matrix.ranking:
        worse_indices, test_description = _test_leader_over_datasets(matrix, ranking, leader)
        details = [
            f"{names[leader]} has the mean rank {ranking.mean_ranks[leader]:.2f} and the average {average} "
            f"over {format_count(matrix.is_complete.sum(), 'dataset')}."
        ]
        best = matrix.ranked_indices[np.argmax(matrix.sign * matrix.average[matrix.ranked_indices])]
        if (best_average := format_metric_value(matrix, matrix.average[best])) != average:
            details.append(f"{names[best]} has the best average, {best_average}.")
    else:
        worse_indices, test_description = _test_leader_on_one_dataset(matrix, leader)
        dataset = join_selected(dataset_names, matrix.is_complete)
        details = [f"{names[leader]} has the mean {average} on the one dataset, {dataset}."]
    details.append(test_description)
    if incomplete_datasets := join_selected(dataset_names, ~matrix.is_complete):
        details.append(f"Excluded as incomplete: {incomplete_datasets}.")
    if unscored_methods := join_selected(names, matrix.is_ranked & ~matrix.n_scores.any(axis=0)):
        details.append(f"Excluded for having no score: {unscored_methods}.")
    return Finding(topic, _format_headline(matrix, leaders, worse_indices), " ".join(details))


def _find_leaders(matrix: ScoreMatrix) -> list[int]:
    """Return the methods with the best mean rank, or on a single dataset the best score.

    The reference comes first in a tie, because its planned tests are the more powerful.
    """
    losses = matrix.ranking.mean_ranks if matrix.ranking else -matrix.sign * matrix.average
    losses = losses[matrix.ranked_indices].round(_TIE_DECIMALS)
    leaders = matrix.ranked_indices[losses == losses.min()].tolist()
    return sorted(leaders, key=lambda index: index != matrix.reference_index)


def _format_headline(matrix: ScoreMatrix, leaders: list[int], worse_indices: list[int] | None) -> str:
    """Say who leads. `worse_indices` are the significantly worse methods, or None if some are untested."""
    names = format_method_names(matrix)
    if len(leaders) > 1:
        return f"{_join_names([names[index] for index in leaders])} share the lead."
    name = names[leaders[0]]
    if worse_indices is None:
        return f"{name} leads, but is not tested against every other method."
    if not worse_indices:
        return f"{name} leads, but not significantly."
    tied_indices = set(matrix.ranked_indices.tolist()) - {*leaders, *worse_indices}
    if tied_names := [names[index] for index in matrix.method_order if index in tied_indices]:
        return f"{name} leads, but not significantly over {_join_names(tied_names)}."
    return f"{name} leads, and is significantly better than every other method."


def _test_leader_over_datasets(matrix: ScoreMatrix, ranking: Ranking, leader: int) -> tuple[list[int], str]:
    """Return the methods that are significantly worse than `leader`, and a description of the tests."""
    friedman = ranking.friedman
    if not friedman.is_significant(matrix.alpha):
        return [], f"The Friedman test finds no difference between the methods at alpha = {matrix.alpha:g}."
    names = format_method_names(matrix)
    if leader == ranking.control_index:
        worse_indices = np.flatnonzero(ranking.outcomes == Outcome.WIN.value).tolist()
        test, reference_note = "post-hoc tests with Holm's correction", ""
    else:
        # Holm's tests compare only the reference with the others, whereas Nemenyi's covers all pairs.
        differences = ranking.mean_ranks - ranking.mean_ranks[leader]
        worse_indices = np.flatnonzero(
            differences >= friedman.compute_critical_difference(matrix.alpha)
        ).tolist()
        test = "Nemenyi test"
        is_worse = ranking.outcomes[leader] == Outcome.LOSS.value
        reference_note = (
            f" The reference, {names[ranking.control_index]}, has the mean rank "
            f"{ranking.mean_ranks[ranking.control_index]:.2f}, and is {'' if is_worse else 'not '}"
            f"significantly worse than {names[leader]} (Holm {format_p_clause(ranking.holm_p[leader])})."
        )
        # For this pair the planned comparison decides, as in the table of ranks.
        worse_indices = [index for index in worse_indices if index != ranking.control_index]
        worse_indices += [ranking.control_index] if is_worse else []
        test += ", and Holm's for the reference"
    n_others = len(matrix.ranked_indices) - 1
    return worse_indices, (
        f"The methods differ by the Friedman test, and {names[leader]} is significantly better than "
        f"{len(worse_indices)} of {format_count(n_others, 'other')} ({test}; alpha = {matrix.alpha:g})."
        f"{reference_note}"
    )


def _test_leader_on_one_dataset(matrix: ScoreMatrix, leader: int) -> tuple[list[int] | None, str]:
    """Return the methods that are significantly worse than `leader` (None if untested), and a description."""
    outcomes = matrix.paired_tests.outcomes[matrix.is_complete][0]
    if matrix.reference_index is None or np.isnan(outcomes).all():
        return None, "There is no test: it needs two datasets, or a reference method and two repeats."
    names = format_method_names(matrix)
    test = f"paired tests over the repeats; alpha = {matrix.alpha:g}"
    n_others = len(matrix.ranked_indices) - 1
    if leader == matrix.reference_index:
        worse_indices = np.flatnonzero(outcomes == Outcome.WIN.value).tolist()
        return worse_indices, f"It is significantly better than {len(worse_indices)} of {n_others} ({test})."
    is_better = outcomes[leader] == Outcome.LOSS.value
    description = (
        f"It is {'' if is_better else 'not '}significantly better than the reference, "
        f"{names[matrix.reference_index]} ({test})."
    )
    if not is_better:
        return [], description
    if n_others == 1:
        return [matrix.reference_index], description
    return None, f"{description} The other methods are tested only against the reference."


def _describe_ground_truth_use(results: TunedResults) -> Finding:
    """Name the columns whose hyperparameters depend on the ground-truth labels."""

    def join_methods(methods: Sequence[MethodInfo]) -> str:
        return ", ".join(format_method_name(results, method) for method in methods)

    details = []
    if biased := list(filter(is_tuned_on_ground_truth, results.methods)):
        headline = f"Tuned on the labels that score them: {join_methods(biased)}."
        details.append("These scores are optimistically biased.")
    else:
        headline = "No column was tuned here on the labels that score it."
    if cross_validated := [
        method
        for method in results.methods
        if isinstance(method, TunedMethod) and not (method.uses_ground_truth or method.is_fallback)
    ]:
        details.append(
            f"Tuned on the labels of the other datasets (leave-one-dataset-out, by "
            f"{get_metric_name(results, results.metrics[0])}): {join_methods(cross_validated)}."
        )
    if configured := [method for method in results.methods if method.per_dataset]:
        details.append(
            "The config gives hyperparameters for each dataset, which may have been selected with its "
            f"labels, to: {join_methods(configured)}."
        )
    details.append("Every method is given the number of ground-truth classes as k.")
    return Finding("Use of the labels", headline, " ".join(details + describe_tuning_losses(results)))


def _describe_reproduction(comparison: PublishedComparison) -> Finding:
    """Summarize the agreement with one published table, and give the averages of the paper's own method."""
    matrix, paper = comparison.matrix, comparison.paper
    topic = f"{paper.name}'s Table {comparison.table_number}"
    counts = Counter(cell.verdict for cell in comparison.cells.values() if cell.verdict)
    n_close = counts[Verdict.AGREES] + counts[Verdict.NEAR]
    if not counts:
        headline = "Too few repeats to say whether it reproduces."
    elif counts[Verdict.AGREES] >= _MIN_AGREEING_FRACTION * counts.total() and n_close == counts.total():
        headline = "The compared cells reproduce."
    elif 2 * n_close > counts.total():
        headline = "It reproduces in part."
    else:
        headline = "It does not reproduce."

    title = format_matrix_title(matrix)
    details = [
        f"{title}: of {format_count(counts.total(), 'cell')}, {counts[Verdict.AGREES]} agree within sampling "
        f"error and {counts[Verdict.NEAR]} more are within two standard deviations; ours is higher in "
        f"{counts[Verdict.HIGHER]} and lower in {counts[Verdict.LOWER]}."
        if counts
        else f"{title}: a verdict needs {paper.min_repeats} repeats."
    ]
    names = format_method_names(matrix)
    averages = comparison.averages
    for index, (ours, published) in averages.items():
        if matrix.methods[index].name == paper.name.lower():
            details.append(
                f"{names[index]} averages {format_metric_value(matrix, ours)} here and "
                f"{format_metric_value(matrix, published)} in the paper."
            )
    if len(comparable := comparison.complete_case_averages) > 1:
        our_best = max(comparable, key=lambda index: comparable[index].ours)
        published_best = max(comparable, key=lambda index: comparable[index].published)
        details.append(
            f"Of the {len(averages)} methods in common, {names[our_best]} has the best average here"
            + (
                " and in the paper."
                if our_best == published_best
                else f", and {names[published_best]} in the paper."
            )
        )
        if counts and our_best != published_best:
            headline += f" The paper's best method, {names[published_best]}, is not the best here."
    return Finding(topic, headline, " ".join(details))


def _join_names(names: list[str]) -> str:
    """Return "a, b and c", or "a, b, c, d and 3 others"."""
    if len(names) > _MAX_LISTED_METHODS:
        n_listed = _MAX_LISTED_METHODS - 1
        names = [*names[:n_listed], f"{len(names) - n_listed} others"]
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else names[0]
