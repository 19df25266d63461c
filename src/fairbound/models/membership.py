"""What the features reveal about each group, as models of format 1 hold it. None is fitted now."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from fairbound.core.types import Array
from fairbound.models.encoding import TableEncoder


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
