"""Scoring of runs by the config's metrics, built-in and user-defined."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import cast

from ensemble_cli.experiments.config.settings import Config
from ensemble_cli.experiments.execution.run_result import RunResult
from ensemble_cli.experiments.plugins.python_code import describe_exception
from ensemble_cli.experiments.store.schema import METRIC_FAILED_FLAG, RunRecord
from ensemble_cli.experiments.store.sources import Sources
from ensemble_cli.metrics.scorer import Scorer
from ensemble_cli.numerics.arrays import Floats, Labels


class RunScorer:
    """The config's metrics on one set of rows."""

    def __init__(self, config: Config, ground_truth: Labels, features: Floats | None) -> None:
        self._config = config
        self._ground_truth = ground_truth
        self._features = features
        self._builtin_scorer = Scorer(ground_truth, features)

    def add_missing_scores(self, result: RunResult, labelings: Sequence[Labels]) -> RunResult:
        """Return `result` with the scores that its record lacks, each the mean over `labelings`.

        If a user-defined metric raises, its score is None and the run is flagged but not failed.
        """
        record = result.record
        custom_metrics = self._config.custom_metrics
        missing_names = [name for name in self._config.metrics if name not in record["scores"]]
        builtin_names = [name for name in missing_names if name not in custom_metrics]
        scores = record["scores"] | self._compute_builtin_scores(builtin_names, labelings)
        metric_sources = dict(record.get("metric_sources", {}))
        sources = list(result.sources)
        errors = []
        for name in filter(custom_metrics.__contains__, missing_names):
            try:
                scores[name], source_set = self._compute_custom_score(name, labelings)
            except (Exception, SystemExit) as error:
                scores[name] = None
                metric_sources[name] = None  # without sources, a resumed run scores it again
                errors.append(f"{name} gave no score: {describe_exception(error)}")
            else:
                sources.append(source_set)
                metric_sources[name] = source_set.name

        flags = {name: text for name, text in record.get("flags", {}).items() if name != METRIC_FAILED_FLAG}
        if errors:
            flags[METRIC_FAILED_FLAG] = " ".join(errors)
        fields = {**record, "scores": scores, "flags": flags, "metric_sources": metric_sources}
        non_empty_fields = {key: value for key, value in fields.items() if value != {}}
        return result._replace(record=cast(RunRecord, non_empty_fields), sources=tuple(sources))

    def _compute_builtin_scores(
        self, names: list[str], labelings: Sequence[Labels]
    ) -> dict[str, float | None]:
        """Return the mean over `labelings` of each of these built-in metrics."""
        scores_by_labeling = [self._builtin_scorer.score(labels, names) for labels in labelings]
        return {name: _average_defined([scores[name] for scores in scores_by_labeling]) for name in names}

    def _compute_custom_score(self, name: str, labelings: Sequence[Labels]) -> tuple[float | None, Sources]:
        """Return the mean over `labelings` of a user-defined metric, and the files that it used."""
        metric = self._config.custom_metrics[name]
        scores = [metric.compute_score(self._ground_truth, labels, self._features) for labels in labelings]
        sources = Sources.from_absolute_paths(
            metric.code.identity, metric.code.input_files, self._config.directory
        )
        return _average_defined(scores), sources


def _average_defined(scores: list[float | None]) -> float | None:
    """Return the mean of the finite scores, or None if there are none."""
    defined_scores = [score for score in scores if score is not None and math.isfinite(score)]
    return fmean(defined_scores) if defined_scores else None
