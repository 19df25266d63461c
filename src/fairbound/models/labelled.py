"""XGBoost for the command line, where labels are whatever the file holds."""

from typing import Any, Self

import numpy as np
from xgboost import XGBClassifier


class LabelledXGBClassifier(XGBClassifier):
    """XGBoost's classifier, for labels other than 0, 1 and so on."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self.__dict__.pop("labels_", None)
        labels, codes = np.unique(y, return_inverse=True)
        super().fit(X, codes, sample_weight=sample_weight)
        self.labels_ = labels
        return self

    @property
    def classes_(self) -> Any:
        return getattr(self, "labels_", super().classes_)

    def predict(self, X: Any) -> Any:
        return self.labels_[self.predict_proba(X).argmax(axis=1)]
