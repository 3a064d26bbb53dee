"""Views of a table. A view is a feature scaler followed by a PCA projection."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ensemble_cli.multiview.scalers import RobustScaler, TfidfScaler
from ensemble_cli.numerics.arrays import Floats, Ints, normalize_rows
from ensemble_cli.numerics.pca import MAX_EXACT_SIZE, compute_principal_axes
from ensemble_cli.numerics.rows import Rows, map_blocks, replace_csr_data

# The principal components of a full view. Empirical.
N_COMPONENTS = 50
# If the last component has this fraction of the first one's s.d., twice as many are used. Empirical.
_FLAT_SPECTRUM_RATIO = 0.5


class ViewSpec(NamedTuple):
    """How to project scaled features."""

    n_components: int
    whitening: float = 0  # each component is divided by its standard deviation to this power
    l2_normalize: bool = False


@dataclass(frozen=True, eq=False)
class View:
    """A fitted PCA projection of scaled features."""

    scaler_index: int  # into `ViewSet.scalers`
    axes: Floats  # (n_features, n_components)
    offset: Floats
    l2_normalize: bool  # whether rows are compared by cosine distance

    def project(self, scaled_rows: Rows) -> Floats:
        """Return the coordinates of rows that the view's scaler has transformed."""
        points = scaled_rows @ self.axes - self.offset
        return normalize_rows(points) if self.l2_normalize else points


@dataclass(frozen=True, eq=False)
class ViewSet:
    """Several views, with the scalers that they share."""

    scalers: list[ViewScaler]
    views: list[View]

    def transform(self, rows: Rows) -> list[Floats]:
        """Embed `rows` in each view. The mean squared norm of the fitted rows is about 1 in each."""
        scaled = [scaler.transform(rows) for scaler in self.scalers]
        return [view.project(scaled[view.scaler_index]) for view in self.views]

    def transform_in_blocks(self, rows: Rows) -> list[Floats]:
        """Embed `rows` a block at a time, which bounds the memory for the scaled features."""
        return [np.vstack(blocks) for blocks in zip(*map_blocks(self.transform, rows), strict=True)]

    def drop_normalization(self) -> ViewSet:
        """Return the same views without their L2 normalization."""
        return ViewSet(self.scalers, [replace(view, l2_normalize=False) for view in self.views])

    def select_views(self, view_indices: list[int]) -> ViewSet:
        """Return the given views, with only the scalers that they use."""
        views = [self.views[index] for index in view_indices]
        scaler_indices = sorted({view.scaler_index for view in views})
        return ViewSet(
            [self.scalers[index] for index in scaler_indices],
            [replace(view, scaler_index=scaler_indices.index(view.scaler_index)) for view in views],
        )


@dataclass(frozen=True, eq=False)
class MultiTableScaler:
    """One view of each of several tables, side by side. Each has a total variance of about 1."""

    column_indices: list[Ints]  # of each table
    view_sets: list[ViewSet]

    def transform(self, rows: Rows) -> Floats:
        """Return the concatenated embeddings of the tables' columns in `rows`."""
        tables = zip(self.column_indices, self.view_sets, strict=True)
        return np.hstack(
            [points for columns, views in tables for points in views.transform(rows[:, columns])]
        )


type ViewScaler = RobustScaler | TfidfScaler | MultiTableScaler


@dataclass
class ViewSetBuilder:
    """Fit views on `rows`, with one PCA for all the views that are added together."""

    rows: Rows
    scalers: list[ViewScaler] = field(default_factory=list)
    views: list[View] = field(default_factory=list)

    def add_views(
        self,
        scaler: ViewScaler,
        specs: list[ViewSpec],
        feature_weights: Floats | None = None,
        jitter_std: float = 0,
    ) -> None:
        """Add one view per spec. `jitter_std` bounds the later jitter, which whitening must not amplify."""
        if scaler not in self.scalers:
            self.scalers.append(scaler)
        scaled = drop_rare_features(scaler.transform(self.rows))
        max_components = max(spec.n_components for spec in specs)
        axes, stds = fit_weighted_pca(scaled, max_components, feature_weights)
        if (
            len(stds) == N_COMPONENTS and stds[-1] > _FLAT_SPECTRUM_RATIO * stds[0]
        ):  # as with over 50 clusters
            axes, stds = fit_weighted_pca(scaled, 2 * N_COMPONENTS, feature_weights)
        if not len(stds):  # all rows are equal
            axes, stds = np.zeros((scaled.shape[1], 1)), np.ones(1)
        for spec in specs:
            n_components = len(stds) if spec.n_components == max_components else spec.n_components
            gains = np.hypot(stds[:n_components], jitter_std) ** -spec.whitening
            view_axes = axes[:, :n_components] * (gains / np.linalg.norm(stds[:n_components] * gains))
            offset = scaled.mean(axis=0) @ view_axes
            self.views.append(View(self.scalers.index(scaler), view_axes, offset, spec.l2_normalize))

    def build_view_set(self) -> ViewSet:
        """Return the views that have been added."""
        return ViewSet(self.scalers, self.views)


def drop_rare_features(scaled: Rows) -> Rows:
    """Zero the features that only one or two rows have, whose loadings would reveal those rows."""
    if isinstance(scaled, csr_array):
        n_nonzero = np.bincount(scaled.indices[scaled.data != 0], minlength=scaled.shape[1])
    else:
        n_nonzero = np.count_nonzero(scaled, axis=0)
    is_kept = n_nonzero >= min(3, scaled.shape[0] // 10)
    if is_kept.all():
        return scaled
    if isinstance(scaled, csr_array):
        return replace_csr_data(scaled, scaled.data * is_kept[scaled.indices])
    return scaled * is_kept


def fit_weighted_pca(
    scaled: Rows, n_components: int, weights: Floats | None, max_exact_size: int = MAX_EXACT_SIZE
) -> tuple[Floats, Floats]:
    """Return the principal axes of the weighted features, including the weights, and the s.d. along each."""
    if scaled.shape[0] <= scaled.shape[1]:  # all components together would span the rows, and reveal them
        n_components = min(n_components, max(2, scaled.shape[0] // 2))
    if weights is None:
        return compute_principal_axes(scaled, n_components, max_exact_size)
    columns = np.flatnonzero(weights)
    if isinstance(scaled, csr_array):
        weighted = replace_csr_data(scaled, scaled.data * weights[scaled.indices])[:, columns]
    else:
        weighted = scaled.take(columns, axis=1)
        weighted *= weights[columns]
    weighted_axes, stds = compute_principal_axes(weighted, n_components, max_exact_size)
    axes = np.zeros((len(weights), len(stds)))
    axes[columns] = weighted_axes * weights[columns, None]
    return axes, stds
