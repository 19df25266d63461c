"""Turn a raw table, with text and missing values, into what models can take."""

import re
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin

from fairbound.core.types import Array
from fairbound.data.frames import factorize, plain
from fairbound.data.values.columns import FEWEST_ROWS
from fairbound.errors import Code
from fairbound.models.columns import as_floats, find_categories, kind_of_numbers

_FOLDS = 5
_PULL = 10.0  # As many rows' worth of pull towards the overall mean of the target.


@dataclass(repr=False, eq=False, kw_only=True)
class TableEncoder(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Encode the text columns of a table. A category that under five rows held counts as missing.

    A column with more categories than the encoding can hold is replaced by the target's smoothed
    mean for each category, where a target is given. Otherwise its commonest are kept.

    Examples
    --------
    >>> table = pd.DataFrame({"job": ["chef", "pilot", None] * 5, "age": [30, None, 50] * 5})
    >>> TableEncoder(one_hot=True).fit_transform(table)[:3]
       job=chef  job=pilot   age
    0       1.0        0.0  30.0
    1       0.0        1.0  40.0
    2       0.0        0.0  50.0
    """

    # True gives each category a 0/1 column named `column=value`, and fills missing numbers with the
    # mean. False gives pandas categories and keeps missing values, for boosted trees.
    one_hot: bool = False
    most: int = 250  # Categories kept for a column. Histogram boosting takes no more than 255.
    tidy: bool = False  # Whether to replace the signs that LightGBM and XGBoost refuse in a name.

    @property
    def n_features_in_(self) -> int:
        return len(self.columns_)

    def fit(self, X: Any, y: Any = None) -> Self:
        self.fit_transform(X, y)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> pd.DataFrame:
        table = _as_table(X)
        self.columns_ = [str(name) for name in table.columns]
        self.categories_: dict[int, list[Any]] = {}
        self.means_: dict[int, float] = {}
        self.dates_: list[int] = []
        self.encoders_: dict[int, Array] = {}  # Target means by code; the last row is for -1.
        columns, out_of_fold = [column for _, column in table.items()], {}
        for index, column in enumerate(columns):
            if kind := kind_of_numbers(column):
                self.dates_ += [index] * (kind == "date")
                known = pd.Series(as_floats(column, dates=kind == "date")).dropna().to_numpy()
                self.means_[index] = float(known.mean()) if len(known) else np.nan
                continue
            codes, values = factorize(column)
            counts = np.bincount(codes + 1, minlength=len(values) + 1)[1:]
            kept = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= FEWEST_ROWS)]
            found = values[kept[: self.most] if y is None else kept].tolist()
            self.categories_[index] = sorted(dict.fromkeys(map(plain, found)), key=str)
            if len(found) > self.most:
                means = _target_means(self._codes(index, column), np.asarray(y))
                self.encoders_[index], out_of_fold[index] = means
        return self._encode(columns, out_of_fold)

    def transform(self, X: Any) -> pd.DataFrame:
        columns = [column for _, column in _as_table(X).items()]
        by_name = {str(column.name): column for column in columns}
        unnamed = [str(index) for index in range(len(self.columns_))]
        if by_name.keys() >= set(self.columns_):
            columns = [by_name[name] for name in self.columns_]
        elif len(columns) != len(self.columns_) or unnamed not in (list(by_name), self.columns_):
            message = f"X has the columns {list(by_name)}, and needs these: {self.columns_}."
            raise Code.MISSING_COLUMN(message, "X")
        return self._encode(columns, {})

    def _encode(self, columns: list[Any], out_of_fold: dict[int, Array]) -> pd.DataFrame:
        encoded: dict[str, Any] = {}
        for index, column in enumerate(columns):
            encoded |= self._features(index, column, out_of_fold.get(index))
        tidied = {re.sub(r'[][<{}":,]', "_", name): values for name, values in encoded.items()}
        return pd.DataFrame(tidied if self.tidy else encoded, index=columns[0].index)

    def _features(self, index: int, column: Any, means: Array | None) -> dict[str, Any]:
        name, categories = self.columns_[index], self.categories_.get(index)
        if categories == [] or np.isnan(mean := self.means_.get(index, 0.0)):
            return {name: np.zeros(len(column))}
        if categories is None:
            numbers = as_floats(column, dates=index in self.dates_)
            return {name: np.where(np.isnan(numbers), mean, numbers) if self.one_hot else numbers}
        codes = self._codes(index, column)
        if index in self.encoders_:
            means = self.encoders_[index][codes] if means is None else means
            numbered = [f" {k}" for k in range(means.shape[1])] if means.shape[1] > 1 else [""]
            return {f"{name} (target mean{k})": m for k, m in zip(numbered, means.T, strict=True)}
        if self.one_hot:
            return {f"{name}={c}": (codes == i) * 1.0 for i, c in enumerate(categories)}
        return {name: pd.Categorical.from_codes(codes, pd.RangeIndex(len(categories)))}

    def _codes(self, index: int, column: Any) -> Array:
        codes, values = factorize(column)
        return np.array([*find_categories(values.tolist(), self.categories_[index]), -1])[codes]


def _as_table(X: Any) -> pd.DataFrame:
    if sparse.issparse(X):
        fix = "Pass an estimator that takes sparse input, such as LogisticRegression()."
        raise Code.BAD_ESTIMATOR(f"Ready-made models take a dense table, and X is sparse. {fix}")
    if np.ndim(X) != 2:
        raise Code.BAD_SHAPE(f"X has shape {np.shape(X)}. Reshape your data to a table.", "X")
    return X if isinstance(X, pd.DataFrame) else pd.DataFrame(X)


def _target_means(codes: Array, y: Array) -> tuple[Array, Array]:
    """The target's smoothed mean for each code; and for each row, from the other folds' rows.

    A row's own label must stay out of its mean, or the model would learn to read it there.
    """
    if y.dtype.kind == "f":
        targets = y[:, None]
    else:
        labels, classes = pd.factorize(y, sort=True)
        targets = np.eye(len(classes))[labels, int(len(classes) == 2) :]  # Of two, the second.
    overall, size = targets.mean(axis=0), int(codes.max()) + 2
    places = codes % size, np.random.default_rng(0).integers(_FOLDS, size=len(codes))
    sums = np.zeros((size, _FOLDS, targets.shape[1] + 1))
    np.add.at(sums, places, np.column_stack([targets - overall, np.ones(len(codes))]))
    sums[-1] = 0.0  # Missing and unseen categories get the overall mean.
    whole = sums.sum(axis=1)
    others = whole[codes] - sums[places]
    by_code, by_row = (overall + s[:, :-1] / (s[:, -1:] + _PULL) for s in (whole, others))
    return by_code, by_row
