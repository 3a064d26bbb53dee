"""The map from a table's features to the space in which the classifier finds neighbours."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ensemble_cli.multiview.canonical_order import ColumnNormalizer
from ensemble_cli.multiview.ensemble import MultiViewEnsemble
from ensemble_cli.multiview.imputation import HotDeckImputer
from ensemble_cli.multiview.views import View, ViewSet
from ensemble_cli.numerics.arrays import Floats
from ensemble_cli.numerics.pca import compute_principal_axes
from ensemble_cli.numerics.rows import Rows

# Bounds the cost of the neighbour search, which every row pays.
_MAX_SEARCH_COMPONENTS = 50
# Fewer components are kept if they explain this fraction of the variance.
_EXPLAINED_VARIANCE = 0.99


@dataclass(frozen=True, eq=False)
class Projection:
    """The map from features to the principal components of several concatenated views."""

    normalizer: ColumnNormalizer
    views: ViewSet
    axes: Floats  # (total width of the views, n_components)
    imputer: HotDeckImputer | None = None  # None in a model of format 1, which takes complete rows

    @classmethod
    def from_ensemble(cls, multiview: MultiViewEnsemble) -> Projection:
        """Fit the principal axes on the views that define the ensemble's neighbourhoods."""
        subsample, view_indices = multiview.subsample, multiview.neighbourhood_views
        concatenated = np.hstack([subsample.jittered_embeddings[index] for index in view_indices])
        axes, stds = compute_principal_axes(concatenated, _MAX_SEARCH_COMPONENTS)
        n_components = 1 + int((np.cumsum(stds**2) < _EXPLAINED_VARIANCE * (stds @ stds)).sum())
        if subsample.is_low_dimensional:
            n_components = max(n_components, subsample.plan.n_dimensions)
        axes = axes[:, :n_components] if len(stds) else np.zeros((len(axes), 1))
        distinct = subsample.landmark_indices[: len(subsample.imputer.donors)]
        imputer = subsample.imputer.aggregate_donors(
            subsample.get_values(subsample.row_indices[distinct]), concatenated[distinct] @ axes
        )
        return cls(subsample.normalizer, subsample.plan.views.select_views(view_indices), axes, imputer)

    def prepare_rows(self, rows: Rows) -> Rows:
        """Return the normalized columns of `rows`, with missing values imputed."""
        values = self.normalizer.transform(rows)
        return values if self.imputer is None else self.imputer.transform(values)

    def transform(self, rows: Rows) -> Floats:
        """Return the coordinates of `rows`, of shape (n_rows, n_components)."""
        values = self.prepare_rows(rows)
        scaled = [scaler.transform(values) for scaler in self.views.scalers]
        points = np.zeros((values.shape[0], self.axes.shape[1]))
        for view, axes in self._folded_views:
            embedding = view.project(scaled[view.scaler_index])
            points += embedding if axes is None else embedding @ axes
        return points

    @cached_property
    def _folded_views(self) -> list[tuple[View, Floats | None]]:
        """Each L2-normalized view with its rows of `axes`, and for each scaler one view with None.

        That view is the sum of the scaler's linear views times their rows of `axes`.
        """
        widths = [view.axes.shape[1] for view in self.views.views]
        pairs = list(zip(self.views.views, np.vsplit(self.axes, np.cumsum(widths)[:-1]), strict=True))
        folded: list[tuple[View, Floats | None]] = [(view, axes) for view, axes in pairs if view.l2_normalize]
        for index in range(len(self.views.scalers)):
            if linear := [
                pair for pair in pairs if pair[0].scaler_index == index and not pair[0].l2_normalize
            ]:
                summed_axes = np.sum([view.axes @ axes for view, axes in linear], axis=0)
                summed_offset = np.sum([view.offset @ axes for view, axes in linear], axis=0)
                folded.append((View(index, summed_axes, summed_offset, l2_normalize=False), None))
        return folded
