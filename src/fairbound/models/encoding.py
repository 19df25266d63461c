"""Turn a raw table, with text and missing values, into what models can take."""

import re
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

_MOST_CATEGORIES = 250  # Histogram boosting takes no more than 255.
_FOLDS = 5
_SIGNS = re.compile(r'[][<{}":,]')
_PULL = 10.0  # As many rows' worth of pull towards the overall mean of the target.


class TableEncoder(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Encode the text columns of a table. A category that under five rows held counts as missing.

    A column with more categories than the encoding can hold is replaced by the target's smoothed
    mean for each category, where a target is given. Otherwise its commonest are kept.

    Parameters
    ----------
    one_hot : bool
        True gives each category a 0/1 column named ``column=value``, and fills missing numbers
        with the mean. False gives pandas categories and keeps missing values, for boosted trees.
    most : int
        The most categories kept for a column.
    tidy : bool
        Whether to replace the signs that LightGBM and XGBoost refuse in a column's name.

    Examples
    --------
    >>> table = pd.DataFrame({"job": ["chef", "pilot", None] * 5, "age": [30, None, 50] * 5})
    >>> TableEncoder(one_hot=True).fit_transform(table)[:3]
       job=chef  job=pilot   age
    0       1.0        0.0  30.0
    1       0.0        1.0  40.0
    2       0.0        0.0  50.0
    """

    def __init__(
        self, *, one_hot: bool = False, most: int = _MOST_CATEGORIES, tidy: bool = False
    ) -> None:
        self.one_hot = one_hot
        self.most = most
        self.tidy = tidy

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
        encoded: dict[str, Any] = {}
        for index, (_, column) in enumerate(table.items()):
            if kind := kind_of_numbers(column):
                self.dates_ += [index] * (kind == "date")
                numbers = as_floats(column, dates=index in self.dates_)
                known = numbers[~np.isnan(numbers)]
                self.means_[index] = float(known.mean()) if len(known) else np.nan
                encoded |= self._from_numbers(index, numbers)
            else:
                encoded |= self._fit_categories(index, *factorize(column), y)
        return self._frame(encoded, table.index)

    def transform(self, X: Any) -> pd.DataFrame:
        table = _as_table(X)
        columns = [column for _, column in table.items()]
        by_name = {str(column.name): column for column in columns}
        if by_name.keys() >= set(self.columns_):
            columns = [by_name[name] for name in self.columns_]
        elif len(columns) != len(self.columns_) or (
            _is_named(by_name) and _is_named(self.columns_)
        ):
            raise Code.MISSING_COLUMN(
                f"X has the columns {list(by_name)}, and needs these: {self.columns_}.", "X"
            )
        encoded: dict[str, Any] = {}
        for index, column in enumerate(columns):
            if index in self.means_:
                encoded |= self._from_numbers(index, as_floats(column, dates=index in self.dates_))
            else:
                encoded |= self._from_codes(index, self._codes(index, *factorize(column)))
        return self._frame(encoded, table.index)

    def _frame(self, encoded: dict[str, Any], index: Any) -> pd.DataFrame:
        frame = pd.DataFrame(encoded, index=index)
        return frame.rename(columns=lambda name: _SIGNS.sub("_", name)) if self.tidy else frame

    def _fit_categories(self, index: int, codes: Array, values: Any, y: Any) -> dict[str, Any]:
        counts = np.bincount(codes + 1, minlength=len(values) + 1)[1:]
        kept = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= FEWEST_ROWS)]
        if (many := len(kept) > self.most) and y is None:
            kept = kept[: self.most]
        self.categories_[index] = sorted(dict.fromkeys(map(plain, values[kept].tolist())), key=str)
        codes = self._codes(index, codes, values)
        if not many or y is None:
            return self._from_codes(index, codes)
        self.encoders_[index], means = _target_means(codes, np.asarray(y))
        return self._from_means(index, means)

    def _codes(self, index: int, codes: Array, values: Any) -> Array:
        return np.array([*find_categories(values.tolist(), self.categories_[index]), -1])[codes]

    def _from_numbers(self, index: int, numbers: Array) -> dict[str, Any]:
        if np.isnan(mean := self.means_[index]):
            numbers = np.zeros(len(numbers))
        elif self.one_hot:
            numbers = np.where(np.isnan(numbers), mean, numbers)
        return {self.columns_[index]: numbers}

    def _from_codes(self, index: int, codes: Array) -> dict[str, Any]:
        name, categories = self.columns_[index], self.categories_[index]
        if index in self.encoders_:
            return self._from_means(index, self.encoders_[index][codes])
        if not categories:
            return {name: np.zeros(len(codes))}
        if self.one_hot:
            return {f"{name}={c}": (codes == i) * 1.0 for i, c in enumerate(categories)}
        return {name: pd.Categorical.from_codes(codes, pd.RangeIndex(len(categories)))}

    def _from_means(self, index: int, means: Array) -> dict[str, Any]:
        name = self.columns_[index]
        if means.shape[1] == 1:
            return {f"{name} (target mean)": means[:, 0]}
        return {f"{name} (target mean {k})": column for k, column in enumerate(means.T)}


def _is_named(columns: Any) -> bool:
    return list(columns) != [str(index) for index in range(len(columns))]


def _as_table(X: Any) -> pd.DataFrame:
    if sparse.issparse(X):
        raise Code.BAD_ESTIMATOR(
            "The ready-made models take a dense table, and X is sparse. Pass an estimator that "
            "takes sparse input, such as LogisticRegression()."
        )
    if np.ndim(X) != 2:
        raise Code.BAD_SHAPE(
            f"X has shape {np.shape(X)}. Reshape your data to rows and columns.", "X"
        )
    return X if isinstance(X, pd.DataFrame) else pd.DataFrame(X)


def _target_means(codes: Array, y: Array) -> tuple[Array, Array]:
    """The target's smoothed mean for each code; and for each row, from the other folds' rows.

    A row's own label must stay out of its mean, or the model would learn to read it there.
    """
    if y.dtype.kind == "f":
        targets = y[:, None]
    else:
        labels, classes = pd.factorize(y, sort=True)
        targets = np.eye(len(classes))[labels]
        if len(classes) == 2:
            targets = targets[:, 1:]
    overall, size = targets.mean(axis=0), int(codes.max()) + 2
    places = codes % size, np.random.default_rng(0).integers(_FOLDS, size=len(codes))
    sums = np.zeros((size, _FOLDS, targets.shape[1] + 1))
    np.add.at(sums, places, np.column_stack([targets - overall, np.ones(len(codes))]))
    sums[-1] = 0.0  # Missing and unseen categories get the overall mean.
    whole = sums.sum(axis=1)
    others = whole[codes] - sums[places]
    by_code, by_row = (overall + s[:, :-1] / (s[:, -1:] + _PULL) for s in (whole, others))
    return by_code, by_row
