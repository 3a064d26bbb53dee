"""The verdict on a table's clusters, and the reason for its k. Users may match a verdict's first words."""

import math
from dataclasses import dataclass

from ensemble_cli.clustering.bootstrap import RECOVERED_JACCARD
from ensemble_cli.clustering.fit import Clustering
from ensemble_cli.clustering.replicate import (
    MIN_REPLICATE_ARI,
    MIN_STABILITY,
    Replicate,
    ReplicateResult,
    find_close_second_k,
)
from ensemble_cli.multiview import KSelection, SelectionReason, ValidityIndices
from ensemble_cli.text import format_count

_REASON_DESCRIPTIONS = {
    SelectionReason.SCORE: "it has the highest score on the shortlist",
    SelectionReason.PERSISTENCE: "that many modes of the density stand out by their persistence (ToMATo)",
    SelectionReason.DOMINANCE: (
        "its base clusterings agree, and it scores better than the coarser partition into density modes"
    ),
    SelectionReason.SEPARATION: (
        "its clusters are far apart, and it scores nearly as well as the coarser partition that led"
    ),
}


@dataclass(frozen=True, eq=False)
class Verdict:
    """The evidence on a clustering, which `str` puts into words. That runs the replicate, if one is pending.

    It refers to neither the table nor the views, so an estimator can keep it.
    """

    k: int
    requested_k: int | None
    offered_ks: list[int]
    k_selection: KSelection | None
    n_null_samples: int  # of the clusterability test
    validity: ValidityIndices | None
    replicate: Replicate | None
    resample_k_counts: dict[int, int]  # empty without resampling
    min_resample_jaccard: float | None  # the mean Jaccard index of the least stable cluster

    @classmethod
    def from_clustering(cls, clustering: Clustering) -> Verdict:
        """Collect the evidence, without running the replicate."""
        bootstrap = clustering.bootstrap
        resampled = bootstrap.partitions.get(clustering.k) if bootstrap else None
        return cls(
            k=clustering.k,
            requested_k=clustering.settings.k,
            offered_ks=list(clustering.partitions),
            k_selection=clustering.k_selection,
            n_null_samples=clustering.settings.resamples,
            validity=clustering.validity,
            replicate=clustering.replicate,
            resample_k_counts=bootstrap.k_counts if bootstrap else {},
            min_resample_jaccard=float(resampled.jaccard.mean(axis=0).min()) if resampled else None,
        )

    @property
    def replicate_result(self) -> ReplicateResult | None:
        """The outcome of the replicate, unless it was needless or failed."""
        return self.replicate.result if self.replicate else None

    @property
    def is_stable(self) -> bool:
        """Whether the result recurs in the replicate, and in half or more of any resamples."""
        result = self.replicate_result
        if result is None or result.k != self.k or self._find_doubt():
            return False
        return 2 * self.resample_k_counts.get(self.k, 0) >= sum(self.resample_k_counts.values())

    def describe_clusters(self) -> str:
        """Return a noun phrase for the result, such as "3 well-separated clusters"."""
        if self.validity is None:
            return "one cluster"
        if doubt := self._find_doubt():
            return f"{self.k} clusters with uncertain borders ({doubt})"
        if not self.is_stable:
            return f"{self.k} clusters"
        if self.validity.is_well_separated:
            return f"{self.k} well-separated clusters"
        return f"{self.k} stable clusters, some of which touch or overlap"

    def __str__(self) -> str:
        sentences = [] if self.requested_k is None else [f"k = {self.requested_k} was given."]
        if (selection := self.k_selection) is None:
            sentences.append("There are too few rows to test it.")
        elif not selection.structure_found:
            sentences.append(f"No significant evidence of clusters ({format_p_value(selection.p_value)}).")
            sentences += self._describe_unsupported_groups()
        else:
            sentences += self._describe_result(selection)
            is_minimal = math.isclose(selection.p_value, 1 / (self.n_null_samples + 1))
            remark = f", its minimum with {self.n_null_samples:,} null samples" if is_minimal else ""
            sentences.append(f"The test for clusters gives {format_p_value(selection.p_value)}{remark}.")
        if self.resample_k_counts and self.requested_k is None:
            n_resamples = format_count(sum(self.resample_k_counts.values()), "resample")
            n_wins = self.resample_k_counts.get(self.k, 0)
            sentences.append(f"The same k results from {n_wins:,} of {n_resamples}.")
        return " ".join(sentences)

    def _find_doubt(self) -> str | None:
        """Name the measurement that speaks against the clusters, if any does."""
        if self.validity and self.validity.stability < MIN_STABILITY:
            return f"minimum cluster stability {_format_rounded_down(self.validity.stability)}"
        if self.min_resample_jaccard is not None and self.min_resample_jaccard < RECOVERED_JACCARD:
            return f"minimum Jaccard index {_format_rounded_down(self.min_resample_jaccard)} on resamples"
        if (result := self.replicate_result) and result.ari < MIN_REPLICATE_ARI:
            return f"ARI {_format_rounded_down(result.ari)} with a repetition on a subsample"
        return None

    def _describe_result(self, selection: KSelection) -> list[str]:
        if self.requested_k not in (None, selection.k):
            sentences = [] if self.validity is None else [f"It gives {self.describe_clusters()}."]
            return [*sentences, f"The best partition has {selection.k} clusters."]
        sentences = [f"Found {self.describe_clusters()}."]
        if self.requested_k is None and not self.is_stable:
            result = self.replicate_result
            evidence = (
                f": a repetition on a subsample gives k = {result.k}" if result and result.k != self.k else ""
            )
            sentences.append(f"The number of clusters k is uncertain{evidence}.")
        if second_k := find_close_second_k(selection):
            sentences.append(f"A close second is k = {second_k}.")
        return sentences

    def _describe_unsupported_groups(self) -> list[str]:
        if self.requested_k is None and self.offered_ks:
            ks = ", ".join(map(str, self.offered_ks))
            return [f"The candidate partitions (k = {ks}) may be arbitrary splits."]
        return [f"The {self.k} requested clusters may be arbitrary splits."] if self.k > 1 else []


def format_p_value(p_value: float) -> str:
    """Return "p = 0.02", with two significant digits."""
    return f"p = {p_value:.2g}" if p_value >= 0.001 else "p < 0.001"


def explain_selected_k(selection: KSelection) -> str:
    """Say which rule ranked the first candidate first, and name any k that has a higher score."""
    k, validity_by_k = selection.candidate_ks[0], selection.validity_by_k
    if k != selection.unconstrained_best_k:
        min_k, max_k = selection.k_range
        return (
            f"k = {k} ranks first because it has the highest score from {min_k} to {max_k}. "
            f"Without that range, k = {selection.unconstrained_best_k} would."
        )
    top_k = max(validity_by_k, key=lambda each: (validity_by_k[each].score, each == k))
    comparison = "" if top_k == k else f" By its score alone, k = {top_k} would."
    return f"k = {k} ranks first because {_REASON_DESCRIPTIONS[selection.reason]}.{comparison}"


def _format_rounded_down(value: float) -> str:
    """Round down to two decimals, so that a value below a threshold is never shown as equal to it."""
    return f"{(100 * value + 1e-9) // 1 / 100:.2f}"
