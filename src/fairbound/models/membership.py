"""The second, small model: what the features reveal about each group."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, sparse
from sklearn.linear_model import Ridge
from sklearn.utils.sparsefuncs import mean_variance_axis

from fairbound.core.types import Array
from fairbound.models.encoding import TableEncoder

MEMBERSHIP_ROWS = 20_000  # The most that the model is fitted on.
_MOST_CATEGORIES = 40
_PENALTY = 10.0  # On standardized columns, as many rows' worth of pull towards "reveals nothing".


@dataclass(frozen=True)
class Membership:
    """A linear estimate of each group's chance given the features, plus a shift for each label."""

    encoder: TableEncoder | None
    means: Array  # Stand in for missing values.
    weights: Array
    shifts: Array

    def predict(self, features: Any) -> Array:
        """One row per group, one column per row of the table, before the shift for its label."""
        matrix = _matrix(features, self.encoder)
        with np.errstate(invalid="ignore"):
            chances = np.asarray(self.weights.T @ matrix.T)
        if not np.isfinite(chances.sum()):
            chances = np.asarray(self.weights.T @ _filled(matrix, self.means).T)
        return chances


def fit_membership(features: Any, groups: Array, labels: Array) -> Membership | None:
    """Fit on 0/1 columns for the groups and for the labels. None if features are not a table."""
    if np.ndim(features) != 2 or not groups.shape[1]:
        return None
    encoder, rows = None, slice(MEMBERSHIP_ROWS)
    features, groups, labels = features[rows], groups[rows].astype(float), labels[rows]
    kinds = features.dtypes if isinstance(features, pd.DataFrame) else [features.dtype]
    if any(kind.kind not in "biuf" for kind in kinds):
        encoder = TableEncoder(one_hot=True, most=_MOST_CATEGORIES).fit(features)
    matrix = _matrix(features, encoder)
    means, weights, intercept = _ridge(matrix, labels, groups)
    width = matrix.shape[1]
    shifts = intercept + (weights[width:] if labels.shape[1] else np.zeros((1, 1)))
    return Membership(encoder, means, weights[:width], shifts)


def _ridge(matrix: Any, labels: Array, groups: Array) -> tuple[Array, Array, Array]:
    """What stands in for missing values, the weights of features then labels, and the intercept."""
    if sparse.issparse(matrix):
        means = np.nan_to_num(mean_variance_axis(_filled(matrix, np.nan), 0)[0])
        design = sparse.hstack([_filled(matrix, means), labels], format="csr")
        centre, variances = mean_variance_axis(design, 0)
        spans = (design.max(axis=0) - design.min(axis=0)).toarray().ravel()
    else:
        known = np.isfinite(matrix)
        means = np.where(known, matrix, 0.0).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
        design = np.column_stack([_filled(matrix, means), labels])
        centre, variances, spans = design.mean(axis=0), design.var(axis=0), np.ptp(design, axis=0)
    # In a wide table, the few rows of a rare indicator would otherwise be learnt by heart.
    scale = np.sqrt(variances + spans**2 * min(design.shape[1] / design.shape[0], 1.0) ** 2)
    scale[variances <= 1e-20 * (1 + centre**2)] = np.inf  # A constant column gets no weight.
    if sparse.issparse(design):
        ridge = Ridge(_PENALTY, solver="lsqr", tol=1e-8)
        weights = ridge.fit(design @ sparse.diags_array(1 / scale), groups).coef_
        weights = weights.reshape(groups.shape[1], -1).T
    else:
        design = (design - centre) / scale
        gram = design.T @ design + _PENALTY * np.eye(len(scale))
        weights = linalg.solve(gram, design.T @ groups, assume_a="pos")
    weights = weights / scale[:, None]
    return means, weights, groups.mean(axis=0) - centre @ weights


def _matrix(features: Any, encoder: TableEncoder | None) -> Any:
    features = encoder.transform(features) if encoder else features
    if isinstance(features, pd.DataFrame):
        return features.to_numpy(float, na_value=np.nan)
    return features.tocsr() if sparse.issparse(features) else np.asarray(features, float)


def _filled(matrix: Any, means: Any) -> Any:
    if not sparse.issparse(matrix):
        return np.where(np.isfinite(matrix), matrix, means)
    filled = matrix.astype(float)
    gaps = ~np.isfinite(filled.data)
    filled.data[gaps] = np.broadcast_to(means, filled.shape[1])[filled.indices[gaps]]
    return filled
